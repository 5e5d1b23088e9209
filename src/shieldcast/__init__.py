"""Forecast where a shield tunnelling machine is heading."""
