"""The owner of a failure whose install was not read."""

import pytest

from tensortriage_core.facets import facets_for
from tensortriage_core.fixes import Example
from tensortriage_core.fixes.examples import event_for
from tensortriage_core.parties import skew_in_frames

PLUG_IN = "custom_nodes/Tiles-main/nodes.py:apply"


@pytest.mark.parametrize(
    ("error", "frames", "owner"),
    [
        ("AttributeError: module 'comfy.utils' has no attribute 'a'", ["ComfyUI/execution.py:run", PLUG_IN], "Tiles"),
        ("AttributeError: module 'torch' has no attribute 'a'", [PLUG_IN, "torch/__init__.py:__getattr__"], "Tiles"),
        ("NameError: name 'a' is not defined", [PLUG_IN], "Tiles"),
        ("ImportError: cannot import name 'a' from 'b'", [PLUG_IN, "open_clip/model.py:<module>"], "open-clip"),
        ("RuntimeError: CUDA out of memory", [PLUG_IN], None),
        ("ModuleNotFoundError: No module named 'utils.a'; 'utils' is not a package", [PLUG_IN], None),
        ("TypeError: forward() got an unexpected keyword argument 'a'", ["comfy/ldm/flux/model.py:forward"], None),
        ("AttributeError: 'NoneType' object has no attribute 'a'", ["diffusers/loaders.py:load"], None),
        ("ImportError: cannot import name 'a' from 'b'", ["train.py:<module>"], None),
    ],
)
def test_frames_give_an_owner_only_where_they_leave_no_doubt(error, frames, owner):
    assert facets_for(event_for(Example(error, frames=tuple(frames)))).get("owner") == owner


@pytest.mark.parametrize("host", ["stable-diffusion-webui", "Forge"])
def test_a_fork_has_the_modules_of_the_host_that_it_came_from(host):
    error, frame = "ImportError: cannot import name 'a' from 'modules.ui'", "extensions/tiles/scripts/grid.py:<module>"
    skew = skew_in_frames(event_for(Example(error, frames=(frame,), facets={"app": host})))
    assert (skew.user.name, skew.provider.name) == ("tiles", host)
