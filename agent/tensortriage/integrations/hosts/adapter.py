"""What all adapters share. The general agent sees the errors; an adapter adds facts and rules out false alarms."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from tensortriage.integrations import phases
from tensortriage.integrations.hosts.plug_ins import PlugInLoads
from tensortriage.integrations.hosts.status import HostStatus
from tensortriage.runtime.chains import links_of, steps_of
from tensortriage.runtime.frames import frame_locals
from tensortriage.runtime.guard import guarded, suppress
from tensortriage.runtime.notes import read_note, write_note
from tensortriage.runtime.objects import descends
from tensortriage.runtime.patches import Patches
from tensortriage.runtime.threads import running_frames

if TYPE_CHECKING:
    from tensortriage.agent import Agent
    from tensortriage_core.event import Event
    from tensortriage_core.evidence import Model, Phase

_WEB_SERVERS = ("asyncio", "aiohttp", "starlette", "uvicorn")


class Facts(NamedTuple):
    """What the host's own state says about a failure. What the probes measured outranks it."""

    phase: Phase | None = None
    model: Model | None = None
    settings: Mapping[str, object] = {}  # Only known sampler settings are kept.
    node: str | None = None
    node_package: str | None = None


class Adapter:
    app: str
    plug_in_loader: tuple[str, str] | None = None  # the module and function that catch a loading plug-in's error

    def __init__(self, agent: Agent, patches: Patches, marker: ModuleType) -> None:
        self.agent, self.client, self.patches, self.marker = agent, agent.client, patches, marker
        self.plug_in_loads = PlugInLoads(self.client)
        self._hooks: dict[str, bool | None] = {}
        self._release: str | None = None

    @classmethod
    def watch(cls, agent: Agent, patches: Patches, marker: ModuleType) -> None:
        """`marker` is a module that only this host has, and imports early."""
        cls(agent, patches, marker).start()

    @property
    def root(self) -> Path:
        """The folder that holds the marker's package."""
        return Path(str(self.marker.__file__)).absolute().parents[1]

    def release(self) -> str | None:
        raise NotImplementedError

    def attach(self) -> None:
        """Call `hook` for each of the host's internals that the adapter relies on."""
        raise NotImplementedError

    def facts(self, frames: list[FrameType]) -> Facts:
        """`frames` are the failure's and its callers', innermost first."""
        raise NotImplementedError

    def is_normal(self, error: BaseException) -> bool:
        """Whether an error is part of this host's normal work, or only follows from one that was reported."""
        return False

    def plug_in_name(self, variables: dict[str, Any]) -> str:
        """Which plug-in it is that `plug_in_loader`, with these variables, is loading."""
        raise NotImplementedError

    def start(self) -> None:
        self.patches.append(self.client.ignore_rules, _is_client_leaving)
        self.patches.append(self.client.ignore_rules, self.is_normal)
        self.patches.append(self.client.amendments, self.amend)
        self.patches.append(self.client.deferrals, self._defers)
        self.patches.append(self.agent.before_exit, self.plug_in_loads.finish)
        with suppress(Exception):  # An event without a release is still worth having.
            self._release = self.release()
        if "host" not in self.agent.options:  # One host may use another as a library.
            self.agent.configure({"host": (self.app, self._release)})
            self.agent.catch_up()
        self.attach()
        self._save_status()

    def hook(self, purpose: str, module_name: str, attach: Callable[[ModuleType], object]) -> None:
        """Call `attach` with a module of the host's. If that lacks what it patches, the host runs without this hook."""

        def attempt(module: ModuleType) -> None:
            try:
                attach(module)
                self._hooks[purpose] = True
            except (AttributeError, KeyError):
                self._hooks[purpose] = False
            self._save_status()

        self._hooks[purpose] = None
        self.patches.when_imported(module_name, attempt)

    def mark(self, owner: object, name: str, describe: Callable[..., phases.Phase | None]) -> None:
        """Run each call of the host's function in the block that `describe` makes of its arguments."""
        self.patches.surround(owner, name, partial(phases.block_for, describe))

    def mark_plug_in_loading(self, module_name: str, function: str) -> None:
        """The plug-ins that fail in one call of this function of the host's are reported when it ends."""

        def surround(module: ModuleType) -> None:
            self.patches.surround(module, function, lambda *_, **__: self.plug_in_loads)

        self.hook("plug-ins", module_name, surround)

    def note_node_ran(self, *_: object, **__: object) -> None:
        if (recoveries := self.client.recoveries) and recoveries.awaits("node"):
            from tensortriage.recoveries.work import Work
            from tensortriage_core.sampler_settings import known_settings

            facts = self.facts(list(running_frames()))
            recoveries.note_success(Work("node", facts.node or "", facts.model, known_settings(facts.settings)))

    def amend(self, event: Event, error: BaseException | None) -> Event:
        from tensortriage.evidence.model.description import combined
        from tensortriage_core.evidence import Sampling, Software
        from tensortriage_core.frames import frames_of, phase_of
        from tensortriage_core.sampler_settings import known_settings

        facts, evidence = self.facts(list(frames_around(error))), event.evidence
        if error is not None and (plug_in := read_note(error, "plug-in")):
            facts = Facts(node_package=plug_in)
            evidence = replace(evidence, phase="import")
        if error is not None and facts.node:
            write_note(error, "node", (facts.node, facts.model, known_settings(facts.settings)))
        if facts.phase and not evidence.phase and not phase_of(frames_of(event)):
            evidence = replace(evidence, phase=facts.phase)
        if facts.model:
            evidence = replace(evidence, model=combined(*filter(None, (evidence.model, facts.model))))
        if settings := known_settings(facts.settings):
            sampling = evidence.sampling or Sampling()
            evidence = replace(evidence, sampling=replace(sampling, settings=settings | sampling.settings))
        if facts.node_package:
            software = replace(evidence.software or Software(), node=facts.node, node_package=facts.node_package)
            evidence = replace(evidence, software=software)
        return replace(event, evidence=evidence)

    def _defers(self, error: BaseException) -> bool:
        with guarded("plug-ins"):
            if error.__traceback__ and catcher_of(error) == self.plug_in_loader:
                write_note(error, "plug-in", name := self.plug_in_name(frame_locals(error.__traceback__.tb_frame)))
                self.client.outcomes.note_failure(name)
                return self.plug_in_loads.put_aside(name, error)
        return False

    def _save_status(self) -> None:
        HostStatus(self.app, self._release, self._hooks).save(self.agent.settings.home)


def frames_around(error: BaseException | None) -> Iterator[FrameType]:
    """The frames that an error and its causes passed through, then those that are running. Innermost first."""
    for link in reversed(list(links_of(error))):
        yield from (step.tb_frame for step in reversed(steps_of(link)))
    yield from running_frames()


def place_of(frame: FrameType) -> tuple[str, str]:
    """A frame's module and function."""
    return str(frame.f_globals.get("__name__")), frame.f_code.co_name


def catcher_of(error: BaseException) -> tuple[str, str]:
    """The module and function that an error has reached."""
    return place_of(error.__traceback__.tb_frame) if error.__traceback__ else ("", "")


def _is_client_leaving(error: BaseException) -> bool:
    """Web servers log an error when a browser tab is closed, on Windows nearly every time."""
    if not descends(error, "ConnectionResetError", "ConnectionAbortedError", "ClientDisconnect"):
        return False
    packages = {place_of(step.tb_frame)[0].partition(".")[0] for step in steps_of(error)}
    return descends(error, "ClientDisconnect") or packages.issubset(_WEB_SERVERS)
