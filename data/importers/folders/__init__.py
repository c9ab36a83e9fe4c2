"""Make a cohort table from a folder for each class."""
