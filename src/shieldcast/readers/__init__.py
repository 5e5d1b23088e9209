"""A file in, a table in channel names and units out."""
