"""The last resorts, for a text in which nothing is marked as an error: it may still quote or mention one."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain, islice, pairwise

from tensortriage_core.logs.failure import Failure, headline
from tensortriage_core.logs.lines import (
    HEADING,
    MAX_COMPLAINTS,
    end_lines,
    is_code,
    is_diagnosed,
    is_output,
    line_failure,
    went_on,
    without_asides,
)
from tensortriage_core.logs.log import Log
from tensortriage_core.logs.patterns import (
    ECHO,
    MENTIONS,
    NODE_NAMES,
    PHRASES,
    PROSE,
    RAW_PROMPT,
    ROUTINE,
    SYMPTOMS,
    TROUBLES,
)

_MAX_LAST_LINES = 300  # at each end, that are read closely when nothing marks a failure
_MAX_OPENINGS = 6  # in a line

_OPENING = re.compile(r'(?<=: )|(?<=: - )|(?<=: ["`“])|(?<= ["`“])|\A[A-Z]\w{2,60} ')
_LEAD_IN = re.compile(r"\b(?i:g[eo]t(?:ting)?|about|(?:claim|give|say|show|throw)s?) (?=[A-Z])|[a-z][:,?] (?=[A-Z/])")
_CLOSING = re.compile(r'["`”](?=[\s.,)]|$)')
_CLASS_NAME = re.compile(r"[A-Z]{1,9}[a-z\d]{1,30}[A-Z]\w{1,60}\Z")  # of any node, above its message in a dialog
_INLINE_CODE = re.compile(r"`[^`]{12,600}`")
_QUOTED = re.compile(r'["“`]([^"”`]{12,400})["”`]|\*\*([^*]{12,600})\*\*')


def read_unmarked(log: Log) -> Iterator[Failure]:
    """The lines that nothing marks as a failure, but that a fix knows. Symptoms are left to `read_mentions`."""
    for number, line in without_asides(end_lines(log, _MAX_LAST_LINES)):
        if any(sign.search(line) for sign in SYMPTOMS):
            continue
        ends = _ends_of(line) if number == 0 and not is_output(line) else []
        if any(map(is_diagnosed, (line, *ends))):
            parts = filter(None, (_mentioned(line), *_quoted(line), *ends))
            failure = line_failure(next(filter(is_diagnosed, parts), line), number, is_known=False)
            if not ECHO.exception.search(headline(failure.root)):
                yield failure


def _ends_of(title: str) -> list[str]:
    """Where a message may start after the reporter's own words, the shortest first."""
    return [title[lead.end() :] for lead in islice(_LEAD_IN.finditer(title), _MAX_OPENINGS)][::-1]


def read_mentions(log: Log, start_ups: list[range]) -> Iterator[Failure]:
    """Errors that stand inside a sentence, and the warnings that are all there is to see of some failures."""
    lines = list(end_lines(log, _MAX_LAST_LINES))
    told = _may_mention(log, lines, start_ups)
    quoted = ((number, _mentioned(line)) for number, line in told)
    shown = ((number, it["message"]) for sign in SYMPTOMS for number, line in lines if (it := sign.search(line)))
    titled = (line for (_, title), line in pairwise(lines) if NODE_NAMES.match(title) and _is_sentence(line[1]))
    found = [(at, message) for at, message in chain(quoted, shown, titled) if message] or _last_trouble(log, told)
    return (line_failure(message, number, is_known=False) for number, message in found[:MAX_COMPLAINTS])


def _may_mention(log: Log, lines: list[tuple[int, str]], start_ups: list[range]) -> list[tuple[int, str]]:
    """Without a program's routine, in which words of failure are common and may be a prompt's."""
    after_prompt = next((range(at, len(log.lines)) for at, line in lines if RAW_PROMPT.search(line)), range(0))
    passed = [*start_ups, after_prompt]
    return [
        (number, line)
        for number, line in without_asides(iter(lines))
        if not (ROUTINE.search(log.lines[number]) or any(number in it for it in passed) or went_on(log, number))
    ]


def _is_sentence(line: str) -> bool:
    return " " in line and not HEADING.match(line)


def _last_trouble(log: Log, told: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """What a report shows as output, and so is no sentence of the reporter's, may fail in any words."""
    fences = [number for number, line in enumerate(log.lines) if line.startswith("```") and line.count("```") == 1]
    inside = {log.lines[at].strip() for at in range(len(log.lines)) if bisect_left(fences, at) % 2}
    inside.update(line for line in map(str.strip, log.lines) if _INLINE_CODE.fullmatch(line))
    fenced = [(number, line) for number, line in told if log.lines[number].strip() in inside and not is_code(line)]
    unfenced = [(number, line) for number, line in told if number and is_output(line)]
    quoted = [(number, span) for number, line in told for span in _quoted(line) if not PROSE.search(span)]
    named = [line for (_, above), line in pairwise(told) if _CLASS_NAME.match(above) and not PROSE.search(line[1])]
    troubles = ([it for it in shown if TROUBLES.search(it[1])] for shown in (fenced, unfenced, quoted, named))
    return next(filter(None, troubles), [])[-1:]


def _mentioned(line: str) -> str | None:
    """The error in a line, without the words around it."""
    phrases = (PHRASES.match(line, opening.end()) for opening in islice(_OPENING.finditer(line), _MAX_OPENINGS))
    found = next(filter(None, chain(phrases, (pattern.search(line) for pattern in MENTIONS))), None)
    if found is None:
        return None
    message: str = found.groupdict().get("message") or found[0]
    is_quoted = line.endswith(('"', "`", "“"), 0, found.start())
    return _CLOSING.split(message)[0] if is_quoted else message


def _quoted(line: str) -> list[str]:
    """What a sentence quotes, if that is a sentence too."""
    spans = (match[1] or match[2] for match in islice(_QUOTED.finditer(line), _MAX_OPENINGS))
    return [] if is_code(line) else [span for span in spans if span.count(" ") > 1 and span[0] not in " :,"]
