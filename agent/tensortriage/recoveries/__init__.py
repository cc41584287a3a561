"""Follows a failure until the same work succeeds, and reports what differed by then. It is usage data."""
