"""Picks the single lines that are worth reading as errors, and makes a failure of one."""

import builtins
import re
from collections.abc import Iterator
from itertools import chain

from tensortriage_core.event import Event, ExceptionInfo
from tensortriage_core.fixes import builtin_catalogue
from tensortriage_core.logs.failure import Failure
from tensortriage_core.logs.log import Log
from tensortriage_core.logs.messages import trim, type_of
from tensortriage_core.logs.patterns import ASIDES, NODE_NAMES, OUTPUT, PROSE
from tensortriage_core.logs.prefixes import without_prefix

MAX_COMPLAINTS = 40
MAX_WIDTH = 2000
_WENT_ON_LINES = 20

HEADING = re.compile(r"\A#{1,3} ")
_TITLE = re.compile(r"\[[A-Z][a-z]{1,20}\]:")  # as an issue's form starts it
_CODE = re.compile(r" = |\w\([\"']|[:{;,]$|^(?:import|from|except|def|if|return) |\.\w+=")
_LOG_RECORD = re.compile(r'time=\S{1,40} level=\w{1,9} (?:source=\S{1,100} )?msg="(?P<message>.+)"$')
_CLIPPED_TYPES = {
    start + name[1:]: name for name in dir(builtins) if name.endswith("Error") for start in ("", name[0].lower())
}
_QUOTED = re.compile(r"""(['"])(\w{1,60} .+)\1\Z""")  # a whole sentence
_REPR = re.compile(r"""(?P<type>[A-Z]\w{1,60}(?:Error|Exception))\((['"])(?P<message>.+)\2,?\)\Z""")
_REPEATED_MARK = re.compile(r"\A(?:(?:Error:|ERROR:?) ){1,3}")


def end_lines(log: Log, count: int) -> Iterator[tuple[int, str]]:
    """The first of each distinct line, among so many at each end."""
    total, first = len(log.lines), dict[str, int]()
    for number in chain(range(min(count, total)), range(max(count, total - count), total)):
        line = log.lines[number][:MAX_WIDTH]
        line = without_prefix(line if number else HEADING.sub("", line))  # a title, and no comment
        if line and first.setdefault(line, number) == number:
            yield number, line


def without_asides(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Without the asides, and the lines that they announce."""
    announced = -1
    for number, line in lines:
        if ASIDES.search(line):
            announced = number + 1 if "Warning: " in line and line.endswith(":") else -1
        elif number != announced:
            yield number, line


def is_output(line: str) -> bool:
    """Whether a line is laid out as a program's, and is neither source code nor a person's sentence."""
    return OUTPUT.match(line) is not None and not (is_code(line) or PROSE.search(line))


def went_on(log: Log, number: int) -> bool:
    """Whether a program printed this line and then many more. What stops a program is among its last words."""
    lines = [line[:MAX_WIDTH] for line in log.lines[number : number + 1 + _WENT_ON_LINES]]
    if len(lines) <= _WENT_ON_LINES or _TITLE.match(lines[0]) or any(line.startswith("```") for line in lines):
        return False
    return _is_printed(lines[0]) and 2 * sum(map(_is_printed, lines)) > len(lines)


def _is_printed(line: str) -> bool:
    bare = without_prefix(line)
    return any(map(str.isalnum, line.removesuffix(bare))) or bool(OUTPUT.match(bare) or ASIDES.match(bare))


def is_statement(line: str) -> bool:
    """Whether a line could be an error's message: words that are no markup, aside, code or reporter's sentence."""
    return line[:1].isalpha() and " " in line and not (is_code(line) or PROSE.search(line) or ASIDES.search(line))


def is_code(line: str) -> bool:
    return _CODE.search(line) is not None


def line_failure(text: str, number: int, is_known: bool) -> Failure:
    node, _, rest = text.partition(" ")  # People join the two lines of ComfyUI's dialog.
    text = record["message"] if (record := _LOG_RECORD.match(text)) else text
    message = trim(_REPEATED_MARK.sub("", rest if NODE_NAMES.match(node) and rest[:1].isupper() else text))
    return Failure([_exception(message)], number, number, is_untyped=True, is_known=is_known)


def _exception(message: str) -> ExceptionInfo:
    """A selection that starts a letter late, or a retyped name, still tells one of Python's own types."""
    if written := _REPR.match(message):
        return ExceptionInfo(written["type"], written["message"])
    message = quoted[2] if (quoted := _QUOTED.match(message)) else message
    name, _, rest = message.partition(": ")
    return (
        ExceptionInfo(_CLIPPED_TYPES[name], rest)
        if name in _CLIPPED_TYPES
        else ExceptionInfo(type_of(message), message)
    )


def is_diagnosed(message: str) -> bool:
    """A package that is not installed does not count, since programs say so in passing."""
    event = Event(id="", source="log", exceptions=(_exception(message),))
    return any(not it.id.startswith("missing-package") for it in builtin_catalogue().diagnose(event))
