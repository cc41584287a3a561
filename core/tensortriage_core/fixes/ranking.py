"""The catalogue: which rules are tried on an event, and in what order their diagnoses stand."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from tensortriage_core.allow_list.marked import TEXT
from tensortriage_core.event import Diagnosis, Event
from tensortriage_core.fixes.conditions import Scope
from tensortriage_core.fixes.fix import Fix
from tensortriage_core.fixes.machine import for_machine
from tensortriage_core.fixes.rule import Match, Rule
from tensortriage_core.fixes.values import Values
from tensortriage_core.local_facts import LocalFacts

MAX_DIAGNOSES = 4
_MAX_CACHED = 4000
_HIDDEN = (TEXT, "<path>", "<url>")
LAST_RESORT = "changed-since-working"  # Any other diagnosis knows more, and quotes the change itself.


class Family(NamedTuple):
    """A built-in rule file. It is read only when an event shows one of its cues, as a crashing host is waiting."""

    cues: tuple[str, ...]
    rules: Callable[[], tuple[Rule, ...]]


@dataclass(frozen=True, slots=True)
class Catalogue:
    """Rules from users and maintainers, which outrank the built-in families on whichever side of `+` they stand."""

    rules: tuple[Rule, ...] = ()
    families: tuple[Family, ...] = ()

    def __add__(self, other: "Catalogue") -> "Catalogue":
        return Catalogue(self.rules + other.rules, tuple(dict.fromkeys(self.families + other.families)))

    @property
    def fixes(self) -> tuple[Fix, ...]:
        builtin = (rule for family in self.families for rule in family.rules())
        return tuple(rule.fix for rule in (*self.rules, *builtin))

    def diagnose(self, event: Event, local: LocalFacts | None = None) -> tuple[Diagnosis, ...]:
        """Best first. An empty answer is an honest one."""
        found = tuple(match.rule.diagnosis(match.scope) for match in self.matches(event, local))
        return for_machine(found, local) if local else found

    def matches(self, event: Event, local: LocalFacts | None = None) -> list[Match]:
        values = Values(event, local)
        own = (match for rule in self.rules if (match := rule.match(values)))
        matches: dict[str, Match] = {}
        builtin = list(self._builtin_matches(values))
        for match in (*own, *(self._found_before_hiding(values, builtin) or builtin)):
            matches.setdefault(match.rule.fix.id, match)
        return list(matches.values())[:MAX_DIAGNOSES]

    def _found_before_hiding(self, values: Values, found: list[Match]) -> list[Match]:
        """The sender read the words that are now hidden, so its cause outranks one that is read from the rest."""
        stated = [it.id for it in values.event.diagnoses]
        if not stated or (found and found[0].rule.fix.id in stated):
            return []
        if not any(mark in text for text in values["output"] for mark in _HIDDEN):
            return []
        known = _rules_by_id(self.families)
        rules = [known[it] for it in stated if it in known]
        return [Match(rule, 0, Scope(values, dict.fromkeys(rule.captured, TEXT))) for rule in rules[:1]]

    def _builtin_matches(self, values: Values) -> Iterator[Match]:
        """The first family to explain each exception, from the root cause outwards."""
        best: dict[int, Match] = {}
        text = _cue_text(values)
        for family in (_cued if len(text) <= _MAX_CACHED else _cued.__wrapped__)(self.families, text):
            match = next(filter(None, (rule.match(values) for rule in family.rules())), None)
            if match and not (best and match.rule.fix.id == LAST_RESORT):
                best.setdefault(match.position, match)
                # A mistake that the frames show is the cause of the whole chain.
                if len(best) == len(values.event.exceptions) or match.rule.fix.id.startswith("script-mistake"):
                    break
        return (best[position] for position in sorted(best))


@lru_cache(maxsize=2)
def _rules_by_id(families: tuple[Family, ...]) -> dict[str, Rule]:
    return {it.fix.id: it for family in families for rule in family.rules() for it in (rule, *rule.causes)}


@lru_cache(maxsize=512)
def _cued(families: tuple[Family, ...], text: str) -> tuple[Family, ...]:
    return tuple(family for family in families if any(map(text.__contains__, family.cues)))


def _cue_text(values: Values) -> str:
    found = f"content={values['checkpoint.content']} signal={values['death.signal']}"
    found += f" wanted={bool(values['checkpoint.wanted_role'])} prefix={bool(values['checkpoint.prefix'])}"
    found += f" finding={values['environment.finding']} changed={bool(values['environment.changes'])}"
    found += f" across={bool(values['import_across'])}"
    found += f" mistake={kind}" if (kind := values["mistake.kind"]) else ""
    return "\n".join((*values["type"], *values["output"], *(values["innermost"] or ()), found)).lower()
