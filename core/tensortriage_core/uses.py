"""Reads from an error which import, attribute or call failed."""

import re

from tensortriage_core.event import ExceptionInfo
from tensortriage_core.evidence import Use, UseKind
from tensortriage_core.knowledge import knowledge
from tensortriage_core.memo import remembered

_MAX_READ = 600

_HOLDER, _NAME = r"(?P<holder>[\w.<>-]{1,200})", r"(?P<name>\w{1,100})"
_CALL = rf"{_HOLDER}\(\)"
# CPython's own wordings. A paste may lose the last quote.
_WORDINGS: tuple[tuple[UseKind, str], ...] = (
    ("module", rf"No module named '{_HOLDER}'"),
    ("name", rf"[Cc]annot import name '{_NAME}' from (?:partially initialized module )?'{_HOLDER}(?:'|$)"),
    ("name", rf"(?:partially initialized )?module '?{_HOLDER}'? (?:from '.*' )?has no attribute '?{_NAME}"),
    ("member", rf"(?:type object )?'{_HOLDER}' (?:object )?has no attribute '{_NAME}(?:'|$)"),
    ("member", rf"(?P<holder>[A-Z]\w{{1,100}}) has no attribute {_NAME}"),  # a tokenizer's own
    ("keyword", rf"{_CALL} got (?:an unexpected keyword|multiple values for) argument '{_NAME}'"),
    ("arguments", rf"{_CALL} (?:missing \d+ required|takes (?:from )?\d+ (?:to \d+ )?positional|takes no arguments)"),
)
_REMOVED = r"(?i)\b(?:was|been|is) (?:removed|moved|renamed|a deprecated)|no longer"


def failed_use(error: ExceptionInfo) -> Use | None:
    return _use_in(error.message[:_MAX_READ])


@remembered
def _use_in(message: str) -> Use | None:
    for kind, wording in _WORDINGS:
        if match := re.match(wording, message):
            return Use(kind=kind, **match.groupdict())
    return None


def says_removed(error: ExceptionInfo) -> bool:
    """A library may say in its own words that a name is gone."""
    return bool(re.search(_REMOVED, error.message[:300]))


def python_without(module: str) -> str | None:
    """The first version of Python whose standard library lacks a module that it once had."""
    removed: dict[str, list[str]] = knowledge("installs")["removed_from_python"]
    return next((version for version, names in removed.items() if module in names), None)
