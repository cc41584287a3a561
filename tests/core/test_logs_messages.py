"""Where an error's message starts and ends, and what is read from it."""

import pytest

from tensortriage_core.logs import read_log
from tests.support.printed import HEADER, PACK, frames

CRASH = HEADER + frames(f"{PACK}:run") + "ValueError: The tile count must be even\n"


def test_a_dialogs_message_keeps_the_lines_that_give_its_reason():
    reason = "size mismatch for a.weight: copying a param with shape torch.Size([8]) from checkpoint"
    (event,) = read_log(f"Why?\n\nError(s) in loading state_dict for Tiler:\n{reason}\nThanks for any help")
    assert event.exceptions[0].message.split("\n")[1:] == [reason]


def test_the_capability_that_a_kernel_asks_for_is_not_the_cards():
    (event,) = read_log("GPU: RTX 5090\nRuntimeError: No kernel. Make sure you GPUs with compute capability 8.9.")
    assert event.evidence.hardware.gpus[0].capability is None


def test_a_traceback_that_rays_message_announces_is_its_cause():
    wrapper = (
        HEADER + frames("env/site-packages/mixer/a.py:start") + "RuntimeError: A failed to import on the worker:\n\n"
    )
    (event,) = read_log(wrapper + CRASH)
    assert [it.type for it in event.exceptions] == ["ValueError", "RuntimeError"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("python: Error while finding module 'a.b' (ModuleNotFoundError: No module named 'a')", "No module named 'a'"),
        ("A box says:\n`This action is not allowed here.`", "This action is not allowed here."),
        (
            "Run\nValue error, The grid must be even [type=value_error, input_value=3]",
            "Value error, The grid must be even",
        ),
        ("Run\nIt fails with \"unknown tile layout: 'hex'\".", "unknown tile layout: 'hex'"),
        ("error loading model: no tiles llama_model_load: failed to load model", "error loading model: no tiles"),
        ("I get 'RuntimeError: Couldn't install 'torch'", "Couldn't install 'torch'"),
        ("Run\nKeyError: 'tile_size' when I press it", "'tile_size'"),
        (
            "It ends in shape '[2, 3]' is invalid for input of size 5 each time",
            "shape '[2, 3]' is invalid for input of size 5",
        ),
        (
            "Since today, cannot import name 'Tile' from 'mixer.grid' at the start",
            "cannot import name 'Tile' from 'mixer.grid'",
        ),
        ("What to do about Failed to infer device type\n\nIt never starts.", "Failed to infer device type"),
        ("It stops:\n> Loading tiles\n> Killed", "Killed"),
        ('Error: Jinja Exception: No role was given!","type":"server_error"}}', "No role was given!"),
    ],
)
def test_a_message_is_read_without_what_stands_around_it(text, message):
    assert read_log(text)[0].exceptions[0].message == message


def test_a_missing_config_is_named_although_its_chain_starts_with_a_missing_file():
    stack = HEADER + frames("env/site-packages/transformers/utils/hub.py:cached_file")
    (event,) = read_log(
        f"{stack}FileNotFoundError: [Errno 2] No such file or directory: 'm/refs/main'\n\n"
        "During handling of the above exception, another exception occurred:\n\n"
        f"{stack}OSError: org/m does not appear to have a file named config.json."
    )
    assert event.diagnoses[0].id == "missing-weights-file/config"
