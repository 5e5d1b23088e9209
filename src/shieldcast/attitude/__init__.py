"""Forecasts of the shield's attitude: the models, their backtest and their explanation."""
