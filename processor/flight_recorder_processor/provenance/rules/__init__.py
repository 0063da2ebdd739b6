"""The rules that judge a run, for findings and for `check`."""
