"""Appending to a log: the one writer, its keys, resend detection and indexing."""
