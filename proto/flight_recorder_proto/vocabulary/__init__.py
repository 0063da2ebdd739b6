"""Attribute names, kinds, sensitivities and manifest ids."""
