"""Reads our own Markdown report back. Anyone can forge one, so it supplies facts and never a diagnosis."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timezone
from itertools import islice

from tensortriage_core.event import Event
from tensortriage_core.quoting import is_inert
from tensortriage_core.records import rewrite
from tensortriage_core.render import as_traceback, plain
from tensortriage_core.render.markdown import DATA_FIELDS, DATA_START, FIRST_HEADING

MAX_REPORT_CHARS = 100_000
_MAX_REPORTS = 10
_EARLIEST = datetime(2020, 1, 1, tzinfo=timezone.utc)

_BREAK = re.compile(r"[\r\n]+(?:> ?)*")  # as a console wraps the data, or a reply quotes it
_NOT_WORDS = re.compile(r"[\W_]+")
_ID = re.compile(r"[0-9a-f]{32}")


def take_reports(text: str, latest: datetime) -> tuple[list[Event], str]:
    """The events of the reports in a text, not yet analysed, and the text without those reports."""
    events, rest, position = [], "", 0
    for start, end in islice(_data_spans(text), _MAX_REPORTS):
        before = text[position:start]
        event = _event(text[start:end], before[-MAX_REPORT_CHARS:])
        if event:
            events.append(event if _EARLIEST <= event.time <= latest else replace(event, time=latest))
        rest += before.rpartition(FIRST_HEADING)[0] if event and FIRST_HEADING in before else before
        position = end
    return events, rest + text[position:]


def _data_spans(text: str) -> Iterator[tuple[int, int]]:
    """The data holds no backtick and no empty line, so the first of either ends it."""
    pattern = rf"{re.escape(DATA_START)}(?:[^`\n]|\n(?![\r> ]*\n)){{0,{MAX_REPORT_CHARS}}}"
    return (match.span() for match in re.finditer(pattern, text))


def _event(data: str, shown: str) -> Event | None:
    """None if the data is damaged, or is not of the error that people see above it."""
    try:
        fields = json.JSONDecoder().raw_decode(_BREAK.sub("", data))[0]
        event = Event.from_dict({name: fields.get(name) for name in DATA_FIELDS})
    except (RecursionError, ValueError):
        return None
    if not _ID.fullmatch(event.id) or _letters(as_traceback(event)) not in _letters(shown):
        return None
    # A library's warning may hold a link or a command, as it does in any log.
    evidence = replace(rewrite(event.evidence, _inert), warnings=event.evidence.warnings)
    return replace(event, facets=rewrite(event.facets, _inert), evidence=evidence)


def _letters(text: str) -> str:
    return _NOT_WORDS.sub("", plain(text))


def _inert(text: str) -> str:
    return text if is_inert(text) else "<text>"
