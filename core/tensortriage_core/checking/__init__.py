"""Checks saved models before they are loaded. See docs/models.md."""
