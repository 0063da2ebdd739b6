"""Ties lines to the writes that added them, by the keyed hashes in the erasable tier."""
