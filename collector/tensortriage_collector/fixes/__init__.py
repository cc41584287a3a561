"""Maintainers' own fixes and rules."""
