"""Which of a stranger's words advice may repeat. Anyone can write a log, and advice carries a maintainer's name."""

from tensortriage_core.lazy import lazy_pattern

_LINK_OR_COMMAND = lazy_pattern(
    r"""(?x) :// | (?i:\bwww\.) | \$[({] | && | \ -[mc]\ \S | (?i:\|\ *(?:\w{0,2}sh|iex)\b)
    | (?<![\w-]) (?: pip[3x]? | uvx? | conda | np[mx] | apt(?:-get)? | winget | git | curl | wget | iwr | irm | iex
      | powershell | (?:ba|z)?sh | cmd | sudo | rm | del | python[\d.]* | tensortriage ) (?:\.exe)? \s+ [^\s\d]"""
)
_WORD = lazy_pattern(r"\w[\w.+/\\:-]*")
_MAX_WORDS = 8


def is_inert(text: str) -> bool:
    """Whether a text is free of links and commands."""
    return not _LINK_OR_COMMAND.search(text)


def is_name(text: str) -> bool:
    """Whether a step may name this. A longer text could be an instruction of its own."""
    return is_inert(text) and len(text.split()) <= _MAX_WORDS


def is_argument(text: str) -> bool:
    """Whether a command may hold this: one word, which is neither an option nor anything that a shell acts on."""
    return is_inert(text) and _WORD.fullmatch(text) is not None
