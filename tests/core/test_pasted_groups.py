"""Which pastes share a group, whole, cut or as one line."""

from itertools import permutations

import pytest

from tensortriage_core.logs import read_log
from tensortriage_core.signature.groups import group_numbers
from tests.support.printed import HEADER, PACK, frames

OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {} MiB"
DRIVER_OOM = "CUDA error: out of memory"
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
GGML = '\nGGML_ASSERT: ggml-cuda.cu:9: !"CUDA error"'
STOCK = "AttributeError: 'NoneType' object has no attribute 'rows'"
CHAINED = "\n\nThe above exception was the direct cause of the following exception:\n\n"
WRAPPER = "RuntimeError: the tile server gave no usable grid"


def whole(error, place=f"{PACK}:run"):
    return HEADER + frames(place) + error


def in_pack(name):
    return whole(STOCK, f"ComfyUI/custom_nodes/{name}/grid.py:cut_rows")


def wrapping(error):
    return whole(error, f"{PACK}:fetch") + CHAINED + whole(WRAPPER)


def installing(output):
    return whole(f"RuntimeError: Couldn't install tiles.\nError code: 1\n{output}", "webui/launch.py:run")


NO_VERSION = "ERROR: Could not find a version that satisfies the requirement tiles{} (from versions: none)"
BLAS = "hipBLAS error: Could not open the tile library"

ONE_BUG = {
    "a failed command, and its reason alone": (installing(NO_VERSION.format("==1.2")), NO_VERSION.format("==1.2")),
    "specifiers": tuple(map(NO_VERSION.format, ("==1.2+cu118", ">=0.3.post1", "<2.0,>=1.0rc1"))),
    "pip's list of versions": (NO_VERSION.format(""), NO_VERSION.format("").partition(" (")[0]),
    "a quote inside a sentence": (WRAPPER, f"It stops with the '{WRAPPER}' message each time"),
    "a reason behind a stock phrase": (BLAS, f"Error: llama runner process has terminated: {BLAS}"),
    "code that the driver cannot compile, whoever runs it": tuple(
        whole(
            "RuntimeError: CUDA error: the provided PTX was compiled with an unsupported toolchain",
            f"ComfyUI/comfy/sd.py:{it}",
        )
        for it in ("load", "run")
    ),
    "a port that is in use, in the words of each system": tuple(
        f"Error: listen tcp 127.0.0.1:11434: bind: {it}"
        for it in ("address already in use", "Only one usage of each socket address is normally permitted.")
    ),
    "an unusual name that None lacks": (whole(STOCK.replace("rows", "Grid")), STOCK.replace("rows", "Grid")),
    "a long name, whichever class lacks it": (
        whole("AttributeError: 'Hex' object has no attribute 'all_tiles_in_order'"),
        "AttributeError: 'Square' object has no attribute 'all_tiles_in_order'",
    ),
    "a program's own file, wherever it is installed": (
        whole("FileNotFoundError: [Errno 2] No such file or directory: '/opt/a/cut_tiles.py'"),
        "[Errno 2] No such file or directory: 'D:\\b\\cut_tiles.py'",
    ),
    "an assertion, with and without its last word": (
        "Log:\nGGML_ASSERT(a == b)",
        "ggml.c:9: GGML_ASSERT(a == b) failed",
    ),
    "versions": tuple(whole(f"OSError: found tiles {it}") for it in ("1.2", "2.0.1+cpu", "3.0.dev20240101")),
    "a home and another folder": tuple(f"Error: open {it}: read-only file system" for it in ("/home/ann", "/srv/a")),
    "a library's error, with and without the abort": (
        f"{BLAS}\nAborted (core dumped)",
        f"Error: the worker stopped: error:{BLAS.partition(': ')[2]}",
    ),
    "a library's check helper": tuple(
        HEADER + frames("env/site-packages/mixer/a.py:join", *inner) + "RuntimeError: failed"
        for inner in ([], ["env/site-packages/mixer/b.py:HIP_CHECK"], ["env/site-packages/mixer/b.py:checkCudaErrors"])
    ),
    "one allocator with no stack": (OOM.format(2), OOM.format(640)),
    "a plug-in's folders and ports": tuple(map(in_pack, ("ComfyUI-Tile-Node", "comfyui_tile@1_2", "sd-webui-tile"))),
    "a library's builds": tuple(whole(STOCK, f"/env/site-packages/{it}/a.py:mix") for it in ("mixer", "mixer_cuda")),
    "stacks that end in the host's calls": (
        whole(STOCK, "ComfyUI/execution.py:execute"),
        whole(STOCK, "ComfyUI/execution.py:get_output_data"),
        STOCK,
    ),
    "a chain and its last line": (wrapping("KeyError: 'a'"), WRAPPER),
    "a missing weight": tuple(whole("KeyError: 'head.0.weight'", f"{PACK}:{it}") for it in ("detect", "load_tiles")),
    "three words": (whole("ValueError: tile magic invalid"), "ValueError: tile magic invalid"),
    "advice or a position at the end": (
        whole("ValueError: the grid has no free row"),
        "ValueError: the grid has no free row, please add one",
        "ValueError: the grid has no free row at line 3 column 9",
    ),
    "other words before the reason": (
        whole("ValueError: Writing stopped: the tile has odd borders"),
        "OSError: Saving stopped with 22: the tile has odd borders",
    ),
}
MANY_BUGS = {
    "a long name that None lacks, and a class": (
        whole("AttributeError: 'Hex' object has no attribute 'all_tiles_in_order'"),
        "AttributeError: 'NoneType' object has no attribute 'all_tiles_in_order'",
    ),
    "reasons in brackets": tuple(
        f"OSError: Unable to synchronously open file ({it})"
        for it in ("file signature not found", "unable to lock file")
    ),
    "the reasons of a failed command": tuple(
        map(installing, (NO_VERSION.format(""), "python: No module named pip", ""))
    ),
    "the reasons of an abort": tuple(f"{it}\nAborted (core dumped)" for it in (BLAS, "ggml-tile.c:9: odd rows", "")),
    "exit statuses": tuple(whole(f"OSError: exit status {it}") for it in ("2", "127", "-2", "0x1f")),
    "allocators with no stack": (
        OOM.format(2),
        f"RuntimeError: {DRIVER_OOM}",
        DRIVER_OOM + GGML,
        "torch.OutOfMemoryError: Allocation on device",
        "RuntimeError: MPS backend out of memory (MPS allocated: 4 GB)",
    ),
    "no stack, and a stack in torch": (OOM.format(2), whole(OOM.format(2), "/env/site-packages/torch/a.py:fill")),
    "libraries with no kernel": (f"RuntimeError: {NO_KERNEL}", NO_KERNEL + GGML),
    "two plug-ins": (in_pack("ComfyUI-Tile"), in_pack("ComfyUI-Mask")),
    "causes under one wrapper": (wrapping("KeyError: 'a'"), wrapping("OSError: no disk")),
}


def groups_in_every_order(texts):
    return {len(set(group_numbers(order))) for order in permutations(read_log(text)[0] for text in texts)}


@pytest.mark.parametrize("case", ONE_BUG)
def test_one_group(case):
    assert groups_in_every_order(ONE_BUG[case]) == {1}


@pytest.mark.parametrize("case", MANY_BUGS)
def test_a_group_each(case):
    assert groups_in_every_order(MANY_BUGS[case]) == {len(MANY_BUGS[case])}


@pytest.mark.parametrize("text", MANY_BUGS["allocators with no stack"])
def test_a_fault_with_no_stack_still_finds_its_released_group(text):
    signature = read_log(text)[0].signature
    assert signature.all_keys[1:] == signature.former_keys == ("cf940c0a3771e4cea0edb128308a15c1",)
