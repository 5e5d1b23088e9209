"""Figures, pages and text, made from results. Nothing here forecasts or opens a drive."""
