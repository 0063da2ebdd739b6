"""Masking, and unkeyed digests."""
