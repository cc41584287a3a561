"""Reads a rule file into fixes. Whatever is wrong with it is reported with its line."""

import re
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any, get_args

from tensortriage_core.event import Confidence
from tensortriage_core.facets import FACETS, normalize
from tensortriage_core.fixes.commands import pin_of
from tensortriage_core.fixes.fix import Conditions, Example, Fix, FixError, Sentence
from tensortriage_core.knowledge import tomllib
from tensortriage_core.lazy import lazy_pattern

VERSION = 1
MAX_FILE_CHARACTERS = 2_000_000
MAX_FIXES = 1000  # in one file, causes included
MAX_LIST = 64

_ID = lazy_pattern(r"[a-z0-9][a-z0-9._-]{0,79}(/[a-z0-9][a-z0-9._-]{0,79})?")
_URL = lazy_pattern(r"https?://[^\s<>\x00-\x1f\x7f]{1,290}")
_CLAUSE = r"(?:[<>]=?\d+(?:\.\d+)*|~=\d+(?:\.\d+)+|[=!]=\d+(?:\.\d+)*(?:\.\*)?)"
_SPECIFIER = lazy_pattern(rf"{_CLAUSE}(?:,{_CLAUSE})*")
_HEADER = lazy_pattern(r"\s*\[\[\s*fix(\.cause)?\s*\]\]")
_MATCHERS = ("message", "type", "facets", "signature_keys", "when")
_SHARED_STEPS = Path(__file__).with_name("steps.toml")


def _read_toml(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise FixError(name, None, "Its lists or tables are nested too deeply.") from None
    except ValueError as error:
        where = re.search(r" \(at (?:line (\d+), column \d+|end of document)\)$", str(error))
        line = int(where[1]) if where and where[1] else text.rstrip().count("\n") + 1
        problem = str(error)[: where.start()] if where else str(error)
        hint = " Put a pattern in 'single quotes' to keep its backslashes." if "\\" in problem else ""
        raise FixError(name, line, f"This is not valid TOML: {problem}.{hint}") from None


class RuleFile:
    def __init__(self, text: str, name: str) -> None:
        if len(text) > MAX_FILE_CHARACTERS:
            raise FixError(name, None, f"It has over {MAX_FILE_CHARACTERS:,} characters. Split it into several files.")
        self.name = name
        self._text = text.removeprefix("\ufeff")
        self._order: dict[int, int] = {}  # the identity of each fix, and its place among the file's headers
        self._count = 0
        data = _read_toml(self._text, name)
        if data.get("version", VERSION) != VERSION:
            raise self._error(None, "version", f"Only version {VERSION} is known. Upgrade tensortriage to read it.")
        for key in sorted(data.keys() - {"version", "fix"}):
            raise self._error(None, key, f"`{key}` stands outside any fix. Start each fix with a line `[[fix]]`.")
        self.fixes = self._read_fixes(data.get("fix", []), None)

    def error(self, fix: Fix, key: str, problem: str) -> FixError:
        return self._error(self._order[id(fix)], key, problem)

    def _error(self, place: int | None, key: str, problem: str) -> FixError:
        """Finds the key's line under the fix's header, or else the header's. TOML parsers keep no positions."""
        lines = self._text.split("\n")
        headers = [number for number, line in enumerate(lines) if _HEADER.match(line)]
        start, end = (0, len(lines))
        if place is not None and place < len(headers):
            start, end = [*headers, len(lines)][place : place + 2]
        assignment = lazy_pattern(rf"[\s\[\"']*(fix\.)?{re.escape(key)}[\s\"']*[=.\]]")
        line = next((number for number in range(start, end) if assignment.match(lines[number])), start)
        return FixError(self.name, line + 1, problem)

    def _read_fixes(self, tables: object, parent: int | None) -> tuple[Fix, ...]:
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            key, header = ("fix", "[[fix]]") if parent is None else ("cause", "[[fix.cause]]")
            raise self._error(parent, key, f"Start each {key} with `{header}`, in double brackets.")
        return tuple(self._read_fix(table, is_cause=parent is not None) for table in tables)

    def _read_fix(self, table: dict[str, Any], *, is_cause: bool) -> Fix:
        place, self._count = self._count, self._count + 1
        if self._count > MAX_FIXES:
            raise self._error(place, "id", f"A file holds at most {MAX_FIXES} fixes. Split it into several files.")
        values: dict[str, Any] = {}
        for key, raw in table.items():
            if key == "cause" and not is_cause:
                continue
            try:
                values[key] = _KEYS[key](raw)
            except KeyError:
                raise self._error(place, key, f"`{key}` is not a key of a fix. Use {', '.join(_KEYS)}.") from None
            except ValueError as error:
                raise self._error(place, key, f"`{key}` {error}.") from None
        for key in ("id",) if is_cause else ("id", "summary"):
            if not values.get(key):
                raise self._error(place, key, f"This fix has no `{key}`.")
        if not any(values.get(key) for key in _MATCHERS):
            raise self._error(place, "id", f"This fix would match every event. Give it one of {', '.join(_MATCHERS)}.")
        fix = Fix(**values, cause=self._read_fixes(table.get("cause", []), place))
        self._order[id(fix)] = place
        return fix


def _text(raw: object) -> str:
    if not isinstance(raw, str):
        raise ValueError("needs text in quotes")
    return raw


def _several(read: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    """A list, for which one bare item may stand."""

    def read_list(raw: object) -> tuple[Any, ...]:
        items = raw if isinstance(raw, list) else [raw]
        if len(items) > MAX_LIST:
            raise ValueError(f"holds at most {MAX_LIST} entries")
        return tuple(map(read, items))

    return read_list


_texts = _several(_text)


def _shaped(shape: re.Pattern[str], expected: str) -> Callable[[Any], str]:
    def read(raw: object) -> str:
        if not shape.fullmatch(_text(raw)):
            raise ValueError(f"needs {expected}")
        return _text(raw)

    return read


def _conditions(raw: object) -> Conditions:
    return _several(lambda item: _texts(item) if isinstance(item, list) else _text(item))(raw)


def _table(raw: object) -> dict[str, Any]:
    if not isinstance(raw, dict):
        raise ValueError('needs a table, as in `{ name = "value" }`')
    return raw


def _facets(raw: object) -> dict[str, str]:
    facets = {}
    for name, value in _table(raw).items():
        if name not in FACETS or name == "cause":
            raise ValueError(f"has no facet `{name}`: use {', '.join(known for known in FACETS if known != 'cause')}")
        facets[name] = normalize(name, _text(value)) or value
    return facets


def _versions(raw: object) -> dict[str, str]:
    versions = {}
    for name, specifier in _table(raw).items():
        pin = pin_of(name + _text(specifier))
        if not pin or not _SPECIFIER.fullmatch(pin.specifier):
            raise ValueError(f'needs specifiers, as in `{{ torch = ">=2.7,<2.12" }}`, and that of `{name}` is none')
        versions[pin.name] = pin.specifier
    return versions


def _record(kind: type, readers: Mapping[str, Callable[[Any], Any]], raw: object) -> Any:
    required = fields(kind)[0].name
    if not isinstance(raw, dict) or required not in raw or raw.keys() - readers.keys():
        raise ValueError(f"needs text, or a table with `{required}` and no keys but {', '.join(readers)}")
    return kind(**{key: readers[key](value) for key, value in raw.items()})


def _entry(raw: object) -> Any:
    readers = {"text": _text, "when": _conditions, "versions": _versions}
    return raw if isinstance(raw, str) else _record(Sentence, readers, raw)


def _steps(raw: object) -> tuple[str | Sentence, ...]:
    steps = [step for found in _several(_step)(raw) for step in found]
    return _several(lambda step: step)(steps)  # The limit counts the shared steps too.


def _step(raw: object) -> list[str | Sentence]:
    """One entry, or the shared steps that `{ use = "NAME", when = [...] }` stands for."""
    if not isinstance(raw, dict) or "use" not in raw:
        return [_entry(raw)]
    shared = shared_steps()
    if _text(raw["use"]) not in shared or raw.keys() - {"use", "when"}:
        raise ValueError(f"can `use` one of {', '.join(shared)}, with no other key but `when`")
    when = _conditions(raw.get("when", []))
    steps = (Sentence(it) if isinstance(it, str) else it for it in _steps(shared[raw["use"]]))
    return [replace(it, when=(*when, *it.when)) for it in steps]


@cache
def shared_steps() -> dict[str, Any]:
    return _read_toml(_SHARED_STEPS.read_text(encoding="utf-8"), _SHARED_STEPS.name)


def _example(raw: object) -> Any:
    readers = {"error": _text, "frames": _texts, "native": _texts, "facets": _facets, "evidence": _table}
    return Example(raw) if isinstance(raw, str) else _record(Example, readers, raw)


_KEYS: dict[str, Callable[[Any], Any]] = {
    "id": _shaped(_ID, "lower-case letters, digits and hyphens, as in `my-app/old-config`"),
    "confidence": _shaped(lazy_pattern("|".join(get_args(Confidence))), "`certain`, `likely` or `possible`"),
    "type": _several(lambda raw: _text(raw).rpartition(".")[2]),
    "message": _texts,
    "facets": _facets,
    "signature_keys": _texts,
    "when": _conditions,
    "versions": _versions,
    "summary": _text,
    "because": _several(_entry),
    "steps": _steps,
    "avoid": _several(_entry),
    "sources": _several(_shaped(_URL, "http or https addresses")),
    "matches": _several(_example),
    "does_not_match": _several(_example),
}
