"""LIDC-IDRI: its annotation files, its nodules and its importer."""
