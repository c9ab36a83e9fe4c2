"""Whole jobs, and the folders that they write."""
