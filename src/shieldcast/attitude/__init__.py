"""Where the shield is heading: preparation, models, forecasts and backtests."""
