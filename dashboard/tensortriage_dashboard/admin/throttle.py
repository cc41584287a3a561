"""Slows the guessing of passwords. A login link is never throttled, so nobody can be locked out."""

import math
import time

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from werkzeug.exceptions import TooManyRequests

from tensortriage_collector.accounts.users import user_name
from tensortriage_collector.senders import network_of

_WINDOW_MINUTES = 15
_BY_CLIENT = RateLimitItemPerMinute(30, _WINDOW_MINUTES, "client")
_BY_CLIENT_AND_NAME = RateLimitItemPerMinute(5, _WINDOW_MINUTES, "both")
_BY_NAME = RateLimitItemPerMinute(30, _WINDOW_MINUTES, "name")


class Throttle:
    def __init__(self) -> None:
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    def admit(self, address: str, name: str) -> None:
        """Count an attempt before its password is checked, so that parallel guesses gain nothing."""
        client, name = network_of(address), user_name(name) or ""
        for limit, *key in (_BY_CLIENT, client), (_BY_CLIENT_AND_NAME, client, name), (_BY_NAME, name):
            if not self._limiter.hit(limit, *key):
                wait_s = max(math.ceil(self._limiter.get_window_stats(limit, *key).reset_time - time.time()), 1)
                problem = f"Too many attempts. Try again in {math.ceil(wait_s / 60)} min, or use a login link."
                raise TooManyRequests(problem, retry_after=wait_s)

    def forgive(self, address: str, name: str) -> None:
        self._limiter.clear(_BY_CLIENT_AND_NAME, network_of(address), user_name(name) or "")
