"""The event: one failure, wherever it came from."""

import uuid
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Annotated, Any, Literal

from tensortriage_core.evidence import Evidence
from tensortriage_core.records import Limit, dump, load

SCHEMA = 1

Source = Literal["agent", "log", "sentry", "otlp"]
Confidence = Literal["certain", "likely", "possible"]
NativeLines = Annotated[tuple[str, ...], Limit(8, each=500)]  # what native code printed about a failure
Paragraphs = Annotated[tuple[str, ...], Limit(12, each=4000)]
Mechanism = Literal["uncaught", "thread", "task", "printed", "logged", "captured", "plug-in", "death", "silent"]

# A failure that raised nothing still has one entry in `exceptions`, of one of these types.
NATIVE_CRASH = "NativeCrash"  # the message is the fault as faulthandler words it: "Segmentation fault"
PROCESS_KILLED = "ProcessKilled"  # SIGKILL, or an end that left no trace
SILENT_NAN = "SilentNaN"  # generation carried on with NaN logits or latents
HANG = "Hang"  # a load or generation made no progress
NAN_LOSS = "NaNLoss"  # training carried on with a loss that is NaN or infinite
ADAPTER_NOT_APPLIED = "AdapterNotApplied"  # a LoRA was loaded, and changed next to nothing
WEIGHTS_NOT_LOADED = "WeightsNotLoaded"  # a checkpoint was loaded, and filled next to nothing
SILENT_TYPES = (SILENT_NAN, HANG, NAN_LOSS, ADAPTER_NOT_APPLIED, WEIGHTS_NOT_LOADED)
MISSING_NODE = "MissingNode"  # ComfyUI refused a workflow that names a node which it does not have
MISSING_MODEL = "MissingModel"  # ComfyUI refused a workflow that names a model file which its loader does not list
MODEL_CHECK = "ModelCheck"  # what `check` asks the fixes about; no stored event has it
MESSAGE = "Message"  # a Sentry event with a message and no exception


@dataclass(frozen=True, slots=True)
class Frame:
    path: str  # once scrubbed, from the top package down: "awq/modules/fused/block.py"
    function: str = ""
    line: int | None = None


@dataclass(frozen=True, slots=True)
class ExceptionInfo:
    type: str  # the bare class name
    message: Annotated[str, Limit(4000)] = ""
    frames: Annotated[tuple[Frame, ...], Limit(100)] = ()  # innermost last
    module: str | None = None


UNLISTED_MODEL = ExceptionInfo(MISSING_MODEL, "A workflow names a model file that its loader does not list.")
REFUSED_INPUT = ExceptionInfo("RefusedInput", "A workflow gives a node a link or a value that it does not take.")


def missing_node_error(node: str) -> ExceptionInfo:
    return ExceptionInfo(MISSING_NODE, f"Cannot execute because node {node} does not exist.")


@dataclass(frozen=True, slots=True)
class Signature:
    version: int
    text: str
    keys: tuple[str, ...]  # most specific first
    reasons: tuple[str, ...] = ()
    package: str | None = None  # whose code is responsible
    frame: Frame | None = None  # the responsible frame
    former_keys: tuple[str, ...] = ()  # which only find a group that an earlier release made
    message_keys: tuple[str, ...] = ()  # which only join a paste with no stack to another event

    @property
    def all_keys(self) -> tuple[str, ...]:
        """With the former keys that stood for several bugs, which `keys` leaves out."""
        return tuple(dict.fromkeys((*self.keys, *self.former_keys)))


@dataclass(frozen=True, slots=True)
class Diagnosis:
    id: str  # "family" or "family/cause"
    confidence: Confidence
    summary: Annotated[str, Limit(1000)]
    because: Paragraphs = ()
    steps: Paragraphs = ()
    avoid: Paragraphs = ()
    sources: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Issue:
    """The tracker issue that a log was imported from."""

    url: str
    title: str | None = None
    number: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    time: datetime = field(default_factory=lambda: datetime.now(timezone.utc))
    source: Source
    exceptions: Annotated[tuple[ExceptionInfo, ...], Limit(8)]  # root cause first; never empty
    native_lines: NativeLines = ()
    mechanism: Mechanism | None = None
    install: str | None = None
    count: int = 1  # above one when a crash loop is counted instead of sent
    fingerprint: Annotated[tuple[str, ...], Limit(16)] = ()  # an SDK's custom grouping
    issue: Issue | None = None
    signature: Signature | None = None
    facets: dict[str, str] = field(default_factory=dict)
    evidence: Evidence = field(default_factory=Evidence)
    diagnoses: Annotated[tuple[Diagnosis, ...], Limit(4)] = ()  # best first

    def to_dict(self) -> dict[str, Any]:
        """The event as strict JSON. `facets`, `diagnoses` and each exception's `frames` are there even when empty."""
        data: dict[str, Any] = {"schema": SCHEMA, **dump(self)}
        for exception in data["exceptions"]:
            exception.setdefault("frames", [])
        data.setdefault("facets", {})
        data.setdefault("diagnoses", [])
        return data

    @classmethod
    def from_dict(cls, data: object) -> "Event":
        """The inverse of `to_dict`. It drops unknown keys and ill-typed values."""
        event = load(cls, data)
        if event is None or not event.exceptions:
            raise ValueError("This is not a tensortriage event: it needs a source and at least one exception.")
        return event
