"""Independent jobs, such as folds, side by side: here or on a cluster."""
