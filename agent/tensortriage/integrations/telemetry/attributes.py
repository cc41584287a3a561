"""What a span says about its block and its failure. Every text comes out of the same scrubbing as an event's."""

import sys
from functools import lru_cache

from tensortriage import agent
from tensortriage.evidence.activity import Activity
from tensortriage.outbox.consent import consented_destination
from tensortriage.runtime.guard import suppress
from tensortriage.settings import Settings
from tensortriage_core.allow_list.evidence import public_model, public_sampling
from tensortriage_core.dsn import Dsn, InvalidDsn, mark_of
from tensortriage_core.event import Event
from tensortriage_core.evidence import Evidence, Model, Setting
from tensortriage_core.render import as_traceback
from tensortriage_core.scrub import scrub
from tensortriage_core.wire import SENT_TO

Attributes = dict[str, Setting | tuple[str, ...]]

_STANDARD_SETTINGS = {
    "frequency_penalty": "gen_ai.request.frequency_penalty",
    "max_new_len": "gen_ai.request.max_tokens",
    "presence_penalty": "gen_ai.request.presence_penalty",
    "temperature": "gen_ai.request.temperature",
    "top_k": "gen_ai.request.top_k",
    "top_p": "gen_ai.request.top_p",
}


def of_block(activity: Activity, library: str | None, settings: Settings) -> Attributes:
    model, sampling = _scrubbed(activity.describe_model() or Model()), public_sampling(activity.sampling())
    known = {
        "tensortriage.phase": activity.phase,
        "gen_ai.provider.name": model.loader or library,
        "gen_ai.request.model": model.name if settings.model_names else None,
        "tensortriage.steps": None if sampling.step is None else sampling.step + 1,
        **{f"tensortriage.{name}": getattr(model, name) for name in ("architecture", "format", "quant", "dtype")},
    }
    if activity.phase == "generate":
        is_image = sampling.values == "latents" or library == "diffusers"
        known["gen_ai.operation.name"] = "generate_content" if is_image else "text_completion"
    for name, value in sampling.settings.items():
        known[_STANDARD_SETTINGS.get(name, f"tensortriage.sampler.{name}")] = value
    return {name: value for name, value in known.items() if value is not None}


def name_of(attributes: Attributes) -> str:
    operation = attributes.get("gen_ai.operation.name", attributes["tensortriage.phase"])
    return f"{operation} {attributes.get('gen_ai.request.model', '')}".strip()


def of_failure(event: Event) -> Attributes:
    """The event's facets, `tensortriage.cause` among them, and its best diagnosis."""
    attributes: Attributes = {f"tensortriage.{name}": value for name, value in event.facets.items()}
    for diagnosis in event.diagnoses[:1]:
        for part in ("confidence", "summary", "steps"):
            attributes[f"tensortriage.diagnosis.{part}"] = getattr(diagnosis, part)
    return attributes


def of_exception(event: Event) -> Attributes:
    """In place of `record_exception`, which would send the message, the paths and the source lines as they are."""
    outermost = event.exceptions[-1]
    return {
        "exception.type": f"{outermost.module}.{outermost.type}" if outermost.module else outermost.type,
        "exception.message": outermost.message,
        "exception.stacktrace": as_traceback(event),
    }


def of_destinations() -> Attributes:
    """Tells a collector that gets this host's events not to count its spans as well."""
    running, sentry = agent.running, sys.modules.get("sentry_sdk")
    own = consented_destination(running.settings) if running else None
    hosts = getattr(sentry.get_client(), "dsn", None) if sentry and hasattr(sentry, "get_client") else None
    marks = []
    for dsn in filter(None, (own and own.dsn, hosts)):
        with suppress(InvalidDsn):
            marks.append(mark_of(Dsn.parse(str(dsn)).key))
    return {SENT_TO: " ".join(marks)} if marks else {}


@lru_cache(maxsize=32)
def _scrubbed(model: Model) -> Model:
    event = Event(source="agent", exceptions=(), evidence=Evidence(model=public_model(model, model_names=True)))
    return scrub(event).evidence.model or Model()
