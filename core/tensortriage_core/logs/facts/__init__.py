"""What a report states about the machine, the software and the model, outside its tracebacks."""

import re
from dataclasses import replace

from tensortriage_core.evidence import Evidence
from tensortriage_core.logs.facts.hardware import read_hardware
from tensortriage_core.logs.facts.model import read_model, read_sampling
from tensortriage_core.logs.facts.software import read_software
from tensortriage_core.logs.log import Log, numbered_matches
from tensortriage_core.logs.prefixes import without_prefix

# Banners, launch commands and system information stand at a log's two ends.
MAX_END_CHARS = 300_000

# A frame names files that were merely imported, and its source line shows defaults that may not have been used.
_FRAME_AND_SOURCE = re.compile(r'File "[^"\n]{0,500}", line \d+(?:,? in \S+)?(?:\n[^\n]{0,100}?    (?!.*File ")\S.*)?')
# A warning about a binary gives the version that it was built for, and then the installed one.
_OTHER_BUILD = re.compile(r"(Py(?:Torch|thon)) {1,4}\d[^\n()]{0,60}\(you have ([\w.+]{1,40})\)")
_LOAD = re.compile(r'Loading (?:"([^"\n]{1,250})"|weights \[\w*\] from ([^\n]{1,250}))')
_CLOCK = re.compile(r":\d\d:\d\d")
_WORD = re.compile(r"\w")


def read_facts(text: str) -> Evidence:
    """Only what the text says: a fact that it lacks stays unknown."""
    if len(text) > 2 * MAX_END_CHARS:
        text = f"{text[:MAX_END_CHARS]}\n{text[-MAX_END_CHARS:]}"
    text = _worded_lines(text.replace("**", "").replace("\\_", "_"))
    text = "\n".join(map(_without_clock, text.split("\n")))
    text = _OTHER_BUILD.sub(r"\1 \2", text)
    statements = _worded_lines(_FRAME_AND_SOURCE.sub("\n", text))
    return Evidence(
        hardware=read_hardware(statements, text),
        software=read_software(statements, text),
        model=read_model(statements),
        sampling=read_sampling(statements),
    )


def facts_at(facts: Evidence, log: Log, line: int) -> Evidence:
    """The facts of a failure that ends at this line. A web UI loads many models, and only the latest is in use."""
    loads = {number: match[match.lastindex or 0] for number, match in numbered_matches(_LOAD, log.text)}
    earlier = [number for number in loads if number <= line]
    if len(set(loads.values())) < 2:
        return facts
    return replace(facts, model=read_facts("\n".join(log.lines[earlier[-1] : line + 1])).model if earlier else None)


def latest_loads(text: str) -> list[str]:
    """The last two statements that a model was loaded, which is all that `facts_at` needs of an earlier section."""
    return list(dict.fromkeys(reversed([match[0] for match in _LOAD.finditer(text)])))[1::-1]


def _without_clock(line: str) -> str:
    return without_prefix(line) if _CLOCK.search(line, 0, 60) or line.startswith("[") else line


def _worded_lines(text: str) -> str:
    """A pattern that skips a line's leading marks would otherwise run over every blank line that follows."""
    return "\n".join(filter(_WORD.search, text.splitlines()))
