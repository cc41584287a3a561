"""Stands in for ComfyUI: runs the graphs in `graphs.json`, and writes what its page is sent to `messages.json`."""

import asyncio
import json
import logging
import os
import runpy
import sys
from importlib import import_module
from pathlib import Path

import comfy.cli_args  # noqa: F401
import folder_paths  # noqa: F401


def templates_path():
    try:
        import_module("absent_templates")
    except ImportError:
        logging.error("The templates are not installed.")


if __name__ == "__main__":
    os.environ["DO_NOT_TRACK"] = "1"
    for script in Path("custom_nodes").glob("*/prestartup_script.py"):
        runpy.run_path(str(script))
    templates_path()
    execution = import_module("execution")
    asyncio.run(execution.nodes.init_extra_nodes())
    if "--serve" in sys.argv:
        import_module("server").PromptServer().serve()
        sys.exit()
    executor = execution.PromptExecutor()
    for graph in json.loads(Path("graphs.json").read_text()):
        executor.queue(graph)
    Path("messages.json").write_text(json.dumps(executor.messages))
