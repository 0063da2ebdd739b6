"""Every check of a set-up."""
