"""A drive is a folder: drive.toml, the imported tables, and what is made from them."""
