"""An event as terminal text. The layout is ASCII, and nothing from the event can control the terminal."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tensortriage_core.event import Diagnosis, Event
from tensortriage_core.fixes.questions import open_question
from tensortriage_core.render.facts import evidence_facts
from tensortriage_core.signature import signed_exception

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,8}[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\))")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SHORT_CODE = re.compile(r"`[^`]{1,90}`")
_CODE = re.compile(r"`{1,3}([^`]+)`{1,3}[.,;:]?")
_COMMAND = re.compile(r"\bpip3? [a-z]+ \S| -[mc] \S|\btensortriage fix\b|^git \S+ \S+ \S")
_DEBUGGING_HINTS = re.compile(r"(?:CUDA|HIP) kernel errors might be|Compile with .?TORCH_USE_|Search for .(?:cuda|hip)")
_GLUE = "\x00"  # stands for a space that must not end a line; `plain` has removed any real one
_BOLD, _DIM, _RED, _GREEN, _YELLOW, _CYAN = "1", "2", "31", "32", "33", "36"
_CONFIDENCE_COLORS = {"certain": _GREEN, "likely": _YELLOW, "possible": _DIM}
_SETUP_FACETS = ("app", "model", "format", "quant", "gpu", "vram", "os")
_LABEL_WIDTH = 10
_COMMAND_INDENT = "  "
_MIN_WIDTH = 40
_MESSAGE_LENGTH = 240


def plain(text: str) -> str:
    """Text without escape sequences, control characters or direction overrides. Line feeds and tabs stay."""
    return _CONTROL.sub("", _ESCAPE.sub("", text))


def as_text(event: Event, *, brief: bool = False, color: bool = False, width: int = 100) -> str:
    """What failed, why and what to do. `brief` is for under a traceback, and is empty without a diagnosis."""
    page = Page(color, max(width, _MIN_WIDTH))
    if brief:
        return "\n".join(_brief(page, event.diagnoses[0])) if event.diagnoses else ""
    advice = _advice(page, event.diagnoses) if event.diagnoses else _no_advice(page, event)
    return "\n".join([*_failure(page, event), "", *advice])


@dataclass(frozen=True, slots=True)
class Page:
    color: bool
    width: int

    def paint(self, text: str, style: str | None) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self.color and style and text.strip() else text

    def wrap(self, text: str, indent: int) -> list[str]:
        """A command gets a line of its own, however long, and without the backticks that a shell would act on."""
        text, lines, start = plain(text), [], 0
        for code in _CODE.finditer(text):
            if _COMMAND.search(code[1]):
                lines += self._wrap_prose(text[start : code.start()].strip(), self.width - indent)
                lines += [_COMMAND_INDENT + line.strip() for line in code[1].strip().splitlines()]
                start = code.end()
        return lines + self._wrap_prose(text[start:].strip(), self.width - indent)

    def _wrap_prose(self, text: str, room: int) -> list[str]:
        """Names and addresses stay whole, so that they can be copied."""
        lines: list[str] = []
        for paragraph in text.splitlines():
            glued = _SHORT_CODE.sub(
                lambda code: code[0].replace(" ", _GLUE) if len(code[0]) < room else code[0], paragraph
            )
            lines += textwrap.wrap(glued, room, break_long_words=False, break_on_hyphens=False)
        return [line.replace(_GLUE, " ") for line in lines]

    def section(self, label: str, entries: Sequence[str], marker: str = "", style: str | None = None) -> Iterator[str]:
        """Entries beside their label. Several get the marker, in which `#` is the entry's number."""
        for number, entry in enumerate(entries, 1):
            mark = marker.replace("#", str(number)) if len(entries) > 1 else ""
            for line in self.wrap(entry, _LABEL_WIDTH + len(mark)):
                text = self.paint(line, style) if style else _SHORT_CODE.sub(lambda c: self.paint(c[0], _CYAN), line)
                yield f"{self.paint(label.ljust(_LABEL_WIDTH), _BOLD)}{mark}{text}"
                label, mark = "", " " * len(mark)


def _opening(message: str) -> str:
    """The first sentences, or words, of a long message. What follows is mostly the library's general advice."""
    text = " ".join(_DEBUGGING_HINTS.split(message, maxsplit=1)[0].split())
    if len(text) <= _MESSAGE_LENGTH:
        return text
    head = text[:_MESSAGE_LENGTH]
    return f"{head[: head.rfind('. ') + 1] or head.rpartition(' ')[0] or head} ..."


def _failure(page: Page, event: Event) -> Iterator[str]:
    error = signed_exception(event)
    message = _opening(error.message)
    yield from page.section("Failed", [f"{error.type}: {message}" if message else error.type], style=_RED)
    frame = (event.signature and event.signature.frame) or next(reversed(error.frames), None)
    if frame:
        line, function = f":{frame.line}" if frame.line else "", f" in {frame.function}" if frame.function else ""
        yield from page.section("Where", [f"{frame.path}{line}{function}"])
    yield from page.section("Setup", [", ".join(event.facets[name] for name in _SETUP_FACETS if name in event.facets)])


def _cause(page: Page, diagnosis: Diagnosis) -> str:
    confidence = page.paint(diagnosis.confidence, _CONFIDENCE_COLORS[diagnosis.confidence])
    return f"{' '.join(plain(diagnosis.id).split())} ({confidence})"


def _advice(page: Page, diagnoses: Sequence[Diagnosis]) -> Iterator[str]:
    best, *others = diagnoses
    yield page.paint("Cause".ljust(_LABEL_WIDTH), _BOLD) + _cause(page, best)
    yield from page.section("", [best.summary], style=_BOLD)
    yield from page.section("Why", best.because, "- ")
    if best.steps or best.avoid:
        yield ""
    yield from page.section("Do", best.steps, "#. ")
    yield from page.section("Avoid", best.avoid, "- ")
    yield from page.section("Source", best.sources[:2], style=_DIM)
    yield from page.section("Also", [f"{other.id} ({other.confidence}): {other.summary}" for other in others], "- ")


def _no_advice(page: Page, event: Event) -> Iterator[str]:
    yield from page.section("Cause", ["No known failure matches this one, so there is no suggestion."])
    yield from page.section("Find out", list(filter(None, [open_question(event)])))
    yield from page.section("Evidence", [f"{label}: {text}" for label, text in evidence_facts(event)][:6], "- ")


def _brief(page: Page, diagnosis: Diagnosis) -> Iterator[str]:
    yield f"{page.paint('tensortriage:', _BOLD)} {_cause(page, diagnosis)}"
    yield from page.section("Cause", [diagnosis.summary], style=_BOLD)
    yield from page.section("Why", diagnosis.because[:3], "- ")
    yield from page.section("Do", diagnosis.steps[:3], "#. ")
    yield from page.section("Avoid", diagnosis.avoid[:2], "- ")
