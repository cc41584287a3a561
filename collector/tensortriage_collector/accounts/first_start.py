"""What a new server needs before anyone can use it: an admin with a way in, and a project to send to."""

from dataclasses import dataclass

from tensortriage_collector.accounts import logins, users
from tensortriage_collector.accounts.project_keys import create_keyed_project
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Store, schema
from tensortriage_collector.store.locks import lock_table
from tensortriage_collector.store.projects import list_projects


@dataclass(frozen=True, slots=True)
class FirstStart:
    login_url: str | None = None
    dsn: str | None = None


def set_up(store: Store, settings: Settings) -> FirstStart:
    """Does nothing once an admin has logged in. Until then, each start makes a new link."""
    with store.writing() as connection:
        lock_table(connection, schema.users)
        everyone = users.list_users(connection)
        admins = [user for user in everyone if user.role == "admin"]
        if any(admin.last_login_at for admin in admins) or (not admins and "admin" in [user.name for user in everyone]):
            return FirstStart()
        admin = admins[0] if admins else users.create_user(connection, "admin", "admin")
        login_url = logins.new_link(connection, settings, admin.id, replace=False)  # one may be on its way to them
        if list_projects(connection):
            return FirstStart(login_url)
        project, key = create_keyed_project(connection, "default")
        return FirstStart(login_url, settings.dsn(project.id, key.key))
