"""LUNA16: its tables and its importer."""
