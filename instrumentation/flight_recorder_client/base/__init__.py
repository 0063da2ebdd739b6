"""Errors, text, and keeping our own work and faults away from the agent."""
