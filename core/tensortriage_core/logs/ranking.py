"""Picks the primary failure, and folds its repeats and echoes into it."""

import re
from enum import IntEnum
from functools import partial

from tensortriage_core.event import NATIVE_CRASH, PROCESS_KILLED, ExceptionInfo
from tensortriage_core.logs.complaints import read_complaints
from tensortriage_core.logs.deaths import read_deaths, read_silent_end
from tensortriage_core.logs.failure import Failure, headline
from tensortriage_core.logs.fragments import join_fragments, read_captions
from tensortriage_core.logs.lines import is_diagnosed, went_on
from tensortriage_core.logs.log import Log
from tensortriage_core.logs.mentions import read_mentions, read_unmarked
from tensortriage_core.logs.messages import UNKNOWN_TYPE
from tensortriage_core.logs.patterns import ANNOUNCED, ECHO, HARMLESS, INCIDENTAL, NATIVE_LINES, RELAYED, REMARKS, Clues
from tensortriage_core.logs.streams import split_streams
from tensortriage_core.logs.surroundings import start_ups_in
from tensortriage_core.logs.swallowed import is_aftermath, lines_before, swallowed_error
from tensortriage_core.logs.tracebacks import read_tracebacks

MAX_EVENTS = 10
_MAX_COMPARED = 200
_MAX_LAST_WORD = 100  # lines before a death
_MIN_QUOTE = 16  # letters of a message that another must hold to count as its repeat
_IMPORT_ERRORS = ("ImportError", "ModuleNotFoundError")

_NOT_WORDS = re.compile(r"0x[0-9a-f]+|[\W\d_]+|[KMG]iB")


class Standing(IntEnum):
    """How likely a failure is to be what the report is about. Of equals, the first in the log wins."""

    ANNOUNCED = 0  # by the host, or in the report's title
    TRACEBACK = 1
    BARE = 2  # an exception line with no frames
    STATED = 3  # a known message with no type
    TITLE = 4  # people shorten and reword an error there
    ECHO = 5  # and deaths that left no stack: one that comes before its echo is the cause
    FRAMELESS_ECHO = 6
    INCIDENTAL = 7
    UNMARKED = 8  # a line that only a fix recognises
    MARKED = 9  # a line that its program calls an error
    MENTIONED = 10  # an error inside a sentence, or a telling warning
    FRAGMENT = 11  # frames with no exception, which say less than any line that has an error's words
    OUTLIVED = 12  # a known error with no frames, in a start-up that went on to finish
    VAGUE = 13  # any other such line, or a marked one that only says that something else failed
    HARMLESS = 14


Ranked = list[tuple[Standing, Failure]]


def find_failures(log: Log) -> list[Failure]:
    """The log's distinct failures, the primary one first."""
    return [failure for _, failure in fold(rank(log, range(len(log.lines))))]


def rank(log: Log, starts: range) -> Ranked:
    """The failures that start in these lines, the likeliest first."""
    start_ups = start_ups_in(log)
    distinct: dict[object, tuple[Standing, Failure]] = {}
    for failure in sorted(_every_failure(log), key=lambda failure: failure.start):
        if failure.start not in starts:
            continue
        root, lead = failure.root, _lead(log, failure)
        key = (root.type, _words(root.message), root.frames, len(failure.exceptions), _NOT_WORDS.sub("", lead))
        if key not in distinct:
            failure.is_relayed = _shows(RELAYED, failure, lead)
            distinct[key] = (_unless_outlived(_standing(log, failure, lead), failure, start_ups), failure)
    passed = {it.end for standing, it in distinct.values() if _is_in_passing(log, start_ups, standing, it)}
    found = [(standing, it) for standing, it in distinct.values() if it.has_frames or it.end not in passed]
    judged = passed | {failure.end for _, failure in found if failure.has_frames}
    is_at_an_end = starts.start == 0 or starts.stop == len(log.lines)
    found += _named_for_cut(log, found, start_ups) if starts.start == 0 else []
    mentioned = partial(read_mentions, start_ups=start_ups)
    for last_resort, read in ((Standing.UNMARKED, read_unmarked), (Standing.MENTIONED, mentioned)):
        if is_at_an_end and all(standing > last_resort for standing, _ in found):
            lines = (it for it in read(log) if it.start in starts and it.start not in judged)
            found += ((_unless_outlived(last_resort, it, start_ups), it) for it in lines)
    told = [failure.end for standing, failure in found if standing < Standing.HARMLESS]
    found += ((Standing.ECHO, failure) for failure in read_silent_end(log, told) if failure.start in starts)
    return _with_cause_first(log, _with_title_first(log, sorted(found, key=lambda pair: pair[0])[:_MAX_COMPARED]))


def _is_in_passing(log: Log, start_ups: list[range], standing: Standing, failure: Failure) -> bool:
    """Whether a line that ranks last is a remark of a program that works, such as that it lacks an optional package."""
    if standing < Standing.VAGUE or failure.has_frames:
        return False
    is_outlived = any(failure.start in lines for lines in start_ups)
    if standing == Standing.VAGUE:
        return is_outlived and REMARKS.search(failure.root.message) is not None
    if not (is_outlived or went_on(log, failure.end)):
        return False
    return failure.root.type in _IMPORT_ERRORS or not is_diagnosed(failure.root.message)


def _named_for_cut(log: Log, found: Ranked, start_ups: list[range]) -> Ranked:
    """The error that a title or a sentence names, for frames that end before theirs and so before its place too."""
    cuts = [it for standing, it in found if it.is_cut and not it.root.message and standing < Standing.HARMLESS]
    if not cuts or any(standing <= Standing.TITLE for standing, _ in found):
        return []
    named = (it for it in read_mentions(log, start_ups) if it.root.type != UNKNOWN_TYPE and it.end < cuts[0].start)
    return [(Standing.TITLE, it) for it in named if cuts[0].root.type in (UNKNOWN_TYPE, it.root.type)][:1]


def _every_failure(log: Log) -> list[Failure]:
    streams = split_streams(log.lines)
    raised = [failure for stream in streams for failure in read_tracebacks(stream)]
    captions = [failure for stream in streams for failure in read_captions(stream)]
    taken = {number for failure in raised for number in (failure.start, failure.end)}
    taken.update(number for failure in captions for number in range(failure.start, failure.end + 1))
    deaths = read_deaths(log, streams)
    complaints = [it for it in read_complaints(log) if it.start not in taken and not _explains(log, it, deaths)]
    return join_fragments(log, [*raised, *captions, *complaints]) + deaths


def _explains(log: Log, complaint: Failure, deaths: list[Failure]) -> bool:
    """Whether it is the last word of native code, which the death's event keeps among its native lines."""
    is_near = any(0 <= death.start - complaint.start <= _MAX_LAST_WORD for death in deaths)
    return is_near and bool(NATIVE_LINES.search(log.lines[complaint.start][:1000]))


def _with_title_first(log: Log, ranked: list[tuple[Standing, Failure]]) -> list[tuple[Standing, Failure]]:
    """A report may show several attempts, each in a code block of its own. Its title says which one it is about."""
    title = _words(log.text[:1000].lstrip())
    for index, (standing, failure) in enumerate(ranked):
        words = _words(failure.root.message)[: 2 * _MIN_QUOTE]
        if standing == Standing.TRACEBACK and len(words) >= _MIN_QUOTE and words in title:
            if any(line.startswith("```") for line in log.lines[ranked[0][1].end : failure.start]):
                return [(Standing.ANNOUNCED, failure), *ranked[:index], *ranked[index + 1 :]]
            break
    return ranked


def _with_cause_first(log: Log, ranked: Ranked) -> Ranked:
    """A variable that is unset or None right after an error was printed is that error's doing."""
    if not ranked or not is_aftermath(ranked[0][1].root):
        return ranked
    best, aftermath = ranked[0]
    copies = [failure for _, failure in ranked if _repeats(aftermath.root, failure.root)]
    near = {number for copy in copies for number in lines_before(log, copy)}
    for index, (standing, failure) in enumerate(ranked):
        if standing == Standing.TRACEBACK and failure.end in near and not is_aftermath(failure.root):
            return [(best, failure), *ranked[:index], *ranked[index + 1 :]]
    swallowed = swallowed_error(log, copies)
    for copy in copies:
        copy.swallowed = swallowed
    return ranked


def _lead(log: Log, failure: Failure) -> str:
    above = next((line for line in reversed(log.lines[max(0, failure.start - 2) : failure.start]) if line.strip()), "")
    return f"{above[:400]}\n{log.lines[failure.start][:400]}"


def _shows(clues: Clues, failure: Failure, lead: str) -> bool:
    frames = "\n".join(f"{frame.path}:{frame.function}" for frame in failure.root.frames).replace("\\", "/")
    return bool(
        clues.lead.search(lead) or clues.frames.search(frames) or clues.exception.search(headline(failure.root))
    )


def _standing(log: Log, failure: Failure, lead: str) -> Standing:
    if failure.root.type in (NATIVE_CRASH, PROCESS_KILLED):
        return _standing_of_death(failure.root)
    if _shows(HARMLESS, failure, lead):
        return Standing.HARMLESS
    is_echo, is_announced = _shows(ECHO, failure, lead), _shows(ANNOUNCED, failure, lead)
    if failure.has_frames and failure.root.type == UNKNOWN_TYPE and (is_echo or not failure.root.message):
        return Standing.FRAGMENT
    if _shows(INCIDENTAL, failure, lead) and not is_announced:
        return Standing.INCIDENTAL if failure.has_frames and not is_echo else Standing.HARMLESS
    if failure.is_cut:
        return Standing.FRAMELESS_ECHO if is_echo or not failure.root.message else Standing.BARE
    if not failure.has_frames and (is_echo or failure.is_untyped or not is_announced):
        return _standing_of_line(log, failure, is_echo)
    if is_echo:
        return Standing.ECHO
    return Standing.ANNOUNCED if is_announced and failure.has_frames else Standing.TRACEBACK


def _unless_outlived(standing: Standing, failure: Failure, start_ups: list[range]) -> Standing:
    if failure.has_frames or not any(failure.start in lines for lines in start_ups):
        return standing
    return max(standing, Standing.OUTLIVED if standing <= Standing.UNMARKED else Standing.VAGUE)


def _standing_of_line(log: Log, failure: Failure, is_echo: bool) -> Standing:
    if is_echo:
        return Standing.VAGUE if failure.is_untyped else Standing.FRAMELESS_ECHO
    if failure.is_untyped and not failure.is_known:
        return Standing.MARKED
    if failure.end == 0 and len(log.lines) > 2 and not log.lines[1].strip():
        return Standing.TITLE
    return Standing.STATED if failure.is_untyped else Standing.BARE


def _standing_of_death(death: ExceptionInfo) -> Standing:
    if all(frame.line is None for frame in death.frames):  # no stack, or a debugger's
        return Standing.ECHO
    # An abort is how C++ ends a process after an error that Python often reports better.
    return Standing.BARE if death.message == "Aborted" else Standing.TRACEBACK


def fold(ranked: Ranked) -> Ranked:
    """The primary failure and those that stand beside it, each as the copy that tells most."""
    kept: list[Failure] = []
    standings: list[Standing] = []
    for standing, failure in ranked:
        same = next((index for index, other in enumerate(kept) if _is_same(other, failure)), None)
        if same is not None:
            if _tells_more(failure, kept[same], standing):
                kept[same] = failure
        elif not kept or (len(kept) < MAX_EVENTS and _stands_alone(failure, standing)):
            kept.append(failure)
            standings.append(standing)
    return list(zip(standings, kept, strict=True))


def _stands_alone(failure: Failure, standing: Standing) -> bool:
    """Whether a failure is an event of its own beside the primary one."""
    is_real = standing in (Standing.ANNOUNCED, Standing.TRACEBACK, Standing.INCIDENTAL)
    return is_real and failure.has_frames and not failure.is_cut and failure.root.type != NATIVE_CRASH


def _words(message: str) -> str:
    """A message's first line without what differs between ranks and pastes."""
    return _NOT_WORDS.sub("", message[:400].partition("\n")[0])


def _is_same(one: Failure, other: Failure) -> bool:
    pairs = ((first.root, link) for first, second in ((one, other), (other, one)) for link in second.exceptions[:8])
    return any(_repeats(*pair) for pair in pairs)


def _repeats(original: ExceptionInfo, other: ExceptionInfo) -> bool:
    """Whether `other` is the same exception again, or quotes it as a wrapper does."""
    words, others = _words(original.message), _words(other.message)
    if len(words) >= _MIN_QUOTE:
        return words[:80] in others
    if original.type != other.type or words != others:
        return False
    return not (original.frames and other.frames) or original.frames[-1].function == other.frames[-1].function


def _tells_more(new: Failure, old: Failure, standing: Standing) -> bool:
    """Whether a second copy of a failure reaches a deeper cause, or shows more of the same."""
    first, second = old.root, new.root
    if not _repeats(first, second):  # the new chain leads up to the old failure, or the old one quotes it
        return bool(second.frames) and (standing <= Standing.TRACEBACK or not old.has_frames)
    if not first.frames and second.frames:
        return second.type == first.type or not old.has_frames
    if old.has_doubtful_frames and not new.has_doubtful_frames and standing <= Standing.TRACEBACK:
        return bool(second.frames)
    if second.type != first.type or _innermost(first) != _innermost(second):
        return second.type == first.type and first.frames == second.frames[: len(first.frames)]
    return _size(new) > _size(old)


def _innermost(exception: ExceptionInfo) -> str | None:
    return exception.frames[-1].function if exception.frames else None


def _size(failure: Failure) -> tuple[int, int, int]:
    """Without frames to vouch for it, a longer line may only have run into the reporter's own words."""
    root = failure.root
    return len(failure.exceptions), len(root.frames), len(root.message) if root.frames else root.message.count("\n")
