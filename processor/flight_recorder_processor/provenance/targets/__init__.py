"""What the target of a question names."""
