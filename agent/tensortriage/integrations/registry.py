"""Every integration by name, as docs/integrations.md lists them, and the start and stop of their agent."""

import sys
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from operator import attrgetter
from types import ModuleType
from typing import Any

from tensortriage import agent
from tensortriage.agent import Agent
from tensortriage.runtime.patches import Patches
from tensortriage.runtime.threads import RLock, can_take_signals
from tensortriage.settings import switch

# For each integration: modules of the host's, and what to call with (agent, patches, module) once one is imported.
INTEGRATIONS = {
    "excepthook": {"sys": "stdlib.uncaught.watch_main_thread"},
    "threading": {"sys": "stdlib.uncaught.watch_bare_threads", "threading": "stdlib.uncaught.watch_threads"},
    "asyncio": {"asyncio.tasks": "stdlib.uncaught.watch_tasks"},
    "logging": {"logging": "stdlib.logged.watch_logging"},
    "traceback": {"traceback": "stdlib.printed.watch_traceback"},
    "fork": {"os": "stdlib.children.watch_forks"},
    "multiprocessing": {
        "multiprocessing.process": "stdlib.children.watch_processes",
        "multiprocessing.pool": "stdlib.children.watch_pool",
        "concurrent.futures.process": "stdlib.children.watch_pool",
    },
    "deaths": {"os": "stdlib.exits.watch_exits"},
    "snapshots": {"sys": "stdlib.successes.watch_successes"},
    "hangs": {"tensortriage.evidence.activity": "stdlib.hangs.watch_hangs"},  # which the first block imports
    "ipython": {"IPython.core.interactiveshell": "libraries.ipython.watch_cells"},
    "loguru": {"loguru._handler": "stdlib.logged.watch_loguru"},
    "rich": {"rich.console": "stdlib.printed.watch_rich"},
    "tqdm": {"tqdm.std": "libraries.tqdm.watch_bars"},
    "torch": {"torch": "libraries.torch.watch_steps"},
    "transformers": {
        "transformers.modeling_utils": "libraries.transformers.watch_loaders",
        "transformers.models.auto.modeling_auto": "libraries.transformers.watch_loaders",
        "transformers.generation.utils": "libraries.transformers.watch_generation",
        "transformers.pipelines": "libraries.transformers.watch_pipelines",
        "transformers.trainer": "libraries.trainer.watch_losses",
        "transformers.integrations.peft": "libraries.adapters.watch_transformers",
    },
    "diffusers": {
        "diffusers.models.modeling_utils": "libraries.diffusers.watch_loaders",
        "diffusers.models.auto_model": "libraries.diffusers.watch_loaders",
        "diffusers.loaders.single_file": "libraries.diffusers.watch_loaders",
        "diffusers.loaders.single_file_model": "libraries.diffusers.watch_loaders",
        "diffusers.pipelines.auto_pipeline": "libraries.diffusers.watch_loaders",
        "diffusers.pipelines.pipeline_utils": "libraries.diffusers.watch_pipelines",
        "diffusers.loaders.peft": "libraries.adapters.watch_diffusers",
        "diffusers.loaders.lora_pipeline": "libraries.adapters.watch_diffusers",
    },
    "peft": {"peft": "libraries.adapters.watch_peft"},
    "llama-cpp": {
        "llama_cpp.llama": "libraries.llama_cpp.watch_llama",
        "llama_cpp._logger": "libraries.llama_cpp.watch_log",
    },
    "opentelemetry": {"opentelemetry.sdk.metrics": "telemetry.gauges.watch_metrics"},
    "comfyui": {"comfy.cli_args": "hosts.comfyui.ComfyUI.watch"},
    "text-generation-webui": {"modules.logging_colors": "hosts.textgen.TextGen.watch"},
    "stable-diffusion-webui": {"modules.launch_utils": "hosts.sd_webui.SdWebUI.watch"},
    "vllm": {"vllm": "hosts.vllm.Vllm.watch"},
    "sglang": {"sglang": "hosts.sglang.SGLang.watch"},
}

_starting = RLock()


def start(options: Mapping[str, Any], *, is_child: bool = False) -> None:
    """Start the agent, or give the running one new options. A child leaves earlier processes' affairs to its parent.

    A child starts in its main thread, unless it is only a subinterpreter of a process that has its agent.
    """
    if switch("TENSORTRIAGE_DISABLE") or sys.is_finalizing() or (is_child and not can_take_signals()):
        return
    with _starting:
        if is_new := agent.running is None:
            agent.running = Agent(options)
        running = agent.running
        if running and (is_new or running.configure(options)):
            _switch_integrations(running)
            if is_new:
                running.start()
            if not is_child:
                running.catch_up()


def start_for(plug_in: str, options: Mapping[str, Any]) -> None:
    """The same for a plug-in, whose options hold only for the failures that it owns."""
    start({})
    if running := agent.running:
        running.client.plug_ins.configure(plug_in, options)
        if settings := running.client.plug_ins.settings(running.settings).get(plug_in):
            running.client.outbox.resume(settings)


def stop() -> None:
    with _starting:
        stopping, agent.running = agent.running, None
    if stopping is not None:
        stopping.stop()


def _switch_integrations(running: Agent) -> None:
    disabled = running.settings.disabled
    for name in sorted(disabled - INTEGRATIONS.keys()):
        running.client.console.say(f"tensortriage: No integration is called {name!r}. These are: {_names()}.")
    for name, modules in INTEGRATIONS.items():
        if name in disabled and name in running.integrations:
            running.integrations.pop(name).undo()
        elif name not in disabled and name not in running.integrations:
            patches = running.integrations[name] = Patches()
            for module_name, function in modules.items():
                patches.when_imported(module_name, partial(_apply, function, running, patches))


def _names() -> str:
    return ", ".join(INTEGRATIONS)


def _apply(function: str, running: Agent, patches: Patches, module: ModuleType) -> None:
    package, file, name = function.split(".", 2)
    attrgetter(name)(import_module(f"{__package__}.{package}.{file}"))(running, patches, module)
