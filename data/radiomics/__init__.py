"""Radiomic features, under PyRadiomics' names and with its values."""
