"""A run, its fact stream, its intents, and the background sender."""
