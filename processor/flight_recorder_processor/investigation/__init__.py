"""The asker's side: the local checkout, git, and the client of a remote recorder."""
