"""An event as a report for an issue tracker. The log reader reads it back as the same event."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from tensortriage_core.event import NATIVE_CRASH, SCHEMA, Diagnosis, Event, ExceptionInfo
from tensortriage_core.evidence import Software
from tensortriage_core.facets import FACETS
from tensortriage_core.render.facts import evidence_facts
from tensortriage_core.render.terminal import plain

FIRST_HEADING = "### Error"
DATA_START = '{"tensortriage_report":'
# A tracker is public, so the install's id stays out. The signature and the diagnoses are worked out again.
DATA_FIELDS = ("id", "time", "source", "mechanism", "fingerprint", "exceptions", "native_lines", "facets", "evidence")

_CODE = re.compile(r"`([^`]+)`")
_MARKUP = re.compile(r"[\\`*_\[\]<>|~$&]|^[-+#=]|(?<=^\d)[.)]")
_LINKED = re.compile(r"[\w.+-]{0,64}@[\w./-]+|[\w./-]{0,80}#\d+|(?:https?://|www\.)[^\s`]+|GH-\d+")
_TOOLKITS = {"cuda": "CUDA", "rocm": "ROCm"}
_CHAINED = "\n\nThe above exception was the direct cause of the following exception:\n\n"


def as_markdown(event: Event, fixes: Iterable[str] = (), *, with_data: bool = True) -> str:
    """The stack, the diagnosis, the facets and the evidence. Text from the event is never markup or a mention.

    `fixes` are maintainers' own Markdown.
    """
    blocks = [
        FIRST_HEADING,
        _fenced(as_traceback(event)),
        *(block for fix in fixes for block in ("### Maintainer's fix", fix)),
        *(block for diagnosis in event.diagnoses for block in _diagnosis(diagnosis)),
        *_facts("Environment", _environment(event)),
        *_facts("Evidence", evidence_facts(event)),
        *(_data(event) if with_data else ()),
    ]
    return "\n\n".join(blocks) + "\n"


def as_traceback(event: Event) -> str:
    """The native lines, then the chain as Python or faulthandler prints it."""
    return "\n".join([*event.native_lines, _CHAINED.join(map(_traceback, event.exceptions))])


def _data(event: Event) -> Iterator[str]:
    fields = {name: value for name, value in event.to_dict().items() if name in DATA_FIELDS}
    line = json.dumps(fields, separators=(",", ":")).replace("`", "\\u0060")
    yield "<details><summary>The same as data, for tensortriage</summary>"
    yield _fenced(f"{DATA_START}{SCHEMA},{line[1:]}")
    yield "</details>"


def _environment(event: Event) -> list[tuple[str, str]]:
    """A facet cuts a version short, so that it can be counted. A report needs it whole."""
    software = event.evidence.software or Software()
    facts = {FACETS[name]: value for name, value in event.facets.items() if name in FACETS and name != "cause"}
    toolkit = _TOOLKITS.get(software.backend or "cuda", "Backend version")
    whole = {FACETS["python"]: software.python, toolkit: software.backend_version, **software.packages}
    return list((facts | {label: version for label, version in whole.items() if version}).items())


def _traceback(error: ExceptionInfo) -> str:
    if error.type == NATIVE_CRASH:
        prefix = "Windows fatal exception" if error.message[:1].islower() else "Fatal Python error"
        frames = (f'  File "{f.path}", line {f.line or 0} in {f.function}' for f in reversed(error.frames))
        return "\n".join([f"{prefix}: {error.message}", "", "Stack (most recent call first):", *frames])
    frames = (f'  File "{f.path}", line {f.line or 0}, in {f.function or "<unknown>"}' for f in error.frames)
    last = f"{error.type}: {error.message}" if error.message else error.type
    return "\n".join(["Traceback (most recent call last):", *frames, last])


def _diagnosis(diagnosis: Diagnosis) -> Iterator[str]:
    yield f"### Diagnosis: {code(diagnosis.id)} ({diagnosis.confidence})"
    yield from advice(diagnosis)


def advice(diagnosis: Diagnosis) -> Iterator[str]:
    """A diagnosis without its name, a block at a time."""
    yield prose(diagnosis.summary)
    yield from _list("Why", "-", map(prose, diagnosis.because))
    yield from _list("What to do", "1.", map(prose, diagnosis.steps))
    yield from _list("What to avoid", "-", map(prose, diagnosis.avoid))
    # In code marks, an address does not notify the thread that it cites.
    yield from _list("Sources", "-", map(code, diagnosis.sources))


def _list(title: str, marker: str, entries: Iterable[str]) -> Iterator[str]:
    if lines := [f"{marker} {entry}" for entry in entries]:
        yield f"**{title}**"
        yield "\n".join(lines)


def _facts(title: str, facts: Sequence[tuple[str, str]]) -> Iterator[str]:
    if facts:
        yield f"### {title}"
        yield _fenced("\n".join(_one_line(f"{label}: {text}") for label, text in facts))


def _one_line(text: str) -> str:
    return " ".join(plain(text).split())


def _fenced(text: str) -> str:
    text = plain(text)
    fence = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence}text\n{text}\n{fence}"


def code(text: str) -> str:
    return f"`{_one_line(text).replace('`', chr(39)) or ' '}`"


def prose(text: str) -> str:
    """Diagnosis text, in which backticks mark code. Whatever a tracker would link becomes code too."""
    pieces = _CODE.split(_one_line(text))
    marked = "".join(
        f"`{piece}`" if index % 2 else _LINKED.sub(lambda link: f"`{link[0]}`", piece.replace("`", "'"))
        for index, piece in enumerate(pieces)
    )
    # Two code spans that touch would read as one double backtick, and neither would close.
    pieces = _CODE.split(marked.replace("``", ""))
    return "".join(f"`{piece}`" if index % 2 else _MARKUP.sub(r"\\\g<0>", piece) for index, piece in enumerate(pieces))
