"""Pure functions on arrays: angles and jack moments."""
