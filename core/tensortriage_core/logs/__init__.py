"""Reads failures out of logs and issue text. docs/logs.md lists the forms and says how the primary one is chosen."""

from tensortriage_core.logs.reader import (
    MAX_LOG_BYTES,
    LogSource,
    LogTooLarge,
    NotText,
    Reading,
    log_texts,
    read_exceptions,
    read_log,
    read_native_lines,
)

__all__ = [
    "MAX_LOG_BYTES",
    "LogSource",
    "LogTooLarge",
    "NotText",
    "Reading",
    "log_texts",
    "read_exceptions",
    "read_log",
    "read_native_lines",
]
