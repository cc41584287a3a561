"""Which failure is the primary one, what folds into it, and what the lines around it add."""

from datetime import datetime, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensortriage_core.event import NATIVE_CRASH, PROCESS_KILLED, Issue
from tensortriage_core.evidence import Death, Progress
from tensortriage_core.logs import MAX_LOG_BYTES, LogTooLarge, NotText, read_exceptions, read_log, read_native_lines
from tensortriage_core.logs.ranking import MAX_EVENTS
from tests.support.paths import FOUNDING_LOGS, REPORT_LOGS


def traceback(exception, *places, prefix=""):
    frames = "".join(
        f'  File "/srv/{path}", line 7, in {name}\n    go()\n' for path, name in (p.split(":") for p in places)
    )
    return "".join(
        f"{prefix}{line}\n" for line in f"Traceback (most recent call last):\n{frames}{exception}".split("\n")
    )


def roots(text):
    return [
        (root.type, root.frames[-1].function if root.frames else None)
        for root, *_ in (e.exceptions for e in read_log(text))
    ]


REAL = traceback("KeyError: 'model.layers.0.scale'", "app.py:main", "net.py:load_weights")
REAL_ROOT = ("KeyError", "load_weights")
OTHER = traceback("TypeError: bad operand", "app.py:serve")
EOF = traceback("EOFError", "connection.py:_recv")

NOISE = {
    "the form's own script": traceback("ImportError: no cv2", "collect_env.py:<module>"),
    "an echo": traceback("RuntimeError: Engine core initialization failed. See root cause above.", "core.py:wait"),
    "a peer's view": traceback("RuntimeError: [pair.cc:534] Connection closed by peer", "c10d.py:barrier"),
    "an interrupt": traceback("KeyboardInterrupt", "app.py:wait"),
    "a finaliser": "Exception ignored in: <function X.close>\n" + traceback("AttributeError: no ctx", "x.py:close"),
    "a wrapper that quotes it": traceback("RuntimeError: step failed: 'model.layers.0.scale'", "app.py:step"),
    "a relayed copy": traceback("KeyError: 'model.layers.0.scale'", "executor.py:collective_rpc"),
    "another rank": traceback(
        "KeyError: 'model.layers.9.scale'", "app.py:main", "net.py:load_weights", prefix="[rank1]: "
    ),
    "a title": "[Bug]: KeyError: 'model.layers.0.scale' on my machine\n\n",
    "Forge's empty result": traceback("TypeError: 'NoneType' object is not iterable", "modules/call_queue.py:f"),
    "an abort": "terminate called after throwing an instance of 'c10::Error'\nFatal Python error: Aborted\n",
    "a kill": "Killed\n",
}


@pytest.mark.parametrize("noise", NOISE)
def test_noise_on_either_side_adds_no_event(noise):
    assert roots(NOISE[noise] + REAL) == roots(REAL + NOISE[noise]) == [REAL_ROOT]


@pytest.mark.parametrize(
    "survived",
    [
        traceback("ImportError: no cv2", "ComfyUI/nodes.py:load_custom_node", "pack.py:<module>"),
        traceback("ImportError: no cv2", "pack.py:<module>", prefix="WARNING 03-01 10:00:00 [plugins.py:9] "),
    ],
)
def test_an_error_that_the_program_outlived_comes_second(survived):
    assert roots(survived + REAL) == [REAL_ROOT, ("ImportError", "<module>")]


def test_distinct_failures_are_events_in_the_order_of_the_log():
    assert roots(REAL + OTHER + REAL) == [REAL_ROOT, ("TypeError", "serve")]


def test_bare_assertions_in_different_functions_stay_apart():
    text = traceback("AssertionError", "a.py:first") + traceback("AssertionError", "a.py:second")
    assert roots(text) == [("AssertionError", "first"), ("AssertionError", "second")]


def test_the_failure_that_the_host_announces_is_primary():
    assert roots(OTHER + "!!! Exception during processing !!!\n" + REAL)[0] == REAL_ROOT


def test_a_plug_ins_frame_does_not_demote_a_failed_run():
    run = traceback("OSError: bad handle", "ComfyUI/execution.py:execute", "ComfyUI-Manager/prestartup_script.py:flush")
    assert roots(OTHER + run)[0] == ("OSError", "flush")


def test_the_title_chooses_between_attempts_but_not_within_one_run():
    title = "KeyError: 'model.layers.0.scale'\n"
    assert roots(f"{title}```\n{OTHER}```\nI fixed that, and now:\n```\n{REAL}```")[0] == REAL_ROOT
    assert roots(f"{title}```\n{OTHER}{REAL}```")[0] == ("TypeError", "serve")


def test_an_echo_or_harmless_traceback_is_reported_when_it_is_all_there_is():
    assert roots(EOF) == [("EOFError", "_recv")]
    assert roots("AttributeError: no ctx\n\n" + NOISE["a finaliser"]) == [("AttributeError", "close")]


def test_a_death_is_the_cause_of_the_echo_after_it():
    (event,) = read_log("Rank 0 scheduler is dead. Exit code: -9\n" + EOF)
    assert (event.exceptions[0].type, event.evidence.death) == (PROCESS_KILLED, Death(signal="SIGKILL"))
    assert roots(EOF + "Killed\n") == [("EOFError", "_recv")]


def test_only_the_kernel_can_blame_its_oom_killer():
    (event,) = read_log("kernel: Out of memory: Killed process 811 (python)")
    assert event.evidence.death == Death(signal="SIGKILL", oom_killer=True)


def test_a_thread_that_did_not_crash_lends_no_frames():
    dump = 'Fatal Python error: Bus error\n\nThread 0x01 (most recent call first):\n  File "t.py", line 3 in wait\n'
    assert roots(dump) == [(NATIVE_CRASH, None)]


def test_events_are_limited():
    text = "".join(traceback(f"KeyError: '{letter}'", "a.py:pick") for letter in "abcdefghijklmnopqrstuvwxyz")
    assert len(read_log(text)) == MAX_EVENTS


ASSERTION = (
    "Indexing.cu:1284: indexSelect: block: [{},0,0], thread: [1,0,0] Assertion `srcIndex < srcSelectDimSize` failed."
)


def test_native_lines_lose_their_prefixes_and_repeats():
    asserts = "".join(f"web-1 | ../aten/cuda/{ASSERTION.format(block)}\n" for block in range(300))
    (event,) = read_log(asserts + traceback("RuntimeError: CUDA error: device-side assert triggered", "a.py:f"))
    assert event.native_lines == (ASSERTION.format(0),)


def test_native_lines_go_to_the_failure_that_follows_them():
    reason = "llama_model_load: error loading model: unknown model architecture: 'qwen9'"
    events = read_log(REAL + reason + "\n" + traceback("ValueError: Failed to load model from file", "llama.py:start"))
    assert [event.native_lines for event in events] == [(), (reason,)]


@pytest.mark.parametrize(
    "line",
    [
        "MIOpen Error: convolution.cpp:275: No suitable algorithm was found",
        "NCCL WARN Error while creating shared memory segment /dev/shm/nccl-x",
        "ptxas fatal : Value 'sm_103a' is not defined for option 'gpu-name'",
        "main.c:5:10: fatal error: Python.h: No such file or directory",
        "gguf_init_from_file: invalid magic characters 'tjgg'",
        "CUDA error: out of memory",
    ],
)
def test_native_lines_are_found_in_standard_error(line):
    assert read_native_lines(f"llama_model_loader: loaded meta data\nmy prompt\n[3] \x1b[31m{line}\x1b[0m\r\n") == (
        line,
    )


def test_warnings_before_the_failure_are_evidence():
    warning = "Some parameters are on the meta device because they were offloaded to the cpu."
    assert read_log(f"WARNING:root:{warning}\n{REAL}")[0].evidence.warnings == (warning,)
    assert read_log(f"{REAL}WARNING:root:{warning}\n")[0].evidence.warnings == ()


def test_progress_comes_from_an_unfinished_bar():
    (event,) = read_log((FOUNDING_LOGS / "awq-meta-tensor.txt").read_bytes())
    assert event.evidence.progress == Progress(label="Fusing layers", done=24, total=40)
    bars = "Loading:  50%|█  | 1/2 [00:01<00:01]\rLoading: 100%|███| 2/2 [00:02<00:00]\n"
    assert read_log(bars + REAL)[0].evidence.progress is None


def test_the_allocators_figures_are_evidence():
    (event,) = read_log((FOUNDING_LOGS / "gptq-cuda-oom.txt").read_bytes())
    assert event.evidence.memory.allocator.requested_bytes == 34 * 2**20


def test_ids_follow_the_content_or_the_issue():
    ids = [event.id for event in read_log(REAL + OTHER)]
    assert len(set(ids)) == 2
    assert [event.id for event in read_log((REAL + OTHER).replace("\n", "\r\n").encode())] == ids
    issue, time = Issue("https://example.org/issues/1"), datetime(2026, 1, 2, tzinfo=timezone.utc)
    (first,), (edited,) = read_log(REAL, issue=issue, time=time), read_log("edited\n" + REAL, issue=issue)
    assert (first.id, first.issue, first.time, first.count) == (edited.id, issue, time, 1)
    assert first.id not in ids


def test_refusals_name_their_cause():
    with pytest.raises(LogTooLarge, match="50 MB"):
        read_log(bytes(MAX_LOG_BYTES + 1))
    with pytest.raises(NotText):
        read_log(b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR" + bytes(range(256)))


@pytest.mark.parametrize(
    "piece",
    [
        "a",
        " ",
        "[",
        "1",
        "a.",
        "Error",
        'File "',
        'File "a\n',
        '  File "a.py", line 1, in f\n',
        "│ /a │\n",
        "E   a.py:1: \n",
    ],
)
def test_a_flood_of_one_piece_does_not_hide_the_failure(piece):
    """Each piece makes some pattern start again and again; a pattern that backtracks would not finish."""
    chain = read_exceptions(piece * (200_000 // len(piece)) + "\n```\n" + REAL)
    assert (chain[0].type, chain[0].frames[-1].function) == REAL_ROOT


SAMPLE_LINES = sorted(
    {line[:300] for path in REPORT_LOGS.glob("*[aeiou].txt") for line in path.read_text("utf-8").split("\n")}
)
PIECES = [
    *(
        'File "',
        '", line 1',
        ", in ",
        "Traceback (most recent call last):",
        "Current thread 0x1 (most recent call first):",
    ),
    *(
        "During handling of the above exception",
        "KeyError",
        ": ",
        "\n",
        "\r",
        "  ",
        "│ ",
        " │",
        "E   ",
        "a.py:1: ",
        "```",
    ),
    *("\\n", '\\"', "\\ud83d", "\ud83d", "\x1b[", "9" * 30, '{"log":', '"}', "Exception Type: ", "Exception Message: "),
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES) | st.sampled_from(SAMPLE_LINES).map("{}\n".format), max_size=40).map("".join))
def test_any_text_gives_storable_events(text):
    for event in read_log(text):
        assert event.exceptions[0].type
        assert str(event.to_dict()).encode()


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ('Thread 1 "main" received signal SIGSEGV, Segmentation fault.', "Segmentation fault"),
        ("zsh: segmentation fault (core dumped)  ./llama-bench -m model.gguf", "Segmentation fault"),
        ("[1]    7595 IOT instruction (core dumped)  ./llama-cli", "Aborted"),
    ],
)
def test_a_debugger_or_shell_may_report_the_death(line, fault):
    assert [(error.type, error.message) for error in read_exceptions(line)] == [(NATIVE_CRASH, fault)]


@pytest.mark.parametrize(
    ("text", "diagnosis"),
    [
        ("CUDA error 2 at ggml-cuda.cu:462: out of memory", "gpu-oom"),
        ("KSampler\nAllocation on device\n", "gpu-oom"),
        ("I get: Found no NVIDIA driver on your system", "no-gpu-driver"),
        (
            "Error occurred when executing Loader:\n\n'model.input_blocks.0.0.weight'\n",
            "checkpoint-key-mismatch/other-kind",
        ),
        ("RuntimeError: ERROR: Could not detect model type of: a.safetensors", "unknown-architecture/wrong-loader"),
        (
            "UnpicklingError: Weights only load failed. WeightsUnpickler error: \n\nUnsupported operand 60\n",
            "checkpoint-corrupt/html-page",
        ),
        (
            "0.00.008.656 E llama_model_load: error loading model: unknown model architecture: 'qwen9'\n"
            "07:33:05-530523 ERROR    Error loading the model with llama.cpp: Server process \n"
            "                         terminated unexpectedly with exit code: 1\n",
            "gguf-load-failed/build-too-old",
        ),
    ],
)
def test_a_message_without_a_traceback_is_read_far_enough_to_diagnose(text, diagnosis):
    assert read_log(text)[0].diagnoses[0].id == diagnosis


def test_quoted_source_code_is_no_failure():
    assert read_log('fprintf(stderr, "error loading model: %s", reason);') == []


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_a_message_ends_at_our_own_diagnosis(gap):
    (error,) = read_exceptions(f"ValueError: bad value:{gap}tensortriage: gpu-oom (likely)\n   Cause     It is full.")
    assert error.message == "bad value:"


def test_a_plain_traceback_after_a_loggers_box_keeps_its_paths():
    box = f"{' ' * 25}╰{'─' * 53}╯\n{' ' * 25}IndexError: index out of range in self\n"
    record = "07:33:03-306984 ERROR    The path to the model does not exist. Exiting.\n"
    plain = traceback("ValueError", "textgen/modules/models.py:load_model").replace("go()", "go()".rjust(72, "x"))
    again = plain.replace("ValueError\n", "") + '  File "/srv/host/textgen/modules/api.py", line 9, in load\nValueError'
    assert read_exceptions(box + record + again)[0].frames[-1].path == "/srv/host/textgen/modules/api.py"


def test_a_flattened_assert_ends_in_its_exception():
    text = (
        'File "a.py", line 3, in load go() File "llama.py", line 9, in init assert self.ctx is not None AssertionError'
    )
    assert roots(text) == [("AssertionError", "init")]


@pytest.mark.parametrize("line", ["", " line XXX,", " line ...,"])
def test_a_retyped_frame_needs_no_line_number(line):
    assert roots(f'  File "/srv/net.py",{line} in load_weights\n    go()\nKeyError: 1') == [REAL_ROOT]


def test_a_worker_that_outlives_its_parent_is_an_echo():
    orphan = traceback("PermissionError: [WinError 5] Access is denied", "multiprocessing/reduction.py:detach")
    assert roots("OSError: [WinError 1455] The paging file is too small\n" + orphan) == [("OSError", None)]
