"""The people who use the dashboard."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, delete, exc, insert, select, update

from tensortriage_collector.accounts.credentials import Role
from tensortriage_collector.errors import Invalid, NotFound
from tensortriage_collector.store.schema import tokens, users

_NAME = re.compile(r"\w[\w.@+-]{0,99}")
_USERS = select(users.c.id, users.c.name, users.c.role, users.c.password_hash.is_not(None), users.c.last_login_at)


@dataclass(frozen=True, slots=True)
class User:
    id: int
    name: str
    role: Role
    has_password: bool
    last_login_at: datetime | None


def user_name(text: str) -> str | None:
    """The one spelling of a name, however a keyboard capitalised or composed it. None if it can be nobody's."""
    name = unicodedata.normalize("NFKC", text).strip().lower()
    return name if _NAME.fullmatch(name) else None


def create_user(connection: Connection, name: str, role: Role) -> User:
    checked = user_name(name)
    if checked is None:
        raise Invalid("A user's name is up to 100 letters, digits and . @ + - _, without spaces, such as a handle.")
    try:
        user_id = connection.execute(insert(users).values(name=checked, role=role).returning(users.c.id)).scalar_one()
    except exc.IntegrityError as error:
        raise Invalid(f"A user named {checked!r} already exists. Make them a new login link instead.") from error
    return get_user(connection, user_id)


def get_user(connection: Connection, user_id: int) -> User:
    row = connection.execute(_USERS.where(users.c.id == user_id)).first()
    if row is None:
        raise NotFound(f"There is no user {user_id}. They may have been removed.")
    return User(*row)


def user_named(connection: Connection, name: str) -> User:
    row = connection.execute(_USERS.where(users.c.name == user_name(name))).first()
    if row is None:
        raise NotFound(f"There is no user named {name!r}. `tensortriage user list` shows who there is.")
    return User(*row)


def list_users(connection: Connection) -> list[User]:
    return [User(*row) for row in connection.execute(_USERS.order_by(users.c.name))]


def set_role(connection: Connection, user_id: int, role: Role) -> User:
    if role != "admin":
        _keep_an_admin(connection, user_id)
    connection.execute(update(users).where(users.c.id == user_id).values(role=role))
    return get_user(connection, user_id)


def remove_user(connection: Connection, user_id: int) -> None:
    """Their sessions, login links and tokens go with them. What they did stays in the groups' history."""
    get_user(connection, user_id)
    _keep_an_admin(connection, user_id)
    connection.execute(delete(tokens).where(tokens.c.maker_id == user_id))
    connection.execute(delete(users).where(users.c.id == user_id))


def _keep_an_admin(connection: Connection, leaving_id: int) -> None:
    admins = select(users.c.id).where(users.c.role == "admin").order_by(users.c.id).with_for_update()
    if list(connection.scalars(admins)) == [leaving_id]:
        raise Invalid("This is the last admin. Make someone else an admin first.")
