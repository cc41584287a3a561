"""Each way in which a traceback is printed or pasted, and where a message ends."""

import subprocess
import sys
import textwrap

import pytest

from tensortriage_core.event import NATIVE_CRASH, PROCESS_KILLED, Frame
from tensortriage_core.logs import read_exceptions

HEAD = 'Traceback (most recent call last):\n  File "/app/run.py", line 3, in load\n    model = build(name)\n'


def outline(text):
    """Each exception's type and innermost function, root cause first."""
    chain = read_exceptions(textwrap.dedent(text))
    return [(link.type, link.frames[-1].function if link.frames else None) for link in chain]


def output_of(tmp_path, source, *command):
    (tmp_path / "test_it.py").write_text(textwrap.dedent(source))
    done = subprocess.run([sys.executable, *command, "test_it.py"], cwd=tmp_path, capture_output=True, text=True)
    return done.stdout + done.stderr


FAILING_TEST = """
    import queue

    def take():
        queue.Queue().get_nowait()

    def test_it():
        try:
            take()
        except queue.Empty:
            raise LookupError("nothing came")
"""


@pytest.mark.parametrize("style", ["long", "short", "native"])
def test_real_pytest_output(tmp_path, style):
    output = output_of(tmp_path, FAILING_TEST, "-m", "pytest", "-p", "no:hypothesispytest", f"--tb={style}")
    assert outline(output) == [("Empty", "get"), ("LookupError", "test_it")]
    prefixed = "".join(f"[2026-01-02T03:04:05Z] {line}\n" for line in output.splitlines())
    assert outline(prefixed) == outline(output)


def test_a_real_worker_pool_puts_the_remote_cause_first(tmp_path):
    source = """
        from concurrent.futures import ProcessPoolExecutor

        def divide():
            return 1 / 0

        if __name__ == "__main__":
            ProcessPoolExecutor(1).submit(divide).result()
    """
    assert outline(output_of(tmp_path, source)) == [
        ("ZeroDivisionError", "divide"),
        ("ZeroDivisionError", "__get_result"),
    ]


def test_a_real_crash_has_its_innermost_frame_last(tmp_path):
    source = """
        import ctypes, threading, time

        def read_null():
            ctypes.string_at(0)

        threading.Thread(target=time.sleep, args=(9,), daemon=True).start()
        read_null()
    """
    (crash,) = read_exceptions(output_of(tmp_path, source, "-X", "faulthandler"))
    assert crash.type == NATIVE_CRASH
    assert [frame.function for frame in crash.frames] == ["<module>", "read_null", "string_at"]


KEY_LIST = "Error(s) in loading state_dict for Net:\n" + "\tsize mismatch for a.weight: x\n" * 600
FORMS = {
    "a long message inside a chain": (
        f"{HEAD}RuntimeError: {KEY_LIST}\nDuring handling of the above exception\n\n{HEAD}OSError: bad file",
        [("RuntimeError", "load"), ("OSError", "load")],
    ),
    "a long message in ComfyUI's dialog": (
        f'Error occurred when executing Loader:\n\n{KEY_LIST}\nFile "nodes.py", line 5, in load_net',
        [("RuntimeError", "load_net")],
    ),
    "ComfyUI's dialog with no message": (
        'Error occurred when executing Loader:\n\nFile "nodes.py", line 5, in load_net',
        [("Error", "load_net")],
    ),
    "rich, with a folded path": (
        """
        ╭──────── Traceback (most recent call last) ────────╮
        │ /srv/app/main.py:9 in <module>                    │
        │                                                   │
        │ ❱ 9 except ValueError: start()                    │
        │                                                   │
        │ /srv/app/.venv/lib/python3.12/site-packages/loade │
        │ rs/weights.py:120 in                              │
        │ read_shard                                        │
        │                                                   │
        │ ❱ 120 │   raise Missing("KeyError: x")            │
        ╰───────────────────────────────────────────────────╯
        ShardMissing: shard 2
        """,
        [("ShardMissing", "read_shard")],
    ),
    "IPython, chained": (
        """
        KeyError                                  Traceback (most recent call last)
        File ~/env/site-packages/hub/auto.py:88, in Config.lookup(self, key)
             87 try:
        ---> 88     return table[key]
             89 except KeyError:

        KeyError: 'qwen9'

        During handling of the above exception, another exception occurred:

        ValueError                                Traceback (most recent call last)
        Cell In[3], line 1
        ----> 1 load("qwen9")

        ValueError: unknown type
        """,
        [("KeyError", "lookup"), ("ValueError", "<module>")],
    ),
    "a web page's text, flattened with curled quotes and links": (
        "Traceback (most recent call last): File “C:\\ui\\[server.py](http://server.py/)”, line 6, in load_model "
        "out = load(name) File “C:\\ui\\[llama.py](http://llama.py/)”, line 31, in start assert ok AssertionError",
        [("AssertionError", "start")],
    ),
    "a function that Markdown took for a tag": (
        'File "/app/run.py", line 3, in\nimport cv2\nModuleNotFoundError: No module named cv2',
        [("ModuleNotFoundError", "<module>")],
    ),
    "a notebook's Cython frame": (
        "/env/pyarrow/error.pxi in pyarrow.lib.check_status()\n\nOverflowError: too large",
        [("OverflowError", "pyarrow.lib.check_status")],
    ),
    "what is left of an editor's link": (
        "File [~/env/hub/load.py:22), in from_disk(path)\n---> 22 open(path)\n\nFileNotFoundError: gone",
        [("FileNotFoundError", "from_disk")],
    ),
    "a function's name wrapped into a padded line": (
        f'  File "/{"deep/" * 14}files.py", line 4, in xope\nn       \n    return open(path)\nOSError: gone',
        [("OSError", "xopen")],
    ),
    "a paste that starts inside a frame": (
        '...ges/srt/llava.py", line 362, in forward\n    pick(i)\nIndexError: list index out of range',
        [("IndexError", "forward")],
    ),
    "newest line first": (
        "\n".join(reversed((HEAD + '  File "/app/net.py", line 8, in pick\n    d[k]\nKeyError: 1').split("\n"))),
        [("KeyError", "pick")],
    ),
    "a data loader's worker": (
        HEAD
        + "TypeError: Caught TypeError in DataLoader worker process 0.\nOriginal Traceback (most recent call last):\n"
        '  File "/app/data.py", line 5, in collate\n    stack(rows)\nTypeError: expected a tensor',
        [("TypeError", "collate"), ("TypeError", "load")],
    ),
    "a traceback that starts on its carrier's line": (
        HEAD + "RuntimeError: start failed: Traceback (most recent call last):\n"
        '  File "/app/gpu.py", line 5, in probe\n    init()\nOSError: no device',
        [("OSError", "probe"), ("RuntimeError", "load")],
    ),
    "a syntax error": (
        HEAD + '  File "/app/bad.py", line 1\n    def (\n        ^\nSyntaxError: invalid syntax',
        [("SyntaxError", "load")],
    ),
    "two ranks in one line": (HEAD + "RuntimeErrorRuntimeError: : no memory", [("RuntimeError", "load")]),
    "a class in lower case": (HEAD + "socket.gaierror: [Errno -2] unknown name", [("gaierror", "load")]),
    "the exception outside the code block": (f"```\n{HEAD}```\nValueError: bad", [("ValueError", "load")]),
    "a status that Windows prints signed": ("Process finished with exit code -1073741819", [(NATIVE_CRASH, None)]),
    "a shell's word": ("Loading shard 2\nrun.sh: line 4:  811 Killed     python app.py", [(PROCESS_KILLED, None)]),
    "a bare Killed": ("Loading shard 2\nKilled\n", [(PROCESS_KILLED, None)]),
    "a known message with no type": (
        "It says CUDA out of memory. Tried to allocate 2 GiB",
        [("OutOfMemoryError", None)],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_form(form):
    text, expected = FORMS[form]
    assert outline(text) == expected


def test_powershell_redirection_reads_as_the_clean_log():
    text = (
        HEAD.replace("/app/", "C:\\Users\\someone\\" + "deep\\" * 14)
        + "OSError: "
        + "the file is not there, " * 6
        + "sorry\n"
    )
    first, *rest = text.splitlines()
    note = (
        f"python : {first}\nIn Zeile:1 Zeichen:1\n+ python run.py *> log.txt\n+ ~~~~~~~~~~~~~~~~~~~~~~~~\n"
        "    + CategoryInfo          : NotSpecified: (Traceback (most recent call last)::String) [], RemoteE \n"
        "   xception\n    + FullyQualifiedErrorId : NativeCommandError\n \n"
    )
    wrapped = "".join(line[start : start + 99] + "\n" for line in rest for start in range(0, len(line), 99))
    assert read_exceptions((note + wrapped).replace("\n", "\r\n")) == read_exceptions(text)


WRAPPED = "CUDA out of memory. Tried to allocate 34.00 MiB (GPU 0; 6.00 GiB total capacity; 5.07 GiB already allocated)"


def test_a_message_under_a_box_is_unwrapped_at_the_boxs_width():
    box = ["│ /app/run.py:3 in load".ljust(49) + "│", "╰" + "─" * 48 + "╯"]
    lines = [*box, *textwrap.wrap(f"RuntimeError: {WRAPPED}", 50), "Any ideas?"]
    assert read_exceptions("\n".join(f"train | {line}" for line in lines))[0].message == WRAPPED


def test_a_traceback_in_a_log_column_is_unwrapped():
    text = HEAD.replace("/app/", "/home/someone/apps/web-ui/") + f"RuntimeError: {WRAPPED}"
    column = [
        " " * 25 + piece for line in text.split("\n") for piece in textwrap.wrap(line, 56, break_on_hyphens=False)
    ]
    assert read_exceptions("\n".join(["10:00:00-123456 ERROR    Failed", *column])) == read_exceptions(text)


def test_a_notebook_frame_takes_its_line_from_the_arrow():
    text = "/env/hub/auto.py in lookup(key)\n     87 try:\n---> 88     go()\n\nKeyError: 'a'"
    assert read_exceptions(text)[0].frames == (Frame("/env/hub/auto.py", "lookup", 88),)


def test_the_type_is_the_bare_name():
    (error,) = read_exceptions(HEAD + "torch.distributed.DistBackendError: broken")
    assert (error.module, error.type) == ("torch.distributed", "DistBackendError")


@pytest.mark.parametrize(
    "message",
    [
        "Error(s) in loading state_dict for Net:\n\tsize mismatch for a.weight: x\n\tsize mismatch for b.weight: y",
        "Error(s) in loading state_dict for Net:\nsize mismatch for a.weight: x\nsize mismatch for b.weight: y",
        "NCCL error\nncclSystemError: System call failed.\nLast error:\nError while creating shared memory segment",
        "2 validation errors for Request\nmodel\n  Field required\nmessages.0\n  Field required",
        "expected one of:\n * (Tensor input)\n * (Tensor input, int dim)",
    ],
)
@pytest.mark.parametrize(
    "after",
    [
        "Can anyone help? My prompt was private.",
        "\n\nthe private prompt\n    indented private code",
        "*** Arguments: ('task(1)', 'a private prompt')",
        "INFO 03-01 10:00:00 Received request: prompt='private'",
        "```\n  private notes",
        "    model = build(name)",
    ],
)
def test_a_message_keeps_its_own_lines_and_nothing_else(message, after):
    assert read_exceptions(f"{HEAD}RuntimeError: {message}\n{after}\n")[0].message == message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "ImportError:\nthe library is missing\nprivate words", "the library is missing"),
        (HEAD + "AssertionError\nprivate words", ""),
        (HEAD + "AssertionError: \n\nprivate words", ""),
        (HEAD + "KeyError: 'a'[2026-01-02 03:04:05] prompt: private", "'a'"),
        ("I get `ValueError: too long` when I ask about private things", "too long"),
        (
            HEAD
            + 'CompilationError: at 3:1:def kernel(x):\n    y = load(x)\n    ^\nValueError("type fp8 not supported")',
            'at 3:1:\nValueError("type fp8 not supported")',
        ),
    ],
)
def test_where_a_message_ends(text, message):
    assert read_exceptions(text)[0].message == message


@pytest.mark.parametrize(
    "text",
    [
        "",
        "How do I catch a ValueError here?",
        "try:\n    go()\nexcept KeyError:\n    raise ValueError('TypeError: no')\nclass MyError: pass",
        "I think it is a Segmentation fault\nand it was Killed\nexit code 1",
        "Error: the page did not load\nERROR: see above",
        "WARNING: could not load the theme\nFailed to find a GPU, falling back to the CPU",
    ],
)
def test_text_that_holds_no_failure(text):
    assert read_exceptions(text) == ()
