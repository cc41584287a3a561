"""The usual prefixes, for lines that have no frames beside them to learn one from."""

import re

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,-]\d{1,9})?(?:Z|[ ]?[+-]\d\d:?\d\d)?"
_PREFIX = re.compile(
    rf"""(?x) (?: [\s>`*|│├╰─▶×=-] {{1,40}}
        | \[? (?:\d{{4}}[-/])? \d\d[-/]\d\d [T\ ] {_CLOCK} (?:\ [A-Z]{{2}}\d{{1,3}})* \]? :?
        | \w{{3,4}} \ {{1,2}} \d{{1,2}} \  {_CLOCK} \  \S{{1,80}} \  \S{{1,80}} :  # journald
        | {_CLOCK}
        | \d{{1,4}} \.\d\d \.\d{{3}} \.\d{{3}} (?:\ [ID](?=\ ))?  # llama.cpp
        | \[ (?!(?i:(?:win)?err(?:or|no)|fatal|warn)) [^\[\]\n]{{1,60}} \] :? (?![(\w])
        | \( \w{{1,40}} \  pid=\d{{1,9}} \)
        | [\w.-]{{1,40}} \ {{1,20}} \| (?=\ )  # Docker Compose
        | (?: \w{{1,40}} \ -\  )? INFO \b (?::\w{{0,40}}:|:)?
        | (?: [^|\n]{{0,80}} %\ ?\| [^\[\n]{{0,300}} | \d{{1,9}}it\  ) \[ \d\d:\d\d [^\]\n]{{0,80}} (?<!=nan)\]  # a bar
        | std(?:err|out): (?=\ )
    ) {{0,8}}"""
)


def without_prefix(line: str) -> str:
    """The line without its clock, its writer's name and its quoting. A level above INFO stays."""
    prefix = _PREFIX.match(line)
    return line[prefix.end() :] if prefix else line
