"""The comment that a maintainer would write under an issue. Nothing in it is a link or a command from the issue."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from tensortriage_core.comments.plug_ins import is_tracker_of, plug_in_at_fault, tracker_of
from tensortriage_core.event import NATIVE_CRASH, PROCESS_KILLED, Diagnosis, Event
from tensortriage_core.fixes import Catalogue
from tensortriage_core.issue_lists import ListedIssue
from tensortriage_core.logs import LogTooLarge, NotText, Reading
from tensortriage_core.logs.ranking import Standing
from tensortriage_core.render.markdown import advice, code
from tensortriage_core.signature import is_telling
from tensortriage_core.signature.groups import group_numbers

MAX_NAMED = 5  # earlier issues in one comment

_WEAK = (Standing.UNMARKED, Standing.MENTIONED)
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]+`", re.DOTALL)
_ECHOES = (Standing.ECHO, Standing.FRAGMENT, Standing.VAGUE)
_CLOSED_AS = {
    "COMPLETED": "closed as completed",
    "NOT_PLANNED": "closed as not planned",
    "DUPLICATE": "closed as a duplicate",
}
_ADD = "Please edit the issue and add, as text,"
_NO_END = f"The traceback stops before its last line, which names the error. {_ADD} the rest of it."
_NO_CAUSE = f"This error usually only follows an earlier one. {_ADD} the log from its first error onward."
_NO_FRAMES = f"The error is here, but not where it happened. {_ADD} the traceback that the console shows above it."
_FOOTER = "<sub>tensortriage wrote this from the text of the issue, and can be wrong.</sub>"


@dataclass(frozen=True, slots=True)
class Comment:
    markdown: str | None = None  # None if there is nothing sure to say
    diagnosis: Diagnosis | None = None
    duplicates: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class _Report:
    issue: ListedIssue
    event: Event
    lacks: str | None  # what to ask for, if the log is cut

    @property
    def is_comparable(self) -> bool:
        return self.lacks not in (_NO_END, _NO_CAUSE) and is_telling(self.event)


def comment_on(issue: ListedIssue, issues: Iterable[ListedIssue], catalogue: Catalogue) -> Comment:
    report = _read(issue, catalogue)
    if report is None:
        return Comment()
    diagnosis = next((it for it in report.event.diagnoses[:1] if it.confidence != "possible"), None)
    earlier = _same_failure(report, issues)
    blocks = [*_cause(diagnosis), *_earlier(earlier), *_elsewhere(report, diagnosis)]
    if report.lacks and not diagnosis and not earlier:
        blocks = [report.lacks]
    markdown = "\n\n".join([*blocks, _FOOTER]) + "\n" if blocks else None
    return Comment(markdown, diagnosis, tuple(other.number or 0 for other in earlier))


def _read(issue: ListedIssue, catalogue: Catalogue) -> _Report | None:
    for text in issue.texts:
        with suppress(LogTooLarge, NotText):
            reading = Reading(text, time=issue.time, catalogue=catalogue)
            if reading.reported:
                return _Report(issue, reading.events[0], None)
            if reading.events and _is_meant(reading, text):
                return _Report(issue, reading.events[0], _lacks(reading))
    return None


def _is_meant(reading: Reading, text: str) -> bool:
    """A wish may mention an error in passing, so a line that nothing else marks as one must be quoted as code."""
    if reading.survey.standing in _WEAK:
        return any(reading.survey.failures[0].root.message[:40] in code for code in _CODE.findall(text))
    return reading.survey.standing not in (Standing.OUTLIVED, Standing.HARMLESS)


def _lacks(reading: Reading) -> str | None:
    failure = reading.survey.failures[0]
    if failure.root.type in (NATIVE_CRASH, PROCESS_KILLED):
        return None
    if failure.is_cut and not failure.root.message:
        return _NO_END
    if reading.survey.standing in _ECHOES:
        return _NO_CAUSE
    return None if failure.has_frames or failure.is_untyped else _NO_FRAMES


def _same_failure(report: _Report, issues: Iterable[ListedIssue]) -> list[ListedIssue]:
    """The earlier issues of the same repository that the collector would put into this one's group, oldest first."""
    if not report.is_comparable:
        return []
    number, repository = report.issue.number or 0, _repository(report.issue)
    earlier = {it.number: it for it in issues if it.number and it.number < number and _repository(it) == repository}
    reports = (_read(earlier[key], Catalogue()) for key in sorted(earlier))
    others = [other for other in reports if other and other.is_comparable]
    *groups, own = group_numbers(it.event for it in (*others, report))
    return [other.issue for other, group in zip(others, groups, strict=True) if group == own]


def _repository(issue: ListedIssue) -> str:
    return (issue.url or "").rpartition("/")[0]


def _cause(diagnosis: Diagnosis | None) -> Iterator[str]:
    if diagnosis:
        yield "### The cause" if diagnosis.confidence == "certain" else "### The likely cause"
        yield from advice(diagnosis)
        if any("`python " in step for step in diagnosis.steps):
            yield "In a command, `python` stands for the Python that runs the application."


def _earlier(issues: Sequence[ListedIssue]) -> Iterator[str]:
    """A closed issue is the likeliest to hold the answer."""
    if issues:
        named = sorted(issues, key=lambda it: (it.state_reason != "COMPLETED", it.state != "CLOSED"))[:MAX_NAMED]
        more = [f"- and {len(issues) - len(named):,} more"] if len(issues) > len(named) else []
        yield "### Earlier issues with the same failure"
        yield "\n".join([*(f"- #{issue.number}{_state(issue)}" for issue in named), *more])


def _state(issue: ListedIssue) -> str:
    if issue.state == "CLOSED":
        return f" ({_CLOSED_AS.get(issue.state_reason or '', 'closed')})"
    return " (open)" if issue.state == "OPEN" else ""


def _elsewhere(report: _Report, diagnosis: Diagnosis | None) -> Iterator[str]:
    """A package that is not installed, or a damaged file, is no plug-in's fault."""
    plug_in = plug_in_at_fault(report.event)
    is_bug = diagnosis is None or diagnosis.id.startswith(("plug-in-conflict", "library-version-skew"))
    if plug_in and is_bug and not is_tracker_of(plug_in, report.issue.url):
        where = f": {tracker}" if (tracker := tracker_of(plug_in)) else ", which the plug-in's README or page links to."
        yield "### Where to report it"
        yield (
            f"The code that failed belongs to the plug-in {code(plug_in)}. If it still fails once it is up to date, "
            f"tell its authors in its own tracker{where}"
        )
