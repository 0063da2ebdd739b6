"""Requests to a model, whichever library sends them: what they show it, and the calls that it asks for."""
