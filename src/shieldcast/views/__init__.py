"""Figures and pages, drawn from results. Nothing here computes a forecast."""
