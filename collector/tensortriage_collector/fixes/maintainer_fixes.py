"""Fixes that maintainers write: Markdown for one group, or a rule in the catalogue's format."""

import logging
import re
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update

from tensortriage_collector.errors import Invalid, NotFound, Outdated
from tensortriage_collector.fixes.plain_text import as_plain_text
from tensortriage_collector.fixes.rules import compile_rule, operator_catalogue
from tensortriage_collector.store import Store
from tensortriage_collector.store.checks import checked_text
from tensortriage_collector.store.codec import digest
from tensortriage_collector.store.projects import Project, revise
from tensortriage_collector.store.schema import groups, maintainer_fixes, projects, utc_now
from tensortriage_collector.store.triage import ROOT_ID, record, roots_of
from tensortriage_core.event import Diagnosis, Event
from tensortriage_core.fixes import Catalogue, builtin_catalogue
from tensortriage_core.records import clip_text

MAX_MARKDOWN = 4000  # an ingest reply holds twice this
MAX_RULE = 20_000
MAX_FIXES = 500  # in a project

Kind = Literal["group", "rule"]

log = logging.getLogger(__name__)

_FIXES = (
    select(maintainer_fixes, ROOT_ID.label("root_id"), groups.c.title)
    .outerjoin_from(maintainer_fixes, groups)
    .where(maintainer_fixes.c.project_id == bindparam("project_id"))
    .order_by(maintainer_fixes.c.id)
)
_CODE_OR_MARKUP = re.compile(r"(`[^`]*`)|[\\\[\]<>*_&~#]")


@dataclass(frozen=True, slots=True, kw_only=True)
class MaintainerFix:
    id: int
    kind: Kind
    group_id: int | None  # the group that shows it, which a merge may change
    title: str  # the title of the group that it was written for, or the rule's id
    text: str
    author: str
    updated_at: datetime
    version: str  # changes with the text


@dataclass(frozen=True, slots=True, kw_only=True)
class Advice:
    """What a fix says about one failure."""

    id: int
    kind: Kind
    diagnosis_id: str | None  # of a rule; events that came after it hold that diagnosis themselves
    markdown: str
    author: str
    updated_at: datetime


def list_fixes(connection: Connection, project_id: int) -> list[MaintainerFix]:
    return [_fix(row) for row in connection.execute(_FIXES, {"project_id": project_id})]


def get_fix(connection: Connection, project_id: int, fix_id: int) -> MaintainerFix:
    row = connection.execute(_FIXES.where(maintainer_fixes.c.id == fix_id), {"project_id": project_id}).first()
    if row is None:
        raise NotFound(f"Project {project_id} has no fix {fix_id}. It may have been deleted.")
    return _fix(row)


def create_fix(connection: Connection, project_id: int, author: str, text: str, group_id: int | None) -> MaintainerFix:
    """Markdown for a group, or without one a rule."""
    _revise_fixes(connection, project_id)
    existing = list_fixes(connection, project_id)
    if len(existing) >= MAX_FIXES:
        raise Invalid(f"A project holds at most {MAX_FIXES} fixes. Delete one that no longer applies.")
    if group_id is not None:
        [group_id] = roots_of(connection, project_id, [group_id])
        if taken := next((fix for fix in existing if fix.group_id == group_id), None):
            raise Invalid(f"Group {group_id} already has fix {taken.id}, by {taken.author}. Edit that one.")
    values = _checked(text, author, "rule" if group_id is None else "group", existing)
    statement = insert(maintainer_fixes).values(project_id=project_id, group_id=group_id, **values)
    fix = get_fix(connection, project_id, connection.execute(statement.returning(maintainer_fixes.c.id)).scalar_one())
    _record(connection, fix, author, "written")
    return fix


def update_fix(
    connection: Connection, project_id: int, author: str, fix_id: int, text: str, version: str | None = None
) -> MaintainerFix:
    fix = _locked(connection, project_id, fix_id, version)
    others = [other for other in list_fixes(connection, project_id) if other.id != fix_id]
    values = _checked(text, author, fix.kind, others)
    connection.execute(update(maintainer_fixes).where(maintainer_fixes.c.id == fix_id).values(values))
    _record(connection, fix, author, "edited")
    return get_fix(connection, project_id, fix_id)


def delete_fix(connection: Connection, project_id: int, author: str, fix_id: int, version: str | None = None) -> None:
    _record(connection, _locked(connection, project_id, fix_id, version), author, "deleted")
    connection.execute(delete(maintainer_fixes).where(maintainer_fixes.c.id == fix_id))


def checked_rule(text: str) -> str:
    text = checked_text(text.replace("\r\n", "\n"), "A rule", MAX_RULE)
    compile_rule(text)
    return text


def fixes_for_group(connection: Connection, project_id: int, group_id: int, event: Event | None) -> list[Advice]:
    """The group's own fix, those of groups merged into it, and every rule that matches its event."""
    advice = [_advice(row, row.text) for row in _group_rows(connection, project_id, group_id)]
    if event:
        for row in connection.execute(_FIXES.where(maintainer_fixes.c.group_id.is_(None)), {"project_id": project_id}):
            advice += [_advice(row, _as_markdown(found), found.id) for found in stored_rule(row.text).diagnose(event)]
    return advice


def stored_rule(text: str) -> Catalogue:
    """A rule that a later version no longer accepts matches nothing, and does not stop ingest."""
    try:
        return compile_rule(text)
    except Invalid as error:
        log.warning("A maintainer's rule is skipped until it is edited: %s", error)
        return Catalogue()


@dataclass(frozen=True, slots=True)
class _Known:
    revision: int
    catalogue: Catalogue
    rule_ids: frozenset[str]
    has_group_fixes: bool


class FixCache:
    """Each project's compiled rules. They last until its `fixes_revision` rises, whichever process raised it."""

    def __init__(self, store: Store, fixes_dir: Path | None = None) -> None:
        self._store = store
        self._shared = operator_catalogue(fixes_dir) if fixes_dir else Catalogue()
        self._known: dict[int, _Known] = {}

    def catalogue(self, project: Project) -> Catalogue:
        return self._current(project).catalogue

    def reply_fix(self, project: Project, group_id: int, event: Event) -> str | None:
        """The group's fix and the best rule, as plain text, for an event that was just analysed with `catalogue`."""
        known, texts = self._current(project), []
        if known.has_group_fixes:
            with self._store.reading() as connection:
                texts = [as_plain_text(row.text) for row in _group_rows(connection, project.id, group_id)[:1]]
        texts += [_as_text(diagnosis) for diagnosis in event.diagnoses if diagnosis.id in known.rule_ids][:1]
        return "\n\n".join(clip_text(text, MAX_MARKDOWN) for text in texts) or None

    def as_of_now(self, project: Project, event: Event) -> Event:
        """A stored event, without what a rule said of it that has since been edited or deleted."""
        if not project.fixes_revision or all(it.id in _builtin_ids() for it in event.diagnoses):
            return event
        facets = {name: value for name, value in event.facets.items() if name != "cause"}
        stored = {it.id: it for it in event.diagnoses if it.id in _builtin_ids()}
        diagnoses = tuple(
            stored.get(it.id, it) for it in self.catalogue(project).diagnose(replace(event, facets=facets))
        )
        return replace(event, diagnoses=diagnoses, facets=facets | ({"cause": diagnoses[0].id} if diagnoses else {}))

    def _current(self, project: Project) -> _Known:
        known = self._known.get(project.id)
        if known and known.revision == project.fixes_revision:
            return known
        with self._store.reading() as connection:
            fixes = list_fixes(connection, project.id)
        rules = sum((stored_rule(fix.text) for fix in fixes if fix.kind == "rule"), Catalogue()) + self._shared
        ids = frozenset(each.id for fix in rules.fixes for each in (fix, *fix.cause))
        known = _Known(
            project.fixes_revision, rules + builtin_catalogue(), ids, any(fix.kind == "group" for fix in fixes)
        )
        self._known[project.id] = known
        return known


@cache
def _builtin_ids() -> frozenset[str]:
    return frozenset(each.id for fix in builtin_catalogue().fixes for each in (fix, *fix.cause))


def _group_rows(connection: Connection, project_id: int, root_id: int) -> list[Row[Any]]:
    rows = connection.execute(_FIXES.where(ROOT_ID.in_([root_id])), {"project_id": project_id})
    return sorted(rows, key=lambda row: row.group_id != root_id)


def _kind(row: Row[Any]) -> Kind:
    return "rule" if row.group_id is None else "group"


def _advice(row: Row[Any], markdown: str, diagnosis_id: str | None = None) -> Advice:
    return Advice(
        id=row.id,
        kind=_kind(row),
        diagnosis_id=diagnosis_id,
        markdown=markdown,
        author=row.author,
        updated_at=row.updated_at,
    )


def _fix(row: Row[Any]) -> MaintainerFix:
    return MaintainerFix(
        id=row.id,
        kind=_kind(row),
        group_id=row.root_id,
        title=row.title or next((fix.id for fix in stored_rule(row.text).fixes), "This rule is no longer valid"),
        text=row.text,
        version=digest(row.text.encode()).hex(),
        author=row.author,
        updated_at=row.updated_at,
    )


def _checked(text: str, author: str, kind: Kind, others: list[MaintainerFix]) -> dict[str, Any]:
    if kind == "group":
        text = checked_text(text.replace("\r\n", "\n"), "A group's fix", MAX_MARKDOWN)
    else:
        text = checked_rule(text)
        [fix] = compile_rule(text).fixes
        if any(other.kind == "rule" and other.title == fix.id for other in others):
            raise Invalid(f"Another rule has the id `{fix.id}`. Choose a new id, or edit that rule.")
    return {"text": text, "author": author, "updated_at": utc_now()}


def _locked(connection: Connection, project_id: int, fix_id: int, version: str | None) -> MaintainerFix:
    """The fix, ready to be changed. `version` is that which the author saw."""
    _revise_fixes(connection, project_id)
    fix = get_fix(connection, project_id, fix_id)
    if version not in (None, fix.version):
        raise Outdated(f"{fix.author} has changed this fix since you opened it, so nothing was changed.")
    return fix


def _revise_fixes(connection: Connection, project_id: int) -> None:
    revise(connection, project_id)
    statement = update(projects).where(projects.c.id == project_id)
    connection.execute(statement.values(fixes_revision=projects.c.fixes_revision + 1))


def _record(connection: Connection, fix: MaintainerFix, author: str, change: str) -> None:
    if fix.group_id is not None:
        record(connection, fix.group_id, author, "fix", change)


def _as_text(diagnosis: Diagnosis) -> str:
    steps = "\n".join(f"{number}. {step}" for number, step in enumerate(diagnosis.steps, 1))
    avoid = [f"Avoid: {text}" for text in diagnosis.avoid]
    return "\n\n".join(filter(None, [diagnosis.summary, steps, *avoid, *diagnosis.sources]))


def _as_markdown(diagnosis: Diagnosis) -> str:
    """A diagnosis may quote what a sender wrote, so only its code spans and numbered steps stay markup."""
    return _CODE_OR_MARKUP.sub(lambda found: found[1] or f"\\{found[0]}", _as_text(diagnosis))
