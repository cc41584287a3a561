"""Tells from a traceback's frames whose code used whose, for an event whose install was not read.

The agent reaches the same findings from the disk, and the same rules word both.
"""

import re
from dataclasses import replace

from tensortriage_core.event import Event, ExceptionInfo, Frame
from tensortriage_core.evidence import Environment, PartyKind, Side, Use
from tensortriage_core.frames import is_plumbing, package_of, top_folder
from tensortriage_core.knowledge import knowledge
from tensortriage_core.lazy import lazy_pattern
from tensortriage_core.paths import HOSTS, PLUGIN_FOLDERS, SOURCE_FOLDERS
from tensortriage_core.uses import failed_use, python_without, says_removed

_KNOWN = knowledge("parties")
_HOSTS = _KNOWN["hosts"] | {fork: _KNOWN["hosts"][origin] for fork, origin in _KNOWN["forks"].items()}
_LOOKUP = lazy_pattern(_KNOWN["lookups"])
_LIBRARY = lazy_pattern(_KNOWN["libraries"], re.VERBOSE)
_INSTALLED = lazy_pattern(r"cannot import name \S+ from '(\w+)[\w.]*' \(\1/[\w/]+\.py\)")
_IMPORTED = lazy_pattern(r"(?:No module named|cannot import name \S+ from) '([^']+)'")
_QUOTING = lazy_pattern(r"\A.{0,2000}(?:to see its traceback\)|module for custom nodes):\s")
_ENTRY_POINTS = ("__main__.py", "launch_server.py", "api_server.py")
_MAX_IMPORT_DEPTH = 5  # frames from a module's own line; a script's work goes deeper
_NOT_SKEW = "partially initialized|is not a package"
_CODE_ERRORS = ("ImportError", "ModuleNotFoundError", "AttributeError", "NameError", "UnboundLocalError", "SyntaxError")
_DEPENDENCE = {"package": 0, "host": 1, "plug-in": 2}


def builds_on(kind: PartyKind, other: PartyKind) -> bool:
    """A plug-in is written against its host, and both against packages."""
    return _DEPENDENCE[kind] > _DEPENDENCE[other]


def names_a_library(message: str) -> bool:
    """Whether the first module that a message names is a well-known package's."""
    named = re.search(r"(?:cannot import name \S+ from|No module named|^module) \W?(\w+)", message)
    return bool(named and _LIBRARY.fullmatch(named[1]))


def environment_of(event: Event) -> Environment | None:
    """What the install showed, or else what the frames show."""
    read = event.evidence.environment
    return read if read and (read.finding or read.use) else _with_changes(skew_in_frames(event), read)


def _with_changes(inferred: Environment | None, read: Environment | None) -> Environment | None:
    if inferred is None or read is None:
        return inferred or read
    return replace(inferred, unmet=read.unmet, changes=read.changes, worked_ago_s=read.worked_ago_s)


def skew_in_frames(event: Event) -> Environment | None:
    """The two parties to a failed import, attribute or call, if the root cause shows them both."""
    error = event.exceptions[0]
    use = failed_use(error)
    frame = use and using_frame(error)
    user = frame and _side_of(frame, event)
    if not (use and frame and user) or re.search(_NOT_SKEW, error.message):
        return None
    found = Environment(use=use, user=user, owner=user.name, owner_kind=user.kind)
    if use.kind == "module" and (lost_in := python_without((use.holder or "").partition(".")[0])):
        return replace(found, finding="not-in-python", built_for=f"a Python before {lost_in}")
    provider = _provider(error, use, frame, event)
    if provider is None or provider.name == user.name or builds_on(provider.kind, user.kind):
        return None
    return replace(found, finding="lacks", provider=provider, provider_is="too-new" if says_removed(error) else None)


def lacks_own_part(event: Event) -> Side | None:
    """The party that could not import one of its own modules, or a name from one."""
    error = event.exceptions[0]
    frame, module = using_frame(error), _IMPORTED.match(error.message)
    user = frame and _side_of(frame, event)
    if not (module and frame and user) or re.search(_NOT_SKEW, error.message):
        return None
    is_cut = user.kind == "host" and frame.path.endswith("execution.py") and frame.function != "<module>"
    if is_cut or frame.path.endswith("collect_env.py"):  # The one only calls nodes, and the other is run by itself.
        return None
    top = module[1].partition(".")[0]
    if user.kind == "plug-in":  # whose modules are named after its folder, or after that folder's whole path
        return user if top == "custom_nodes" or re.search(rf"(?:^|/){re.escape(user.name)}\.", module[1]) else None
    own = _HOSTS.get(user.name, {}).get("own", ()) if user.kind == "host" else {top_folder(frame)} - _COMMON_NAMES
    return user if top in own else None


def import_across(event: Event) -> tuple[Side, Side] | None:
    """A package that failed inside another while its own module was being run, and that other."""
    frames = event.exceptions[0].frames
    last = max((index for index, frame in enumerate(frames) if frame.function == "<module>"), default=None)
    if last is None or not _LIBRARY.fullmatch(top_folder(frames[last])) or frames[last].path.endswith(_ENTRY_POINTS):
        return None
    user, inner = _side_of(frames[last], event), _side_of(frames[-1], event)
    is_near = len(frames) - last <= _MAX_IMPORT_DEPTH and not any(it.function == "main" for it in frames[last:])
    return (user, inner) if user and inner and is_near and inner.kind == "package" and inner != user else None


def holder_by_name(message: str) -> str | None:
    """Whose class or module a failed use names, for an error that comes with no frames."""
    use = failed_use(ExceptionInfo("", _QUOTING.sub("", message)))
    top = (use.holder or "").partition(".")[0] if use else ""
    if use and use.kind in ("module", "name"):
        is_library = use.kind == "name" and _LIBRARY.fullmatch(top) and top not in _KNOWN["typed_by_hand"]
        library = top if is_library and not re.search(_NOT_SKEW, message) else None
        return "ComfyUI" if re.match(_KNOWN["only_in_comfyui"], use.holder or "") else library
    return "ComfyUI" if re.fullmatch(_HOSTS["ComfyUI"]["names"], top) else _library_of(top)


def owner_in_frames(event: Event) -> str | None:
    """Most errors surface far from their cause, and get no owner."""
    if skew := skew_in_frames(event):
        return skew.owner
    error = event.exceptions[0]
    use = failed_use(error)
    frame = next((it for it in reversed(error.frames) if not is_plumbing(it)), None)
    side = frame and _side_of(frame, event)
    if not side or not (use or error.type in _CODE_ERRORS) or "not a package" in error.message:
        return None
    # A call may have reached a plug-in's stand-in, and an object may be a caller's.
    is_sure = frame == error.frames[-1] and (use.kind in ("module", "name") if use else error.type != "AttributeError")
    return side.name if is_sure or side.kind == "plug-in" else None


def using_frame(error: ExceptionInfo) -> Frame | None:
    """The line that wrote the failed use. Below it lie only lookups, or the wrappers that pass a call on."""
    is_call = error.type == "TypeError"
    passed = (it for it in reversed(error.frames) if not (is_plumbing(it) if is_call else _is_lookup(it)))
    return next(passed, None)


def _is_lookup(frame: Frame) -> bool:
    return bool(_LOOKUP.search(f"{frame.path}:{frame.function}"))


def _side_of(frame: Frame, event: Event) -> Side | None:
    """None for a user's own script."""
    top, name = top_folder(frame), package_of(frame)
    if top == "extensions-builtin":
        return _host(frame, event)
    if top in PLUGIN_FOLDERS:
        return Side(name=frame.path.split("/")[1].removesuffix("-main").removesuffix("-master"), kind="plug-in")
    if name in HOSTS:
        return _host(frame, event)
    return _package(name, event) if name and not name.startswith("<") else None


def _host(frame: Frame, event: Event) -> Side:
    """The host that a frame is part of, or is a plug-in of."""
    named = package_of(frame)
    if named not in HOSTS:
        named = "ComfyUI" if top_folder(frame) == "custom_nodes" else event.facets.get("app")
    return Side(name=named or "stable-diffusion-webui", kind="host", version=event.facets.get("release"))


def _package(module: str, event: Event) -> Side:
    name = module.replace("_", "-") if module.islower() else module
    software = event.evidence.software
    return Side(name=name, kind="package", version=software.packages.get(name) if software else None)


def _provider(error: ExceptionInfo, use: Use, user: Frame, event: Event) -> Side | None:
    """Whose module or class was used. A module that is wholly absent has no provider, unless it is a host's."""
    holder = use.holder or ""
    top = holder.partition(".")[0]
    side, host = _side_of(user, event), _host(user, event)
    of_host = _HOSTS.get(host.name, {}) if side and side.kind != "package" else {}
    if use.kind in ("module", "name"):
        if top in of_host.get("modules", ()):
            return host
        is_installed = _LIBRARY.fullmatch(top) or _INSTALLED.match(error.message) or holder.count(".") > 1
        is_absent = use.kind == "module" and (top == holder or re.search(r"\._(?:\w*C|ext)$", holder))
        return _package(top, event) if is_installed and not is_absent and top not in _COMMON_NAMES else None
    if re.fullmatch(of_host.get("names", "(?!)"), top):
        return host
    # Only a library's own wrapper stands between a caller and that library's function.
    wrapper = top_folder(error.frames[-1]) if use.kind != "member" else None
    library = wrapper if wrapper in _KNOWN["wrapping"] else _library_of(top)
    return _package(library, event) if library else None


def _library_of(holder: str) -> str | None:
    return next((name for name, names in _KNOWN["names"].items() if re.fullmatch(names, holder)), None)


_COMMON_NAMES = SOURCE_FOLDERS | PLUGIN_FOLDERS | frozenset(_KNOWN["no_libraries"])
