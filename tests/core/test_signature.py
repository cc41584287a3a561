import pytest

from tensortriage_core.event import NATIVE_CRASH, PROCESS_KILLED, Event, ExceptionInfo, Frame
from tensortriage_core.evidence import Evidence
from tensortriage_core.scrub import scrub
from tensortriage_core.signature import signature_for, title_for
from tensortriage_core.similarity import similarity

MOVE = ["torch/nn/modules/module.py:to", "torch/nn/modules/module.py:_apply", "torch/nn/modules/module.py:convert"]
FUSE = "awq/modules/fused/block.py:__init__"
META = "NotImplementedError: Cannot copy out of meta tensor; no data!"
OOM = "OutOfMemoryError: CUDA out of memory. Tried to allocate {} (GPU 0; 6.00 GiB total capacity)"


def raised(line, *frames):
    kind, _, message = line.partition(": ")
    return ExceptionInfo(kind, message, tuple(Frame(*frame.rsplit(":", 1)) for frame in frames))


def event(*exceptions, **fields):
    return scrub(Event(source="log", exceptions=exceptions, **fields))


def keys(*exceptions, **fields):
    return set(signature_for(event(*exceptions, **fields)).keys)


NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
NO_FILE = "FileNotFoundError: [Errno 2] No such file or directory: 'a/b.json'"

ONE_BUG = {
    "a torch with no kernel for the card, whoever calls it": (
        raised(NO_KERNEL, "comfy/sd1_clip.py:encode", "torch/nn/functional.py:embedding"),
        raised(NO_KERNEL),
    ),
    "a standard library that is zipped, and one that is not": (
        raised(NO_FILE, "custom_nodes/pack/nodes.py:read_styles", "pathlib.py:open"),
        raised(NO_FILE, "custom_nodes/pack/nodes.py:read_styles", "/usr/lib/python3.12/pathlib.py:open"),
    ),
    "a locked binary, whoever installs it": (
        raised("OSError: [WinError 5] Access is denied: 'cv2/cv2.pyd'", "extensions/sd-a/install.py:<module>"),
        raised("PermissionError: [WinError 5] Zugriff verweigert: 'cv2/cv2.pyd'"),
    ),
    "Triton's reason under generated code": (
        raised('CompilationError: at 1:0:\nValueError("type fp8e4nv not supported in this architecture. Use")'),
        raised(
            'InductorError: CompilationError: at 4:2:\ndef f():\n^\nValueError("type fp8e4nv not supported in this'
            ' architecture. Use")',
            "triton/compiler/code_generator.py:visit",
        ),
    ),
    "install path and advice": (
        raised(META, r"C:\Users\ann\Lib\site-packages\awq\modules\fused\block.py:__init__", *MOVE),
        raised(f"{META} Please use to_empty()", "/srv/AutoAWQ/awq/modules/fused/block.py:__init__", *MOVE[:2]),
    ),
    "layer numbers": (
        raised("KeyError: 'model.layers.0.experts.3.qweight'", "vllm/models/llama.py:load_weights"),
        raised("KeyError: 'model.layers.31.experts.17.qweight'", "vllm/models/llama.py:load_weights"),
    ),
    "a moved file": (
        raised("ValueError: pool leak detected! size=3", "sglang/scheduler.py:check_memory"),
        raised("ValueError: pool leak detected! size=88, x=1", "sglang/mixin.py:check_memory"),
    ),
    "shapes and file names": (
        raised("ValueError: bad shape [1, 3, 8] in /a/b.safetensors", "lib/x.py:check"),
        raised("ValueError: bad shape torch.Size([77]) in D:\\c\\d.gguf", "lib/x.py:check"),
    ),
    "lost backticks": (
        raised("ValueError: `x` is not set", "a/x.py:f"),
        raised("ValueError: x is not set`", "a/x.py:f"),
    ),
    "a comprehension": (raised("IndexError", "a/x.py:pick", "a/x.py:<listcomp>"), raised("IndexError", "a/x.py:pick")),
    "a wrapper's retyping": (
        raised("InductorError: ValueError: no backend here", "a/x.py:pick"),
        raised("ValueError: no backend here", "a/x.py:pick"),
    ),
    "where an asynchronous fault surfaces": (
        raised("RuntimeError: CUDA error: an illegal memory access was encountered", "vllm/a.py:sample"),
        raised("AcceleratorError: HIP error: an illegal memory access was encountered", "vllm/b.py:forward"),
    ),
    "the last small allocation": (
        raised(OOM.format("34.00 MiB"), "vllm/a.py:load_model"),
        raised("RuntimeError: HIP out of memory. Tried to allocate 2 MiB", "vllm/b.py:load_weights"),
    ),
    "sibling callers of a changed function": (
        raised("TypeError: A.forward() got an unexpected keyword argument 'mask'", "vllm/a.py:prefill"),
        raised("TypeError: forward() got an unexpected keyword argument 'mask'", "vllm/b.py:decode"),
    ),
    "dunders that Markdown ate": (
        raised(META, FUSE, "awq/utils.py:__getattr__"),
        raised(META, "awq/modules/fused/block.py:init", "awq/utils.py:getattr"),
    ),
    "a library's own check in a renamed function": (
        raised("ValueError: No available memory for the cache blocks. Try more", "vllm/engine.py:_init_cache"),
        raised("ValueError: No available memory for the cache blocks.", "vllm/kv.py:check_enough_memory"),
    ),
    "the length of a sum": (
        raised("RuntimeError: Cannot assign 1 x 576 = 576 tokens", "vllm/a.py:merge"),
        raised("RuntimeError: Cannot assign 9 + 9 + 4 = 22 tokens", "vllm/a.py:merge"),
    ),
    "the operating system of a native crash": (
        raised(f"{NATIVE_CRASH}: Segmentation fault", "comfy/vae.py:decode"),
        raised(f"{NATIVE_CRASH}: access violation", "comfy/vae.py:decode"),
    ),
}
TWO_BUGS = {
    "two libraries with no kernel for the card": (
        raised(NO_KERNEL, "diffusers/attention.py:attend", "xformers/ops/fmha/flash.py:apply"),
        raised(NO_KERNEL, "comfy/attention.py:attend"),
    ),
    "responsible code": (raised(META, FUSE, *MOVE), raised(META, "diffusers/single.py:from_single_file", *MOVE)),
    "two scripts": (raised("ValueError: bad", "/app/a.py:load"), raised("ValueError: bad", "/app/b.py:load")),
    "bare assertions": (raised("AssertionError", "vllm/a.py:forward"), raised("AssertionError", "vllm/b.py:forward")),
    "weight suffixes": (
        raised("KeyError: 'layers.0.mlp.qweight'", "vllm/llama.py:load_weights"),
        raised("KeyError: 'layers.0.mlp.absmax'", "vllm/llama.py:load_weights"),
    ),
    "the reason on a later line": (
        raised("RuntimeError: Error(s) in loading state_dict for Net:\n\tsize mismatch for a.weight", "a/x.py:f"),
        raised(
            'RuntimeError: Error(s) in loading state_dict for Net:\n\tMissing key(s) in state_dict: "a"', "a/x.py:f"
        ),
    ),
    "mixed model families": (
        raised("RuntimeError: mat1 and mat2 shapes cannot be multiplied (77x2048 and 768x320)", "comfy/a.py:forward"),
        raised("RuntimeError: mat1 and mat2 shapes cannot be multiplied (77x1024 and 768x320)", "comfy/a.py:forward"),
    ),
    "out of memory by phase": (
        raised(OOM.format("2 MiB"), "vllm/a.py:load_model"),
        raised(OOM.format("2 MiB"), "vllm/a.py:sample"),
    ),
    "huge allocations": (
        raised(OOM.format("5 GiB"), "comfy/a.py:forward"),
        raised(OOM.format("5 GiB"), "comfy/b.py:forward"),
    ),
    "stock errors on None": (
        raised("AttributeError: 'NoneType' object has no attribute 'shape'", "vllm/a.py:prefill"),
        raised("AttributeError: 'NoneType' object has no attribute 'shape'", "vllm/a.py:extend"),
    ),
    "callers of one of Python's own sentences": (
        raised("ValueError: not enough values to unpack (expected 3, got 2)", "vllm/a.py:prefill"),
        raised("ValueError: not enough values to unpack (expected 3, got 2)", "vllm/a.py:extend"),
    ),
    "a server's reason": (
        raised("BadRequestError: Error code: 400 - {'object': 'error', 'message': 'No tools here', 'code': 400}"),
        raised("BadRequestError: Error code: 400 - {'object': 'error', 'message': 'Too long', 'code': 400}"),
    ),
    "kernels behind one launcher": (
        raised("OutOfResources: shared memory", "sglang/moe.py:fused_moe", "triton/runtime/jit.py:run"),
        raised("OutOfResources: shared memory", "sglang/attention.py:extend", "triton/runtime/jit.py:run"),
    ),
}


@pytest.mark.parametrize("difference", ONE_BUG)
def test_one_bug_is_one_group_despite(difference):
    first, second = ONE_BUG[difference]
    assert keys(first) & keys(second)


@pytest.mark.parametrize("difference", TWO_BUGS)
def test_two_bugs_stay_apart_by(difference):
    first, second = TWO_BUGS[difference]
    assert not keys(first) & keys(second)


def test_a_wrapper_does_not_change_the_group():
    root = raised(META, FUSE, *MOVE)
    assert keys(root) == keys(root, raised("Exception: Failed to load", "app/main.py:setup"))


def test_a_cause_that_lies_wholly_in_plumbing_is_passed_over():
    real = raised("TimeoutError: no answer", "vllm/executor.py:collect")
    assert keys(raised("Empty", "/usr/lib/python3.12/queue.py:get"), real) == keys(real)


def test_native_lines_tell_asserts_apart():
    root = raised("RuntimeError: CUDA error: device-side assert triggered", "vllm/a.py:sample")
    index = keys(root, native_lines=("Indexing.cu:1: Assertion `srcIndex < srcSelectDimSize` failed.",))
    assert index != keys(root, native_lines=("TensorCompare.cu:1: Assertion `probability tensor has nan` failed.",))


def aborted(*lines):
    return event(raised(f"{NATIVE_CRASH}: Aborted"), native_lines=lines)


def test_aborts_are_told_apart_by_what_native_code_said():
    aborts = [
        aborted(),
        aborted("ggml.c:2738: GGML_ASSERT(ggml_can_mul_mat(a, b)) failed"),
        aborted("GGML_ASSERT: ggml-metal.m:1511: ne11 <= 512"),
        aborted("GGML_ASSERT: ggml-opencl.cpp:1524: false"),
        aborted("GGML_ASSERT: ggml-cuda.cu:5484: false"),
        aborted("CUDA error: out of memory", 'GGML_ASSERT: ggml-cuda.cu:61: !"CUDA error"'),
        aborted("CUDA error: misaligned address", 'GGML_ASSERT: ggml-cuda.cu:61: !"CUDA error"'),
        aborted("terminate called after throwing an instance of 'std::length_error'", "what():  vector too long"),
    ]
    assert len({signature_for(each).keys for each in aborts}) == len(aborts)
    assert title_for(aborts[2]) == "Assertion failed: ne11 <= 512"


@pytest.mark.parametrize(
    ("line", "title"),
    [
        (
            "RuntimeError: [enforce fail at alloc_cpu.cpp:127] err == 0. DefaultCPUAllocator: can't allocate memory",
            "RuntimeError: Host out of memory",
        ),
        (
            "OSError: Die Auslagerungsdatei ist zu klein. (os error 1455)",
            "OSError: The page file is too small (Windows error 1455)",
        ),
    ],
)
def test_an_unreadable_message_is_titled_by_what_it_means(line, title):
    assert title_for(event(raised(line))) == title


def test_one_native_assertion_is_one_group_across_versions():
    old, new = "GGML_ASSERT: llama.cpp:66: cur_p->size > 0", "sampling.cpp:204: GGML_ASSERT(cur_p->size > 0) failed"
    assert signature_for(aborted(old)).keys == signature_for(aborted(new)).keys


def test_deaths_without_a_stack_group_by_phase():
    killed = raised(f"{PROCESS_KILLED}: Killed")
    assert keys(killed, evidence=Evidence(phase="load")) != keys(killed, evidence=Evidence(phase="generate"))


def test_a_custom_fingerprint_replaces_or_refines_the_signature():
    one, other = raised("KeyError: 'a'", "a/x.py:f"), raised("ValueError: b", "b/y.py:g")
    assert keys(one, fingerprint=("db",)) == keys(other, fingerprint=("db",))
    assert keys(one, fingerprint=("{{ default }}", "db")) != keys(other, fingerprint=("{{ default }}", "db"))
    assert keys(one, fingerprint=("{{default}}",)) == keys(one)


def test_a_signature_explains_itself_and_released_keys_do_not_move():
    failure = event(raised(META, FUSE, *MOVE))
    signature = signature_for(failure)
    assert signature.text == "Cannot copy out of meta tensor | awq block.py __init__"
    assert (signature.version, signature.keys, signature.package) == (2, ("e60c4e2530f65a04ec0491dd5113625a",), "awq")
    assert "Skipped plumbing: to, _apply, convert." in signature.reasons
    assert title_for(failure) == "NotImplementedError: Cannot copy out of meta tensor; no data"


def test_the_same_message_from_other_code_is_more_similar_than_another_message():
    text = "Cannot copy out of meta tensor | awq block.py __init__"
    same_message = similarity(text, "Cannot copy out of meta tensor | diffusers from_single_file")
    assert similarity(text, text) == 1 > same_message > similarity(text, "KeyError: x | awq block.py __init__")


def test_a_message_with_a_new_wording_keeps_the_key_that_version_1_gave_it():
    error = ExceptionInfo("OSError", "[WinError 32] It is in use: '<path>'", (Frame("app/files.py", "move", 3),))
    signature = signature_for(event(error))
    assert signature.text == "OSError: Windows error 32 | files.py move"
    assert "062054b2ade67f989938007e748fea7b" in set(signature.keys) & set(signature.former_keys)


def test_callers_of_a_zipped_standard_library_are_told_apart_and_still_find_their_released_group():
    errors = (raised(NO_FILE, f"custom_nodes/{it}/nodes.py:run", "pathlib.py:open") for it in "ab")
    one, other = (signature_for(event(it)) for it in errors)
    assert set(one.keys).isdisjoint(other.keys)
    assert set(one.former_keys) == set(other.former_keys) == {"ed511220324a1c4258db890adce70089"}


def test_a_root_cause_in_a_zipped_standard_library_keeps_its_released_key():
    root = raised("KeyError: 'HOME'", "os.py:__getitem__")
    chain = event(root, raised("RuntimeError: no home", "custom_nodes/a/nodes.py:run"))
    assert keys(root) <= set(signature_for(chain).former_keys)


JOIN = "mixer/a.py:join"


@pytest.mark.parametrize(
    ("error", "lines", "released"),
    [
        (raised("OSError: exit status 127", JOIN), (), "dd0539031eae02231b4bfbbf0c5b5899"),
        (raised("OSError: needs tiles>=1.2.post1", JOIN), (), "d62ba9c77f9671be005691b0b16dd0d0"),
        (raised("OSError: open ~: denied", JOIN), (), "dc6e2824f975e10a27a237d9d5cefac0"),
        (raised("OSError: the tile host: No cards found", JOIN), (), "07f7c79a9d578202dff7f9d62264a72e"),
        (
            raised("RuntimeError: Couldn't install tiles.", JOIN),
            ("No module named pip",),
            "f2786341b8c2d74d34c9d3d904d4e96c",
        ),
        (raised("RuntimeError: Couldn't install tiles.", JOIN), (), "f2786341b8c2d74d34c9d3d904d4e96c"),
        (raised("NativeCrash: Aborted"), ("rocBLAS error: no tiles",), "3d1da8f364479c78d1e7a26e23499e2c"),
        (raised("NativeCrash: Aborted"), (), "3d1da8f364479c78d1e7a26e23499e2c"),
        (raised("OSError: failed", JOIN, "mixer/b.py:HIP_CHECK"), (), "37673b3ab1cba665631891fa809363e5"),
    ],
)
def test_a_key_of_version_1_still_finds_its_group_and_is_given_to_no_new_one(error, lines, released):
    signature = signature_for(event(error, native_lines=lines))
    assert released in signature.former_keys


UNEVEN = "The tile count must be even for this grid"
REFUSED = "ValidationError: 1 validation error for Grid\ntiles\n  {} [type={}, input_value=3, input_type=int]"
NO_DLL = 'OSError: [WinError 126] Not found. Error loading "torch/lib/{}.dll" or one of its dependencies.'


def current_keys(line, *frames):
    signature = signature_for(event(raised(line, *frames)))
    return set(signature.keys) - set(signature.former_keys)


@pytest.mark.parametrize(
    ("line", "plain"),
    [
        (f"Error: Value error, {UNEVEN}", f"ValueError: {UNEVEN}"),
        (REFUSED.format(f"Value error, {UNEVEN}", "value_error"), f"ValueError: {UNEVEN}"),
        (REFUSED.format(f"Assertion failed, {UNEVEN}", "assertion_error"), f"AssertionError: {UNEVEN}"),
        ("RuntimeError: Could not allocate tensor with 64 bytes.", OOM.format("2.00 MiB")),
        ("ModuleNotFoundError: No module named 'tiles怎么办", "ModuleNotFoundError: No module named 'tiles'"),
    ],
)
def test_another_wording_of_an_error_has_its_keys_and_keeps_the_released_one(line, plain):
    assert current_keys(line, JOIN) == current_keys(plain, JOIN)
    assert signature_for(event(raised(line, JOIN))).former_keys


def test_pydantics_other_errors_lead_no_value_error_to_their_group():
    value_error = raised(REFUSED.format(f"Value error, {UNEVEN}", "value_error"), JOIN)
    assert keys(value_error).isdisjoint(current_keys(REFUSED.format("Field required", "missing"), JOIN))


@pytest.mark.parametrize("frames", [(), ("torch/__init__.py:<module>",)])
def test_two_missing_dlls_share_no_key(frames):
    assert keys(raised(NO_DLL.format("shm"), *frames)).isdisjoint(keys(raised(NO_DLL.format("uv"), *frames)))


@pytest.mark.parametrize(("module", "is_one_bug"), [("tile_kernels", True), ("cv2", False), ("yaml", False)])
def test_a_missing_module_names_its_bug_unless_many_programs_import_it(module, is_one_bug):
    line = f"ModuleNotFoundError: No module named '{module}'"
    assert bool(keys(raised(line)) & keys(raised(line, JOIN))) == is_one_bug
