"""Roles, and the random secrets that stand for them: sessions, login links and API tokens."""

import hashlib
import secrets
from dataclasses import dataclass
from typing import Literal, get_args

Role = Literal["viewer", "triager", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)  # each may do all that the one before it may


@dataclass(frozen=True, slots=True)
class Actor:
    """Whoever makes a request: a user who is logged in, or a token."""

    name: str
    role: Role
    user_id: int | None = None
    project_id: int | None = None  # a token's only project
    maker_id: int | None = None  # the user who made a token, or the token that made it

    @property
    def answerable_id(self) -> int | None:
        """The user whose removal ends what this actor makes."""
        return self.user_id or self.maker_id

    def can(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def sees(self, project_id: int | None) -> bool:
        """Whether the actor reaches this project, or with None the whole server."""
        return self.project_id in (None, project_id)


def new_secret() -> str:
    return secrets.token_hex(24)


def digest(secret: str) -> str:
    """What is stored in place of a secret. 192 random bits need no salt and no slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
