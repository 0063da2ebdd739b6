"""The store in a data folder."""
