"""API tokens. Only a digest is stored, so a token is shown once."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, delete, insert, select

from tensortriage_collector.accounts.credentials import ROLES, Actor, Role, digest, new_secret
from tensortriage_collector.errors import NotFound
from tensortriage_collector.store.checks import checked_text
from tensortriage_collector.store.projects import get_project
from tensortriage_collector.store.schema import tokens, users

MAX_NAME = 100
PREFIX = "ttk_"  # lets a secret scanner, and a person, tell a token from a project key

_COLUMNS = (
    tokens.c.id,
    tokens.c.name,
    tokens.c.role,
    tokens.c.project_id,
    tokens.c.hint,
    tokens.c.created_at,
    tokens.c.maker_id,
)


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    name: str
    role: Role
    project_id: int | None  # None for every project
    hint: str  # its first characters
    created_at: datetime
    maker_id: int | None  # the user whose rights bound it; None if it was made on the command line


@dataclass(frozen=True, slots=True)
class NewToken:
    token: Token
    secret: str


def create_token(
    connection: Connection, name: str, role: Role, project_id: int | None = None, maker_id: int | None = None
) -> NewToken:
    name = checked_text(name, "A token's name", MAX_NAME)
    if project_id is not None:
        get_project(connection, project_id)
    secret = PREFIX + new_secret()
    values = {"name": name, "role": role, "project_id": project_id, "digest": digest(secret), "hint": secret[:8]}
    return NewToken(
        Token(*connection.execute(insert(tokens).values(**values, maker_id=maker_id).returning(*_COLUMNS)).one()),
        secret,
    )


def list_tokens(connection: Connection) -> list[Token]:
    return [Token(*row) for row in connection.execute(select(*_COLUMNS).order_by(tokens.c.id))]


def revoke_token(connection: Connection, token_id: int) -> None:
    if not connection.execute(delete(tokens).where(tokens.c.id == token_id)).rowcount:
        raise NotFound(f"There is no token {token_id}. It may have been revoked already.")


def find_actor(connection: Connection, secret: str) -> Actor | None:
    """A token can do no more than its maker now can."""
    query = select(*_COLUMNS, users.c.role.label("makers_role")).outerjoin(users, users.c.id == tokens.c.maker_id)
    row = connection.execute(query.where(tokens.c.digest == digest(secret))).first()
    if row is None or (row.maker_id and not row.makers_role):
        return None
    role = min(row.role, row.makers_role or row.role, key=ROLES.index)
    return Actor(f"{row.name} (token)", role, project_id=row.project_id, maker_id=row.maker_id)
