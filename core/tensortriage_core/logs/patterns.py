"""The reader's knowledge of hosts and libraries, loaded from `data/logs.toml`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tensortriage_core.knowledge import knowledge

_DATA = knowledge("logs")


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns) or "(?!)", re.MULTILINE)


@dataclass(frozen=True)
class Clues:
    """Three ways to know a kind of traceback; one is enough."""

    lead: re.Pattern[str]  # the line above it, then its own first line
    frames: re.Pattern[str]  # "path:function", a line each, innermost last
    exception: re.Pattern[str]  # "Type: message"


def _clues(kind: str) -> Clues:
    return Clues(*(_any_of(_DATA[kind].get(part, ())) for part in ("lead", "frames", "exception")))


def _meanings(table: str) -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern, re.MULTILINE), key) for key, patterns in _DATA[table].items() for pattern in patterns]


ANNOUNCED = _clues("announced")
ECHO = _clues("echo")
RELAYED = _clues("relayed")
INCIDENTAL = _clues("incidental")
HARMLESS = _clues("harmless")

AFTERMATHS, CAUGHT, FRESH_STARTS = (_any_of(_DATA["swallowed"][it]) for it in ("aftermaths", "caught", "fresh_starts"))
CAUGHT_IMPORTS = [re.compile(pattern) for pattern in _DATA["swallowed"]["imports"]]

CARRIERS = _any_of(_DATA["chains"]["carriers"])
BOOKKEEPING = _any_of(_DATA["chains"]["bookkeeping"])

PAYLOADS = [re.compile(f"(?P<label>{label})(?P<payload>.*)") for label in _DATA["prompts"]["payloads"]]
_QUOTED = "|".join(rf"{quote}[^{quote}\\\n]*(?:\\.[^{quote}\\\n]*)*{quote}" for quote in "'\"")
PROMPT_VALUES = [re.compile(it.replace("<QUOTED>", f"(?:{_QUOTED})")) for it in _DATA["prompts"]["values"]]
ERROR_FIELDS, RAW_PROMPT = (_any_of(_DATA["prompts"][it]) for it in ("error_fields", "raw"))

CAPTIONS = [re.compile(pattern) for pattern in _DATA["messages"]["captions"]]
STATEMENTS = [re.compile(pattern) for pattern in _DATA["messages"]["statements"]]
DIALOG_FRAMES = _any_of(_DATA["messages"]["dialog_frames"])
_STOCK = [rf"(?<![\w.])(?:{pattern})" for patterns in _DATA["stock"].values() for pattern in patterns]
PHRASES = _any_of([*(f"{pattern}.*" for pattern in _STOCK), *_DATA["messages"]["phrases"]])
MARKS = [re.compile(pattern) for pattern in _DATA["messages"]["marks"]]
MENTIONS = [re.compile(pattern) for pattern in _DATA["messages"]["mentions"]] + [_any_of(_STOCK)]
SYMPTOMS = [re.compile(pattern) for pattern in _DATA["messages"]["symptoms"]]
NODE_NAMES = _any_of(_DATA["messages"]["node_names"])
TROUBLES = _any_of(_DATA["messages"]["troubles"])
OUTPUT = _any_of(_DATA["messages"]["output"])
REMARKS = _any_of(_DATA["messages"]["remarks"])
ROUTINE = _any_of(_DATA["messages"]["routine"])
PROSE = _any_of(_DATA["messages"]["prose"])
ASIDES = _any_of(_DATA["messages"]["asides"])
CONTINUATIONS = _any_of(_DATA["messages"]["continuations"])
FIELD_LISTS = _any_of(_DATA["messages"]["field_lists"])
LISTINGS = _any_of(_DATA["messages"]["listings"])
ENDS = _any_of(_DATA["messages"]["ends"])
TRAILERS = _any_of(_DATA["messages"]["trailers"])

TYPES = _meanings("types") + [(re.compile(rf"\A(?:{it.pattern})"), kind) for it, kind in _meanings("stock")]

_LAST_WORDS = _DATA["surroundings"]["last_words"]
_NATIVE_LINES = _LAST_WORDS + _DATA["surroundings"]["native_lines"]

# These are searched in the whole text, which is fast only from a fixed start.
DEATHS = _meanings("deaths") + [(re.compile(pattern.removeprefix("[Aa]?")), "Aborted") for pattern in _LAST_WORDS]
STATUSES: dict[str, list[str | int]] = _DATA["statuses"]

NATIVE_LINES = _any_of(_NATIVE_LINES)
WARNINGS = _any_of(_DATA["surroundings"]["warnings"])
START_UP = _meanings("start_up")
COMMANDS = _any_of(_DATA["surroundings"]["commands"])
TOOL_LINES = _any_of(_NATIVE_LINES + _DATA["surroundings"]["tool_lines"])

PAUSE, RUNNING, STOPPED = (_any_of(_DATA["silence"][part]) for part in ("pause", "running", "stopped"))
