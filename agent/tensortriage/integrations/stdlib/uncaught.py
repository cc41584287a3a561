"""Errors that the host does not handle, in its main thread, its other threads and its tasks."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tensortriage.agent import Agent
from tensortriage.runtime.chains import hold_if_printed_in_import
from tensortriage.runtime.patches import After, Patches
from tensortriage.runtime.threads import running_frames


def watch_main_thread(agent: Agent, patches: Patches, _: ModuleType) -> None:
    def uncaught(kind: object, error: BaseException | None, traceback: object) -> After | None:
        from tensortriage.runtime.hidden_stdlib import real_stdlib

        if error is None or hold_if_printed_in_import(error, running_frames()):
            return None
        with real_stdlib():
            return agent.client.capture_printed(error, "uncaught")

    def capture_missed() -> None:
        error = getattr(sys, "last_value", None)  # Python sets it before it calls an excepthook that replaced ours.
        frame = error.__traceback__.tb_frame if error is not None and error.__traceback__ else None
        if error is not None and frame is not None and frame.f_back is None and not hasattr(sys, "ps1"):
            agent.client.capture(error, "uncaught")

    _observe_hook(patches, sys, "excepthook", uncaught)
    patches.append(agent.before_exit, capture_missed)


def watch_threads(agent: Agent, patches: Patches, threading: ModuleType) -> None:
    def uncaught(hooked: Any) -> After | None:
        return None if hooked.exc_value is None else agent.client.capture_printed(hooked.exc_value, "thread")

    _observe_hook(patches, threading, "excepthook", uncaught)


def watch_bare_threads(agent: Agent, patches: Patches, _: ModuleType) -> None:
    def unraisable(hooked: Any) -> After | None:
        is_threads = hooked.exc_value is not None and "thread started" in (hooked.err_msg or "")  # by `_thread`
        return agent.client.capture_printed(hooked.exc_value, "thread") if is_threads else None

    _observe_hook(patches, sys, "unraisablehook", unraisable)


def watch_tasks(agent: Agent, patches: Patches, tasks: ModuleType) -> None:
    def capture_failed() -> None:
        """A failed task that is still referenced logs its error too late, when nothing can be imported any more."""
        for task in list(getattr(tasks, "_scheduled_tasks", None) or getattr(tasks, "_all_tasks", ())):
            if getattr(task, "_log_traceback", False) and task._exception is not None:
                agent.client.capture(task._exception, "task")

    patches.append(agent.before_exit, capture_failed)


def _observe_hook(patches: Patches, module: ModuleType, name: str, before: Callable[..., After | None]) -> None:
    """Consoles and libraries act differently once a hook is not the original, so the original's name gets ours too."""
    is_original = getattr(module, name) is getattr(module, f"__{name}__", None)
    patches.observe(module, name, before)
    if is_original:
        patches.replace(module, f"__{name}__", getattr(module, name))
