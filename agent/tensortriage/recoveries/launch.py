"""The listed launch options of a command line. The others may hold paths, keys and prompts."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tensortriage_core.knowledge import knowledge


class Launch(NamedTuple):
    options: dict[str, str]  # a flag's value is "true"
    rest: list[str]


def launch_of(argv: Sequence[str]) -> Launch:
    known = knowledge("software")
    valued = {spelling: name for name, others in known["options"].items() for spelling in (name, *others)}
    launch, words = Launch({}, []), [str(it) for it in argv[:0:-1]]
    while words:
        word = words.pop()
        spelling, is_joined, value = word.removeprefix("--").partition("=")
        spelling = spelling.replace("_", "-") if word.startswith("--") else ""
        number = value if is_joined else words[-1] if words else ""
        if spelling in known["flags"] and not is_joined:
            launch.options[spelling] = "true"
        elif spelling in valued and re.fullmatch(r"-?[0-9][0-9.]{0,9}", number):
            launch.options[valued[spelling]] = number if is_joined else words.pop()
        else:
            launch.rest.append(word)
    return launch
