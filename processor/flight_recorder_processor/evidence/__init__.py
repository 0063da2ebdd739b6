"""Verifying, proving, backing up and retiring what a log holds."""
