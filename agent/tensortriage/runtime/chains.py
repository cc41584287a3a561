"""How errors are linked: which of them make one failure, and whether that failure has been reported."""

from collections.abc import Iterator, Sequence
from types import CodeType, FrameType, TracebackType
from typing import Any

from tensortriage.runtime.guard import suppress
from tensortriage.runtime.notes import own_attributes, read_note, write_note
from tensortriage.runtime.objects import descends, items

MAX_LINKS = 32
TRACEBACK_HEADER = "Traceback (most recent call last)"
UNREPORTED = object()

# How Python, libraries and web UIs say "stop".
STOPS = (
    "KeyboardInterrupt",
    "SystemExit",
    "GeneratorExit",
    "Cancelled",
    "CancelledError",
    "CanceledException",
    "InterruptedException",
    "InterruptProcessingException",
    "StopNowException",
)

_printed_in_import: list[tuple[CodeType, int, str]] = []  # the latest: the import's code and line, and the message


def hold_if_printed_in_import(error: BaseException, running: Sequence[FrameType]) -> bool:
    """A binary that cannot start prints why, and then fails its import with a vaguer error. The two are one failure."""
    importer = next((it for it in running if not it.f_code.co_filename.startswith("<frozen importlib")), None)
    if importer is None or importer is running[0]:
        return False
    _printed_in_import[:] = [(importer.f_code, importer.f_lineno, message_of(error).strip())]
    return True


def _printed_before(error: BaseException) -> list[str]:
    if not (_printed_in_import and descends(error, "ImportError", "SystemError")):
        return []
    places = [(it.tb_frame.f_code, it.tb_lineno) for it in steps_of(error)]
    last = [it for it in places if not it[0].co_filename.startswith("<frozen importlib")][-1:]
    return [message for code, line, message in _printed_in_import if (code, line) in last]


def chain_of(error: BaseException) -> list[BaseException]:
    """Root cause first, as Python's traceback lists them. It stops short of an earlier failure with its own event."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and len(chain) < MAX_LINKS and not any(link is seen for seen in chain):
        chain.append(link)
        link = _cause_of(link)
        if link is not None and (outcome := _outcome(link)) is not UNREPORTED and outcome is not _outcome(error):
            link = link if _wraps(chain[-1], link) else None
    return chain[::-1]


def with_hidden_causes(chain: list[BaseException]) -> list[BaseException]:
    """`raise Error(f"...{error}") from None` hides the error whose frames hold the evidence."""
    hidden = chain[0].__context__ if chain[0].__suppress_context__ else None
    return [*chain_of(hidden), *chain] if hidden is not None and _quotes(chain[0], hidden) else chain


def links_of(error: BaseException | None) -> Iterator[BaseException]:
    """An error and those that it was raised from, shown or not, outermost first."""
    for _ in range(MAX_LINKS):
        if error is None:
            return
        yield error
        error = error.__context__ if error.__cause__ is None else error.__cause__


def members_of(error: BaseException) -> tuple[BaseException, ...]:
    return tuple(error.exceptions) if descends(error, "BaseExceptionGroup") else ()  # type: ignore[attr-defined]


def message_of(error: BaseException) -> str:
    message = "<exception str() failed>"
    with suppress(Exception):
        message = str(error.msg) if isinstance(error, SyntaxError) else str(error)
    notes = [note for note in items(own_attributes(error).get("__notes__")) if type(note) is str]
    return "\n".join([message, *notes, *_printed_before(error)])


def steps_of(error: BaseException) -> list[TracebackType]:
    """The entries of its traceback, innermost last."""
    steps, entry = [], error.__traceback__
    while entry is not None:
        steps.append(entry)
        entry = entry.tb_next
    return steps


def mark_reported(chain: list[BaseException], outcome: object) -> None:
    for link in chain:
        write_note(link, "outcome", outcome)


def reported_as(error: BaseException) -> Any:
    """What `mark_reported` was given for this error, or for one that it only passes on; or else `UNREPORTED`."""
    for _ in range(MAX_LINKS):
        if (outcome := _outcome(error)) is not UNREPORTED:
            return outcome
        inner = _cause_of(error)
        inner = error.__context__ if inner is None else inner
        if inner is None or not _wraps(error, inner):
            break
        error = inner
    return UNREPORTED


def _outcome(error: BaseException) -> object:
    return read_note(error, "outcome", UNREPORTED)


def _cause_of(error: BaseException) -> BaseException | None:
    if members := members_of(error):
        return next((member for member in members if not descends(member, *STOPS)), members[0])
    if error.__cause__ is not None or error.__suppress_context__:
        return error.__cause__
    return error.__context__


def _wraps(outer: BaseException, inner: BaseException) -> bool:
    """Whether `outer` restates `inner`, and is not a second failure in the code that was handling it."""
    if inner is outer.__cause__ or outer.__suppress_context__ or descends(outer, "BaseExceptionGroup"):
        return True
    if outer.__traceback__ is None or inner.__traceback__ is None:
        return True
    from opcode import opmap

    last = steps_of(outer)[-1]
    in_handler = last.tb_frame is inner.__traceback__.tb_frame
    is_raised = last.tb_frame.f_code.co_code[last.tb_lasti] == opmap["RAISE_VARARGS"]
    return (in_handler and is_raised) or _quotes(outer, inner)


def _quotes(outer: BaseException, inner: BaseException) -> bool:
    quoted = message_of(inner).strip()
    return bool(quoted) and quoted in message_of(outer)
