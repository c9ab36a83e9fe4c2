"""Whole jobs: fit, crossval, study, evaluate, calibrate and export, each in its own module."""
