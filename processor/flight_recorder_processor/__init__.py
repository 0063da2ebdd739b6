"""The recorder. The names in `__all__` are public; every submodule is private."""
