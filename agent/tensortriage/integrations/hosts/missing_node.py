"""Finds the plug-in that should have given ComfyUI a node, by reading the plug-ins' source."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tensortriage.evidence.environment.files import names_in, read_text
from tensortriage.integrations.hosts.plug_ins import PlugInLoads
from tensortriage.runtime.guard import Deadline, suppress
from tensortriage_core.event import Event
from tensortriage_core.evidence import Environment, MissingNode, Software
from tensortriage_core.signature import title_for

SEARCH_S = 1.0
MAX_FILE_BYTES = 2**20
MAX_NODE_NAME = 200

_DISABLED = ".disabled"  # ends a plug-in's name, or is the folder that ComfyUI-Manager moves it into
_NOT_SOURCE = re.compile(r"\..*|__pycache__|node_modules|site-packages|tests?")
# A key of NODE_CLASS_MAPPINGS, a schema's id, a decorator's argument, or a class that lends the node its name.
_DEFINITION = r"""(?x) ["']<node>["'] \s* (?: : \s* [A-Za-z_{] | \] \s* = (?!=) )
    | (?: \b(?:node_id|NODE_ID|NODE_NAME|NAME) \s* = | @[\w.]+ \( | \bregister\w* \( ) \s* ["']<node>["']
    | \bclass \s+ <node> \s* [(:]"""


def first_missing(graph: dict[str, Any], request: Any) -> str | None:
    """The node that ComfyUI complains of, if its name can be told.

    The page sends a node that it does not know without a type, and with a title only if somebody gave it one.
    """
    for node_id, node in graph.items():
        if "class_type" not in node:
            name = _type_in_workflow(node_id, request) or node.get("_meta", {}).get("title")
            return str(name)[:MAX_NODE_NAME] if name else None
        if node["class_type"] not in sys.modules["nodes"].NODE_CLASS_MAPPINGS:
            return str(node["class_type"])[:MAX_NODE_NAME]
    return None


def _type_in_workflow(node_id: str, request: Any) -> object:
    """An id such as "12:5" is that of a node inside the subgraph 12."""
    with suppress(AttributeError, LookupError, TypeError):
        graph = workflow = request["extra_data"]["extra_pnginfo"]["workflow"]
        subgraphs = {it["id"]: it for it in workflow.get("definitions", {}).get("subgraphs", ())}
        for step in node_id.split(":"):
            kind = {str(it["id"]): it["type"] for it in graph["nodes"]}[step]
            graph = subgraphs.get(kind)
        return kind
    return None


def with_holder(node: str, loads: PlugInLoads, event: Event) -> Event:
    """The node's name is the user's text until a plug-in's source shows that it is a program's."""
    failed_names, deadline = loads.failed_names(), Deadline(SEARCH_S)
    path = next((it for it in _plug_ins(failed_names) if _defines(it, node, deadline)), None)
    evidence = event.evidence
    if path is None:
        missing = MissingNode(status="unknown" if deadline.passed() else "absent", failed=tuple(failed_names))
        return replace(event, evidence=replace(evidence, missing_node=missing))
    name = name_of(path)
    if failed := loads.failure_of(name):
        earlier = failed.entry.event
        cause = next((it.summary for it in earlier.diagnoses), None)
        missing = MissingNode(status="failed", error=title_for(earlier), cause=cause, event=earlier.id)
        found = earlier.evidence.environment or Environment()
        linked = Environment(owner=found.owner, owner_kind=found.owner_kind, unmet=found.unmet, changes=found.changes)
        evidence = replace(evidence, environment=linked)
    elif name in failed_names:
        missing = MissingNode(status="failed")
    elif _is_disabled(path):
        missing = MissingNode(status="disabled")
    else:
        missing = MissingNode(status="unregistered" if _is_imported(path) else "not-loaded")
    software = replace(evidence.software or Software(), node=node, node_package=name)
    evidence = replace(evidence, software=software, missing_node=missing)
    return replace(event, evidence=evidence)


def name_of(path: str) -> str:
    return os.path.basename(path).removesuffix(_DISABLED).removesuffix(".py")


def _plug_ins(failed_names: Sequence[str]) -> list[str]:
    """The likeliest first. ComfyUI's own files of nodes count only if they failed."""
    parents = sys.modules["folder_paths"].get_folder_paths("custom_nodes")
    paths = [path for it in parents for path in (*_children(it), *_children(os.path.join(it, _DISABLED)))]
    root = os.path.dirname(str(sys.modules["nodes"].__file__))
    own = (path for it in ("comfy_extras", "comfy_api_nodes") for path in _children(os.path.join(root, it)))
    paths += [path for path in own if name_of(path) in failed_names]
    return sorted(paths, key=lambda it: (_is_disabled(it), name_of(it) not in failed_names, _is_imported(it)))


def _children(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in names_in(folder) if not name.startswith((".", "__"))]


def _is_disabled(path: str) -> bool:
    return path.endswith(_DISABLED) or os.path.dirname(path).endswith(_DISABLED)


def _is_imported(path: str) -> bool:
    """ComfyUI names a plug-in's module after its path."""
    return path.replace(".", "_x_") in sys.modules or path.removesuffix(".py") in sys.modules


def _defines(path: str, node: str, deadline: Deadline) -> bool:
    """By pattern, since a plug-in that failed may not even parse."""
    definition = re.compile(_DEFINITION.replace("<node>", re.escape(node)))
    texts = (read_text(file, MAX_FILE_BYTES) for file in _sources(path, deadline))
    return any(node in text and definition.search(text) for text in texts)


def _sources(path: str, deadline: Deadline) -> Iterator[str]:
    if path.removesuffix(_DISABLED).endswith(".py"):
        yield path
    for folder, below, names in os.walk(path):
        if deadline.passed():
            return
        below[:] = [it for it in below if not _NOT_SOURCE.fullmatch(it)]
        yield from (os.path.join(folder, name) for name in names if name.endswith(".py"))
