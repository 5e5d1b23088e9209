"""The schema of drive.toml, and reading and writing it."""
