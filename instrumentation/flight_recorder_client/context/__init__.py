"""Accounts for what a model was sent, by matching it against the text that the process has read."""
