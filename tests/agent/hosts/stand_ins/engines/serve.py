"""Stands in for vLLM or SGLang: `serve.py ENGINE MODEL` starts two ranks, which load the model and run one batch."""

import logging
import multiprocessing
import os
import resource
import signal
import sys
import traceback
from importlib import import_module
from importlib.metadata import entry_points
from types import SimpleNamespace

import psutil

GROUPS = {"vllm": "vllm.general_plugins", "sglang": "sglang.srt.plugins"}


class ModelConfig(SimpleNamespace):
    pass


class VLLMClientError(Exception):
    pass


class EngineDeadError(Exception):
    pass


def load_plugins(engine):
    import_module(engine)
    for plugin in entry_points(group=GROUPS[engine]):
        plugin.load()()


def read_weights(name):
    if "missing" in name:
        raise KeyError("layers.0.mlp.down_proj.weight")
    if "huge" in name and os.environ["RANK"] == "1":
        signal.raise_signal(signal.SIGKILL)
    if "faulty" in name and os.environ["RANK"] == "1":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)  # as tvm-ffi's handler does
        signal.raise_signal(signal.SIGSEGV)


def run_batch(worker, batch):
    if "nan" in worker.name:
        raise RuntimeError(f"probability tensor contains either `inf`, `nan` or element < 0 on {os.environ['RANK']}")


def rank(engine, name, number, together):
    os.environ["RANK"] = str(number)
    load_plugins(engine)
    config = ModelConfig(quantization="awq_marlin", dtype="torch.float16")
    config.hf_config = SimpleNamespace(architectures=["Qwen2ForCausalLM"])
    setattr(config, "model" if engine == "vllm" else "model_path", name)
    requests = [SimpleNamespace(sampling_params=SimpleNamespace(temperature=0.5, top_k=k)) for k in (10, 20)]
    together.wait()
    try:
        import_module(engine).load(config, lambda: read_weights(name))
        run_batch(SimpleNamespace(name=name, model_config=config), SimpleNamespace(reqs=requests))
    except Exception as error:
        if engine == "vllm":
            error.__notes__ = [traceback.format_exc()]
            logging.exception("A worker failed.")
        else:
            logging.error(f"A scheduler failed: {traceback.format_exc()}")
            os.kill(multiprocessing.parent_process().pid, signal.SIGQUIT)
            if "group" in name:
                os.killpg(os.getpgrp(), signal.SIGKILL)
        sys.exit(1)


def kill_tree(*_):
    for process in (*psutil.Process().children(), psutil.Process()):
        process.kill()


if __name__ == "__main__":
    engine, name = sys.argv[1:]
    load_plugins(engine)
    signal.signal(signal.SIGQUIT, kill_tree)
    context = multiprocessing.get_context("spawn")
    together = context.Barrier(2)
    ranks = [context.Process(target=rank, args=(engine, name, number, together)) for number in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    if engine == "sglang":
        kill_tree()
    try:
        raise EngineDeadError if any(process.exitcode for process in ranks) else VLLMClientError
    except Exception:
        logging.exception("A request failed.")
    if any(process.exitcode for process in ranks):
        raise RuntimeError("Engine core initialization failed. See root cause above.")
