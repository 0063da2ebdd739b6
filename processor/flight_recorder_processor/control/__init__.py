"""Opens the log for writing, or asks the server that holds it."""
