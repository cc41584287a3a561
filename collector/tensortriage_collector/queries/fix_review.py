"""Tries a rule on a project's groups before it is saved, and exports a project's fixes as a rule file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import Connection, select

from tensortriage_collector.fixes.maintainer_fixes import MaintainerFix, checked_rule, list_fixes, stored_rule
from tensortriage_collector.fixes.rules import compile_rule
from tensortriage_collector.queries.events import group_samples
from tensortriage_collector.store import Store
from tensortriage_collector.store.results import Group
from tensortriage_collector.store.schema import group_keys
from tensortriage_collector.store.triage import with_merged
from tensortriage_core.event import Diagnosis
from tensortriage_core.fixes import Fix
from tensortriage_core.fixes.reading import MAX_LIST
from tensortriage_core.fixes.rule import MAX_SUMMARY
from tensortriage_core.fixes.writing import to_toml
from tensortriage_core.signature.stackless import CLAIM_MARK

MAX_TRIED = 2000
MAX_SHOWN = 100

_PLACEHOLDER = re.compile(r"\{[a-z][\w.-]*\}")


@dataclass(frozen=True, slots=True)
class RuleMatch:
    group: Group
    diagnosis: Diagnosis


@dataclass(frozen=True, slots=True, kw_only=True)
class Preview:
    """A rule's result on the latest event of each of the groups that were seen last."""

    tried: int
    matched: int
    matches: tuple[RuleMatch, ...]  # those with most events


def preview_rule(store: Store, project_id: int, text: str) -> Preview:
    rule = compile_rule(checked_rule(text))
    tried, matches = 0, []
    for group, event in group_samples(store, project_id, MAX_TRIED):
        tried += 1
        matches += [RuleMatch(group, diagnosis) for diagnosis in rule.diagnose(event)]
    matches.sort(key=lambda match: -match.group.events)
    return Preview(tried=tried, matched=len(matches), matches=tuple(matches[:MAX_SHOWN]))


def export_fixes(connection: Connection, project_id: int) -> str:
    """A file for `tensortriage diagnose --fixes`. A group's fix becomes a rule that matches its signature keys."""
    fixes = list_fixes(connection, project_id)
    for_groups = (rule for fix in fixes for rule in _group_rules(connection, fix))
    rules = (rule for fix in fixes if fix.kind == "rule" for rule in stored_rule(fix.text).fixes)
    return to_toml([*for_groups, *rules])


def _group_rules(connection: Connection, fix: MaintainerFix) -> Iterator[Fix]:
    if fix.group_id is None:
        return
    family = group_keys.c.group_id.in_(with_merged(connection, [fix.group_id]))
    keys = sorted(connection.scalars(select(group_keys.c.key).where(family, ~group_keys.c.key.contains(CLAIM_MARK))))
    text = _PLACEHOLDER.sub(r"{\g<0>}", fix.text)
    summary, _, rest = text.partition("\n\n")
    if len(summary) > MAX_SUMMARY or "\n" in summary:
        summary, rest = "The maintainers have a fix for this failure.", text
    for start in range(0, len(keys), MAX_LIST):
        yield Fix(
            id=f"maintainers/fix-{fix.id}",
            signature_keys=tuple(keys[start : start + MAX_LIST]),
            summary=summary,
            steps=(rest,) if rest else (),
        )
