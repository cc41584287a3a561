"""A DSN, as Sentry writes it: `https://KEY@host:port/prefix/PROJECT`."""

import re
from functools import lru_cache
from typing import NamedTuple

_FORM = (
    r"(?i)(?P<scheme>https?)://(?P<key>[\w.~%+=-]+)(?::(?P<secret>[\w.~%+=-]*))?@(?P<host>[\w.-]+|\[[0-9a-f:.]+\])"
    r"(?::(?P<port>\d{0,5}))?(?P<prefix>/[^\s?#]*?)??/+(?P<project>\d{1,30})/*(?:[?#]\S*)?"
)
_DEFAULT_PORTS = {"http": 80, "https": 443}


class InvalidDsn(ValueError):
    pass


class Dsn(NamedTuple):
    scheme: str
    key: str
    secret: str | None  # Only old Sentry servers issue one.
    host: str  # in lower case
    port: int | None  # None for the scheme's own
    prefix: str  # where the server is mounted, without a last slash
    project: int

    @classmethod
    def parse(cls, text: str) -> "Dsn":
        found = re.fullmatch(_FORM, text.strip())
        port = int(found["port"]) if found and found["port"] else None
        if not found or (port is not None and not 0 < port < 2**16):
            raise InvalidDsn("the DSN is not valid. A DSN looks like https://KEY@crashes.example.com/1")
        scheme, prefix = found["scheme"].lower(), found["prefix"] or ""
        port = None if port == _DEFAULT_PORTS[scheme] else port
        return cls(scheme, found["key"], found["secret"], found["host"].lower(), port, prefix, int(found["project"]))

    @property
    def server(self) -> str:
        return f"{self.host}{f':{self.port}' if self.port else ''}{self.prefix}"

    @property
    def envelope_url(self) -> str:
        return f"{self.scheme}://{self.server}/api/{self.project}/envelope/"

    def headers(self, client: str) -> dict[str, str]:
        secret = f", sentry_secret={self.secret}" if self.secret else ""
        auth = f"Sentry sentry_key={self.key}, sentry_version=7, sentry_client={client}{secret}"
        return {"Content-Type": "application/x-sentry-envelope", "User-Agent": client, "X-Sentry-Auth": auth}


@lru_cache
def address_of(text: str) -> str:
    """The server and project, the same however a DSN spells them. It holds no key, so people may read it."""
    try:
        dsn = Dsn.parse(text)
    except InvalidDsn:
        return text.rpartition("@")[2]
    return f"{dsn.server}/{dsn.project}"


def mark_of(key: str) -> str:
    """Stands for a project's key in telemetry, which other services may read too."""
    from hashlib import sha256

    return sha256(key.encode()).hexdigest()[:16]
