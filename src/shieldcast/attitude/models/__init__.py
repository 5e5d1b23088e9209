"""The forecasters that need no training run: the naive ones, the default, and Chronos-2."""
