"""Events that hide a user's words share a group with those that show them, and with nothing else."""

from itertools import permutations

import pytest

from tensortriage_core.signature.groups import group_numbers
from tests.support.wordings import ONE_BUG, TWO_BUGS, raised


@pytest.mark.parametrize("case", ONE_BUG)
def test_one_bug_is_one_group_whichever_comes_first(case):
    live, *others = ONE_BUG[case]
    for other in others:
        assert group_numbers([live, other]) == group_numbers([other, live]) == [0, 0]
    assert set(group_numbers([live, *others])) == {0}


@pytest.mark.parametrize("case", TWO_BUGS)
def test_two_bugs_stay_apart_in_every_order(case):
    one, other, *_ = TWO_BUGS[case]
    for events in permutations(TWO_BUGS[case]):
        numbers = group_numbers(events)
        assert numbers[events.index(one)] != numbers[events.index(other)]


def test_of_two_wordings_that_fit_the_one_from_the_same_line_wins():
    events = [raised("ValueError: Cannot encode <text>", 10)]
    events += [raised("ValueError: Cannot encode <text> here", 20), raised("ValueError: Cannot encode a cat here", 10)]
    assert group_numbers(events) == [0, 1, 0]


def test_two_pastes_do_not_match_each_other():
    first, second = (raised(f"ValueError: Moderation rejected: {words}") for words in ("a cat", "a dog"))
    assert group_numbers([first, second]) == [0, 1]


def test_a_message_with_hidden_words_keeps_its_released_key():
    signature = raised("ValueError: Cannot encode '<text>' here").signature
    assert signature.text == "ValueError: Cannot encode <hidden> here | tts speak"
    assert signature.all_keys[1:] == signature.former_keys == raised("ValueError: Cannot encode").signature.keys
