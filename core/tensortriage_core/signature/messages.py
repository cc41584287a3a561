"""Reduces an exception's type and message to the words that are the same each time the bug occurs."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from tensortriage_core.event import NATIVE_CRASH, ExceptionInfo
from tensortriage_core.knowledge import knowledge
from tensortriage_core.lazy import lazy_pattern

# A change that moves any released signature needs a new version, whose keys are followed by this version's.
VERSION = 2
MAX_SENTENCE = 400
MAX_GIST = 160
HIDDEN = "<hidden>"  # any placeholder, as what a text is shaped like depends on the user
CUT = "…"

Scope = Literal["frame", "package", "message", "device", "build"]

_KNOWN = knowledge("messages")
_MASKS = [(lazy_pattern(mask["pattern"]), mask) for mask in _KNOWN["masks"]]
_WRAPPED = lazy_pattern(r"\s*(?:backend=\S+ raised:\s*)?(?:[\w.]{1,80}\.)?([A-Z]\w{0,60}(?:Error|Exception)): +(?=\S)")
_VALUE_ERROR = lazy_pattern(
    r"(?s)(?:1 validation error for \S{1,100}\s+(?:\S{1,200}\s+)?)?Value error, (.+?)(?: \[type=value_error|\Z)"
)
_ASSERTED = lazy_pattern(
    r"(?s)1 validation error for \S{1,100}\s+(?:\S{1,200}\n\s*)?(?:Assertion failed, )?(.+?) [\[(]type=assertion_error"
)
_AUTHORED, _STOCK = (lazy_pattern(_KNOWN["authored"][name]) for name in ("pattern", "except"))
_PLACEHOLDER = lazy_pattern(r"<(?:text|value|url|path)>")
# With the rest of a path that it is in, which a mask would otherwise replace, placeholder and all.
_HIDDEN_PART = lazy_pattern(rf"(?:(?<![\w.:/\\-])[\w.:-]*[/\\][\w.:/\\-]*)?{_PLACEHOLDER.pattern}(?:[./\\][\w-]+)*")
_SENTENCE_END = lazy_pattern(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\.)[.!?](?=\s|$|[A-Z][a-z]+ )|。")


class Gist(NamedTuple):
    text: str
    scope: Scope = "frame"  # how much of the stack the key needs; see data/messages.toml
    known: bool = False
    reasons: tuple[str, ...] = ()
    is_title: bool = False
    detail: str = ""  # the later line that gives the reason
    kind: str = ""  # the exception's type, or the one that it only quotes


def gist_of(exception: ExceptionInfo, native_lines: Sequence[str], version: int = VERSION) -> Gist:
    native = "\n".join(native_lines)
    reason = crash_reason(exception, native_lines, version)
    if reason is None:
        return _gist(exception.type, exception.message, native, version)
    gist = _gist(exception.type, reason, native, version)
    why = "Every abort looks alike, so the key holds the native line that gives the reason."
    return gist._replace(
        scope=gist.scope if gist.scope in ("device", "build") else "message", known=True, reasons=(why,)
    )


def hiding_gist(exception: ExceptionInfo, native_lines: Sequence[str], version: int = VERSION) -> str | None:
    """The gist's text with HIDDEN for each placeholder. None if no placeholder bears on it."""
    if not any(map(_PLACEHOLDER.search, (exception.message, *native_lines))):
        return None
    text = gist_of(*_marked(exception, native_lines), version).text
    return text if HIDDEN in text else None


def sentence_of(exception: ExceptionInfo, native_lines: Sequence[str]) -> str:
    """The masked first sentence and its reason, in the program's own words even where the message is a known one."""
    exception, native_lines = _marked(exception, native_lines)
    message = crash_reason(exception, native_lines) or exception.message
    message = refused[1] if (refused := _VALUE_ERROR.match(message)) else message
    sentence = first_sentence(message)
    is_cut = len(sentence) < len(message.strip().rstrip(".")) or len(sentence) > MAX_GIST or "{" in sentence
    return ": ".join(filter(None, (_masked(sentence), gist_of(exception, native_lines).detail))) + CUT * is_cut


def usual_type(kind: str) -> str:
    """One name for types that are one failure."""
    return str(_KNOWN["types"].get(kind, kind))


def _marked(exception: ExceptionInfo, native_lines: Sequence[str]) -> tuple[ExceptionInfo, Sequence[str]]:
    message, *lines = (_HIDDEN_PART.sub(HIDDEN, text) for text in (exception.message, *native_lines))
    return replace(exception, message=message), lines


def crash_reason(exception: ExceptionInfo, native_lines: Sequence[str], version: int = VERSION) -> str | None:
    """What native code said before it crashed. The last line of a kind counts: a report's prose comes first."""
    if exception.type == NATIVE_CRASH:
        for reason in (it for it in _KNOWN["crash_reasons"] if _applies(it, version)):
            for line in reversed(native_lines):
                if match := re.search(reason["pattern"], line):
                    return match.expand(reason["text"]).strip()
    return None


def reporter_of(exception: ExceptionInfo, native_lines: Sequence[str]) -> str:
    """The library or allocator in whose words a device fault is told."""
    text = "\n".join((exception.message, *native_lines))
    return next((name for name, pattern in _KNOWN["reporters"].items() if re.search(pattern, text)), "torch")


def first_sentence(message: str) -> str:
    """The start of a message without its advice or state dump. A line that ends in a colon runs on."""
    lines = [line.strip() for line in message.strip()[: 4 * MAX_SENTENCE].split("\n") if line.strip()] or [""]
    text = " ".join(lines[:2]) if lines[0].endswith(":") else lines[0]
    text = " ".join(text[:MAX_SENTENCE].split())
    # "Error!" or "Assertion failed." says too little to stand for the whole message.
    end = next((match for match in _SENTENCE_END.finditer(text) if text.count(" ", 0, match.start()) >= 2), None)
    return text[: end.start()] if end else text.rstrip(".")


@lru_cache(maxsize=512)
def _gist(kind: str, message: str, native: str, version: int) -> Gist:
    reasons: tuple[str, ...] = ()
    while wrapped := _WRAPPED.match(message):
        reasons = (f"The {kind} only quotes a {wrapped[1]}.",)
        kind, message = wrapped[1], message[wrapped.end() :]
    if version > 1 and (refused := _VALUE_ERROR.match(message)):
        reasons = ("pydantic only quotes a ValueError.",)
        kind, message = "ValueError", refused[1]
    elif version > 1 and (refused := _ASSERTED.match(message)):
        reasons = ("pydantic only quotes an AssertionError.",)
        kind, message = "AssertionError", refused[1]
    kind = usual_type(kind)
    lowered = f"{kind}: {message}".lower()
    for template in (it for it in _KNOWN["templates"] if _applies(it, version)):
        if template["cue"] in lowered and (match := re.search(template.get("pattern", ""), f"{kind}: {message}")):
            text = match.expand(template["text"]) if "text" in template else _plain(kind, message, version)
            if template.get("wraps"):
                return _unwrapped(text, re.search(template["detail"], f"{message}\n{native}"), version)
            detail = _detail(template, f"{message}\n{native}", version)
            if detail:
                reasons += ("The message alone is ambiguous, so the key holds the line that gives the reason.",)
            text = ": ".join(filter(None, (text, detail)))
            return Gist(text, template.get("scope", "frame"), True, reasons, template.get("title", False), detail, kind)
    text = _plain(kind, message, version)
    scope: Scope = "package" if _AUTHORED.match(text) and not _STOCK.search(text) else "frame"
    return Gist(text, scope, reasons=(*reasons, "Kept the first sentence, without numbers and paths."), kind=kind)


def _unwrapped(wrapper: str, reason: re.Match[str] | None, version: int) -> Gist:
    """The gist that a command's own error has when it is pasted alone."""
    if reason is None:  # The bare text is a former key of every reason, and would lead them all to this group.
        return Gist(f"{wrapper} (no known reason)", known=True)
    text = _gist("Error", reason[0], "", version).text
    why = "The error only says that a command failed, so the key holds the command's own reason."
    return Gist(text, "message", known=True, reasons=(why,), detail=text)


def _applies(rule: dict[str, Any], version: int) -> bool:
    return bool(rule.get("since", 1) <= version <= rule.get("until", VERSION))


def _plain(kind: str, message: str, version: int) -> str:
    return ": ".join(filter(None, (kind, _masked(first_sentence(message), version))))


def _detail(template: dict[str, Any], text: str, version: int) -> str:
    match = re.search(template["detail"], text) if "detail" in template else None
    return _masked(first_sentence(match[match.lastindex or 0]), version) if match else ""


def _masked(text: str, version: int = VERSION) -> str:
    for pattern, mask in _MASKS:
        if _applies(mask, version):
            text = pattern.sub(mask["replacement"], text)
    return " ".join(text.split())[:MAX_GIST].rstrip(" .,:;")
