"""The TOML schema, one module for each table, and its loader."""
