"""Turns a file or a URL into an `Access`: its hash, its repository and its trust."""
