"""Finds a file that hides the module that was meant."""

import os
import re
import sys
from collections.abc import Iterator

from tensortriage.evidence.environment.files import read_text
from tensortriage.evidence.environment.install import is_standard
from tensortriage.evidence.environment.modules import (
    is_namespace,
    module_in,
    names_in_source,
    place_of,
    source_of,
    submodules,
)
from tensortriage.evidence.environment.scene import Look, Scene, is_own_code, side_of
from tensortriage_core.evidence import Environment
from tensortriage_core.paths import SOURCE_FOLDERS


def shadow_over(scene: Scene, module: str, name: str | None = None) -> Look | None:
    """Whether the module that Python found has a namesake which holds what was asked for."""
    install, top = scene.install, module.partition(".")[0]
    found = place_of(top, install.import_path)
    if found is None or (is_namespace(found) and top not in sys.modules):
        return None
    hider = install.owner_of(source_of(found))
    for other in _namesakes(scene, top):
        meant = install.owner_of(source_of(other))
        is_library = is_standard(other) or (meant is not None and meant.kind == "package")
        is_taken = is_library and top not in SOURCE_FOLDERS and (hider is None or hider.kind != "package")
        if not os.path.samefile(other, found) and _holds(
            scene, other, module, name, is_taken and not is_standard(found)
        ):
            environment = Environment(finding="shadowed", provider=side_of(meant), rival=side_of(hider))
            is_hosts = is_standard(found) or (hider is not None and hider.kind != "plug-in")
            owner = meant if is_hosts and meant and meant.kind == "plug-in" else hider  # A plug-in must give way.
            return Look(environment, owner, {"file": found, "hidden": other, "rival": hider and hider.index_name})
    return None


def shadow_over_unnamed(scene: Scene) -> Look | None:
    """Cython does not say from which module it could not import a name, so each of the host's own is tried."""
    said, install = re.fullmatch(r"cannot import name (\w+)", scene.info.message), scene.install
    if said is None or install.host is None:
        return None
    for module in submodules(install.host.folder):
        look = shadow_over(scene, module, said[1])
        if look and said[1] in names_in_source(source_of(look.values["hidden"])):
            return look
    return None


def _is_asked_of_library(scene: Scene) -> bool:
    """The user's code may well mean the user's own module, unless that is importing itself."""
    user = scene.user
    return user is not None and (
        "partially initialized" in scene.info.message
        or "consider renaming" in scene.info.message
        or is_standard(user.frame.path)
        or not is_own_code(user.party)
    )


def _namesakes(scene: Scene, top: str) -> Iterator[str]:
    """The failing code's own come first: a plug-in expects to find them, though its host got to the name before it."""
    user, own = scene.user, []
    if user and user.party and user.party.kind != "package":
        own = [os.path.dirname(user.frame.path), user.party.folder]
    for folder in dict.fromkeys([*own, *scene.install.import_path]):
        if place := module_in(folder, top):
            yield place


def _holds(scene: Scene, place: str, module: str, name: str | None, is_taken: bool) -> bool:
    inner = module_in(os.path.dirname(place), module)
    if inner is None or name is None:
        return inner is not None
    if name in names_in_source(source_of(inner)) or module_in(inner, name):
        return True
    if not is_taken or is_namespace(inner):
        return False
    # A library may fill itself on demand or from a binary, and then only lists the name, or does not even that.
    text = read_text(source_of(inner)) + read_text(source_of(inner) + "i")
    return _is_asked_of_library(scene) or bool(re.search(rf"""import \*|["'\0]{name}["'\0]|def {name}\(""", text))
