"""Checks a store or a file."""
