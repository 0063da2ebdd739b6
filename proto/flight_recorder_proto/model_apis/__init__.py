"""The formats of requests to models and of their replies, for every provider. No I/O."""
