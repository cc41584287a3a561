"""Conditions: `NAME`, `NAME ~ PATTERN`, `NAME = TEXT` and `NAME < NUMBER`, each with an optional `not`."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

from tensortriage_core.fixes.fix import Conditions
from tensortriage_core.fixes.values import VERSION_PREFIX, Values

MAX_PATTERN = 1000


class Pattern(Protocol):
    """What `re` and RE2 have in common."""

    @property
    def groupindex(self) -> Mapping[str, int]: ...

    def search(self, text: str, /) -> Any: ...


CompilePattern = Callable[[str], Pattern]


class Scope:
    """An event's values, the patterns of one rule that have matched so far, and the named groups that they captured."""

    def __init__(
        self, values: Values, captures: Mapping[str, str] | None = None, matched: Sequence[Pattern] = ()
    ) -> None:
        self.values = values
        self.captures = dict(captures or {})
        self.matched = list(matched)

    def __getitem__(self, name: str) -> Any:
        return self.captures.get(name) or self.values[name]

    def search(self, pattern: Pattern, text: str) -> bool:
        found = pattern.search(text)
        if found:
            self.matched.append(pattern)
        if found and pattern.groupindex:
            self.captures.update({name: value for name, value in found.groupdict().items() if value})
        return bool(found)


Test = Callable[[Scope], bool]

_CONDITION = re.compile(r"(not )?([a-z][\w.-]*)(?: (~|=|<=|>=|<|>) (.+))?", re.DOTALL)
_REFERENCE = re.compile(r"\{([a-z][\w.-]*)\}")
_VERSION_FACETS = ("driver", "python", "release", "torch", "transformers")
_ORDER = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Compiler:
    """Compiles one rule's patterns and conditions, and notes the names that they use and capture."""

    def __init__(self, compile_pattern: CompilePattern, captured: frozenset[str] = frozenset()) -> None:
        self._compile_pattern = compile_pattern
        self.captured = set(captured)
        self.used: set[str] = set()

    def pattern(self, source: str) -> Pattern:
        if not 0 < len(source) <= MAX_PATTERN:
            raise ValueError(f"A pattern needs 1 to {MAX_PATTERN} characters.")
        try:
            pattern = self._compile_pattern(source)
        except Exception as error:  # each engine has its own errors, and `re` has three
            raise ValueError(f"The pattern `{source}` is not valid: {error}.") from error
        self.captured.update(pattern.groupindex)
        return pattern

    def conditions(self, conditions: Conditions, versions: Mapping[str, str]) -> Test:
        groups = [[self._condition(text) for text in ((c,) if isinstance(c, str) else c)] for c in conditions]
        groups += [[partial(_is_within, name, specifier)] for name, specifier in versions.items()]
        return lambda scope: all(any(test(scope) for test in group) for group in groups)

    def _condition(self, text: str) -> Test:
        parts = _CONDITION.fullmatch(text.strip())
        if not parts:
            raise ValueError(f"`{text}` is not a condition. Write it like `os = Windows` or `frame ~ load_weights`.")
        negated, name, sign, operand = parts.groups()
        self.used.add(name)
        test = self._item_test(name, sign, operand)

        def holds(scope: Scope) -> bool:
            value = scope[name]
            items = () if value is None else value if isinstance(value, tuple) else (value,)
            return any(test(scope, item) for item in items) != bool(negated)

        return holds

    def _item_test(self, name: str, sign: str | None, operand: str) -> Callable[[Scope, Any], bool]:
        if sign is None:
            return lambda scope, item: item is not False
        if sign == "~":
            pattern = self.pattern(operand)
            return lambda scope, item: scope.search(pattern, str(item))
        is_version = name.startswith(VERSION_PREFIX) or (name in _VERSION_FACETS and sign != "=")
        measure = _release if is_version else _number
        if reference := _REFERENCE.fullmatch(operand):
            self.used.add(reference[1])
            return lambda scope, item: (
                (sign == "=" and item == scope[reference[1]])
                or _compare(sign, measure(item), measure(scope[reference[1]]))
            )
        if (bound := measure(operand)) is not None:
            return lambda scope, item: _compare(sign, measure(item), bound)
        if sign != "=":
            raise ValueError(f"`{sign}` needs a number, a version or a `{{name}}`, and `{operand}` is none of them.")
        return lambda scope, item: str(item).casefold() == operand.casefold()


def _is_within(name: str, specifier: str, scope: Scope) -> bool:
    """A log may not state the version, and is then not known to be outside. An install that lacks the package is."""
    is_host = name == str(scope["app"]).lower()
    version = scope[VERSION_PREFIX + name] or (scope["release"] if is_host else None)
    if version is None:
        return is_host or not scope.values.local.installed
    try:
        from tensortriage_core.specifiers import allows
    except Exception:  # noqa: BLE001 - The host's `packaging` is broken, and a wrong fix is worse than none.
        return False
    return allows(specifier, version)


def _compare(sign: str, left: Any, right: Any) -> bool:
    return left is not None and right is not None and _ORDER[sign](left, right)


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError):
        return None


def _release(value: Any) -> tuple[int, ...] | None:
    """The release's first three numbers, so that "2.7", "2.7.0+cu126" and "2.7.0.dev2025" are one version."""
    found = re.match(r"v?(\d{1,9})(?:\.(\d{1,9}))?(?:\.(\d{1,9}))?", str(value))
    return tuple(int(part or 0) for part in found.groups()) if found else None
