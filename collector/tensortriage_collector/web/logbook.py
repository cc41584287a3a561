"""The server's own log: plain lines on standard error, which no sender can forge or flood."""

import logging
import time
from collections import Counter

from tensortriage_core.render import plain

MAX_REPEATS = 5  # lines a minute from any one place in the code


class _PlainFormatter(logging.Formatter):
    converter = staticmethod(time.gmtime)

    def format(self, record: logging.LogRecord) -> str:
        """Only a record's first line starts at the margin."""
        return "\n    ".join(plain(super().format(record)).splitlines())


class _RepeatFilter(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._minute = 0.0
        self._seen: Counter[tuple[str, int]] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno <= logging.DEBUG:
            return True
        if record.created // 60 != self._minute:
            self._minute, self._seen = record.created // 60, Counter()
        self._seen[record.pathname, record.lineno] += 1
        return self._seen[record.pathname, record.lineno] <= MAX_REPEATS


def plain_handler() -> logging.Handler:
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    handler.addFilter(_RepeatFilter())
    return handler


def start_logging(level: str) -> None:
    # Libraries stay at warnings: below that, some of them log URLs that hold secrets.
    logging.basicConfig(level=logging.WARNING, handlers=[plain_handler()], force=True)
    for package in "tensortriage_collector", "tensortriage_dashboard":
        logging.getLogger(package).setLevel(level.upper())
