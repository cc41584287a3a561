"""What a host declares with `loading()` and `generating()`."""

import os
import pathlib
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tensortriage.evidence.memory.timeline import Timeline
from tensortriage.evidence.model.description import combined, describe_module, describe_name
from tensortriage.evidence.model.parts import is_denoiser, modules_within
from tensortriage.evidence.model.stored import describe_stored
from tensortriage.evidence.model.torch_objects import Module, module_class, overrides_off
from tensortriage.evidence.sampling.watcher import StepWatcher
from tensortriage.runtime.guard import guarded
from tensortriage.runtime.objects import is_a, plain_entries
from tensortriage_core.event import ExceptionInfo
from tensortriage_core.evidence import Model, Phase, Sampling, Setting
from tensortriage_core.sampler_settings import known_settings


class Activity:
    """One block of loading or generating. It holds plain data and weak references only, and never raises."""

    def __init__(self, phase: Phase | None, model: object = None, loader: Any = None, settings: Any = None) -> None:
        self.phase = phase
        self.path: str | None = None
        self._model = Model(loader=loader if type(loader) is str else None)
        self._modules: list[weakref.ref[Module]] = []
        self.settings: dict[str, Setting] = {}
        self._end_mark: Callable[[], None] = lambda: None
        self._watches_steps = False
        self._watcher: StepWatcher | None = None
        with guarded("activity"), overrides_off():
            self.settings = known_settings(plain_entries(settings))
            self._take_model(model)

    def _take_model(self, model: object) -> None:
        if type(model) is str or is_a(model, pathlib.PurePath):
            self.path = os.fspath(model)  # type: ignore[call-overload]
            self._model = combined(self._model, describe_name(str(self.path)))
        elif model is not None and module_class():
            # A pipeline is known by its denoiser rather than by its text encoder.
            modules = sorted(modules_within([model]), key=lambda module: not is_denoiser(module))
            self._modules = [weakref.ref(module) for module in modules]
            self._model = combined(self._model, *map(describe_module, modules[:1]))

    def look_at_files(self) -> None:
        """A failure's evidence names the format of a folder's weights, so a success that is counted must too."""
        if self.path:
            with guarded("activity"):
                self._model = combined(self._model, describe_stored(self.path))

    def assume_loader(self, library: str | None) -> None:
        """A failure that raised nothing has no frame of the library to tell the loader by."""
        self._model = combined(self._model, Model(loader=library))

    def start(self, timeline: Timeline | None = None, *, watch_steps: bool = True) -> None:
        with guarded("activity"):
            if timeline and self.phase:
                self._end_mark = timeline.mark(self.phase)
            self._watches_steps = watch_steps and self.phase == "generate"
            self._watch()

    def adopt(self, model: object) -> None:
        """Take the model that a library is about to run, if the host named none that is in memory."""
        if not self._modules and type(model) is not str:
            with guarded("activity"), overrides_off():
                self._take_model(model)
                self._watch()

    def _watch(self) -> None:
        if self._watches_steps and self._modules:
            self._watcher = StepWatcher([module for found in self._modules if (module := found()) is not None])

    def finish(self) -> None:
        with guarded("activity"):
            self._end_mark()
            if self._watcher is not None:
                self._watcher.stop()

    def describe_model(self) -> Model | None:
        return None if self._model == Model() else self._model

    def module(self) -> Module | None:
        """The declared or adopted model, while the host still has it."""
        return self._modules[0]() if self._modules else None

    @property
    def steps(self) -> int:
        """How many the watched models have made."""
        return self._watcher.steps if self._watcher else 0

    def sampling(self) -> Sampling:
        return replace(self._watcher.read() if self._watcher else Sampling(), settings=self.settings)

    def silent_failure(self) -> ExceptionInfo | None:
        """The failure, if the model produced NaN although nothing was raised."""
        return self._watcher.silent_failure() if self._watcher else None
