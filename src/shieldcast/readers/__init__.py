"""Reads a site's files as tables, and puts their columns in channel names and units."""
