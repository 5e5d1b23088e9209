"""Following a drive as it happens: samples in, and alarms, forecasts and advice out."""
