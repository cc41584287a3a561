"""What the agent and the collector add to Sentry's protocol: event contexts, usage data and the ingest reply."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from tensortriage_core.event import SCHEMA, Diagnosis, Event, Mechanism, NativeLines
from tensortriage_core.evidence import Change, Evidence
from tensortriage_core.records import Limit, dump, load

# Stock Sentry gives each context its own 8 KB, so every section of the evidence travels as `tensortriage_<section>`.
CONTEXT = "tensortriage"
_SOFTWARE = f"{CONTEXT}_software"
SENT_TO = "tensortriage.sent_to"  # on a span's exception: marks of the keys with which its host sends events
USAGE_ITEM = "tensortriage_usage"  # an envelope item type, which stock Sentry skips
RECOVERY_ITEM = "tensortriage_recovery"
MAX_RECOVERY_CHANGES = 32


@dataclass(frozen=True, slots=True, kw_only=True)
class UsageCount:
    phase: Literal["load", "generate"]
    gpu: str | None = None
    format: str | None = None
    loader: str | None = None
    app: str | None = None
    release: str | None = None
    succeeded: int = 0
    failed: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class UsageReport:
    """One install's totals since its last report. A report that is sent again keeps its id."""

    id: str
    install: str
    counts: Annotated[tuple[UsageCount, ...], Limit(256)] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Recovery:
    """A later try at the work that failed, and what differed by then. With no changes it was a plain retry."""

    id: str
    install: str
    event: str  # the id of the failure's latest event
    keys: Annotated[tuple[str, ...], Limit(16)] = ()  # of its signature
    outcome: Literal["worked", "returned"]
    changes: Annotated[tuple[Change, ...], Limit(MAX_RECOVERY_CHANGES)] = ()  # nearest to the failure first
    by_fix: bool = False  # `tensortriage fix` made them


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """The collector's answer to an event."""

    id: str | None = None
    fix: Annotated[str | None, Limit(8002)] = None  # a maintainer's words: a group's fix and a rule, as plain text
    fixed_in: str | None = None  # a release, later than the sender's, that resolves this failure
    others: int | None = None  # how many other installs have reported it


@dataclass(frozen=True, slots=True, kw_only=True)
class _Header:
    """The parts of an event that Sentry has no field for."""

    native_lines: NativeLines = ()
    mechanism: Mechanism | None = None
    install: str | None = None
    count: int = 1


def to_contexts(event: Event) -> dict[str, dict[str, Any]]:
    """The Sentry contexts that carry an event's evidence and its best diagnosis."""
    header = _Header(
        native_lines=event.native_lines, mechanism=event.mechanism, install=event.install, count=event.count
    )
    contexts = {CONTEXT: {"schema": SCHEMA, **dump(header)}}
    for name, section in dump(event.evidence).items():
        if isinstance(section, dict):
            contexts[f"{CONTEXT}_{name}"] = section
        else:
            contexts[CONTEXT][name] = section
    if packages := contexts.get(_SOFTWARE, {}).get("packages"):  # stock Sentry blanks a key such as "tokenizers"
        contexts[_SOFTWARE]["packages"] = [f"{name} {version}" for name, version in packages.items()]
    if event.diagnoses:
        contexts[f"{CONTEXT}_diagnosis"] = dump(event.diagnoses[0])
    return contexts


def with_contexts(event: Event, contexts: Mapping[str, Any]) -> Event:
    """Restore what `to_contexts` wrote. Of the diagnosis only the id is kept, since anyone can send any advice."""
    header = load(_Header, contexts.get(CONTEXT))
    if header is None:
        return event
    prefix = f"{CONTEXT}_"
    sections = {name.removeprefix(prefix): section for name, section in contexts.items() if name.startswith(prefix)}
    if isinstance(software := sections.get("software"), dict) and isinstance(software.get("packages"), list):
        packages = dict(str(package).partition(" ")[::2] for package in software["packages"])
        sections["software"] = software | {"packages": packages}
    sent = load(Diagnosis, sections.get("diagnosis"))
    return replace(
        event,
        diagnoses=(Diagnosis(sent.id, sent.confidence, ""),) if sent else (),
        native_lines=header.native_lines,
        mechanism=header.mechanism or event.mechanism,
        install=header.install,
        count=max(header.count, 1),
        evidence=load(Evidence, {**contexts[CONTEXT], **sections}) or event.evidence,
    )
