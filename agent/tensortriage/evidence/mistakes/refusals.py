"""A library has checked the script's call and raised. Its words are the rule, and the frames show what broke it."""

import dis
import re
from collections.abc import Iterator
from typing import Any

from tensortriage.evidence.environment.modules import is_slip, nearest
from tensortriage.evidence.mistakes.call import KNOWN, Call, Finding, finding, settings_in
from tensortriage.runtime.chains import message_of, steps_of
from tensortriage.runtime.objects import is_a, items, members

MAX_QUOTED = 400
MAX_NAMED = 3

_NO_REFUSALS = (OSError, ImportError, AttributeError, MemoryError, StopIteration)
_OF_USERS = re.compile(r"prompt|text|^inputs$|messages|conversation|sequences|question|images|stop_")
_VAGUE = ("value", "kwargs", "model", "name", "text", "config", "size", "output", "input", "inputs")


def _is_raised(call: Call) -> bool:
    """Whether a `raise` or an `assert` ended the call, and not an operation that failed."""
    step = steps_of(call.error)[-1]
    return step.tb_frame.f_code.co_code[step.tb_lasti] == dis.opmap["RAISE_VARARGS"]


def refused(call: Call) -> Finding | None:
    checker = next((it for it in call.places if it.module != "enum"), call.places[0])
    is_check = checker.is_library or re.fullmatch(r"torch\.(?:nn|optim|utils\.data)\..*:__init__", checker.name)
    if not (call.inside and is_check and _is_raised(call)) or is_a(call.error, _NO_REFUSALS):
        return None
    message = " ".join(message_of(call.error).split())
    if not message and checker.source.strip().startswith("assert "):
        message = f"`{checker.source.strip().removeprefix('assert ')}` must hold."
    if re.search(KNOWN["not_an_argument"], message):
        return None
    passed = {name: it.variables.get(name) for it in reversed(call.inside) for name in it.parameters}
    passed |= {name: it for place in call.inside for name, it in settings_in(place).items()}
    unquoted = re.sub(r"[\w.:~-]*(?:[/\\][\w.-]+)+", lambda it: "" if it[0] in call.spelled else it[0], message)
    words = {*re.findall(r"[\w-]+", unquoted), *re.findall(r"\w+", unquoted)}  # A path's pieces name no argument.
    choices = {name: _choice(it, words & call.spelled) for name, it in passed.items() if not _OF_USERS.search(name)}
    chosen = {name: word for name, word in choices.items() if word}
    names = [it for it in dict.fromkeys((*chosen, *_named(passed, unquoted, call.spelled))) if it not in _VAGUE]
    if not (names or chosen) and (checker.code.co_name == "forward" or not re.search(KNOWN["states_a_rule"], message)):
        return None
    values: dict[str, object] = {}
    if not _quotes_a_prompt(message, passed):  # The diagnosis is kept on the disk.
        values["refusal"] = message[:MAX_QUOTED] + "..." * (len(message) > MAX_QUOTED)
    if written := next(iter(chosen.values()), None):
        near = nearest(written, words)
        aliases = (it for it in KNOWN["renamed"].get(written, ()) if it in words)
        values |= {"written": written, "nearest": next(aliases, near if is_slip(written, near) else None)}
    options = tuple([it for it in names if it in call.spelled] or names)[:MAX_NAMED]
    return finding("refused", values, holder=call.callee.title, options=options)


def _named(passed: dict[str, Any], message: str, spelled: set[str]) -> Iterator[str]:
    """A parameter's name that is also a plain word counts only if it is marked as code, or the script wrote it."""
    words, ticked = re.findall(r"\w+", message), re.findall(r"`(?:\w+\.)*(\w+)[`=]", message)
    for name in passed:
        is_in_words = "_" in name and name in spelled and name.replace("_", " ") in message
        if name in ticked or is_in_words or (name in words and (name in spelled or "_" in name)):
            yield name


def _quotes_a_prompt(message: str, passed: dict[str, Any]) -> bool:
    texts = [it for name, held in passed.items() if _OF_USERS.search(name) for it in (held, *items(held))]
    texts += [it for held in texts for it in members(held) if type(held) in (dict, list)]
    starts = (repr(it) if len(it) < 8 else repr(" ".join(it.split()))[1:-1][:20] for it in texts if type(it) is str)
    return any(it in message for it in starts)


def _choice(value: Any, words: set[str]) -> str | None:
    return next((it for it in (value, *items(value)) if type(it) is str and it in words and len(it) > 1), None)
