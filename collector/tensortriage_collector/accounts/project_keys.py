"""The keys in a project's DSNs. Hosts that have shipped keep their key, so old keys work until they are revoked."""

import re
import secrets
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, insert, select

from tensortriage_collector.errors import Invalid, NotFound
from tensortriage_collector.store.projects import PROJECTS, Project, create_project, revise
from tensortriage_collector.store.schema import project_keys

MAX_KEYS = 20

_KEY = re.compile("[0-9a-f]{32}")
_BY_KEY = PROJECTS.join(project_keys).where(project_keys.c.key == bindparam("key"))


@dataclass(frozen=True, slots=True)
class ProjectKey:
    id: int
    key: str
    created_at: datetime


def create_keyed_project(connection: Connection, name: str) -> tuple[Project, ProjectKey]:
    project = create_project(connection, name)
    return project, add_key(connection, project.id)


def find_by_key(connection: Connection, key: str) -> Project | None:
    row = connection.execute(_BY_KEY, {"key": key}).first() if _KEY.fullmatch(key) else None
    return Project(*row) if row else None


def list_keys(connection: Connection, project_id: int) -> list[ProjectKey]:
    """Newest first: that is the one to hand out."""
    query = select(project_keys.c.id, project_keys.c.key, project_keys.c.created_at)
    rows = connection.execute(query.where(project_keys.c.project_id == project_id).order_by(project_keys.c.id.desc()))
    return [ProjectKey(*row) for row in rows]


def add_key(connection: Connection, project_id: int) -> ProjectKey:
    revise(connection, project_id)
    if len(list_keys(connection, project_id)) >= MAX_KEYS:
        raise Invalid(f"A project holds at most {MAX_KEYS} keys. Revoke an old one first.")
    connection.execute(insert(project_keys).values(project_id=project_id, key=secrets.token_hex(16)))
    return list_keys(connection, project_id)[0]


def revoke_key(connection: Connection, project_id: int, key_id: int) -> None:
    revise(connection, project_id)
    ids = [key.id for key in list_keys(connection, project_id)]
    if key_id not in ids:
        raise NotFound(f"Project {project_id} has no key {key_id}. It may have been revoked already.")
    if len(ids) == 1:
        raise Invalid("This is the project's only key. Make a new one first.")
    connection.execute(delete(project_keys).where(project_keys.c.id == key_id))
