"""The `flight-recorder` command: thin wrappers over the rest of the package."""
