"""The values that conditions test and texts quote, by name: facets, evidence paths and what follows from them."""

import re
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cached_property
from typing import Any, get_args, get_origin

from tensortriage_core.event import NATIVE_CRASH, PROCESS_KILLED, Event
from tensortriage_core.evidence import Environment, Evidence
from tensortriage_core.facets import FACETS
from tensortriage_core.fixes.derived import DERIVED
from tensortriage_core.local_facts import LocalFacts
from tensortriage_core.parties import environment_of
from tensortriage_core.records import field_type

VERSION_PREFIX = "version."
LOCAL_PREFIX = "local."
_ENVIRONMENT_PREFIX = "environment."


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _messages(event: Event) -> tuple[str, ...]:
    """One line for each exception, since a paste wraps anywhere. What native code printed is a death's message."""
    return tuple(
        _one_line(" ".join((error.message, *event.native_lines)))
        if error.type in (NATIVE_CRASH, PROCESS_KILLED)
        else _one_line(error.message)
        for error in event.exceptions
    )


_TEXTS: dict[str, Callable[[Event], object]] = {
    "type": lambda event: tuple(error.type for error in event.exceptions),
    "message": _messages,
    "native": lambda event: tuple(map(_one_line, event.native_lines)),
    "output": lambda event: (*_messages(event), *map(_one_line, event.native_lines)),
    "warning": lambda event: event.evidence.warnings,
    "frame": lambda event: tuple(f"{f.path}:{f.function}" for error in event.exceptions for f in error.frames),
    "innermost": lambda event: tuple(f"{f.path}:{f.function}" for error in event.exceptions for f in error.frames[-1:]),
}


class Values:
    """One event's values, each worked out on first use. Unknown is None."""

    def __init__(self, event: Event, local: LocalFacts | None = None) -> None:
        self.event = event
        self.local = local or LocalFacts()
        self._known: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._known:
            value = self._read(name)
            self._known[name] = None if value in ((), "", {}) else value
        return self._known[name]

    @cached_property
    def _environment(self) -> Environment | None:
        return environment_of(self.event)

    def _read(self, name: str) -> object:
        if name in _TEXTS:
            return _TEXTS[name](self.event)
        if name in DERIVED:
            return DERIVED[name](self)
        if name.startswith(LOCAL_PREFIX):
            return self.local.values.get(name.removeprefix(LOCAL_PREFIX))
        if name.startswith(VERSION_PREFIX):
            package = name.removeprefix(VERSION_PREFIX)
            software = self.event.evidence.software
            stated = (software and software.packages.get(package)) or self.event.facets.get(package)
            return stated or self.local.installed.get(package)
        if name.startswith(_ENVIRONMENT_PREFIX):
            return _follow(self._environment, name.split(".")[1:])
        if "." in name:
            return _follow(self.event.evidence, name.split("."))
        return self.event.facets.get(name)


def _follow(value: object, path: list[str]) -> object:
    """Walk fields and keys. A path through a list gives the values of all its items."""
    if value is None or not path:
        return value
    if isinstance(value, tuple):
        found = (_follow(item, path) for item in value)
        return tuple(x for item in found for x in (item if isinstance(item, tuple) else (item,)) if x is not None)
    if isinstance(value, dict):
        return value.get(".".join(path))
    if is_dataclass(value) and field_type(type(value), path[0]):
        return _follow(getattr(value, path[0]), path[1:])
    return None


def is_value(name: str) -> bool:
    """Whether some event could have a value of this name."""
    if name in _TEXTS or name in DERIVED or name in FACETS or re.fullmatch(r"version\.[a-z0-9.-]+|local\.\w+", name):
        return True
    kind: Any = Evidence
    for part in name.split("."):
        if get_origin(kind) is dict:
            return True
        kind = field_type(kind, part) if is_dataclass(kind) else None
        if get_origin(kind) is tuple:
            kind = get_args(kind)[0]
    return "." in name and kind is not None and not is_dataclass(kind) and get_origin(kind) is not dict
