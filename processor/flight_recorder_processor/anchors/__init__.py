"""Keeps checkpoints where the administrator of the log cannot change them."""
