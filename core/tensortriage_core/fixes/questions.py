"""What to find out about a failure that no fix explains."""

import re
from functools import cache
from pathlib import Path

from tensortriage_core.event import Event
from tensortriage_core.fixes.ranking import Catalogue
from tensortriage_core.fixes.reading import RuleFile
from tensortriage_core.fixes.rule import Rule

_FILE = Path(__file__).parents[1] / "data" / "questions.toml"


def open_question(event: Event) -> str | None:
    """The one fact or command that would tell the cause. None for an event that has a diagnosis."""
    return None if event.diagnoses else next((it.summary for it in questions().diagnose(event)), None)


@cache
def questions() -> Catalogue:
    fixes = RuleFile(_FILE.read_text(encoding="utf-8"), _FILE.name).fixes
    return Catalogue(tuple(Rule(fix, re.compile) for fix in fixes))
