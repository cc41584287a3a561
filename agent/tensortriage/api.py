"""The functions that hosts call. None of them raises."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tensortriage import agent
from tensortriage.integrations import registry
from tensortriage.plug_in_reports import calling_plug_in
from tensortriage.runtime.guard import guarded
from tensortriage.settings import BeforeSend, IgnoreRule, switch

if TYPE_CHECKING:
    from os import PathLike

    from tensortriage.privacy.host_event import HostEvent


def init(
    dsn: str | None = None,
    app: str | None = None,
    release: str | None = None,
    consent: bool | None = None,
    *,
    usage: bool | None = None,
    quiet: bool | None = None,
    model_names: bool | None = None,
    replay: bool | None = None,
    libraries: bool | None = None,
    otel: bool | None = None,
    ignore: IgnoreRule | Iterable[IgnoreRule] | None = None,
    before_send: BeforeSend | None = None,
    disable: str | Iterable[str] | None = None,
    fixes: str | PathLike[str] | None = None,
    whole_host: bool = False,
) -> None:
    """Start watching this process. A later call changes only the arguments that it gives.

    Args:
        dsn: Where events go. Without one they stay on this machine.
        app: The host's name.
        release: The host's version.
        consent: True if the user has told the host that events may be sent.
        usage: True if the user has also agreed to send counts of loads and generations.
        quiet: True to print no diagnoses.
        model_names: False to keep the names of models and their files out of events.
        replay: False to not run transformers' logits processors again to find the one at fault.
        libraries: False to leave transformers, diffusers, peft and llama-cpp-python unwrapped.
        otel: False to make no OpenTelemetry spans or gauges.
        ignore: Errors that are no crashes: classes, class names, or functions that take the error.
        before_send: Takes each event before it is stored, and returns it, a changed copy, or None to drop it.
        disable: The names of integrations to leave off, or to take out again.
        fixes: A folder of the host's own fixes, which come after the user's and before the built-in ones.
        whole_host: True for a ComfyUI node pack that speaks for all of ComfyUI. Otherwise a pack is sent only the
            failures that it owns, and its arguments hold for those alone.
    """
    options: dict[str, Any] = dict(locals())
    with guarded("init"):
        if not options.pop("whole_host") and (plug_in := calling_plug_in()):
            registry.start_for(plug_in, options)
        else:
            registry.start(options)


def capture_exception(error: BaseException | None = None) -> HostEvent | None:
    """Report an error, by default the one being handled, and return its event. None if the error is ignored.

    An error that was already reported gives the same event again. Before `init`, the event is returned but not kept.
    """
    with guarded("capture_exception"):
        error = sys.exc_info()[1] if error is None else error
        if error is None or switch("TENSORTRIAGE_DISABLE"):
            return None
        client = agent.current_client()
        if entry := client.capture(error, "captured") if agent.running else client.preview(error):
            from tensortriage.privacy.host_event import HostEvent

            return HostEvent.of(entry.event, entry.local_diagnoses)
    return None


def flush(timeout_s: float = 2) -> bool:
    """Wait for events to be sent. False if some are still waiting; they stay in the spool."""
    with guarded("flush"):
        running = agent.running
        return running is None or running.flush(timeout_s)
    return False


def shutdown() -> None:
    """Send what can be sent within two seconds, restore every hook and stop the agent's threads."""
    with guarded("shutdown"):
        registry.stop()


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext tensortriage` calls."""
    init()


def unload_ipython_extension(shell: object) -> None:
    shutdown()
