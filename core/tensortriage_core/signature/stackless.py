"""Joins a paste that has no stack to the one group that has its message.

Two stacks that differ stay two groups, however alike their messages. So a group does not hold a message's key as it
holds others, but one of three claims on it.
"""

from collections.abc import Callable

from tensortriage_core.event import Signature
from tensortriage_core.frames import is_dispatcher, is_plumbing

CLAIM_MARK = ":"  # which no key holds
_FIRST = "first:"  # of the first group in which the message came with a stack
_SECOND = "second:"  # of another such group, after which the message names neither
_WAITING = "waiting:"  # of a group that a paste with no stack began

Holder = Callable[[str], int | None]  # the group that holds a claim, or the one that it was merged into


def has_stack(signature: Signature) -> bool:
    """The last few frames of a traceback are often all plumbing, and the first few are the same for every failure."""
    return signature.frame is not None and not (is_plumbing(signature.frame) or is_dispatcher(signature.frame))


def own_keys(signature: Signature) -> list[str]:
    """The keys that bring an event into any group that has one of them."""
    return [key for key in signature.all_keys if key not in signature.message_keys]


def group_by_message(signature: Signature, holder: Holder) -> int | None:
    """For an event whose own keys are not known."""
    for key in signature.message_keys:
        first = holder(_FIRST + key)
        if first is not None:
            return first if not has_stack(signature) and holder(_SECOND + key) in (None, first) else None
        if (waiting := holder(_WAITING + key)) is not None:
            return waiting
    return None


def new_claims(signature: Signature, group: int, holder: Holder) -> list[str]:
    """What a group gains from an event that has joined it."""
    claims = []
    for key in signature.message_keys:
        kind = _WAITING if not has_stack(signature) else _FIRST if holder(_FIRST + key) in (None, group) else _SECOND
        if holder(kind + key) is None:
            claims.append(kind + key)
    return claims


def is_borrowed(signature: Signature, group: int, holder: Holder) -> bool:
    """Whether an event is here by its message alone. The group then learns no key of it, as the message may spread."""
    return not has_stack(signature) and any(holder(_FIRST + key) == group for key in signature.message_keys)
