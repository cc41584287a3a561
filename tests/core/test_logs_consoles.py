"""A whole console log is mostly routine, and holds prompts. Neither is a failure."""

import json
import random

import pytest

from tensortriage_core.logs import read_log
from tests.support.printed import HEADER, PACK, frames

WORK = "".join(f"slot update_slots: id 0 | task {number} | prompt done\n" for number in range(30))
CRASH = HEADER + frames(f"{PACK}:run") + "ValueError: The tile count must be even\n"

REQUESTS = {
    "vLLM": lambda it: f"INFO 03-04 10:00:00 [logger.py:41] Received request cmpl-1: prompt: {it!r}, params: Params()",
    "vLLM's answer": lambda it: (
        f"INFO 03-04 10:00:00 [logger.py:80] Generated response cmpl-1: output: {it!r}, ids: []"
    ),
    "a script for vLLM": lambda it: f"Prompt: {it!r}, Generated text: {it!r}",
    "SGLang": lambda it: f"[2026-03-04 10:00:00] Receive: obj=GenerateReqInput(rid='a1', text={it!r}, input_ids=None)",
    "SGLang's answer": lambda it: f"[2026-03-04 10:00:00] Finish: obj=Input(), out={ {'text': it}!r}",
    "Ollama": lambda it: f'time=2026-03-04T10:00:00Z level=DEBUG source=routes.go:9 msg="chat" prompt={json.dumps(it)}',
    "llama.cpp": lambda it: f"srv  log_server_r: request: {json.dumps({'prompt': it})}",
    "a chat": lambda it: f"srv  log_server_r: request: {json.dumps({'messages': [{'role': 'user', 'content': it}]})}",
    "a chat in parts": lambda it: json.dumps(
        {"messages": [{"content": [{"type": "text", "text": it}], "role": "user"}]}
    ),
    "a chat on several lines": lambda it: json.dumps(
        [{"content": [{"type": "text", "text": it}]}, {"role": "user", "content": it}], indent=2
    ),
    "llama.cpp's answer": lambda it: f"srv  log_server_r: response: {json.dumps({'reasoning_content': it})}",
    "llama.cpp's parser": lambda it: f"srv  update_chat_: Parsing chat message: {' '.join(it.split())}",
    "a batch for SGLang": lambda it: f"Receive: obj=GenerateReqInput(text={[it, it]!r}, rid={it!r} ... {it!r})",
    "vLLM's result": lambda it: f"RequestOutput(request_id=1, outputs=[CompletionOutput(index=0, text={it!r})])",
    "vLLM's example": lambda it: f"Prompt:    {it!r}\nOutput:    {it!r}",
    "a prompt that is cut": lambda it: f"INFO Received request cmpl-1: prompt: {it!r}"[:-3],
    "Ollama's system prompt": lambda it: f'level=DEBUG source=routes.go:9 msg="generate" system={json.dumps(it)}',
    "a tool call": lambda it: f'level=WARN source=tools.go:9 msg="odd call" raw={json.dumps(it)}',
    "A1111": lambda it: f"*** Arguments: {('task(1)', it, '', [])!r} {{}}",
    "a workflow": lambda it: json.dumps({"nodes": [{"id": 1, "widgets_values": [it]}]}),
}
QUESTIONS = (
    CRASH,
    "Why do I get CUDA out of memory. Tried to allocate 2 GiB",
    "\nKeyError: 'diary'\n",
    'It says "the loan could not be paid" and it\'s invalid',
    "Segmentation fault (core dumped)",
    "C:\\new\\",
)


@pytest.mark.parametrize("program", REQUESTS)
def test_a_prompt_that_quotes_errors_is_no_failure_and_hides_none(program):
    chance = random.Random(13)
    for _ in range(4):
        request = REQUESTS[program](" ".join(chance.sample(QUESTIONS, 3)))
        assert read_log(f"{request}\n") == []
        (event,) = read_log(f"{request}\n{CRASH.replace('even', 'odd')}")
        assert [it.message for it in event.exceptions] == ["The tile count must be odd"]


@pytest.mark.parametrize(
    "line",
    [
        "[INFO] No fast_tiles module loaded: No module named 'fast_tiles'",
        'time=2026-03-04T10:00:00Z level=INFO source=server.go:5 msg="waiting" status="tile server error"',
        'INFO 03-04 10:00:00 asked for "a poem that must be too long to read"',
        "*** Arguments: ('task(1)', \"a robot that failed its exam\", '', [])",
        '10:00:00-123456 INFO     PROMPT=\nUser: it says "my card does not work" why',
        "[Prompt Expansion] a man, failed: sad portrait, highly detailed",
        "Total VRAM 8192 MB\nCould not find the optional tiles\nTo see the GUI go to: http://127.0.0.1:8188",
        "Total VRAM 1\nFound comfy_kitchen backend: ImportError: No module named 'triton'\nTo see the GUI go to",
        "ffmpeg could not be found. Using ffmpeg from imageio-ffmpeg.",
        'Total VRAM 8192 MB\n"No failure is final, they say" - Anon\nTo see the GUI go to: http://127.0.0.1:8188',
    ],
)
def test_words_of_failure_in_a_programs_routine_are_no_failure(line):
    assert read_log(f"Starting\n{line}\n") == []


@pytest.mark.parametrize(
    "line",
    ["llama_tile_fit: failed to meet the free memory target", "[WARNING] tiles: no handler: KeyError: 'handler'"],
)
def test_an_unmarked_line_is_a_failure_only_among_a_programs_last_words(line):
    assert read_log(f"{WORK}{line}\n{WORK}") == []
    assert read_log(f"{WORK}{line}\n")


@pytest.mark.parametrize(
    ("line", "family"),
    [
        ("steps: 10%|# | 100/1000 [01:00<09:00, 1.5it/s, avr_loss=nan]", "nan-loss"),
        ("NVIDIA GeForce RTX 5080 with CUDA capability sm_120 is not compatible with torch.", "no-kernel-image"),
        ("ggml_cuda_init: failed to initialize ROCm: no ROCm-capable device is detected", "no-gpu-driver"),
        (
            "WARNING 03-04 10:00:00 [a.py:1] ValueError: This model's maximum context length is 8192 tokens.",
            "context-overflow",
        ),
    ],
)
def test_a_known_failure_counts_although_the_program_went_on(line, family):
    assert read_log(f"{WORK}{line}\n{WORK}")[0].diagnoses[0].id.startswith(family)


@pytest.mark.parametrize(
    "text",
    [
        'With NCCL_DEBUG=INFO it says "could not map the tiles" and exits.',
        f'[Bug]: It says "could not map the tiles"\n{WORK}',
        json.dumps({"prompt": "a grey cat", "error": "could not map the tiles"}),
        'I call pipe(prompt="a cat") and get "could not map the tiles"',
        json.dumps(
            {"error": f"{HEADER}{frames('a.py:run')}    pipe(prompt='a cat')\nValueError: could not map the tiles"}
        ),
        json.dumps({"status": 500, "content": "RuntimeError: could not map the tiles"}),
        "*** Arguments: ('a cat', 1) "
        + CRASH.replace("The tile count must be even", "could not map the tiles").replace("\n", " "),
    ],
)
def test_an_error_beside_a_prompt_or_a_level_is_still_read(text):
    assert read_log(text)[0].exceptions[0].message == "could not map the tiles"


def test_ctrl_c_ranks_below_a_plug_in_that_did_not_load():
    failed = HEADER + frames("ComfyUI/nodes.py:load_custom_node", f"{PACK}:<module>") + "ImportError: no tiles\n"
    assert (
        read_log(failed + WORK + HEADER + frames("app/main.py:wait") + "KeyboardInterrupt")[0].exceptions[0].type
        == "ImportError"
    )


def test_a_refused_request_is_found_anywhere_in_a_long_log():
    refusal = (
        "srv    send_error: task id = 7, error: request (900 tokens) exceeds the available context size (512 tokens)"
    )
    (event,) = read_log(f"llama_tile_fit: failed to fit\n{WORK * 20}{refusal}\n{WORK * 20}")
    assert event.diagnoses[0].id == "context-overflow"
