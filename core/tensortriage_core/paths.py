"""Cuts a source file's path down to the part that is the same on every machine and says nothing about the user."""

import re
from functools import lru_cache

from tensortriage_core.knowledge import knowledge
from tensortriage_core.lazy import lazy_pattern

STDLIB = "<stdlib>"
UNNAMED_HOST = "this program"  # Its folder's name may be a person's.
MAX_PATH = 1000

_KNOWN = knowledge("paths")
PACKAGES = frozenset(_KNOWN["packages"])
PLUGIN_FOLDERS = frozenset(_KNOWN["plugin_folders"])
SOURCE_FOLDERS = frozenset(_KNOWN["source_folders"])
HOSTS = {host["name"]: lazy_pattern(host["folder"], re.IGNORECASE) for host in _KNOWN["hosts"]}

_CELL = lazy_pattern(r"<ipython-input-|<?ipython-input-\d|/ipykernel_\d+/\d+\.py|^Cell In ?\[|^Input In ?\[|^<command-")
_GENERATED = lazy_pattern(r"/(?:torchinductor_[^/]*|inductor_cache|torch_compile_cache)/|^<eval_with_key>")
_INSTALLED = lazy_pattern(r"(?:^|[/.])(?:site-packages|dist-packages|node_modules)/(?:[^/]+\.egg/)?")
_STANDARD = lazy_pattern(
    r"/lib(?:64)?/python ?\d[\d.]*t?/|/Lib/|/python3\d+\.zip/|(?i:/(?:python[^/]*|envs?(?:/[^/]+)?|\w*conda3?)/lib/)"
)
_ROOTED = lazy_pattern(r"/|~|\.\.+/|…|[A-Za-z]:|[a-z-]+:/|(?:home|Users)/")
_HOME = lazy_pattern(r"^(?:.*?/)??(?:home\d*|users|documents and settings|media)/[^/]+/", re.IGNORECASE)


def short_path(path: str) -> str:
    r"""`C:\Users\ann\env\Lib\site-packages\awq\models\base.py` becomes `awq/models/base.py`. Short paths stay."""
    # What comes before differs for every install, and would make the cache useless.
    start = max(path.rfind("/site-packages/"), path.rfind("\\site-packages\\"), 0)
    return _short_path(path[start:][-MAX_PATH:])


@lru_cache(maxsize=4096)
def _short_path(path: str) -> str:
    path = re.sub(r"[\\/]+", "/", path.strip()).partition("?")[0].removeprefix("./")
    if _CELL.search(path):
        return "<cell>"
    if _GENERATED.search(path):
        return "<generated>"
    if "transformers_modules/" in path:  # a model's own code; the folders name the model and its revision
        return "transformers_modules/" + path.rpartition("/")[2]
    if len(parts := _INSTALLED.split(path)) > 1:
        return parts[-1]
    if not _ROOTED.match(path) or path.startswith("node:"):
        return "/".join(_from_checkout(path.split("/"), PACKAGES) or [path])
    if len(parts := _STANDARD.split(path)) > 1:
        return f"{STDLIB}/{parts[-1]}"
    names = _HOME.sub("", path).split("/")
    return "/".join(
        _from_plugin(names) or _from_host(names) or _from_checkout(names) or _from_package(names) or _tail(names)
    )


def _from_plugin(names: list[str]) -> list[str]:
    for index, name in enumerate(names[:-2]):
        if name in PLUGIN_FOLDERS and (
            name == "custom_nodes" or _host_at(names[:index]) or _is_extension(names[index:])
        ):
            return names[index:]
    return []


def _is_extension(names: list[str]) -> bool:
    """Whether the path is laid out as a web UI's extension is, in a clone of any name."""
    return names[0] == "extensions-builtin" or names[2] in ("scripts", "install.py") or names[1].startswith("sd-")


def _host_at(folders: list[str]) -> tuple[str, int] | None:
    """The innermost folder that is a host's clone."""
    for index in reversed(range(len(folders))):
        for host, pattern in HOSTS.items():
            if pattern.fullmatch(folders[index]):
                return host, index
    return None


def _from_host(names: list[str]) -> list[str]:
    found = _host_at(names[:-1])
    if found is None:
        return []
    host, index = found
    rest = names[index + 1 :]
    if rest[0] == "repositories" and len(rest) > 2:
        return rest[2:]
    return rest if rest[0] in PACKAGES else [host, *_tail(rest, whole=rest[0] in SOURCE_FOLDERS)]


def _from_checkout(names: list[str], only: frozenset[str] | None = None) -> list[str]:
    """A package inside its repository: `sglang-main/python/sglang/`, `RVT/rvt/`, `transformers/src/transformers/`."""
    for index in reversed(range(1, len(names) - 1)):
        name, parent = names[index], names[index - 1]
        if not name.isidentifier() or name in SOURCE_FOLDERS or (only is not None and name not in only):
            continue
        if parent in ("python", "src"):
            if name in PACKAGES:
                return names[index:]
            parent = names[index - 2] if index > 1 else ""
        if len(name) > 2 and re.sub(r"[\W_]", "", parent).lower().startswith(name.replace("_", "").lower()):
            return names[index:]
    return []


def _from_package(names: list[str]) -> list[str]:
    return next((names[index:] for index, name in enumerate(names[:-1]) if name in PACKAGES), [])


def _tail(names: list[str], whole: bool = False) -> list[str]:
    """The file's name and the conventional folders just above it. Any other folder may be a person's name."""
    start = len(names) - 1
    while start > 0 and (whole or names[start - 1] in SOURCE_FOLDERS):
        start -= 1
    return names[start:]
