"""Finds groups by their words, with SQLite's FTS5 or PostgreSQL's text search. Both are given the same words."""
