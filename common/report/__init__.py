"""Prediction tables to `metrics.json` and `report.html`. No torch."""
