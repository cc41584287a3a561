"""Reads failures that are not printed as a whole traceback, and gives frames that lack an exception their own."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from tensortriage_core.event import ExceptionInfo
from tensortriage_core.logs.failure import Failure
from tensortriage_core.logs.lines import MAX_WIDTH, is_statement
from tensortriage_core.logs.log import Log, numbered_matches
from tensortriage_core.logs.messages import UNKNOWN_TYPE, read_message, trim, type_of
from tensortriage_core.logs.patterns import CAPTIONS, DIALOG_FRAMES
from tensortriage_core.logs.streams import PASSAGE, Line
from tensortriage_core.logs.syntax import HEADER, ExceptionLine

_MAX_CAPTION_GAP = 30  # lines between an exception and the frames below it
_MAX_GAP = 3  # lines between frames and an exception with another prefix


def read_captions(stream: Sequence[Line]) -> Iterator[Failure]:
    """Exceptions as a host's dialog or report words them."""
    text = "\n".join(line.text for line in stream)
    for pattern in CAPTIONS:
        for first, match in numbered_matches(pattern, text):
            module, _, name = (match.groupdict().get("type") or "").rpartition(".")
            at = first + text.count("\n", match.start(), match.start("message"))
            before = text[text.rfind("\n", 0, match.start("message")) + 1 : match.start("message")]
            message, last = read_message(ExceptionLine(name, None, match["message"].strip(), before), stream, at)
            exception = ExceptionInfo(name or type_of(message), message, module=module or None)
            yield Failure([exception], stream[first].number, stream[last].number)


def join_fragments(log: Log, failures: list[Failure]) -> list[Failure]:
    """Complete each cut traceback with the frameless exception that stands next to it."""
    failures = sorted(failures, key=lambda failure: failure.start)
    bare = [failure for failure in failures if _may_complete(failure)]
    starts = [failure.start for failure in bare]
    for index, cut in enumerate(failures):
        if not cut.is_cut:
            continue
        below = bisect_left(starts, cut.end)
        frames = cut.root.frames
        if below < len(bare) and starts[below] - cut.end <= _MAX_GAP:
            partner = bare[below]
        elif above := _line_above(log, failures[max(index - _MAX_CAPTION_GAP, 0) : index], cut):
            partner = above
            frames = frames[::-1] if _is_upside_down(log, above, cut) else frames
        else:
            _take_dialogs_message(log, cut)
            continue
        is_raised_there = cut.root.message and cut.root.message == partner.root.message
        kind = cut.root.type if is_raised_there else partner.root.type
        partner.exceptions[0] = replace(partner.root, type=kind, frames=frames)
        partner.is_untyped, partner.is_joined = False, True
        partner.start, partner.end = min(partner.start, cut.start), max(partner.end, cut.end)
    return failures


def _take_dialogs_message(log: Log, cut: Failure) -> None:
    """A dialog shows a message in any words, and under it the frames from the host's executor on, with no header."""
    root, outermost = cut.root, cut.root.frames[0]
    place = f"{outermost.path}:{outermost.function}".replace("\\", "/")
    if root.message or not DIALOG_FRAMES.search(place) or HEADER.search(log.lines[cut.start]):
        return
    above = [line.strip() for line in log.lines[max(cut.start - 2, 0) : cut.start] if line.strip()]
    if above and is_statement(message := trim(above[-1][:MAX_WIDTH])):
        kind = type_of(message) if root.type == UNKNOWN_TYPE else root.type
        cut.exceptions[0], cut.is_cut, cut.is_joined = replace(root, type=kind, message=message), False, True


def _may_complete(failure: Failure) -> bool:
    return not failure.has_frames and (failure.is_known or not failure.is_untyped)


def _line_above(log: Log, earlier: list[Failure], cut: Failure) -> Failure | None:
    """The nearest exception with no frames, whose message may go on in lines that look like errors of their own."""
    lines = list(takewhile(lambda failure: not failure.has_frames, reversed(earlier)))
    exception = min(filter(_may_complete, lines), key=lambda it: not it.root.message, default=None)
    if exception and _is_near(log, exception, cut):
        return exception
    return lines[0] if lines and cut.start - lines[0].end == 1 else None


def _is_near(log: Log, exception: Failure, cut: Failure) -> bool:
    if exception.is_untyped and HEADER.search(log.lines[cut.start]):  # which may be that of the next failure
        return cut.start - exception.end < _MAX_GAP
    message_goes_on = exception.end - exception.start >= PASSAGE - 2  # a list of keys, longer than what is read
    return message_goes_on or cut.start - exception.end <= _MAX_CAPTION_GAP


def _is_upside_down(log: Log, exception: Failure, cut: Failure) -> bool:
    """Crash reporters put the innermost frame right under the exception, and log viewers show the newest line first."""
    if HEADER.search(log.lines[cut.start]):
        return False
    return cut.start == exception.start + 1 or bool(HEADER.search(log.lines[cut.end]))
