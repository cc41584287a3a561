"""A copy of each project's facts in DuckDB, from which pages count.

The database stays the only truth: every query first reads what has changed, and the copy can be deleted at any time.
"""
