"""A library has checked the script's call and raised. Its words are the rule, and the frames show what broke it."""

import dis
import re
from typing import Any

from tensortriage.evidence.environment.modules import is_slip, nearest
from tensortriage.evidence.mistakes.call import KNOWN, Call, Finding, finding, settings_in
from tensortriage.runtime.chains import message_of, steps_of
from tensortriage.runtime.objects import is_a, items

MAX_QUOTED = 400
MAX_NAMED = 3

_REFUSALS = (ValueError, TypeError, KeyError, AssertionError, NotImplementedError)
_OF_USERS = re.compile(r"prompt|text|^inputs$|messages|conversation|sequences|question|images|stop_")
_VAGUE = ("value", "kwargs", "model", "name", "text", "config", "size", "output", "input", "inputs")


def _is_raised(call: Call) -> bool:
    """Whether a `raise` or an `assert` ended the call, and not an operation that failed."""
    step = steps_of(call.error)[-1]
    return step.tb_frame.f_code.co_code[step.tb_lasti] == dis.opmap["RAISE_VARARGS"]


def refused(call: Call) -> Finding | None:
    message = " ".join(message_of(call.error).split())
    checker = next((it for it in call.places if it.module != "enum"), call.places[0])
    is_refusal = is_a(call.error, _REFUSALS) or type(call.error).__name__.endswith("Exception")
    is_check = checker.is_library or re.fullmatch(r"torch\.(?:nn|optim)\..*:__init__", checker.name)
    if not (call.inside and is_check and is_refusal and _is_raised(call)) or re.search(
        KNOWN["not_an_argument"], message
    ):
        return None
    passed = {name: it.variables.get(name) for it in reversed(call.inside) for name in it.parameters}
    passed |= {name: it for place in call.inside for name, it in settings_in(place).items()}
    texts = [it for name, held in passed.items() if _OF_USERS.search(name) for it in (held, *items(held))]
    words = {*re.findall(r"[\w-]+", message), *re.findall(r"\w+", message)}
    choices = {name: it for name, it in passed.items() if not _OF_USERS.search(name)}
    chosen = {name: word for name, it in choices.items() if (word := _choice(it, words & call.spelled))}
    ticked = re.findall(r"`(?:\w+\.)*(\w+)[`=]", message)
    named = [it for it in passed if it in ticked or (it in words and (it in call.spelled or "_" in it))]
    named += [it for it in passed if it in call.spelled and "_" in it and it.replace("_", " ") in message]
    names = [it for it in dict.fromkeys((*chosen, *named)) if it not in _VAGUE]
    if not (names or chosen) and (checker.code.co_name == "forward" or not re.search(KNOWN["states_a_rule"], message)):
        return None
    values: dict[str, object] = {"refusal": message[:MAX_QUOTED] + "..." * (len(message) > MAX_QUOTED)}
    if any(type(it) is dict or (type(it) is str and it and repr(it)[1:-1][:20] in message) for it in texts):
        values.clear()  # The diagnosis is kept on the disk, and the message quotes a prompt.
    for written in list(chosen.values())[:1]:
        near = nearest(written, words)
        aliases = (it for it in KNOWN["renamed"].get(written, ()) if it in words)
        values |= {"written": written, "nearest": next(aliases, near if is_slip(written, near) else None)}
    options = tuple([it for it in names if it in call.spelled] or names)[:MAX_NAMED]
    return finding("refused", values, holder=call.callee.title, options=options)


def _choice(value: Any, words: set[str]) -> str | None:
    return next((it for it in (value, *items(value)) if type(it) is str and it in words and len(it) > 1), None)
