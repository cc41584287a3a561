"""The load or generation that the host is in. This much of it is needed at every failure, and imports nothing."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

from tensortriage.runtime.chains import links_of
from tensortriage.runtime.notes import read_note

if TYPE_CHECKING:
    from tensortriage.evidence.activity import Activity
    from tensortriage_core.event import Event

innermost_block: ContextVar[Block | None] = ContextVar("tensortriage_block", default=None)


class Block:
    def __init__(self, name: str) -> None:
        self.name = name
        self.outer: Block | None = None
        self.activity: Activity | None = None
        self.is_open = False
        self.failed = False
        self.event: Event | None = None  # the latest that was reported from inside it
        self.failure_facets: dict[str, str] = {}  # of that event, or of one from a block that is nested in this

    @property
    def is_nested(self) -> bool:
        return self.outer is not None and self.outer.name == self.name

    def fail(self, event: Event | None = None, is_own: bool = True) -> None:
        """An error was reported from inside this block, whether or not it goes on to leave it."""
        self.failed = True
        if event:
            self.event, self.failure_facets = event if is_own else self.event, event.facets
        if self.outer and self.is_nested:
            self.outer.fail(event, is_own=False)


def current_block() -> Block | None:
    """The innermost block that is open in this thread or task."""
    block = innermost_block.get()
    while block is not None and not block.is_open:  # A generator can end its block in another context.
        block = block.outer
    return block


def activity_of(error: BaseException | None) -> Activity | None:
    """The facts of the innermost block that an error has left, or else of the one that is open."""
    left: Activity | None = next(filter(None, (read_note(link, "activity") for link in links_of(error))), None)
    return left or ((block := current_block()) and block.activity) or None
