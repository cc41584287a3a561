"""Finds the project that a sender's key opens, and remembers it for a moment."""

import time

from tensortriage_collector.accounts.project_keys import find_by_key, list_keys
from tensortriage_collector.errors import Refusal
from tensortriage_collector.store import Store
from tensortriage_collector.store.projects import Project
from tensortriage_core.dsn import mark_of

REMEMBER_S = 1  # how late a key or a fix that another process changed may take effect


class Unauthorized(Refusal):
    """The request has no key that opens its project."""


class Keys:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._projects: dict[str, Project] = {}
        self._forget_at = 0.0

    def project(self, key: str, project_id: int | None = None) -> Project:
        if time.monotonic() > self._forget_at:
            self.forget_projects()
        remembered = self._projects
        project = remembered.get(key)
        if project is None:
            with self._store.reading() as connection:
                project = find_by_key(connection, key)
        if project is None or project_id not in (None, project.id):
            raise Unauthorized("This key is unknown, revoked or another project's. Copy the DSN from the dashboard.")
        remembered[key] = project
        return project

    def marks(self, project: Project) -> set[str]:
        with self._store.reading() as connection:
            return {mark_of(key.key) for key in list_keys(connection, project.id)}

    def forget_projects(self) -> None:
        self._projects, self._forget_at = {}, time.monotonic() + REMEMBER_S
