"""A copy of each project's facts in memory, column by column, from which pages count.

Exact distinct installs for a popular facet mean visiting most facts. Arrays do that for a million facts in tens of
milliseconds and SQL in seconds. The database stays the only truth: every query first reads what has changed.
"""
