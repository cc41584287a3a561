import logging
import multiprocessing
import os
import signal
import sys
import traceback
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import SimpleNamespace

loaded = []
EXTENSION_WEB_DIRS = {}


class InterruptProcessingException(Exception):
    pass


class CheckpointLoader:
    def run(self, ckpt_name):
        if "cut" in ckpt_name:
            raise ValueError("Error while deserializing header: MetadataIncompleteBuffer")
        if "huge" in ckpt_name:
            signal.raise_signal(signal.SIGKILL)
        if "nan" in ckpt_name:
            import torch

            model = torch.nn.ModuleDict({"diffusion_model": torch.nn.Conv2d(1, 1, 1)})
            torch.nn.init.constant_(model.diffusion_model.bias, float("nan"))
            loaded.append(SimpleNamespace(model=model))
            return loaded[-1]
        return ckpt_name


class LoraLoader:
    def run(self, model, lora_name):
        return model


class Values:
    def run(self, **values):
        return values


class KSampler:
    RETURN_TYPES = ("LATENT",)

    def run(self, model, steps, **_):
        if steps == 0:
            raise InterruptProcessingException
        if steps < 0:
            raise RuntimeError("mat1 and mat2 shapes cannot be multiplied (154x2048 and 768x320)")
        if loaded:
            model.model.diffusion_model(sys.modules["torch"].ones(1, 1, 2, 2))


class Wildcards:
    RELATIVE_PYTHON_MODULE = "custom_nodes.comfyui-wildcards"

    def run(self, text):
        raise ValueError(f"No wildcard in {text}")


class Spawner:
    def run(self):
        child = multiprocessing.get_context("spawn").Process(target=os.getpid)
        child.start()
        child.join()
        assert child.exitcode == 0


NODE_CLASS_MAPPINGS = {name: kind for name, kind in vars().items() if hasattr(kind, "run")}


async def load_custom_node(module_path):
    is_file = module_path.endswith(".py")
    name = module_path[:-3] if is_file else module_path.replace(".", "_x_")
    try:
        spec = spec_from_file_location(name, module_path if is_file else f"{module_path}/__init__.py")
        module = sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(module)
        try:
            Path(module_path, "pyproject.toml").read_text()
        except OSError as error:
            logging.warning(f"Unable to parse pyproject.toml: {error.strerror}")
        if getattr(module, "WEB_DIRECTORY", None):
            EXTENSION_WEB_DIRS[Path(module_path).name] = os.path.join(module_path, module.WEB_DIRECTORY)
        if not hasattr(module, "comfy_entrypoint"):
            return NODE_CLASS_MAPPINGS.update(module.NODE_CLASS_MAPPINGS)
        try:
            await module.comfy_entrypoint()
        except Exception as error:  # noqa: BLE001
            logging.warning(f"Error while calling comfy_entrypoint in {module_path}: {error}")
    except Exception as error:  # noqa: BLE001
        logging.warning(traceback.format_exc())
        logging.warning(f"Cannot import {module_path} module for custom nodes: {error}")


async def init_extra_nodes():
    for path in sorted(Path("custom_nodes").absolute().iterdir()):
        if (path.is_dir() or path.suffix == ".py") and not path.name.endswith((".disabled", "__pycache__")):
            await load_custom_node(str(path))
    logging.warning("Loading has ended.")
