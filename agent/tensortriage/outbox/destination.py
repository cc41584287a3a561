"""A server and project that events go to, with the user's stored consent and the install id.

Each DSN has a folder in the home, and a destination is all the folders whose DSNs name it, read as one. So a new key
finds what the old one stored, nothing is ever moved, and an agent that knows only its own folder can share the home.
"""

import os
import time
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from tensortriage.outbox import disk
from tensortriage.runtime.files import locked, make_folder, read_record, write_record
from tensortriage.runtime.guard import suppress
from tensortriage.settings import Settings


class Destination(NamedTuple):
    home: Path
    dsn: str

    @property
    def folder(self) -> Path:
        return _folder(self)

    @property
    def address(self) -> str:
        from tensortriage_core.dsn import address_of

        return address_of(self.dsn)

    @property
    def is_secure(self) -> bool:
        return self.dsn.lower().startswith("https:")

    def aliases(self) -> "list[Destination]":
        """This destination under every DSN that has named it, the latest in use first."""
        return list(dict.fromkeys([*(it for it in _registered(self.home) if self._is_same(it)), self]))

    def covers(self, other: "Destination") -> bool:
        """What was agreed or spooled for http passes to https, but never the other way."""
        return self._is_same(other) and self.is_secure >= other.is_secure

    def register(self, app: str | None = None) -> None:
        """Record that a host points here, with this key."""
        record = self._record()
        apps = record.get("apps", [])
        is_latest = record and self.aliases()[0] == self
        if not is_latest or (app and app not in apps):
            apps = list(dict.fromkeys(filter(None, [*apps, app])))
            disk.write(self.folder / "destination.json", {"dsn": self.dsn, "apps": apps, "used_at": time.time()})

    def apps(self) -> list[str]:
        return list(dict.fromkeys(app for it in self.aliases() for app in it._record().get("apps", ())))

    def stored_consent(self) -> bool | None:
        """A no under any DSN wins, and an answer that cannot be read is a no."""
        paths = {it: it.folder / "consent.json" for it in self.aliases()}
        answers = {it: read_record(path).get("consent") is True for it, path in paths.items() if os.path.exists(path)}
        return all(answers.values()) and (any(map(self.covers, answers)) or None)

    def stored_usage(self) -> bool:
        """Whether the stored yes is for usage data too."""
        answers = (read_record(it.folder / "consent.json") for it in self.aliases())
        return bool(self.stored_consent()) and all(it.get("usage") is True for it in answers if it)

    def store_consent(self, consent: bool, usage: bool = False) -> None:
        self.register()
        for alias in self.aliases():
            write_record(alias.folder / "consent.json", {"consent": consent} | ({"usage": True} if usage else {}))

    def install_id(self) -> str | None:
        """A random id that this destination alone ever sees: the first that was made. None if it cannot be kept."""
        with suppress(OSError):
            if not self._install_ids():
                with locked(make_folder(self.folder).parent / "install.lock", wait_s=1):
                    if not self._install_ids():
                        write_record(self.folder / "install.json", {"id": os.urandom(16).hex()})
            return min(self._install_ids())[1]
        return None

    def _is_same(self, other: "Destination") -> bool:
        return other == self or other.address == self.address  # Most starts then parse no DSN.

    def _install_ids(self) -> list[tuple[float, str]]:
        paths = (it.folder / "install.json" for it in self.aliases())
        return [(path.stat().st_mtime, record["id"]) for path in paths if "id" in (record := read_record(path))]

    def _record(self) -> dict[str, Any]:
        return disk.read(self.folder / "destination.json")


def destination_of(settings: Settings) -> Destination | None:
    return Destination(settings.home, settings.dsn) if settings.dsn else None


def known_destinations(home: Path) -> list[Destination]:
    """Each once, under its latest DSN."""
    return list({it.address: it for it in reversed(_registered(home))}.values())


def _registered(home: Path) -> list[Destination]:
    records = sorted(_records(home).values(), key=lambda it: -it.get("used_at", 0))
    return [Destination(home, it["dsn"]) for it in records]


def _records(home: Path) -> dict[Path, dict[str, Any]]:
    folders = (home / "destinations" / name for name in disk.names(home / "destinations"))
    return {folder: record for folder in folders if "dsn" in (record := disk.read(folder / "destination.json"))}


@lru_cache
def _folder(destination: Destination) -> Path:
    for folder, record in _records(destination.home).items():  # Loading OpenSSL is a tenth of the agent's start.
        if record["dsn"] == destination.dsn:
            return folder
    from hashlib import sha256

    return destination.home / "destinations" / sha256(destination.dsn.encode(errors="replace")).hexdigest()[:16]
