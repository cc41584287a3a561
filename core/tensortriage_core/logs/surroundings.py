"""What the lines around a failure add to it: native errors, library warnings and the progress made."""

import re
from collections.abc import Iterable, Sequence

from tensortriage_core.evidence import Progress
from tensortriage_core.logs.log import Log, numbered_matches
from tensortriage_core.logs.messages import trim
from tensortriage_core.logs.patterns import COMMANDS, NATIVE_LINES, START_UP, TOOL_LINES, WARNINGS

MAX_SEARCHED_LINES = 2000
_MAX_WIDTH = 1000
MAX_KEPT = 8
_MAX_BAR_DISTANCE = 12

_NUMBERS = re.compile(r"\d+")
_BAR = re.compile(r"\d%(?: Completed )?\|(?:[^|\n]{0,400}\|)? *(?P<done>\d{1,9})/(?P<total>\d{1,9}) \[")
_LABEL = re.compile(r"(?:^|[\])|:] )\W{0,3}(?P<label>[A-Za-z][A-Za-z .-]{2,58}?)(?: ?\([^()]{0,80}\))?: *\d*$")


def native_lines_in(lines: Sequence[str], headline: str = "") -> tuple[str, ...]:
    """The errors of pip and git count only for a failure whose headline says that a command failed."""
    return _distinct(TOOL_LINES if COMMANDS.search(headline) else NATIVE_LINES, lines[-MAX_SEARCHED_LINES:])


def warnings_in(lines: Sequence[str]) -> tuple[str, ...]:
    """Warnings come at start-up or shortly before the failure, so the middle of a long log is passed over."""
    if len(lines) > 2 * MAX_SEARCHED_LINES:
        lines = [*lines[:MAX_SEARCHED_LINES], *lines[-MAX_SEARCHED_LINES:]]
    return _distinct(WARNINGS, lines)


def start_ups_in(log: Log) -> list[range]:
    """The lines of each start-up that finished."""
    marks = sorted((number, kind) for pattern, kind in START_UP for number, _ in numbered_matches(pattern, log.text))
    finished, begin = [], None
    for number, kind in marks:
        if kind == "ends" and begin is not None:
            finished.append(range(begin, number))
        begin = None if kind == "ends" else number if begin is None else begin
    return finished


def _distinct(pattern: re.Pattern[str], lines: Iterable[str]) -> tuple[str, ...]:
    """The first matching lines, without prefixes. A thousand threads' copies of one assertion count once."""
    found: dict[str, str] = {}
    for line in lines:
        if match := pattern.search(line[:_MAX_WIDTH]):
            text = trim(match.string[match.start() :])
            found.setdefault(_NUMBERS.sub("", text), text)
            if len(found) == MAX_KEPT:
                break
    return tuple(found.values())


def progress_in(lines: Sequence[str]) -> Progress | None:
    """The last tqdm bar, if it is unfinished and stands at the end of these lines."""
    for line in reversed(lines[-_MAX_BAR_DISTANCE:]):
        if bars := list(_BAR.finditer(line[-_MAX_WIDTH:])):
            bar = bars[-1]
            done, total = int(bar["done"]), int(bar["total"])
            label = _LABEL.search(bar.string[: bar.start()][-200:])
            return (
                Progress(label=label and label["label"].rstrip(". "), done=done, total=total) if done < total else None
            )
    return None
