"""Undoes what terminals, shells, JSON and Markdown do to a log on its way to us."""

import html
import json
import re

from tensortriage_core.logs.prompts import without_prompts
from tensortriage_core.logs.redrawn import redraw
from tensortriage_core.logs.wrapping import restore_lines

_MAX_ESCAPE_DEPTH = 3

_LINE_END = re.compile(r"\r\r*\n?")
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)|\(B)?")
# The escape character, lost or spelt out. Without it only a colour code is safe to recognise.
_SPELT_ESCAPE = re.compile(r"(?:\\x1[bB]|\\u001[bB]|\\033|\\e|#033|\^\[|[\ufffd␛←])(?=\[[\d;]{0,20}[mAK])")
_BARE_COLOUR = re.compile(r"\[\d{1,2}(?:;\d{1,3}){0,8}m(?!s\b|\d+s|\])")

_JSON_RECORD = re.compile(r'\{"(?<![^\n]\{").*')
_RECORD_TEXTS = ("log", "message", "msg", "MESSAGE", "textPayload", "exc_info", "exception", "stack_trace", "traceback")
_ESCAPED_TRACEBACKS = [
    re.compile(text) for text in (r'File \\{1,8}"', r"call last\):(?:\\{1,4}r)?\\{1,4}n", r'\\n {1,8}File "')
]
_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|[nrt"\'\\/])|"')
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_STRING_END = "\n\n\n"  # a wider gap than any message has
_NEXT_FIELD = re.compile(r"""['"](?=, ['"]?\w+['"]?[:=]|[)}\]]{1,4}$)""")

# ComfyUI and its manager stamp each write. A line break is a write too, which gives such a log away.
_WRITE_STAMPS = [
    (re.compile(rf"{last}(?<=.{stamp})(?= ?$)", re.MULTILINE), re.compile(f"{stamp} ?"))
    for last, stamp in (
        (" -", r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6} -"),
        (r"\]", r"\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}\]"),
    )
]

_POWERSHELL_NOTE = re.compile(
    r"^[\w.-]{1,60} : (?P<first>.*(?:\n.+){0,3}?)\n.*:\d+ .*:\s?\d+\n(?:\+ .*\n){1,4}"
    r" +\+ CategoryInfo(?:.*\n){1,4}? +\+ FullyQualifiedErrorId : NativeCommandError.*(?:\n *$)?",
    re.MULTILINE,
)
_LINKED_PATH = re.compile(r"\[([^\[\]\n]{0,300}(?:\.py|ipython-input)[^\[\]\n]{0,40})\]\([a-z-]{4,30}:[^)\s]{0,600}\)")
_CURLED_PATH = re.compile(r"""File [“'«„]([^"“”\n]{1,500}?)[”'»“](?=, line )""")
# A web UI curls the quotes in an exception's message. A compiler's own curls follow "error: ", and stay.
_CURLED_MESSAGE = re.compile(r"Error: [^\n\u2018\u2019]{0,300}[\u2018\u2019].*")
_STRAIGHT = str.maketrans("\u2018\u2019", "''")
_BOLD_DUNDER = re.compile(r"\*\*(\w{2,30})\*\*(?=\.py|\s*$|\()", re.MULTILINE)
_TICKED_TYPE = re.compile(r"`([\w.]{1,100}(?:Error|Exception))`(?=: )")
# A browser translates a page, traceback and all.
_TRANSLATED_FRAME = re.compile(r'文件 ?[“"]([^"”\n]{1,500})[”"]，第 ?(\d{1,9}) ?行，(?:在|位于)? ?')
# MSVC's runtime writes a failed assertion in UTF-16, and a console shows each zero byte as a space.
_SPACED_OUT = re.compile(r"A s s e r t i o n   f a i l e d(?: .)*")
_ADJACENT_LINES = re.compile(r"\n(?<=[^\n]\n)[^\n]")


def clean(text: str) -> str:
    """The text as the program printed it, a line to a line. Prefixes stay.

    Patterns start with fixed text, or wait for it, because a search for anything else is ten times slower.
    """
    for invisible in "\x00\ufeff\u200b":
        text = text.replace(invisible, "")
    text = without_prompts(_JSON_RECORD.sub(_record_text, _with_line_feeds(text)))  # while their escapes still stand
    for _ in range(_MAX_ESCAPE_DEPTH):
        if not _is_escaped(text):
            break
        text = "\n".join(_unescape(line) if _is_escaped(line) else line for line in text.split("\n"))
    text = _with_line_feeds(_without_colour(text)).replace("\xa0", " ")
    for ends_a_line, stamp in _WRITE_STAMPS:
        if ends_a_line.search(text):
            text = stamp.sub("", text)
    if not _ADJACENT_LINES.search(text):
        text = text.replace("\n\n", "\n")
    if "FullyQualifiedErrorId" in text:
        text = _POWERSHELL_NOTE.sub(r"\g<first>", text)
    return restore_lines(redraw(_without_markup(text)))


def _with_line_feeds(text: str) -> str:
    return _LINE_END.sub("\n", text.replace("\r\n", "\n").replace("\r\n", "\n")).replace("^M\n", "\n")


def _is_escaped(text: str) -> bool:
    return "\\" in text and any(pattern.search(text) for pattern in _ESCAPED_TRACEBACKS)


def _record_text(match: re.Match[str]) -> str:
    """The text in a line of a JSON log, such as Docker keeps."""
    try:
        record = json.loads(match[0].rstrip(" ,"))
    except (ValueError, RecursionError):
        return match[0]
    texts = [record[key].removesuffix("\n") for key in _RECORD_TEXTS if isinstance(record.get(key), str)]
    return "\n".join(texts) if texts else match[0]


def _unescape(line: str) -> str:
    """Read a quoted traceback, and set it apart from the fields around it."""
    is_json = 'File \\"' in line or 'File \\\\\\"' in line

    def character(match: re.Match[str]) -> str:
        code = match[0][1:]
        if not code:
            return _STRING_END if is_json else '"'
        return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, code)

    text = _ESCAPE.sub(character, line).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    head, newline, last = text.rpartition("\n")
    return head + newline + _NEXT_FIELD.sub(_STRING_END, last)


def _without_colour(text: str) -> str:
    if "[0m" in text or "[0;0m" in text or "[39m" in text:
        return _BARE_COLOUR.sub("", _TERMINAL_CODE.sub("", _SPELT_ESCAPE.sub("\x1b", text)))
    return _TERMINAL_CODE.sub("", text)


def _without_markup(text: str) -> str:
    if "File &quot;" in text or "&lt;module&gt;" in text:
        text = re.sub(r"&#?\w{2,6};", lambda match: html.unescape(match[0]), text)
    if "\\_\\_" in text:
        text = text.replace("\\_", "_")
    text = _CURLED_PATH.sub(r'File "\1"', _LINKED_PATH.sub(r"\1", _TICKED_TYPE.sub(r"\1", text)))
    if "\u2019" in text:
        text = _CURLED_MESSAGE.sub(lambda match: match[0].translate(_STRAIGHT), text)
    text = _TRANSLATED_FRAME.sub(r'File "\1", line \2, in ', text).replace("Error\uff1a", "Error: ")
    text = _SPACED_OUT.sub(lambda match: match[0][::2], text)
    text = text.replace("<br>", "\n").replace("<br/>", "\n").replace("<br />", "\n")
    return _BOLD_DUNDER.sub(r"__\1__", text)
