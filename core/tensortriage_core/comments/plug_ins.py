"""Which plug-in a failure belongs to, and where its authors take reports."""

import re

from tensortriage_core.event import Event
from tensortriage_core.frames import frames_of, top_folder
from tensortriage_core.knowledge import knowledge
from tensortriage_core.parties import environment_of
from tensortriage_core.paths import PLUGIN_FOLDERS
from tensortriage_core.quoting import is_name

_AFFIXES = re.compile(r"comfy(?:ui)?|sd.?webui|(?:-main|-master)$|[\W_]")


def plug_in_at_fault(event: Event) -> str | None:
    """Its owner, or else the one whose own line raised the root cause."""
    raising = (it.path.split("/")[1] for it in event.exceptions[0].frames[-1:] if top_folder(it) in PLUGIN_FOLDERS)
    environment, owner = environment_of(event), event.facets.get("owner") or next(raising, None)
    folders = {_bare(frame.path.split("/")[1]) for frame in frames_of(event) if top_folder(frame) in PLUGIN_FOLDERS}
    is_plug_in = owner and (_bare(owner) in folders or (environment and environment.owner_kind == "plug-in"))
    return owner if owner and is_plug_in and is_name(owner) else None


def is_tracker_of(plug_in: str, issue_url: str | None) -> bool:
    """Whether an issue is already with the plug-in's authors. An installer may shorten the folder's name."""
    found = re.search(r"/([^/]+)/issues/\d+", issue_url or "")
    repository, name = _bare(found[1]) if found else "", _bare(plug_in)
    return bool(repository) and (name in repository or repository in name)


def tracker_of(plug_in: str) -> str | None:
    """Only from our own list, since an address in an issue could be anyone's."""
    name = plug_in.lower().removesuffix("-main").removesuffix("-master")
    known = (it for it in knowledge("trackers")["plug_ins"] if it.lower().endswith(f"/{name}"))
    return next((f"https://github.com/{repository}/issues" for repository in known), None)


def _bare(name: str) -> str:
    return _AFFIXES.sub("", name.lower())
