"""A ComfyUI node pack: the drop-in, with a copy of the agent inside it and the files that the Comfy Registry reads."""

import re
import shutil
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import tomli_w

from tensortriage.supervisor.drop_in import WEB_UIS, DropIn, DropInError
from tensortriage_core.dsn import address_of
from tensortriage_core.version import agent_version

# The Manager names the pack's folder so. Other packs put that folder's parent on `sys.path`, where a name without a
# hyphen could hide our package.
DEFAULT_NAME = "tensortriage-panel"
NAME_FORM = r"(?=.{1,99}$)[A-Za-z](?:[._-]?[A-Za-z0-9])*"  # the Registry's rule

_LIBRARY = "site-packages"  # A search of the plug-ins' source passes over this name, and no usual .gitignore does.
# The Registry forbids a pack to install packages, so the commands stay out, and with them all that `fix` runs.
_LEFT_OUT = ("cli", "supervisor", "__main__.py")
_LEFT_OUT_OF_REMEDIES = ("checks.py", "installer.py", "plans.py", "repair.py", "replacement.py")
_IN_A_NEW_REPOSITORY = re.compile(r"\..*|LICEN[CS]E.*|README\.md|desktop\.ini", re.IGNORECASE)
_DESCRIPTION = "Names the cause of a failed workflow or node pack, and says what to do. Adds no nodes."


def write_pack(folder: Path, dsn: str | None, listing: Mapping[str, str]) -> DropIn:
    """`listing` may hold the Registry's `name`, `publisher` and `repository`. What is not given stays as it was."""
    pack = DropIn(folder.absolute())
    _check_place(pack)
    listing = {"name": DEFAULT_NAME, "publisher": "", "repository": "", **pack.settings().get("pack", {}), **listing}
    pack.write_files(WEB_UIS["comfyui"], dsn, {"folders": [_LIBRARY], "python": None, "pack": listing})
    _copy_agent(pack.folder / _LIBRARY)
    (pack.folder / "pyproject.toml").write_text(_project(listing, pack.folder), encoding="utf-8")
    _write_readme(pack.folder / "README.md", pack.settings()["dsn"])
    if not (ignored := pack.folder / ".gitignore").exists():
        ignored.write_text("__pycache__/\n", encoding="utf-8")
    return pack


def _check_place(pack: DropIn) -> None:
    names = [it.name for it in pack.folder.iterdir()] if pack.folder.exists() else []
    is_free = pack.is_ours() or all(map(_IN_A_NEW_REPOSITORY.fullmatch, names))
    if pack.folder.name == "custom_nodes" or not is_free:
        raise DropInError(
            f"{pack.folder} is a folder for other things. Name the pack's own, such as {pack.folder / DEFAULT_NAME}."
        )


def _copy_agent(library: Path) -> None:
    def left_out(folder: str, names: list[str]) -> list[str]:
        unwanted = {"tensortriage": _LEFT_OUT, "remedies": _LEFT_OUT_OF_REMEDIES}.get(Path(folder).name, ())
        return [it for it in names if it in unwanted or it == "__pycache__"]

    if library.exists():
        shutil.rmtree(library)
    for name in ("tensortriage", "tensortriage_core"):
        shutil.copytree(_source_of(name).parent, library / name, ignore=left_out, copy_function=shutil.copyfile)
    (library / "tensortriage_core" / "VERSION").write_text(agent_version(), encoding="utf-8")
    shutil.copyfile(_source_of("pynvml"), library / "pynvml.py")  # ComfyUI brings the agent's other dependencies.


def _source_of(module: str) -> Path:
    spec = find_spec(module)
    if spec is None or spec.origin is None or (module == "pynvml" and spec.submodule_search_locations):
        raise DropInError(f"This Python's {module} is missing or is not the one that tensortriage requires.")
    return Path(spec.origin)


def _project(listing: Mapping[str, str], folder: Path) -> str:
    licences = sorted(it.name for it in folder.glob("LICEN[CS]E*"))
    project = {
        "name": listing["name"],
        "version": ".".join([*re.findall(r"\d+", agent_version()), "0", "0", "0"][:3]),
        "description": _DESCRIPTION,
        **({"license": {"file": licences[0]}} if licences else {}),
        "requires-python": ">=3.10",
        "dependencies": [],
        "classifiers": ["Operating System :: OS Independent"],
        "urls": {"Repository": listing["repository"]},
    }
    comfy = {"PublisherId": listing["publisher"], "DisplayName": "tensortriage"}
    return tomli_w.dumps({"project": project, "tool": {"comfy": comfy}})


def _write_readme(path: Path, dsn: str | None) -> None:
    """One that somebody else wrote stays."""
    text = (Path(__file__).with_name("drop_in_files") / "pack_readme.md").read_text("utf-8")
    leaves = "Nothing. This pack has no server to report to."
    if dsn:
        leaves = (
            f"Nothing, unless you agree in the page to send reports of failures to `{address_of(dsn)}`. The page shows "
            "exactly what a report holds, and you can withdraw there at any time. Usage data is a separate choice."
        )
    if not path.exists() or path.read_bytes().startswith(text.partition("\n")[0].encode()):
        path.write_text(text.format(leaves=leaves), encoding="utf-8")
