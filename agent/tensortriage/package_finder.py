"""Lends tensortriage to a Python that lacks it.

It is loaded by its path, before anything of ours can be imported. That path and the finder's arguments are all that
an installed drop-in knows of this package, so they must stay.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location

# What the agent imports inside a host. Nothing else is lent, since the host would then import our copy too.
DEPENDENCIES = ("certifi", "charset_normalizer", "packaging", "psutil", "pynvml", "tomli")


class PackageFinder:
    """The last finder of all. It offers the packages in another Python's folders, where this Python has none."""

    def __init__(self, folders: list[str], python: str | None) -> None:
        self._folders = folders
        self.tensortriage_python = python  # the lender, which can run our commands

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in ("tensortriage", "tensortriage_core") and not (name in DEPENDENCIES and _is_agent_importing()):
            return None
        spec = PathFinder.find_spec(name, self._folders)
        if spec is None and name == "tomli" and (same := PathFinder.find_spec("tomllib", self._folders)):
            return spec_from_file_location(name, same.origin)
        return spec


def _is_agent_importing() -> bool:
    """A host that tests for an optional package must get the answer that it would get without us."""
    frame = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package.startswith("tensortriage"):
            return True
        if frame.f_globals is not globals() and "importlib" not in package and package not in DEPENDENCIES:
            return False
    return False
