"""Projects and their keys, users and tokens."""

from dataclasses import dataclass

from tensortriage_collector.accounts import logins, project_keys, tokens, users
from tensortriage_collector.accounts.credentials import Actor
from tensortriage_collector.accounts.users import User
from tensortriage_collector.store import projects
from tensortriage_collector.store.projects import Project
from tensortriage_dashboard.access import current_actor, current_project, visible_projects
from tensortriage_dashboard.admin.forms import ProjectChanges, ProjectName, TokenRequest, UserRequest, UserRole
from tensortriage_dashboard.admin.keys import Key, keys_of
from tensortriage_dashboard.api.endpoint import Listing, endpoint
from tensortriage_dashboard.api.groups import PROJECT
from tensortriage_dashboard.api.tables import records
from tensortriage_dashboard.context import services

_USER = "/users/<id:user_id>"


@dataclass(frozen=True, slots=True)
class ProjectList:
    projects: list[Project]


@dataclass(frozen=True, slots=True)
class NewProject:
    id: int
    name: str
    key: str
    dsn: str


@dataclass(frozen=True, slots=True)
class KeyList:
    keys: list[Key]


@dataclass(frozen=True, slots=True)
class UserList:
    users: list[User]


@dataclass(frozen=True, slots=True)
class Assignees:
    assignees: list[str]


@dataclass(frozen=True, slots=True)
class Invitation:
    user: User
    login_url: str


@dataclass(frozen=True, slots=True)
class TokenList:
    tokens: list[tokens.Token]


@endpoint("GET", "/me", "viewer")
def get_me() -> Actor:
    """Say whose token this is, with its role and project."""
    return current_actor()


@endpoint("GET", "/projects", "viewer", table=records(Project, "projects"))
def list_projects(query: Listing) -> ProjectList:
    """List the projects that the token reaches."""
    return ProjectList(visible_projects())


@endpoint("POST", "/projects", "admin", status=201)
def create_project(body: ProjectName) -> NewProject:
    """Make a project with its first key."""
    with services().store.writing() as connection:
        project, key = project_keys.create_keyed_project(connection, body.name)
    return NewProject(project.id, project.name, key.key, services().settings.dsn(project.id, key.key))


@endpoint("GET", PROJECT, "viewer")
def get_project(project_id: int) -> Project:
    """Read a project."""
    return current_project()


@endpoint("PUT", PROJECT, "admin")
def update_project(project_id: int, body: ProjectChanges) -> Project:
    """Replace a project's name and issue tracker."""
    with services().store.writing() as connection:
        return projects.update_project(connection, project_id, name=body.name, issue_tracker=body.issue_tracker)


@endpoint("DELETE", PROJECT, "admin", status=204)
def delete_project(project_id: int) -> None:
    """Delete a project with all its events, fixes, keys and tokens."""
    with services().store.writing() as connection:
        projects.delete_project(connection, project_id)


@endpoint("GET", f"{PROJECT}/assignees", "viewer")
def list_assignees(project_id: int) -> Assignees:
    """List the names that a group can be assigned to."""
    with services().store.reading() as connection:
        return Assignees([user.name for user in users.list_users(connection)])


@endpoint("GET", f"{PROJECT}/keys", "triager")
def list_keys(project_id: int) -> KeyList:
    """List a project's keys with their DSNs, newest first."""
    return KeyList(keys_of(project_id))


@endpoint("POST", f"{PROJECT}/keys", "admin", status=201)
def add_key(project_id: int) -> Key:
    """Make a new key. Older ones work until they are revoked."""
    with services().store.writing() as connection:
        key = project_keys.add_key(connection, project_id)
    return Key(key.id, key.key, services().settings.dsn(project_id, key.key), key.created_at)


@endpoint("DELETE", f"{PROJECT}/keys/<id:key_id>", "admin", status=204)
def revoke_key(project_id: int, key_id: int) -> None:
    """Revoke a key, unless it is the only one."""
    with services().store.writing() as connection:
        project_keys.revoke_key(connection, project_id, key_id)


@endpoint("GET", "/users", "admin", table=records(User, "users"))
def list_users(query: Listing) -> UserList:
    """List the users."""
    with services().store.reading() as connection:
        return UserList(users.list_users(connection))


@endpoint("POST", "/users", "admin", status=201)
def create_user(body: UserRequest) -> Invitation:
    """Make a user, and a link that logs them in once."""
    with services().store.writing() as connection:
        user = users.create_user(connection, body.name, body.role)
        return Invitation(user, logins.new_link(connection, services().settings, user.id))


@endpoint("POST", f"{_USER}/link", "admin", status=201)
def new_link(user_id: int) -> Invitation:
    """Make a new login link, which replaces the user's earlier one."""
    with services().store.writing() as connection:
        user = users.get_user(connection, user_id)
        return Invitation(user, logins.new_link(connection, services().settings, user_id))


@endpoint("PUT", _USER, "admin")
def set_role(user_id: int, body: UserRole) -> User:
    """Change a user's role. The last admin stays one."""
    with services().store.writing() as connection:
        return users.set_role(connection, user_id, body.role)


@endpoint("DELETE", _USER, "admin", status=204)
def remove_user(user_id: int) -> None:
    """Remove a user, and end their sessions and tokens. The last admin stays."""
    with services().store.writing() as connection:
        users.remove_user(connection, user_id)


@endpoint("GET", "/tokens", "admin", table=records(tokens.Token, "tokens"))
def list_tokens(query: Listing) -> TokenList:
    """List the tokens, without their secrets."""
    with services().store.reading() as connection:
        return TokenList(tokens.list_tokens(connection))


@endpoint("POST", "/tokens", "admin", status=201)
def create_token(body: TokenRequest) -> tokens.NewToken:
    """Make a token. Its secret is shown this once."""
    with services().store.writing() as connection:
        return tokens.create_token(connection, body.name, body.role, body.project_id, current_actor().answerable_id)


@endpoint("DELETE", "/tokens/<id:token_id>", "admin", status=204)
def revoke_token(token_id: int) -> None:
    """Revoke a token."""
    with services().store.writing() as connection:
        tokens.revoke_token(connection, token_id)
