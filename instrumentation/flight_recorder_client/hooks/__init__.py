"""Coding agents, recorded through their hooks. A hook starts often, so this file imports nothing."""
