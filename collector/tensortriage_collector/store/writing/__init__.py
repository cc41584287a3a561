"""Commits events and usage reports."""
