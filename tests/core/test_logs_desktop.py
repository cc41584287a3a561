"""What desktop users paste: failures with no traceback, and tracebacks whose frames show the cause."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensortriage_core.fixes.examples import check_examples
from tensortriage_core.fixes.questions import open_question, questions
from tensortriage_core.logs import read_log
from tensortriage_core.render import as_text
from tests.support.paths import DESKTOP_LOGS
from tests.support.printed import PACK, traceback

LABELS = [json.loads(line) for line in (DESKTOP_LOGS / "labels.jsonl").read_text(encoding="utf-8").splitlines()]


def family_of(event):
    return event.diagnoses[0].id.partition("/")[0] if event.diagnoses else None


@pytest.mark.parametrize("label", LABELS, ids=lambda label: label["file"])
def test_a_sample_reads_as_labelled(label):
    event = read_log((DESKTOP_LOGS / label["file"]).read_bytes())[0]
    root = event.exceptions[0]
    assert root.type in (label["types"] or [root.type])
    assert (label.get("message") or "").lower() in " ".join([root.type, root.message, *event.native_lines]).lower()
    assert all(event.facets[name].startswith(start) for name, start in label.get("facets", {}).items())
    if label["families"] or not label.get("other_known"):
        assert family_of(event) in (label["families"] or [None])


STARTED = "Total VRAM 8192 MB, total RAM 16000 MB\n" + "".join(f"Loaded pack number {n}\n" for n in range(20))
PAUSED = "\nD:\\ComfyUI_windows_portable>pause\nDrücken Sie eine beliebige Taste . . .\n"
LAUNCHER = ("stable-diffusion-webui/launch.py:main", "stable-diffusion-webui/modules/launch_utils.py:git_clone")
NO_HOST = "fatal: unable to access 'https://github.com/a/b.git/': Could not resolve host: github.com\n"
OLLAMA = 'time=2026-01-05T10:00:00.000Z level={} source=sched.go:40 msg="{}"{}\n'
GDB = (
    "#0  0x00007f0000000001 in __pthread_kill () from /lib/libc.so.6\n"
    "#1  0x00007f0000000002 in {} () from /lib/libc.so.6\n"
    "#2  0x00007f0000000003 in mix_rows(int, float*) () from /opt/ann/libmix.so\n"
    "#3  0x00007f0000000004 in main (argc=1) at /opt/ann/main.cpp:9\n"
)
# The text, the start of the root cause's message, and the diagnosis.
REPORTS = {
    "an error inside a sentence": (
        'My first pull ended in "Error: max retries exceeded: EOF" and my cat is called Tom.',
        "max retries exceeded: EOF",
        "network-unreachable/broken-off",
    ),
    "a reporter who goes on after the error": ("KeyError: No tile here! I tried again.", "No tile here!", None),
    "a line above a traceback that is cut short": (
        "Error no kernel image is available for execution on the device at line 9\n\n\n\n\n"
        + traceback("", f"{PACK}:run"),
        "no kernel image",
        "no-kernel-image",
    ),
    "a title over a cut traceback under a logger": (
        "RuntimeError: NCCL error: unhandled system error\n\n"
        + "".join(f"ERROR 01-02 10:00:00 w.py:7] {it}\n" for it in ["    go()", *traceback("", "a.py:f").split("\n")]),
        "NCCL error",
        "nccl-error",
    ),
    "ggml's abort, which reads like a compiler's": (
        "ggml/src/ggml-cuda/sum.cu:41: fatal error\n",
        "Abort",
        "native-crash",
    ),
    "zsh's word for an abort": ("got prompt\nzsh: abort      python main.py\n", "Aborted", "native-crash"),
    "CPython's wording inside a title": ("On nightly 'Tile' object has no attribute 'rows'", "'Tile' object", None),
    "a quoted failure": ('The update gave the message "Failed to reach the branch" today.', "Failed to reach", None),
    "a line in prose and in a code block": ("Tile not found: a\n\n```\nTile not found: a\n```\n", "Tile not", None),
    "glibc's assertion": ("python: a.cpp:7: void f(): Assertion `rows > 0' failed.\n", "Aborted", None),
    "a node's name before its message": (
        "TileLoader Torch not compiled with CUDA enabled",
        "Torch",
        "torch-without-cuda",
    ),
    "an import under a node, cut short": (
        "!!! Exception during processing !!! cannot import name 'New' from 'comfy.ops'\n"
        + traceback("", "ComfyUI/execution.py:execute"),
        "cannot import name",
        "plug-in-conflict",
    ),
    "CPython's wording after a label": ("Update went wrong: 'int' object is not callable", "'int' object", None),
    "any words in a code block": ("It fails:\n```\nready\nthe tile cache is not enough\n```\n", "the tile cache", None),
    "a dialog with its node's name": ("VAEDecode\nExpected a batch of tiles\n", "Expected a batch", None),
    "a launcher that pauses": (STARTED + "got prompt\n" + PAUSED, "The process ended", "native-crash/silent"),
    "a pause long after a plug-in failed": (
        traceback("KeyError: 'a'", "ComfyUI/nodes.py:load_custom_node") + STARTED + "got prompt\n" + PAUSED,
        "The process ended",
        "native-crash/silent",
    ),
    "a crash after a complaint at start-up": (
        f"{STARTED}[Manager] Failed to fetch the list: {NO_HOST}To see the GUI go to: http://127.0.0.1:8188\nKilled\n",
        "Killed",
        "host-oom/killed",
    ),
    "a title that shortens the error": (
        "KeyError: no memory\n\nIt says:\nCUDA error: out of memory\n",
        "CUDA error",
        "gpu-oom",
    ),
    "a dialog's message above a start-up log": (
        f"Allocation on device\n{STARTED}ERROR: no theme\nTo see the GUI go to: here\nERROR: no tile\n",
        "Allocation on device",
        "gpu-oom",
    ),
    "a pause after an error": (STARTED + "got prompt\nERROR: the tile is gone\n" + PAUSED, "the tile is gone", None),
    "git's error behind a launcher's": (
        NO_HOST + traceback("RuntimeError: Couldn't clone assets.", *LAUNCHER),
        "Couldn't clone",
        "network-unreachable",
    ),
    "git's error before another failure": (NO_HOST + traceback("KeyError: 'a'", f"{PACK}:run"), "'a'", None),
    "pip's build": (
        "  error: subprocess-exited-with-error\n  × Building wheel for face did not run successfully.\n"
        "      error: Microsoft Visual C++ 14.0 or greater is required.\n  ERROR: Failed building wheel for face\n",
        "Microsoft Visual C++",
        "kernel-build-failed/no-compiler",
    ),
    "a compiler's error": (
        "[3/9] Building a.o\n/src/a.cu(12): error: no such type\nninja: build stopped: subcommand failed.\n",
        "/src/a.cu(12): error",
        "kernel-build-failed",
    ),
    "Ollama's reason before its echo": (
        OLLAMA.format("INFO", "starting runner", "")
        + "ggml_vulkan: Device memory allocation of size 900 failed.\n"
        + OLLAMA.format("ERROR", "error loading server", ' error="llama runner process has terminated: exit status 2"'),
        "ggml_vulkan: Device memory",
        "gpu-oom",
    ),
    "a refused workflow": (
        "got prompt\nFailed to validate prompt for output 9:\n* VAELoader 4:\n"
        "  - Value not in list: vae_name: 'a.safetensors' not in []\nOutput will be ignored\n",
        "Value not in list",
        "missing-weights-file/not-in-list",
    ),
    "an extension in a clone of any name": (
        traceback("ModuleNotFoundError: No module named 'ldm_patched'", "NEO/extensions/poser/scripts/a.py:<module>"),
        "No module named",
        "plug-in-conflict",
    ),
    "a plug-in that calls Gradio": (
        traceback(
            "TypeError: Tabs.__init__() got an unexpected keyword argument 'open'",
            "webui/extensions/poser/scripts/a.py:ui",
            "venv/Lib/site-packages/gradio/component_meta.py:wrapper",
        ),
        "Tabs.__init__()",
        "library-version-skew",
    ),
    "a package that lacks a part of itself": (
        traceback("ModuleNotFoundError: No module named 'peft.tuners'", "site-packages/peft/auto.py:<module>"),
        "No module named",
        "broken-install/mixed",
    ),
    "a slip in a script": (
        traceback("AttributeError: module 'gradio' has no attribute 'Buton'", "app.py:<module>"),
        "module 'gradio'",
        None,
    ),
    "a dialog on one line": (
        'Error occurred when executing Tiles:  HIP error: invalid device function  File "/a/b.py", line 3, in run',
        "HIP error: invalid",
        "no-kernel-image/rocm",
    ),
    "a title with a dialog in it": (
        "# It says Prompt outputs failed validation: VAELoader: - Value not in list: vae_name: 'a.pt' not in []",
        "Value not in list",
        "missing-weights-file/not-in-list",
    ),
    "a type in backticks": ("# `KeyError`: 'tiles'\n\nWhy?\n", "'tiles'", None),
    "a node's own refusal": (
        "Failed to validate prompt for output 3:\n* Tiles 2:\n  - Value 9 bigger than max of 8: count\n",
        "Value 9 bigger",
        None,
    ),
    "a plug-in's failure as a warning": (
        "WARNING - Cannot import /a/Tiles module for custom nodes: No module named 'tiler'\n",
        "No module named 'tiler'",
        "missing-package",
    ),
    "a plug-in under its path": (
        "ModuleNotFoundError: No module named 'D:\\\\ComfyUI\\\\custom_nodes\\\\tiles.blend'",
        "No module named",
        "broken-install/plug-in-file",
    ),
    "a changed call in a cut traceback": (
        traceback("TypeError: wrap() got an unexpected keyword argument 'control'", "app/execution.py:execute"),
        "wrap()",
        "plug-in-conflict/replaced-function",
    ),
    "a class of a known library": (
        "AttributeError: 'ExLlamaV2Cache' object has no attribute 'trim'",
        "'ExLlamaV2Cache'",
        "library-version-skew",
    ),
    "a command that dash lacks": ("sh: 4: cmake: not found\n", "sh: 4: cmake", "missing-program"),
    "gguf's own reader": ("ValueError: GGUF magic invalid", "GGUF magic", "gguf-load-failed/bad-file"),
    "an early llama.cpp": (
        "llama_model_load: unknown tensor 'a' in model file\nmain: failed to load model from 'a.bin'\n",
        "main: failed",
        "gguf-load-failed/other-version",
    ),
    "a model too large for a Mac": (
        "Error: model requires 9.1 GiB but only 4.0 GiB are available",
        "model requires",
        "host-oom/refused",
    ),
    "a package's own word for a lack": (
        "Error occurred when executing Faces:\n\nUnable to import dependency mxnet.\n",
        "Unable to import",
        "missing-package",
    ),
    "attention of another width": (
        "Error occurred when executing KSampler:\n\n"
        "Expected size for first two dimensions of batch2 tensor to be: [4, 320] but got: [4, 640].\n",
        "Expected size",
        "model-family-mismatch",
    ),
    "a plug-in's `nodes` in the place of ComfyUI's": (
        traceback(
            "ImportError: cannot import name 'MAX_RESOLUTION' from 'nodes' (D:/AI/ComfyUI/custom_nodes/Tiles/nodes.py)",
            "ComfyUI/comfy_extras/nodes_mask.py:<module>",
        ),
        "cannot import name",
        "shadowed-import/nodes",
    ),
    "a name that some `nodes` lacks": (
        traceback("ImportError: cannot import name 'Grid' from 'nodes' (D:/AI/b/nodes.py)", "ComfyUI/flow.py:<module>"),
        "cannot import name",
        None,
    ),
    "a library of torch's own": (
        'OSError: [WinError 126] Nicht gefunden. Error loading "D:\\venv\\Lib\\site-packages\\torch\\lib\\shm.dll"',
        "[WinError 126]",
        "broken-install/torch-library",
    ),
    "why a plug-in failed, under a title that only says so": (
        "# (IMPORT FAILED) Tiles\n\nWARNING - Cannot import Tiles module for custom nodes: No module named 'tiler'\n",
        "No module named 'tiler'",
        "missing-package",
    ),
    "a web UI's echo after the real error": (
        "It says \"CUDA error: out of memory\" and then\nTypeError: 'NoneType' object is not iterable\n",
        "CUDA error",
        "gpu-oom",
    ),
    "CMake's reason": (
        "CMake Error at CMakeLists.txt:3 (project):\n  No compiler was found.\n\n  Ask Tom.\n",
        "CMake Error at CMakeLists.txt:3 (project): No compiler was found.",
        "kernel-build-failed",
    ),
    "the linker's error": ("ld: cannot find -lmix\nmake: *** [all] Error 1\n", "ld: cannot", "kernel-build-failed"),
    "a node's name before the error": (
        "# TileSampler No module named 'tiler'\n\nWhy?\n",
        "No module",
        "missing-package",
    ),
    "a launcher that misses its script": (
        "python.exe: can't open file 'D:\\\\AI\\\\launch.py': [Errno 2] No such file or directory\n" + PAUSED,
        "python.exe: can't open",
        "broken-install/no-script",
    ),
    "a plug-in's own bug": (traceback("IndexError: list index out of range", f"{PACK}:run"), "list index", None),
}


@pytest.mark.parametrize("kind", REPORTS)
def test_a_kind_of_report(kind):
    text, message, diagnosis = REPORTS[kind]
    event = read_log(text)[0]
    assert event.exceptions[0].message.startswith(message)
    assert "Tom" not in event.exceptions[0].message
    assert next((it.id for it in event.diagnoses), None) == diagnosis


@pytest.mark.parametrize(
    "text",
    [
        STARTED + "got prompt\nPrompt executed in 3.00 seconds\nStopped server\n" + PAUSED,
        "Updating ComfyUI\nDone!\n" + PAUSED,
        "Couldn't find '/home/a/.ollama/id_ed25519'. Generating new private key.\n" + OLLAMA.format("INFO", "up", ""),
        "Cannot locate TCMalloc (improves CPU memory usage)\nNo module 'xformers'. Proceeding without it.\n",
        "It failed and I cannot see why.\n```python\nlog('failed')\nerror = None\n```\n",
    ],
)
def test_a_healthy_log_holds_no_failure(text):
    assert read_log(text) == []


@pytest.mark.parametrize(
    ("text", "fault"),
    [(GDB.format("abort"), "Aborted"), ("SIGSEGV, Segmentation fault.\n" + GDB.format("??"), "Segmentation fault")],
)
def test_a_debuggers_stack_gives_a_crash_its_place(text, fault):
    (error,) = read_log(text)[0].exceptions
    assert error.message == fault
    assert [(it.path, it.function) for it in error.frames] == [("main.cpp", "main"), ("libmix.so", "mix_rows")]


@pytest.mark.parametrize(
    "cards",
    [
        "GPU 0: NVIDIA GeForce RTX 3060 GPU 1: NVIDIA GeForce RTX 4090",
        "GPU: RTX 3060 + RTX 4090",
        "ggml_vulkan: 0 = Intel(R) UHD Graphics 770 | uma: 1\nggml_vulkan: 1 = NVIDIA GeForce RTX 3060 | uma: 0",
    ],
)
def test_of_two_cards_the_first_that_is_not_integrated_is_named(cards):
    assert read_log(f"{cards}\nKeyError: 'a'")[0].facets["gpu"] == "RTX 3060"


def test_a_format_is_not_taken_from_an_errors_advice():
    error = "OSError: Unable to load weights. If you loaded a GPTQ model, install optimum. FP8 weights are supported."
    assert "format" not in read_log(traceback(error, "app.py:load"))[0].facets


@pytest.mark.parametrize("twice", [lambda lines: lines * 2, lambda lines: [it for it in lines for _ in range(2)]])
def test_a_stream_that_is_printed_twice_reads_as_once(twice):
    text = traceback("KeyError: 'a'", "ComfyUI/execution.py:execute", f"{PACK}:run")
    (event,) = read_log("".join(twice(text.splitlines(keepends=True))))
    assert event.exceptions == read_log(text)[0].exceptions


def test_curled_quotes_in_a_message_read_as_straight_ones():
    error = "ImportError: cannot import name {0}fit{1} from {0}comfy.sd{1}"
    straight, curled = (read_log(traceback(error.format(*it), f"{PACK}:run"))[0] for it in ("''", "\u2018\u2019"))
    assert (curled.signature, curled.diagnoses) == (straight.signature, straight.diagnoses)
    assert family_of(curled) == "plug-in-conflict"


def test_a_cut_traceback_takes_its_type_from_the_line_above():
    text = "loading the model: FileNotFoundError\n" + traceback("", "webui/modules/sd_models.py:load")
    assert read_log(text)[0].exceptions[0].type == "FileNotFoundError"


def test_a_crash_keeps_the_exit_code_that_the_user_saw():
    assert read_log("Process exited with code 3221225477")[0].native_lines == ("exited with code 3221225477",)


def test_an_abort_keeps_ggmls_last_word():
    text = "/src/ggml-alloc.c:12: no room for the graph\n" + GDB.format("ggml_abort")
    assert read_log(text)[0].native_lines == ("ggml-alloc.c:12: no room for the graph",)


def test_a_refused_choice_is_grouped_by_its_input_alone():
    refusals = ("vae_name: 'a.pt' not in []", "vae_name: 'b.pt' not in ['c.pt', 'd.pt']", "lora_name: 'a.pt' not in []")
    first, second, other = (set(read_log(f"Value not in list: {it}")[0].signature.keys) for it in refusals)
    assert first == second
    assert first.isdisjoint(other)


def test_both_parties_to_a_failed_import_are_named():
    text = traceback("ImportError: cannot import name 'fit' from 'comfy.utils'", f"{PACK}:<module>")
    assert "`Tiles` was written for another version of ComfyUI" in read_log(text)[0].diagnoses[0].summary


@pytest.mark.parametrize("question", questions().fixes, ids=lambda question: question.id)
def test_each_question_is_asked_of_its_example(question):
    assert question.matches
    check_examples(question, questions())


def test_only_a_failure_with_no_diagnosis_raises_a_question():
    assert "`Tiles` up to date" in as_text(read_log(REPORTS["a plug-in's own bug"][0])[0], width=1000)
    assert open_question(read_log(REPORTS["pip's build"][0])[0]) is None


PREFIXES = ["", "2026-01-05T10:00:00.123456 - ", "[2026-01-05 10:00:00.123] ", "Jan 05 10:00:00 box app[9]: ", "> "]


@settings(max_examples=40, derandomize=True)
@given(
    kind=st.sampled_from(
        ["pip's build", "a compiler's error", "Ollama's reason before its echo", "a refused workflow"]
    ),
    prefix=st.sampled_from(PREFIXES),
    noise=st.integers(0, 20),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_a_failure_with_no_traceback_reads_the_same_behind_a_prefix(kind, prefix, noise, newline):
    text = REPORTS[kind][0]
    lines = STARTED.splitlines()[:noise] + text.splitlines()
    assert read_log("".join(prefix + line + newline for line in lines))[0].exceptions == read_log(text)[0].exceptions


def test_a_windows_error_is_grouped_by_its_code_and_its_library():
    def key(error):
        return read_log(traceback(f"OSError: {error}", f"{PACK}:run"))[0].signature.keys[0]

    assert key("[WinError 32] The file is in use: 'a.tmp'") == key("[WinError 32] Die Datei wird verwendet: 'b.tmp'")
    assert key("[WinError 32] It failed") != key("[WinError 5] It failed")
    absent = '[WinError 126] {}. Error loading "D:\\lib\\{}.dll" or one of its dependencies.'
    assert key(absent.format("Not found", "shm")) == key(absent.format("Introuvable", "shm"))
    assert key(absent.format("Not found", "shm")) != key(absent.format("Not found", "fbgemm"))


def test_a_dialog_without_a_type_is_the_same_failure_as_its_traceback():
    frame = f'File "D:/AI/{PACK}", line 7, in run\nraise Exception("No such tile.")\n'
    dialog = f"Error occurred when executing Tiles:\n\nNo such tile.\n\n{frame}"
    whole = traceback("Exception: No such tile.", f"{PACK}:run")
    assert read_log(dialog)[0].signature.keys == read_log(whole)[0].signature.keys


@pytest.mark.parametrize("line", ["[DEBUG] flags=0xc0000005 ok", "Error handling is enabled"])
def test_a_healthy_line_that_only_looks_like_a_failure(line):
    assert read_log(f"{line}\n") == []
