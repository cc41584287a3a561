"""Passwords, one-time login links, and the sessions that both open."""

import threading
from datetime import timedelta
from functools import cache

from sqlalchemy import ColumnElement, Connection, Table, delete, insert, select, update
from werkzeug.security import check_password_hash, generate_password_hash

from tensortriage_collector.accounts.credentials import Actor, digest, new_secret
from tensortriage_collector.accounts.users import get_user, user_name
from tensortriage_collector.errors import Invalid, NotFound
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Store
from tensortriage_collector.store.schema import login_links, sessions, users, utc_now

SESSION_LIFETIME = timedelta(days=30)
LINK_LIFETIME = timedelta(hours=24)
RESET_WINDOW = timedelta(hours=1)
MIN_PASSWORD, MAX_PASSWORD = 10, 256

_hashing = threading.Lock()  # one scrypt run takes 32 MiB, and anyone can ask for one


def new_link(connection: Connection, settings: Settings, user_id: int, *, replace: bool = True) -> str:
    """An address that logs this user in once."""
    get_user(connection, user_id)
    secret = new_secret()
    outdated = login_links.c.user_id == user_id if replace else login_links.c.expires_at <= utc_now()
    connection.execute(delete(login_links).where(outdated))
    expires_at = utc_now() + LINK_LIFETIME
    connection.execute(insert(login_links).values(digest=digest(secret), user_id=user_id, expires_at=expires_at))
    return f"{settings.base_url}/login/{secret}"


def link_owner(connection: Connection, secret: str) -> str:
    """The name of the user whom a link would log in. Looking does not use it up."""
    name = connection.scalar(select(users.c.name).join_from(login_links, users).where(_live(login_links, secret)))
    if name is None:
        raise _dead_link()
    return str(name)


def log_in_by_link(store: Store, secret: str) -> str:
    """Use up a link and the user's others, and return a new session's secret."""
    with store.writing() as connection:
        user_id = connection.scalar(
            delete(login_links).where(_live(login_links, secret)).returning(login_links.c.user_id)
        )
        if user_id is None:
            raise _dead_link()
        connection.execute(delete(login_links).where(login_links.c.user_id == user_id))
        return _open_session(connection, user_id, may_reset=True)


def log_in_by_password(store: Store, name: str, password: str) -> str | None:
    """A new session's secret, or None. An unknown name takes as long as a wrong password."""
    with store.reading() as connection:
        stored = connection.scalar(select(users.c.password_hash).where(users.c.name == user_name(name)))
    if not _matches(stored or _decoy_hash(), password) or not stored:
        return None
    with store.writing() as connection:
        user_id = connection.scalar(select(users.c.id).where(users.c.password_hash == stored).with_for_update())
        return None if user_id is None else _open_session(connection, user_id)  # None: it has just been changed


def find_actor(connection: Connection, secret: str) -> Actor | None:
    query = select(users.c.name, users.c.role, users.c.id).join_from(sessions, users).where(_live(sessions, secret))
    row = connection.execute(query).first()
    return Actor(*row) if row else None


def log_out(connection: Connection, secret: str) -> None:
    connection.execute(delete(sessions).where(sessions.c.digest == digest(secret)))


def needs_old_password(connection: Connection, secret: str) -> bool:
    """Whether this session must give the user's password to change it."""
    query = select(users.c.password_hash, sessions.c.may_reset_until).join_from(sessions, users)
    row = connection.execute(query.where(_live(sessions, secret))).first()
    return row is None or bool(row.password_hash and not (row.may_reset_until and row.may_reset_until > utc_now()))


def is_password(connection: Connection, user_id: int, password: str) -> bool:
    stored = connection.scalar(select(users.c.password_hash).where(users.c.id == user_id))
    return stored is not None and _matches(stored, password)


def set_password(store: Store, user_id: int, password: str) -> str:
    """End all the user's sessions and links, and return the secret of one new session."""
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise Invalid(f"A password needs {MIN_PASSWORD} to {MAX_PASSWORD} characters. A few words make a good one.")
    hashed = _hash(password)
    with store.writing() as connection:
        get_user(connection, user_id)
        connection.execute(update(users).where(users.c.id == user_id).values(password_hash=hashed))
        for table in sessions, login_links:
            connection.execute(delete(table).where(table.c.user_id == user_id))
        return _open_session(connection, user_id)


def _open_session(connection: Connection, user_id: int, *, may_reset: bool = False) -> str:
    secret, now = new_secret(), utc_now()
    connection.execute(update(users).where(users.c.id == user_id).values(last_login_at=now))
    connection.execute(delete(sessions).where(sessions.c.expires_at <= now))
    connection.execute(
        insert(sessions).values(
            digest=digest(secret),
            user_id=user_id,
            expires_at=now + SESSION_LIFETIME,
            may_reset_until=now + RESET_WINDOW if may_reset else None,
        )
    )
    return secret


def _live(table: Table, secret: str) -> ColumnElement[bool]:
    return (table.c.digest == digest(secret)) & (table.c.expires_at > utc_now())


def _dead_link() -> NotFound:
    return NotFound(
        "This login link has been used, replaced or has expired. "
        "Ask an admin for a new one, or run `tensortriage user link NAME` on the server."
    )


@cache
def _decoy_hash() -> str:
    return _hash(new_secret())


def _hash(password: str) -> str:
    with _hashing:
        return generate_password_hash(password)


def _matches(hashed: str, password: str) -> bool:
    with _hashing:
        return check_password_hash(hashed, password)
