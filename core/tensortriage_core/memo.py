"""Remembers what pure functions returned, since most failures have been seen before."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast

MAX_CHARACTERS = 1_000_000  # of one function's arguments. A count would not do: a sender chooses how large they are.
_OVERHEAD = 200  # of one entry

F = TypeVar("F", bound=Callable[..., Any])


def remembered(function: F) -> F:
    """For a function whose arguments are positional and hashable, and whose result is never changed."""
    results: dict[Hashable, Any] = {}
    size = 0

    @wraps(function)
    def recall(*arguments: Hashable) -> Any:
        nonlocal size
        try:
            return results[arguments]
        except KeyError:
            pass
        result = function(*arguments)
        if size > MAX_CHARACTERS:
            results.clear()
            size = 0
        size += _OVERHEAD + len(repr(arguments))
        results[arguments] = result
        return result

    return cast(F, recall)
