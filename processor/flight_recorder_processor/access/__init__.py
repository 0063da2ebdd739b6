"""Tokens, sessions, and who may do what."""
