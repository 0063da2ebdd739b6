"""Hashes of lines, which tie a line to the write that added it without keeping any text."""
