"""What is believed of a log's readings: sensor faults, cross-checks, steps, and the present."""
