"""Running git, reading its diffs, a repository's identity, and the trailers of a commit."""
