"""A failure as it stands in a log, before it becomes an event."""

from dataclasses import dataclass

from tensortriage_core.event import ExceptionInfo


@dataclass
class Failure:
    """A chain of exceptions, root cause first, and the lines of the log that it spans."""

    exceptions: list[ExceptionInfo]
    start: int
    end: int
    is_cut: bool = False  # frames with no exception line after them
    is_untyped: bool = False  # a message that was printed with no type
    is_known: bool = False  # an untyped message whose words alone show a failure
    is_relayed: bool = False  # raised again far from where it happened
    is_joined: bool = False  # given the frames that stood beside it
    swallowed: ExceptionInfo | None = None  # the error that was only logged, and from which this one follows

    @property
    def root(self) -> ExceptionInfo:
        return self.exceptions[0]

    @property
    def has_frames(self) -> bool:
        return any(exception.frames for exception in self.exceptions)

    @property
    def has_doubtful_frames(self) -> bool:
        """Whether they may end short of where it happened."""
        return self.is_relayed or self.is_joined


def headline(exception: ExceptionInfo) -> str:
    """What the patterns for exceptions are searched in."""
    return f"{exception.type}: {exception.message[:1000]}"
