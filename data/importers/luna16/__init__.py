"""LUNA16: its tables, its importer, and phantoms in its layout."""
