"""Scores, significance tests and prediction intervals, shared by every kind of forecast."""
