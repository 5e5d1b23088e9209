"""How good a forecast is, and how sure: shared by every kind of forecast."""
