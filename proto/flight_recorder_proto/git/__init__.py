"""A repository's identity, and the trailers of a commit."""
