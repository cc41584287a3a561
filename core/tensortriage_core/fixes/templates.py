"""Fills `{name}` in a fix's text. A name is only ever looked up, so a maintainer's text can run nothing."""

import re
from collections.abc import Callable
from typing import Any

from tensortriage_core.fixes.conditions import Scope
from tensortriage_core.fixes.values import LOCAL_PREFIX
from tensortriage_core.paths import UNNAMED_HOST
from tensortriage_core.quoting import is_argument, is_inert, is_name
from tensortriage_core.records import MAX_TEXT, clip_text
from tensortriage_core.wording import format_bytes, join_words

MAX_QUOTED = 120  # characters of one value
MAX_LISTED = 5  # items of one list

_NAME = r"[a-z][\w.-]*"
# `{{name}}` is the literal text `{name}`. Any other brace, as in JSON or `${HOME}`, needs no escape.
PLACEHOLDER = re.compile(rf"\{{(?P<literal>\{{{_NAME}\}})\}}|`\{{(?P<code>{_NAME})\}}`|\{{(?P<plain>{_NAME})\}}")
_CODE = re.compile(r"`[^`]+`")
_OURS = (
    "file.loader",
    "file.folder",
    "wanted.",
    LOCAL_PREFIX,
    "cuda_build.",
    "triton_specifier",
    "own_python",
)  # values that no sender can write
_Check = Callable[[str], bool]
_SENTENCE_START = re.compile(r"(?<=[.!?] )(?=[A-Z`{])")


def names_in(text: str) -> list[str]:
    return [code or plain for literal, code, plain in PLACEHOLDER.findall(text) if not literal]


class Template:
    """Text whose sentences each appear only if all their values are known, and fit to be repeated there."""

    def __init__(self, text: str, *, is_step: bool = False) -> None:
        self._sentences = [(sentence, _checks(sentence, is_step)) for sentence in _SENTENCE_START.split(text)]

    def fill(self, scope: Scope) -> str:
        return "".join(
            PLACEHOLDER.sub(lambda found: _replacement(found, scope), sentence) if "{" in sentence else sentence
            for sentence, checks in self._sentences
            if all(_may_quote(name, scope[name], check) for name, check in checks)
        ).strip()


def _checks(sentence: str, is_step: bool) -> list[tuple[str, _Check]]:
    """Each name in a sentence, and what its place there asks of its value."""
    commands = [span for span in _CODE.findall(sentence) if is_step and not PLACEHOLDER.fullmatch(span)]
    arguments = [(name, is_argument) for command in commands for name in names_in(command)]
    return [*arguments, *((name, is_name if is_step else is_inert) for name in names_in(sentence))]


def _may_quote(name: str, value: Any, check: _Check) -> bool:
    if value is None or name.startswith(_OURS):
        return value is not None
    items = value[:MAX_LISTED] if isinstance(value, tuple) else (value,)
    return all(check(_quote(name, item)) for item in items if isinstance(item, str))


def _replacement(found: re.Match[str], scope: Scope) -> str:
    if found["literal"]:
        return found["literal"]
    name = found["code"] or found["plain"]
    value = scope[name]
    if value == UNNAMED_HOST:  # These are words, and no name.
        return UNNAMED_HOST.capitalize() if found.start() == 0 else UNNAMED_HOST
    mark = "`" if found["code"] else ""
    items = value if isinstance(value, tuple) else (value,)
    return join_words([f"{mark}{_quote(name, item)}{mark}" for item in items], MAX_LISTED)


def _quote(name: str, value: Any) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        if name.endswith("_bytes"):
            return format_bytes(value)
        return f"{value:.0%}" if name.endswith("_share") else f"{value:g}" if isinstance(value, float) else f"{value:,}"
    if name.startswith((LOCAL_PREFIX, "file.loader", "own_python")):
        return str(value)  # A path or a command is of use only whole.
    limit = MAX_TEXT if name.endswith(".signature") else MAX_QUOTED  # Any of a function's parameters may be the one.
    return clip_text(" ".join(str(value).replace("`", "'").split()), limit)
