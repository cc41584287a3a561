"""Forms in which an error reaches a tracker, each with the root cause that must be read from it."""

import json

import pytest

from tensortriage_core.logs import read_log
from tensortriage_core.signature.groups import group_numbers
from tests.support.printed import HEADER, PACK, frames

JOURNAL = "Mar 03 10:00:00 box python[77]: "
START_UP = "Failed to execute startup-script: D:\\AI\\ComfyUI\\custom_nodes\\Tiles\\prestartup_script.py / "
NO_NAME = "module 'folder_paths' has no attribute 'get_tiles'"
ANSWER = {
    "exception_message": "[Errno 22] Invalid argument\n",
    "exception_type": "OSError",
    "traceback": [frames(f"{PACK}:run")],
}

EXECUTOR = frames("ComfyUI/execution.py:recursive_execute", f"{PACK}:run")
CUT = HEADER + frames(f"{PACK}:run")
RESHAPE = "cannot reshape array of size 12 into shape (5,2)"

# The text, and then the root cause's type, message and innermost function.
PASTES = {
    "a node's title with a colon": (
        f"Error occurred when executing Tiles: Cut Grid V3:\n\nThe grid is empty\n\n{EXECUTOR}",
        ("Error", "The grid is empty", "run"),
    ),
    "a message with a colon after a node's title": (
        f"Error occurred when executing Tiles: Cutting Failed:\nno rows\n\n{EXECUTOR}",
        ("Error", "Cutting Failed:\nno rows", "run"),
    ),
    "a dialog's message above the executor": (
        f"The grid is empty.\n\n{EXECUTOR}",
        ("Error", "The grid is empty.", "run"),
    ),
    "the reporter's words above the executor": (f"This is what I see\n{EXECUTOR}", ("Error", "", "run")),
    "other output above other frames": ("Loading the grid\n" + frames(f"{PACK}:run"), ("Error", "", "run")),
    "a repr in a title": (
        '[Bug]: ValueError("the grid is empty")\n\nPlease help',
        ("ValueError", "the grid is empty", None),
    ),
    "a repr in a sentence": ("It stops with OSError('no tiles left') each time", ("OSError", "no tiles left", None)),
    "a symbol before the mark": ("\u26d4 [ERROR] the grid is empty", ("Error", "the grid is empty", None)),
    "a quote after a verb": (
        'With two tiles my server reports "Failed to cut a row"',
        ("Error", "Failed to cut a row", None),
    ),
    "a stock message alone": (f"{RESHAPE}\nWhy?", ("ValueError", RESHAPE, None)),
    "a stock message in a sentence": (f"I keep seeing {RESHAPE} with my tiles", ("ValueError", RESHAPE, None)),
    "a stock message that lost its first quote": (
        "Grid' object has no attribute 'rows",
        ("AttributeError", "Grid' object has no attribute 'rows", None),
    ),
    "a marked line before a stock message in a sentence": (
        f"Once I saw {RESHAPE} too\nERROR: the grid is empty",
        ("Error", "the grid is empty", None),
    ),
    "an exit status in a sentence": (
        "I see: tile process has terminated: exit status 3, why?",
        ("Error", "tile process has terminated: exit status 3", None),
    ),
    "a cut traceback under a sentence that names its error": (
        f"Help\n\nI think that 'grid' is not defined here.\nERROR: no icon\n\n\n\n\n{CUT}",
        ("NameError", "'grid' is not defined", None),
    ),
    "a launcher's wrapper under a title that names its reason": (
        f"AssertionError: no card\n\n```\n{CUT}RuntimeError: Error running command.\n```",
        ("AssertionError", "no card", None),
    ),
    "a caught error in a warning, and then an abort": (
        "Warning: ignoring 'Found no NVIDIA driver on your system'\nloading\nLLVM ERROR: the tile has no type",
        ("NativeCrash", "Aborted", None),
    ),
    "a system error's code at the start of a line": (
        "It says\n[WinError 5] Zugriff verweigert",
        ("OSError", "[WinError 5] Zugriff verweigert", None),
    ),
    "a type in bold, colon and all": (
        HEADER + frames(f"{PACK}:run") + "**ValueError:** no tiles",
        ("ValueError", "no tiles", "run"),
    ),
    "a type that lost its first letter": ("mportError: DLL load failed", ("ImportError", "DLL load failed", None)),
    "a quoted error in a sentence": (
        'I get "ValueError: no tiles!" and then it stops',
        ("ValueError", "no tiles!", None),
    ),
    "a Chinese sentence after the error": ("ValueError: no tiles. 怎么办", ("ValueError", "no tiles.", None)),
    "a plug-in's start-up script": (START_UP + NO_NAME, ("AttributeError", NO_NAME, None)),
    "the same, well before another traceback that is cut": (
        START_UP + NO_NAME + "\nloading" * 6 + "\n" + HEADER + frames("ComfyUI/nodes.py:load_custom_node"),
        ("AttributeError", NO_NAME, None),
    ),
    "Python's own word on a module": (
        "python.exe: No module named uv\nFailed to list the packages.",
        ("Error", "python.exe: No module named uv", None),
    ),
    "an installer's traceback in its launcher's message": (
        HEADER
        + frames("stable-diffusion-webui/modules/launch_utils.py:run")
        + "RuntimeError: Error running install.py for extension tiles.\nError code: 1\nstderr: "
        + HEADER
        + frames("stable-diffusion-webui/extensions/tiles/install.py:fetch")
        + "KeyError: 'url'",
        ("KeyError", "'url'", "fetch"),
    ),
    "a dialog whose message holds errors of its own": (
        "Error occurred when executing Tiles:\n\nThe encoder stopped\nFailed to open the stream\n"
        + frames(f"{PACK}:run"),
        ("Error", "The encoder stopped", "run"),
    ),
    "a message that a logger wrapped, in a journal": (
        f"{JOURNAL}10:00:00-000001 ERROR    Error loading the model with llama.cpp: Server process\n"
        f"{JOURNAL}{' ' * 25}terminated unexpectedly with exit code: 1",
        ("RuntimeError", "Server process terminated unexpectedly with exit code: 1", None),
    ),
    "a status on the line after its label": (
        "Process exit code:\n-1073741819",
        ("NativeCrash", "access violation", None),
    ),
    "Go's call into C": (
        "Exception 0xc0000005 0x0 0x0 0x1\nruntime.cgocall(0x1, 0x2)\n\tcgocall.go:1\na._Cfunc_mix_rows(0x1)",
        ("NativeCrash", "access violation", "mix_rows"),
    ),
    "a tool's error over several lines": (
        "error: the row is too wide\nerror: it has 9 tiles",
        ("Error", "the row is too wide\nit has 9 tiles", None),
    ),
    "a line that a warning announced": (
        "setup.py:9: UserWarning: No commit is known:\nCommand '['git']' returned non-zero exit status 1.\n"
        "CMake Error at CMakeLists.txt:3 (project):\n  Running\n\n   ninja\n\n  failed.\n\n  Ask Tom.",
        ("Error", "CMake Error at CMakeLists.txt:3 (project): Running ninja failed.", None),
    ),
    "native code's line, and nothing else": (
        "box:1:2 [0] transport/net.cc:9 NCCL WARN Call to socket failed",
        ("Error", "transport/net.cc:9 NCCL WARN Call to socket failed", None),
    ),
    "a structured log's line": (
        'time=2026-01-05T10:00:00Z level=INFO source=gpu.go:9 msg="nvml vram init failure: 18"',
        ("Error", "nvml vram init failure: 18", None),
    ),
    "a web UI's system report": (
        '"Torch env info": "\'NoneType\' object has no attribute \'split\'",\n"Exceptions": [{\n'
        '  "exception": "No module named \'tiles\'",\n  "traceback": [',
        ("ModuleNotFoundError", "No module named 'tiles'", None),
    ),
    "an error after a progress bar on its line": (
        " 50%|#####     | 3/6 [00:02<00:02,  1.50it/s]Failed to mix the rows",
        ("Error", "Failed to mix the rows", None),
    ),
    "uv's tree of causes": (
        "  x Failed to download `tiles==1.0`\n  |-> error decoding response body\n  `-> operation timed out",
        ("Error", "Failed to download `tiles==1.0`: error decoding response body: operation timed out", None),
    ),
    "CMake's reason without its indent": (
        "CMake Error at CMakeLists.txt:3 (message):\nNo toolset found.\nCall Stack (most recent call first):",
        ("Error", "CMake Error at CMakeLists.txt:3 (message): No toolset found.", None),
    ),
    "a marked line, and then a known echo": (
        "error: could not create the folder\nERROR: Failed building wheel for tiles",
        ("Error", "could not create the folder\nFailed building wheel for tiles", None),
    ),
    "git in another language": ("Fehler: Der Zweig fehlt", ("Error", "Der Zweig fehlt", None)),
    "a traceback that a browser translated": (
        "文件“tiles/grid.py”，第 9 行，在 cut\nKeyError：'row'",
        ("KeyError", "'row'", "cut"),
    ),
    "an API's answer": (
        "{'error': 'HTTPException', 'detail': 'No such tile', 'body': '', 'errors': ''}",
        ("HTTPException", "No such tile", None),
    ),
    "a known message that a sentence quotes": (
        'With the big file all I get is "You do not have CLIP state dict!" again',
        ("Error", "You do not have CLIP state dict!", None),
    ),
    "an exception of any name, and then its launcher's echo": (
        "schema.error.TooManyKeys: row is not allowed\n"
        + HEADER
        + frames("accelerate/commands/launch.py:simple_launcher")
        + "subprocess.CalledProcessError: Command '['python', 'train.py']' returned non-zero exit status 1.",
        ("TooManyKeys", "row is not allowed", None),
    ),
    "the host's announcement, after the tail of an earlier error": (
        "KeyError: 'old'\ngot prompt\n!!! Exception during processing !!! 'Grid' object has no attribute 'rows'",
        ("AttributeError", "'Grid' object has no attribute 'rows'", None),
    ),
    "a marked reason, and then an echo with a cut traceback": (
        "ERROR: the row is too wide\nloading\nERROR:Failed to load the model.\n" + HEADER + frames(f"{PACK}:load"),
        ("Error", "the row is too wide", None),
    ),
    "a warning, and then a harmless traceback that a fix knows": (
        "WARNING Failed to import with ImportError('_C.so: undefined symbol: mix_rows')\n"
        + HEADER
        + frames("collect_env.py:main")
        + "ImportError: cannot import name 'version' from 'vllm'",
        ("ImportError", "_C.so: undefined symbol: mix_rows", None),
    ),
    "the API's answer inside another string": (
        json.dumps(json.dumps(ANSWER)),
        ("OSError", "[Errno 22] Invalid argument", "run"),
    ),
    "a whole copy after a damaged one": (
        "[rank0]: ValueError: there are no tiles in this row\n"
        + "k0]:"
        + frames(f"{PACK}:outer").partition("\n")[0]
        + "\n"
        + "".join(f"[rank0]:{line}\n" for line in frames(f"{PACK}:middle", f"{PACK}:inner").splitlines())
        + "[rank0]: ValueError: there are no tiles in this row",
        ("ValueError", "there are no tiles in this row", "inner"),
    ),
}


@pytest.mark.parametrize("kind", PASTES)
def test_the_root_cause_is_read(kind):
    text, expected = PASTES[kind]
    root = read_log(text)[0].exceptions[0]
    assert (root.type, root.message, root.frames[-1].function if root.frames else None) == expected


MSVC = "Assertion failed: rows == columns, file C:\\src\\tiles.cu, line 12"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"  0%|     | 0/6 [00:00<?, ?it/s]{MSVC}\nPress any key to continue", "Assertion failed: rows == columns"),
        (" ".join(MSVC), "Assertion failed: rows == columns"),
        ("Sort.mm:87: failed assertion `the axis is unknown'\nAbort trap: 6", "Assertion failed: the axis is unknown"),
        ("[F C:\\src\\tiles.cc:9] The tile has no size.", "The tile has no size"),
        ("*** Terminating app due to uncaught exception 'NSOops', reason: 'The window is gone'", "The window is gone"),
    ],
)
def test_an_abort_is_grouped_by_its_reason_and_by_nothing_broader(text, reason):
    signature = read_log(text)[0].signature
    assert (signature.text, signature.former_keys) == (f"NativeCrash: {reason}", ())


def test_a_stack_that_was_cut_at_the_hosts_dispatcher_joins_the_whole_one():
    error = "RuntimeError: the tile grid has no free row left"
    outer = HEADER + frames("ComfyUI/execution.py:execute")
    whole, cut = (read_log(outer + inner + error)[0] for inner in (frames(f"{PACK}:run"), ""))
    assert group_numbers([whole, cut]) == [0, 0]


def test_a_missing_program_is_one_group_in_every_shell():
    texts = "'tiles' is not recognized as an internal or external command", "bash: tiles: command not found"
    assert group_numbers(read_log(text)[0] for text in texts) == [0, 0]


@pytest.mark.parametrize(
    "text",
    [
        "got prompt\n[F 16:9] a portrait of Ann",
        "INFO 01-05 10:00:00 logger.py:9] Received request 1: prompt: 'my build says nvcc fatal, says Ann'",
        "INFO 01-05 10:00:00 selector.py:9] Cannot use this backend for older GPUs.",
        "Successful: 100\nFailed: 0\nFehler: 0",
        "box:1:2 [0] misc/wrap.cc:9 NCCL WARN Failed to open libibverbs.so",
        "No solution found yet, but here is an idea",
        'Write\n    raise ValueError("the grid is empty")\nor\n    error = OSError("no tiles left")',
        'mock.fail(ValueError("the grid is empty"))',
        "If a name is not defined, or an object has no attribute of that name, look again.",
        "\u2705 [INFO] all tiles are cut",
    ],
)
def test_healthy_output_is_no_failure(text):
    assert read_log(text) == []


def test_an_apis_answer_gives_its_reason_and_not_the_request():
    text = '{"error":"HTTPException","detail":"No such tile","body":"Ann in her flat","errors":""}'
    assert read_log(text)[0].exceptions[0].message == "No such tile"


@pytest.mark.parametrize(
    "errors",
    [
        ("RuntimeError: \u8282\u70b9A\uff0c\u6587\u4ef6\u4e22\u5931", "RuntimeError: \u8282\u70b9A\uff0c\u663e\u5b58"),
        ("ValueError: model: not found", "KeyError: model: not found"),
        ("OSError: [WinError 5] No: 'torch/_C.cp311-win_amd64.pyd'", "OSError: [WinError 5] No: 'xformers/_C.pyd'"),
    ],
)
def test_errors_that_look_alike_stay_apart(errors):
    assert group_numbers(read_log(HEADER + frames(f"{PACK}:run") + error)[0] for error in errors) == [0, 1]


def test_the_line_that_announces_a_traceback_is_no_event_of_its_own():
    announced = "*** Error running process: D:/AI/stable-diffusion-webui/extensions/tiles/scripts/grid.py\n"
    [event] = read_log(announced + HEADER + frames(f"{PACK}:run") + "KeyError: 'row'")
    assert event.exceptions[0].type == "KeyError"
