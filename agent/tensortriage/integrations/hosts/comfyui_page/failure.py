"""One failure, as the page shows it."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from tensortriage.evidence.environment.interpreter import own_command
from tensortriage.evidence.local_event import worded_for
from tensortriage.outbox.history import Entry
from tensortriage.runtime.guard import guarded
from tensortriage_core.dsn import address_of
from tensortriage_core.evidence import Environment, Memory, Software
from tensortriage_core.records import dump, load
from tensortriage_core.render import as_markdown, plain
from tensortriage_core.render.layers import layer_map
from tensortriage_core.signature import title_for

MAX_PLANS = 3


def summary_of(entry: Entry) -> dict[str, Any]:
    event = entry.event
    return {
        "id": event.id,
        "time": dump(event.time),
        "title": title_for(event),
        "count": event.count,
        "node": (event.evidence.software or Software()).node,
        "cause": next((it.summary for it in entry.local_diagnoses), None),
    }


def details_of(entries: Sequence[Entry], behind: Entry | None) -> dict[str, Any]:
    """`entries` are the host's event and any copy of it. `behind` is the failed load that left a node missing."""
    entry, evidence = entries[0], entries[0].event.evidence
    diagnoses = entries[-1].local_diagnoses[:1] + (behind.local_diagnoses[:1] if behind else ())
    return summary_of(entry) | {
        "diagnoses": dump(diagnoses),
        "replies": [_reply_of(it) for it in entries if it.reply],
        "changes": dump((evidence.environment or Environment()).changes),
        "remedy": _remedy_of(behind or entry),
        "layers": asdict(layer_map(evidence)),
        "memory": dump((evidence.memory or Memory()).timeline),
        "report": as_markdown(entry.event),
    }


def _reply_of(entry: Entry) -> str:
    """Whoever runs the server wrote it, so it goes under that address and not under the host's name."""
    reply, lines = entry.reply or {}, [f"The maintainers at {address_of(entry.dsn or '')} know this failure."]
    if "fixed_in" in reply:
        lines.append(f"It is fixed in release {reply['fixed_in']} of {entry.event.facets.get('app')}.")
    if "fix" in reply:
        lines.append(worded_for(reply["fix"].strip(), entry.python))
    return plain("\n".join(lines))


def _remedy_of(entry: Entry) -> dict[str, Any] | None:
    """What `fix` would try, as far as the disk tells it now. Only `fix` itself asks an index for exact versions."""
    with guarded("remedy"):
        if not entry.remedy:
            return None
        from tensortriage.remedies.proposal import promising_requests
        from tensortriage.remedies.remedy import Remedy
        from tensortriage.remedies.requests import command_for
        from tensortriage.remedies.target import Target

        if (remedy := load(Remedy, entry.remedy)) is None:
            return None
        target, short_id = Target(remedy), entry.event.id[:8]
        if requests := list(promising_requests(target))[:MAX_PLANS]:
            command = own_command("fix", short_id)
            return {
                "plans": [f"{it.reason}: install `{' '.join(it.arguments)}`." for it in requests],
                "by_hand": command_for(requests[0], target),
                "command": remedy.interpreter.line(command or ("tensortriage", "fix", short_id)),
                "has_command": bool(command),
            }
    return None
