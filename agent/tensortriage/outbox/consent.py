"""The gate. Whatever leaves the process asks here at the moment of sending, so a no stops what is waiting too."""

import time

from tensortriage.outbox import disk
from tensortriage.outbox.destination import Destination, destination_of
from tensortriage.outbox.spool import Spool
from tensortriage.settings import Settings, switch


def objection(settings: Settings, *, is_requested: bool = False) -> str | None:
    """Why nothing may be sent now, and what to do about that. `is_requested` if silence from everyone is a yes."""
    if switch("TENSORTRIAGE_CONSENT") is False:
        return "TENSORTRIAGE_CONSENT is off. Unset it to send"
    if settings.own_consent is not None:
        return None if settings.own_consent else "the program's `before_send` cannot run in this process"
    remedy = f"To send, run: tensortriage consent on {settings.app or ''}".rstrip()
    if (stored := subject_of(settings).stored_consent()) is not None:
        return None if stored else f"you have said no. {remedy}"
    if settings.do_not_track:
        return f"DO_NOT_TRACK is set. {remedy}"
    if not (is_requested if settings.relayed_consent is None else settings.relayed_consent):
        return f"you have not consented. {remedy}"
    return f"the program has since been told no. {remedy}" if _is_withdrawn(settings) else None


def consented_destination(settings: Settings) -> Destination | None:
    """Where events may be sent now, if anywhere."""
    return destination_of(settings) if settings.dsn and not objection(settings) else None


def store_answer(destination: Destination, consent: bool, usage: bool = False) -> None:
    """Keep the user's own word. A no also deletes what is waiting."""
    destination.store_consent(consent, usage)
    for alias in () if consent else destination.aliases():
        Spool(alias).remove()


def publish_withdrawal(settings: Settings) -> None:
    """A host's no ends every yes that it relayed before, which its children and its supervisor still hold."""
    if settings.relayed_consent is False and not _is_withdrawn(settings):
        disk.write(subject_of(settings).folder / "withdrawn.json", {"at": settings.answered_at_ns})


def _is_withdrawn(settings: Settings) -> bool:
    times = (disk.read(it.folder / "withdrawn.json").get("at", 0) for it in subject_of(settings).aliases())
    return any(settings.answered_at_ns < at <= time.time_ns() for at in times)


def subject_of(settings: Settings) -> Destination:
    """What answers are stored for. All that a host without a DSN can send is the agent's own OTLP export."""
    return destination_of(settings) or Destination(settings.home, f"OTLP export of {settings.app or 'unnamed hosts'}")
