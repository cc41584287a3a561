"""Failures that raise nothing: hangs, losses that are NaN, and adapters that change nothing."""
