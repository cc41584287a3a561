"""A paste with no stack joins the one group that has its message."""

import pytest

from tensortriage_core.signature.groups import group_numbers
from tests.support.stackless import CASES, events_of, pasted


@pytest.mark.parametrize("case", CASES)
def test_a_paste_finds_its_group(case):
    assert group_numbers(events_of(case)) == CASES[case][1]


@pytest.mark.parametrize(
    "line",
    [
        "IndexError: list index out of range",
        "KeyError: 'model'",
        "AssertionError",
        "TypeError: forward() takes 2 positional arguments but 3 were given",
        "FileNotFoundError: [Errno 2] No such file or directory: 'model_index.json'",
        "RuntimeError: The size of tensor a (3) must match the size of tensor b (4) at non-singleton dimension 1",
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 MiB",
    ],
)
def test_what_any_code_can_raise_names_no_group(line):
    assert pasted(line, "vllm/a.py:pick").signature.message_keys == ()
