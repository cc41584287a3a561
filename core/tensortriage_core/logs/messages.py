"""Tells an exception's message from the log lines, prompts and prose that follow it."""

import re
from collections.abc import Container, Iterator, Sequence
from itertools import islice

from tensortriage_core.logs.patterns import CONTINUATIONS, ENDS, FIELD_LISTS, LISTINGS, TRAILERS, TYPES
from tensortriage_core.logs.streams import PASSAGE, Line
from tensortriage_core.logs.syntax import HEADER, LINK, THREAD, ExceptionLine, find_exception, indent_of

UNKNOWN_TYPE = "Error"  # of an exception whose type the log does not show

_MAX_GAP = 40  # lines of other writers between two lines of a message
_MAX_STRANGERS = 6  # lines in a row that are not the message's
_WRAPPED_INDENT = 24  # of the column in which a logger wraps a long line
_LIST_ITEM = re.compile(r"(?:[-*]|\d{1,2}[.)]) ")
_CLOSING_QUOTE = re.compile(r'["”](?=[^"”]*$)')
_QUOTE = re.compile(r"(?<!\w)'|'(?!\w)")  # and no apostrophe inside a word
_CLOSING_APOSTROPHE = re.compile(r"'(?!\w)(?=[^']*$)")
_OPEN_NAME = re.compile(r"(No module named '[\w.]{1,200})[\s，。？](?!.*['’`](?![a-z])).*")  # then the reporter's words
_KEY = re.compile(r"'[\w.-]{1,200}'(?=[ .,]|\Z)")  # Python prints nothing after it.
_OUTER_PREFIX = re.compile(r".{1,120}?\]: ")  # journald's, before the logger's own
_FIELD = re.compile(r"\w\S*$")
_DIGITS = str.maketrans("123456789", "0" * 9)


def type_of(message: str) -> str:
    """The type that goes with a message which was printed without one."""
    return next((name for pattern, name in TYPES if pattern.search(message)), UNKNOWN_TYPE)


def trim(text: str, before: str = "") -> str:
    """One line of a message, without the output that ran into it and the Markdown that closed around it."""
    text = _OPEN_NAME.sub(r"\1'", text)
    if trailer := TRAILERS.search(text):
        text = text[: trailer.start()]
    text = text.rstrip()
    for mark in ("`", "**"):
        if text.count(mark) % 2 and (text.endswith(mark) or before.count(mark) % 2):
            text = text.rpartition(mark)[0].rstrip()
    if before.endswith(" (") and text.count(")") > text.count("("):
        return text.rpartition(")")[0]
    if before.endswith(" '") and len(_QUOTE.findall(text)) % 2:
        return _CLOSING_APOSTROPHE.split(text)[0]
    is_quoted = before.rstrip().endswith(('"', "“")) and (text.count('"') % 2 or "”" in text)
    return _CLOSING_QUOTE.split(text)[0] if is_quoted else text


def read_message(
    exception: ExceptionLine, lines: Sequence[Line], at: int, sources: Container[str] = (), spaced: bool = False
) -> tuple[str, int]:
    """The message that starts in `lines[at]`, and the index of its last line.

    A line is kept only for a reason: it is announced by a colon, indented under the message, the next item of a
    list, or known. `sources` are the traceback's source lines, which another rank may print in between.
    """
    if exception.message is None:
        return "", at
    key = _KEY.match(exception.message) if exception.type == "KeyError" else None
    kept = [key[0] if key else trim(exception.message, exception.before)]
    has_fields, is_listing = FIELD_LISTS.match(kept[0]), LISTINGS.match(kept[0])
    last, blanks, strangers = at, 0, 0
    for index, text in _following(exception, lines, at):
        words = text.strip()
        if not words:
            blanks += 1
            continue
        gap, blanks = blanks // 2 if spaced else blanks, 0
        if words in sources or ENDS.match(words) or strangers > _MAX_STRANGERS:
            break
        goes_on = not strangers and (_goes_on(kept[-1], text, gap) or (has_fields and not gap and _FIELD.match(words)))
        if goes_on and not gap and indent_of(text) >= _WRAPPED_INDENT > indent_of(kept[-1]) and exception.before:
            kept[-1], last = f"{kept[-1]} {trim(words)}", index
        elif (goes_on and not is_listing) or CONTINUATIONS.match(words):
            kept += ["", trim(text)] if gap else [trim(text)]
            last, strangers = index, 0
        elif find_exception(words):
            break
        elif not is_listing:
            strangers += 1
    return "\n".join(kept).strip(), last


def _following(exception: ExceptionLine, lines: Sequence[Line], at: int) -> Iterator[tuple[int, str]]:
    """The lines up to the next traceback, with the margin of the exception's own line removed."""
    margin = exception.before.translate(_DIGITS)
    outer = _OUTER_PREFIX.match(margin)
    for index in islice(range(at + 1, len(lines)), PASSAGE):
        number, text, frame, block = lines[index]
        if frame or block != lines[at].block or number - lines[index - 1].number > _MAX_GAP:
            return
        if HEADER.search(text) or LINK.search(text) or THREAD.search(text):
            return
        if text[: len(margin)].translate(_DIGITS) in (margin, margin.rstrip()):
            text = text[len(margin) :]
        elif margin.isspace():
            text = text[min(indent_of(text), len(margin)) :]
        elif outer and text[: len(outer[0])].translate(_DIGITS) == outer[0]:
            text = text[len(outer[0]) :]
        yield index, text


def _goes_on(previous: str, text: str, gap: int) -> bool:
    is_indented = text.startswith(("  ", "\t")) and bool(text.strip(" ^~"))
    if gap:
        return gap == 1 and is_indented and (not previous or indent_of(previous) > 0)
    is_next_item = _LIST_ITEM.match(text.lstrip()) and _LIST_ITEM.match(previous.lstrip())
    return is_indented or not previous or previous.endswith(":") or bool(is_next_item)
