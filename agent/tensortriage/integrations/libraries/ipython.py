"""IPython and Jupyter, which show a cell's error themselves and call no hook of Python's."""

import sys
from types import ModuleType
from typing import Any

from tensortriage.agent import Agent
from tensortriage.runtime.objects import descends
from tensortriage.runtime.patches import After, Patches


def watch_cells(agent: Agent, patches: Patches, module: ModuleType) -> None:
    def showing(shell: object, exc_tuple: Any = None, *args: object, **kwargs: object) -> After | None:
        error = exc_tuple[1] if type(exc_tuple) is tuple else sys.exc_info()[1]
        if error is None or descends(error, "UsageError", "BdbQuit"):  # a mistyped magic; leaving the debugger
            return None
        return agent.client.capture_printed(error, "printed")

    patches.observe(module.InteractiveShell, "showtraceback", showing)
    patches.observe(module.InteractiveShell, "showsyntaxerror", showing)
