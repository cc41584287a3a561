"""A span for each block of loading or generating."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from tensortriage import agent
from tensortriage.integrations import telemetry
from tensortriage.integrations.telemetry import attributes
from tensortriage.runtime.call_scope import CallScope
from tensortriage.runtime.notes import read_note, write_note

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import TracerProvider

    from tensortriage.evidence.activity import Activity
    from tensortriage.evidence.block import Block
    from tensortriage.settings import Settings


def span_for(block: Block, library: str | None, outer: CallScope | None) -> CallScope:
    running, settings = agent.running, agent.current_client().settings
    if "opentelemetry" in settings.disabled or block.activity is None:
        return CallScope()
    if telemetry.is_in_use():
        hosts = sys.modules["opentelemetry.trace"].get_tracer_provider()
        return _HostsSpan(hosts, block, block.activity, settings, library, outer)
    from tensortriage.integrations.telemetry.export import tracer_provider

    provider = tracer_provider(running) if running else None
    return _Span(provider, block, block.activity, settings, library, outer) if provider else CallScope()


class _Span(CallScope):
    def __init__(
        self,
        provider: TracerProvider,
        block: Block,
        activity: Activity,
        settings: Settings,
        library: str | None,
        outer: CallScope | None,
    ) -> None:
        self._block, self._activity, self._settings = block, activity, settings
        self._library, self._outer = library, outer
        known = self._attributes()
        tracer = provider.get_tracer(telemetry.SCOPE)
        self._span = tracer.start_span(attributes.name_of(known), self._parent(), attributes=known)

    def close(self, error: BaseException | None) -> None:
        try:
            if self._span.is_recording():
                self._span.set_attributes(known := self._attributes())  # Its steps have shown more.
                self._span.update_name(attributes.name_of(known))
                self._record_failure(error)
        finally:
            self._span.end()

    def _parent(self) -> Context | None:
        from opentelemetry.trace import set_span_in_context

        return set_span_in_context(self._outer._span) if isinstance(self._outer, _Span) else None

    def _attributes(self) -> attributes.Attributes:
        return attributes.of_block(self._activity, self._library, self._settings)

    def _record_failure(self, error: BaseException | None) -> None:
        from opentelemetry.trace import Status, StatusCode

        failure: Any
        if error is None or agent.current_client().ignores(
            error
        ):  # There may have been one that was logged, or NaN that raised none.
            if self._block.event is None:
                return
            failure = attributes.of_failure(self._block.event), attributes.of_exception(self._block.event)
        elif (failure := read_note(error, "span")) is None:  # Each block that it leaves says the same of it.
            event = entry.event if (entry := agent.current_client().preview(error)) else None
            failure = (attributes.of_failure(event), attributes.of_exception(event)) if event else ({}, {})
            write_note(error, "span", failure)
        facts, exception = failure
        self._span.set_attributes(facts | {"error.type": exception.get("exception.type", "_OTHER")})
        self._span.set_status(Status(StatusCode.ERROR, facts.get("tensortriage.cause")))
        if exception:  # The host's `before_send` may have dropped it.
            self._span.add_event("exception", exception | attributes.of_destinations())


class _HostsSpan(_Span):
    """It is the host's current span while its block runs."""

    def __enter__(self) -> None:
        from opentelemetry import context, trace

        self._before = context.get_current()
        context.attach(trace.set_span_in_context(self._span))

    def __exit__(self, *_: object) -> None:
        from opentelemetry import context, trace

        # `detach` logs an error if a generator has been resumed in another context since, as Gradio's are.
        if trace.get_current_span() is self._span:
            context.attach(self._before)

    def _parent(self) -> None:
        return None
