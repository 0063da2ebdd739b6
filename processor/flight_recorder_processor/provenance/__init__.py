"""Read-only questions about a log: runs, manifests, explain, impact and the retrieval audit."""
