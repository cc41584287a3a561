"""Reads the reason that a tool gives under the line which it marks as an error."""

import re
from itertools import pairwise, takewhile

from tensortriage_core.logs.lines import MAX_WIDTH
from tensortriage_core.logs.log import Log
from tensortriage_core.logs.patterns import ASIDES, PROSE, TROUBLES
from tensortriage_core.logs.prefixes import without_prefix
from tensortriage_core.logs.syntax import indent_of

MAX_REASON_LINES = 3

_CAUSE = re.compile(r"(?:.{0,60}\])?\s{0,40}(?:[├╰]─▶|[|`]->|=>|Caused by:) (?!\[\d+ lines|See above)(?P<cause>.+)")
_WRAPPED = re.compile(r"\s{0,40}[|│] ")  # the rest of a cause that is too long for one line


def with_reason(message: str, log: Log, number: int) -> str:
    """The message with the reason under it. An indent alone shows none, since programs also indent a prompt."""
    below = [line[:MAX_WIDTH] for line in log.lines[number + 1 : number + 1 + 3 * MAX_REASON_LINES]]
    if message.startswith("CMake Error") and message.endswith(":"):
        return _with_cmakes_reason(message, indent_of(log.lines[number]), below)
    tree = takewhile(lambda line: _CAUSE.match(line) or _WRAPPED.match(line), filter(None, below))
    causes = [it["cause"] for it in map(_CAUSE.match, tree) if it]
    if not causes and message.endswith(":"):
        causes = [line for line in map(without_prefix, below[:1]) if TROUBLES.search(line) and not PROSE.search(line)]
    return ": ".join([message.rstrip(": "), *causes]) if causes else message


def _with_cmakes_reason(message: str, margin: int, below: list[str]) -> str:
    for above, line in pairwise(["", *below]):
        is_whole = line.lstrip().startswith("-- ") or (not above.strip() and message.endswith("."))
        is_outside = indent_of(line) <= margin and not message.endswith("):")  # A paste may have lost its indents.
        if line.strip() and (is_whole or is_outside or ASIDES.search(line.strip())):
            break
        message = f"{message} {line.strip()}".rstrip()
    return message
