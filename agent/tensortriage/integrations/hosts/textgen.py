"""text-generation-webui. An extension starts late, so only functions that are looked up at each call are patched."""

from __future__ import annotations

import re
import subprocess
import sys
import threading
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any

from tensortriage.agent import Agent
from tensortriage.evidence.block import current_block
from tensortriage.integrations.hosts.adapter import Adapter, Facts, frames_around, place_of
from tensortriage.integrations.hosts.llama_server import ServerOutput, death_of
from tensortriage.integrations.phases import Phase, generating, loading
from tensortriage.runtime.frames import frame_locals
from tensortriage.runtime.objects import attributes, descends
from tensortriage.runtime.patches import Patches

if TYPE_CHECKING:
    from tensortriage_core.event import Event
    from tensortriage_core.evidence import Model

GIT_TIMEOUT_S = 5
MAX_FILES = 200  # looked at in a model's folder

_LLAMA_SERVER = "modules.llama_cpp_server"
_LOADERS = {("modules.models", "load_model"): "model_name", ("modules.models_settings", "get_model_metadata"): "model"}
_WEIGHTS = (".gguf", ".safetensors", ".bin", ".pt")


class TextGen(Adapter):
    app = "text-generation-webui"
    plug_in_loader = ("modules.extensions", "load_extensions")

    def __init__(self, agent: Agent, patches: Patches, marker: ModuleType) -> None:
        super().__init__(agent, patches, marker)
        self._output: ServerOutput | None = None
        self._reported_server: object = None  # the llama-server process whose death has its event

    def release(self) -> str | None:
        """It has no version constant. A clone has tags, and a portable build has the version in its folder's name."""
        if (self.root / ".git").exists():
            command = ["git", "-C", str(self.root), "describe", "--tags"]
            described = subprocess.run(command, capture_output=True, text=True, timeout=GIT_TIMEOUT_S, check=False)
            return described.stdout.strip().removeprefix("v") or None
        found = re.search(r"(?:textgen|webui)-(\d[\d.]*\d)(?:/app)?$", self.root.as_posix())
        return found[1] if found else None

    def attach(self) -> None:
        patches = self.patches

        def mark_loads(models: ModuleType) -> None:
            for name in {"transformers_loader", *(name for name in vars(models) if name.endswith("_loader"))}:
                self.mark(models, name, _loading)

        def mark_generations(text_generation: ModuleType) -> None:
            self.mark(text_generation, "generate_reply_HF", _generating)
            self.mark(text_generation, "generate_reply_custom", _generating)

        def follow_streams(callbacks: ModuleType) -> None:
            if callbacks.Thread is threading.Thread:
                patches.replace(callbacks, "Thread", _StreamingThread)

        def read_server(server: ModuleType) -> None:
            patches.replace(
                server, "filter_stderr_with_progress", partial(self._relay, server.filter_stderr_with_progress)
            )

        self.hook("loading", "modules.models", mark_loads)
        self.hook("generating", "modules.text_generation", mark_generations)
        self.hook("streaming", "modules.callbacks", follow_streams)
        self.hook("llama-server's output", _LLAMA_SERVER, read_server)
        self.mark_plug_in_loading("modules.extensions", "load_extensions")

    def plug_in_name(self, variables: dict[str, Any]) -> str:
        return str(variables["name"])

    def facts(self, frames: list[FrameType]) -> Facts:
        for frame in frames:
            if variable := _LOADERS.get(place_of(frame)):
                return Facts(phase="load", model=_describe(frame_locals(frame)[variable]))
        # A chat counts its tokens through llama-server before the generation starts.
        if current_block() is not None or any(place_of(frame)[0] == _LLAMA_SERVER for frame in frames):
            return Facts(model=_describe(_shared().get("model_name")))
        return Facts()

    def amend(self, event: Event, error: BaseException | None) -> Event:
        """The host's error gives only llama-server's exit code, or a broken connection."""
        event = super().amend(event, error)
        process = _server_process(error)
        if process is None or self._output is None:
            return event
        lines = self._output.last_words()
        if (code := process.poll()) is None:
            return event
        self._reported_server = process
        evidence = replace(event.evidence, death=death_of(code))
        return replace(event, native_lines=lines or event.native_lines, evidence=evidence)

    def is_normal(self, error: BaseException) -> bool:
        """Once llama-server has died, every request fails to reach it."""
        return (
            self._reported_server is not None
            and descends(error, "RequestException")
            and _server_process(error) is self._reported_server
        )

    def _relay(self, relay: Any, stream: Any, *arguments: Any, **options: Any) -> Any:
        self._output = ServerOutput(stream)
        return relay(self._output, *arguments, **options)


class _StreamingThread(threading.Thread):
    """A streamed reply is generated, and fails, on a thread of its own. That is still the request's block."""

    def start(self) -> None:
        self._request_context = copy_context()
        super().start()

    def run(self) -> None:
        self._request_context.run(super().run)


def _shared() -> dict[str, Any]:
    return attributes(sys.modules.get("modules.shared"))


def _loader() -> str | None:
    return attributes(_shared().get("args")).get("loader")


def _loading(name: str, *_: Any, **__: Any) -> Phase:
    return loading(_path_of(name), _loader())


def _generating(question: str, original_question: str, state: object, *_: Any, **__: Any) -> Phase:
    model = _shared().get("model")
    return generating(model if descends(model, "Module") else _path_of(_shared()["model_name"]), state, _loader())


def _path_of(name: str) -> Path:
    return Path(name) if Path(name).exists() else Path(attributes(_shared().get("args")).get("model_dir", "")) / name


def _describe(name: object) -> Model | None:
    """A folder's name seldom gives its format, but its files do."""
    from tensortriage.evidence.model.description import combined, describe_name

    if type(name) is not str or name == "None":
        return None
    files = (file.name for file, _ in zip(_path_of(name).glob("*.*"), range(MAX_FILES), strict=False))
    weights = [describe_name(file) for file in files if file.endswith(_WEIGHTS)]
    return combined(describe_name(name), *sorted(weights, key=lambda it: it.format != "safetensors")[:1])


def _server_process(error: BaseException | None) -> Any:
    """The process of the llama-server that an error is about."""
    frames = (frame for frame in frames_around(error) if place_of(frame)[0] == _LLAMA_SERVER)
    return next(filter(None, (attributes(frame_locals(frame).get("self")).get("process") for frame in frames)), None)
