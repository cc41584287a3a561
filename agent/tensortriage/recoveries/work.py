"""What a host was doing when it failed, in a form that a later success can be matched with."""

import re
import sys
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from tensortriage.evidence.activity import Activity
from tensortriage.evidence.block import activity_of
from tensortriage.evidence.environment.snapshot import mark_of
from tensortriage.recoveries.launch import launch_of
from tensortriage.runtime.chains import steps_of
from tensortriage.runtime.notes import read_note
from tensortriage.runtime.objects import attributes, is_a
from tensortriage.runtime.threads import can_take_signals
from tensortriage_core.event import Event
from tensortriage_core.evidence import Model, Sampling, Setting
from tensortriage_core.formats import plain_name

Kind = Literal["import", "plug-in", "node", "load", "generate", "command"]


class Work(NamedTuple):
    kind: Kind
    name: str = ""
    model: Model | None = None
    settings: Mapping[str, Setting] = {}

    @property
    def key(self) -> str:
        """A model is the same in any format."""
        return " ".join(filter(None, [self.kind, self.name, plain_name((self.model and self.model.name) or "")]))


def work_in(activity: Activity) -> Work:
    return Work("load" if activity.phase == "load" else "generate", "", activity.describe_model(), activity.settings)


def command() -> Work:
    return Work("command", str(mark_of(launch_of(sys.argv).rest)))


def work_behind(event: Event, chain: Sequence[BaseException], activity: Activity | None) -> Work | None:
    """None if no later success could show that the same was tried again, as with a button of an unknown web page."""
    error, evidence = chain[-1] if chain else None, event.evidence
    if error and (plug_in := read_note(error, "plug-in")):
        return Work("plug-in", plug_in)
    if error and (facts := read_note(error, "node")):
        return Work("node", *facts)
    if evidence.software and evidence.software.node:
        if evidence.missing_node:
            return Work("node", evidence.software.node)
        return Work("node", evidence.software.node, evidence.model, (evidence.sampling or Sampling()).settings)
    if activity := activity or activity_of(error):
        return work_in(activity)
    if error and (module := _module_being_imported(error)):
        return Work("import", module)
    return command() if event.mechanism == "uncaught" or _is_main_line() else None


def is_imported(name: str) -> bool:
    module = sys.modules.get(name)
    return module is not None and not attributes(attributes(module).get("__spec__")).get("_initializing")


def is_plug_in_imported(name: str) -> bool:
    """One that has been turned off no longer fails either."""
    files = (attributes(module).get("__file__") for module in sys.modules.copy().values())
    pattern = re.compile(rf"[\\/]{re.escape(name)}(?:[\\/]|\.py$)")
    return any(type(it) is str and pattern.search(it) for it in files)


def _module_being_imported(error: BaseException) -> str | None:
    frames = (it.tb_frame for it in steps_of(error))
    names = [it.f_globals.get("__name__") for it in frames if it.f_code.co_name == "<module>"]
    names += [getattr(error, "name", None)] if is_a(error, ModuleNotFoundError) else []
    return next((it for it in names if type(it) is str and it not in ("__main__", "__mp_main__")), None)


def _is_main_line() -> bool:
    """Whether this is a script's own sequence of steps, which the same command goes through again."""
    serves = "asyncio" in sys.modules and sys.modules["asyncio"]._get_running_loop()
    return can_take_signals() and not serves and not hasattr(sys, "ps1")
