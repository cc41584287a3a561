"""Finds out from the disk how to run a Python and install into it, so that this serves for a dead process too."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from tensortriage.runtime.guard import suppress
from tensortriage.runtime.imports import optional_module
from tensortriage.runtime.python import Python
from tensortriage.runtime.threads import Thread
from tensortriage_core.local_facts import Interpreter
from tensortriage_core.shells import Shell

_BUNDLED = ("python_embeded", "portable_env", "standalone-env")  # the folders of Pythons that hosts bring along
PARENTS_WAIT_S = 1

_SHELLS: dict[str, Shell] = {"pwsh.exe": "powershell", "powershell.exe": "powershell", "cmd.exe": "cmd"}


def interpreter_of(python: Python) -> Interpreter | None:
    """None where Python is built into another program, which would not understand `-m pip`."""
    # A link is not followed: that of a virtual environment leads out of it.
    path, import_path = Path(python["executable"] or ""), python["import_path"]
    if not path.name.lower().startswith(("python", "pypy")):
        return None
    if path.name.lower() == "pythonw.exe":  # It has no console to print to.
        path = path.with_name("python.exe")
    prefix = path.parents[1] if path.parent.name.lower() in ("bin", "scripts") else path.parent
    is_venv = os.path.isfile(prefix / "pyvenv.cfg")
    is_conda = os.path.isdir(prefix / "conda-meta") and not os.path.isdir(prefix / "condabin")  # not conda's own
    is_system = not (is_venv or is_conda or prefix.name in _BUNDLED or any(prefix.glob("python*._pth")))
    has_pip = not import_path or _holds(import_path, "pip/__main__.py")
    return Interpreter(
        str(path),
        _shell(),
        # Without it, pip would count packages in the user's own folder, which the host cannot see.
        flags=("-s",) if python["no_user_site"] and not is_venv else (),
        has_pip=has_pip,
        uv=None if has_pip else _find_uv(path.parent),
        is_system=is_system,
        is_managed=is_system and _holds(import_path, "EXTERNALLY-MANAGED"),
    )


def own_command(*arguments: str) -> tuple[str, ...]:
    """Runs `tensortriage ARGUMENTS` whatever is on the PATH, with the Python that lent us if one did.

    Empty in the ComfyUI pack, which holds no commands.
    """
    if not Path(__file__).parents[2].joinpath("cli").exists():
        return ()
    lenders = (getattr(finder, "__dict__", {}).get("tensortriage_python") for finder in sys.meta_path)
    return (next(filter(None, lenders), sys.executable), "-m", "tensortriage", *arguments)


def _holds(folders: Sequence[str], name: str) -> bool:
    return any(os.path.isfile(os.path.join(folder, name)) for folder in folders)


def _find_uv(beside: Path) -> str | None:
    """`uv run` names itself in UV. A program that was started from the desktop may lack the shell's PATH."""
    folders = (str(beside), os.environ.get("PATH", ""), *map(os.path.expanduser, ("~/.local/bin", "~/.cargo/bin")))
    found = shutil.which(os.environ.get("UV") or "uv", path=os.pathsep.join(folders))
    return os.path.abspath(found) if found else None


def _shell() -> Shell:
    """The outermost shell above this process, as a batch file runs in a cmd of its own wherever it was started."""
    if sys.platform != "win32" or "MSYSTEM" in os.environ:
        return "posix"
    found: list[Shell] = []

    def ask_parents() -> None:
        with suppress(Exception):  # psutil is broken, or a parent has ended.
            parents = reversed(optional_module("psutil").Process().parents())
            found.extend(shell for parent in parents if (shell := _SHELLS.get(parent.name().lower())))

    # psutil leaves a reference cycle when a parent denies access, which here would keep the host's frames alive.
    with suppress(RuntimeError):
        Thread(ask_parents).join(PARENTS_WAIT_S)
    return found[0] if found else "cmd" if "PROMPT" in os.environ else "powershell"  # Only cmd sets that variable.
