"""What callers ask of a drive: its forecasts and advice, the changes made to it, and results."""
