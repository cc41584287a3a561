"""What the collector keeps of one request, whatever its protocol."""

from dataclasses import dataclass, field

from tensortriage_core.event import Event
from tensortriage_core.wire import Recovery, UsageReport


@dataclass(slots=True)
class Batch:
    events: list[Event] = field(default_factory=list)  # raw
    usage: UsageReport | None = None
    recovery: Recovery | None = None
    skipped: int = 0  # items of kinds that are not kept
    rejected: int = 0  # events that are malformed or over a limit, beside others that are not
    id: str = ""  # from an envelope's header
    dsn: str = ""  # likewise
