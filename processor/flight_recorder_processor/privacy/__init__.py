"""What is kept of a text, and keyed digests."""
