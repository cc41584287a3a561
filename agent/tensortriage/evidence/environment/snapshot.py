"""Snapshots of the install, from the runs in which a host worked. Each run writes one file, and only its own.

Every clean exit comes here, so the code that reads an install is imported only when the install has changed.
"""

import os
import re
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from tensortriage.evidence.environment.files import read_text, stamp_of
from tensortriage.evidence.outcomes import MAX_FAILURES, Outcomes
from tensortriage.runtime.files import list_folder, read_record, remove, write_record
from tensortriage.runtime.guard import suppress
from tensortriage.runtime.objects import attributes
from tensortriage.settings import Settings

MAX_HOSTS = 64  # each with one Python
MAX_SNAPSHOTS = 8  # of one of them
MAX_MODULES = 2000
REFRESH_S = 3600  # how old the time of a run that goes on working may be

_OWN_FILE = f"{os.urandom(8).hex()}.json"
_TARGET = r".+\.py|[\w.]+:\w+"  # what a launcher such as streamlit or uvicorn is told to run


class Package(NamedTuple):
    version: str
    modules: list[str]  # the top-level names that it is imported by
    has_url: bool  # It came from a path or a URL, so its name may mean something else on an index.
    is_private: bool


class Snapshot(NamedTuple):
    packages: dict[str, Package]  # by normalised name
    host: str  # a commit or a version; empty if it has neither
    plug_ins: dict[str, str]  # the same, by name
    stamps: dict[str, Any]  # of the files and folders that these three were read from
    driver: str | None = None
    script: int = 0  # the mark of the main script's text
    app: str | None = None
    started_at: float = 0
    worked_at: float = 0
    worked: Sequence[str] = ()
    failed: Sequence[int] = ()  # the marks of the run's failures, for none of which it is a good state
    imported: Sequence[int] = ()  # the marks of its top-level modules
    release: str | None = None  # as the host stated it

    def removed_provider(self, module: str, installed: Collection[str]) -> str | None:
        """The distribution that then gave a top-level module, and is no longer among those `installed`."""
        found = (name for name, it in self.packages.items() if module in it.modules and name not in installed)
        return next(found, None)

    def replaces(self, older: "Snapshot") -> bool:
        """Whether it is as good a state for every failure."""
        did_as_much = {*older.worked} <= {*self.worked} and {*older.imported} <= {*self.imported}
        return self.app == older.app and did_as_much and {*self.failed} <= {*older.failed}


def last_good(
    settings: Settings, failures: Collection[object] = (), phase: str | None = None, modules: Collection[str] = ()
) -> Snapshot | None:
    """The newest earlier run of this host that had none of the `failures`, and came nearest to doing what now failed.

    A run that only started says little of generating, and one that never imported the `modules` nothing of them.
    """
    marks, imports = set(map(mark_of, failures)), set(map(mark_of, modules))

    def shortfall(it: Snapshot) -> tuple[bool, bool, int]:
        did_work = phase == "import" or not {"load", "generate"}.isdisjoint(it.worked)
        return phase in ("load", "generate") and phase not in it.worked, not did_work, len(imports - {*it.imported})

    earlier = _others(_folder_of_host(settings.home)).values()
    good = (it for it in earlier if settings.app in (None, it.app or settings.app) and marks.isdisjoint(it.failed))
    return min(good, key=shortfall, default=None)


def mark_of(value: object) -> int:
    """A text or a failure's place in a few bytes. Of a place only the last file counts, as callers and lines vary."""
    text = ascii(value)
    files = () if type(value) is str else re.findall(r"\w+[\\/]+\w+\.py\b", text)
    return crc32((files[-1] if files else text).encode())


def main_script() -> str | None:
    main = attributes(sys.modules.get("__main__"))
    script = main.get("__file__") or getattr(main.get("__loader__"), "path", None)  # The first is gone at exit.
    return script if type(script) is str and os.path.isfile(script) else None


class Recorder:
    """Keeps this run's snapshot up to date. The install is read once, since the run goes on with what it imported."""

    def __init__(self, outcomes: Outcomes) -> None:
        self._outcomes = outcomes
        self._noted: tuple[object, ...] = ()
        self._own: Snapshot | None = None

    def save(self, settings: Settings) -> None:
        outcomes = self._outcomes
        noted = len(outcomes.worked), len(outcomes.failed), outcomes.worked_at // REFRESH_S
        earlier, self._noted = self._noted, noted
        if noted == earlier or (earlier and self._own is None):
            return
        folder = _folder_of_host(settings.home)
        imported = [mark_of(name) for name in _top_level_modules()][:MAX_MODULES]  # before reading adds to them
        self._own = self._own or self._take(folder)
        if self._own is None or len(outcomes.failed) >= MAX_FAILURES:
            remove(folder / _OWN_FILE)
            return
        self._own = self._own._replace(
            app=settings.app,
            release=settings.release,
            worked_at=outcomes.worked_at,
            worked=sorted(outcomes.worked),
            failed=list(map(mark_of, list(outcomes.failed))),
            imported=imported,
            driver=self._own.driver or driver_in_use(),
        )
        with suppress(OSError):
            write_record(folder / _OWN_FILE, {"snapshot": self._own._asdict()})

    def _take(self, folder: Path) -> Snapshot | None:
        """The install's part of it. None if that changed while this process ran, and so is not what worked."""
        started_at, others = self._outcomes.started_at, _others(folder)
        if newest := next(iter(others.values()), None):
            _prune(others)
        else:
            _forget_hosts(folder.parent)
        if newest is None or newest.worked_at >= started_at or not _still_holds(newest.stamps):
            newest = _read_install(started_at, newest.packages if newest else {})
        script = mark_of(read_text(main_script() or ""))
        return newest and newest._replace(started_at=started_at, script=script, driver=None)


def _read_install(started_at: float, earlier: dict[str, Package]) -> Snapshot | None:
    from tensortriage.evidence.environment.versions import read_versions

    versions, packages = read_versions(), {}
    files = filter(None, (attributes(module).get("__file__") for module in _top_level_modules().values()))
    is_removed = any(re.search(r"-packages[\\/]", str(it)) and not os.path.exists(it) for it in files)
    if is_removed or versions.changed_at > started_at:
        return None
    for name, it in versions.distributions.items():
        is_known = name in earlier and earlier[name].version == it.version  # Listing its modules is the slow part.
        modules = earlier[name].modules if is_known else sorted(it.modules)
        packages[name] = Package(it.version, modules, it.url is not None, it.is_private)
    stamps = {path: stamp_of(path) for path in (*_package_folders(), *versions.sources)}
    return Snapshot(packages, versions.host, versions.plug_ins, stamps)


def _still_holds(stamps: dict[str, Any]) -> bool:
    """Adding or removing a distribution or a plug-in changes the folder that holds it."""
    is_same = all(stamp_of(path) == (stamp and tuple(stamp)) for path, stamp in stamps.items())
    return is_same and stamps.keys() >= set(_package_folders())


def _package_folders() -> list[str]:
    return [it for it in list(sys.path) if type(it) is str and it.endswith("-packages")]


def _top_level_modules() -> dict[str, object]:
    names = sys.stdlib_module_names
    return {name: it for name, it in sys.modules.copy().items() if "." not in name and name not in names}


def driver_in_use() -> str | None:
    """Only of a GPU that is in use, since waking one can take a second."""
    if "torch" not in sys.modules:
        return None
    from tensortriage.evidence.machine import backends, nvml

    return nvml.ask("SystemGetDriverVersion") if backends.started_backend() else None


def _folder_of_host(home: Path) -> Path:
    return home / "snapshots" / host_key()


def host_key() -> str:
    """A host is known by its Python and its main script, since it may fail before it has given its name."""
    script = main_script()
    program = [os.path.realpath(script)] if script else sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1][1:]
    if script and os.path.abspath(script).startswith((sys.prefix, sys.base_prefix)):
        program += [os.path.abspath(it) for it in sys.argv[1:] if re.fullmatch(_TARGET, it)][:1]
    python = ascii((os.path.realpath(sys.prefix), sys.version_info[:2]))
    return f"{crc32(python.encode()):08x}-{crc32(ascii(program).encode()):08x}"


def _others(folder: Path) -> dict[Path, Snapshot]:
    """The snapshots of other runs, newest first."""
    found = {path: it for path in list_folder(folder, ".json") if path.name != _OWN_FILE and (it := _read(path))}
    return dict(sorted(found.items(), key=lambda pair: -pair[1].worked_at))


def _read(path: Path) -> Snapshot | None:
    with suppress(AttributeError, KeyError, TypeError):
        found = Snapshot(**read_record(path)["snapshot"])
        packages = {name: Package(*it) for name, it in found.packages.items()}
        return found._replace(packages=packages)
    return None


def _prune(others: dict[Path, Snapshot]) -> None:
    """This run's own snapshot replaces none yet, since the run may still fail."""
    kept: dict[Path, Snapshot] = {}
    for path, snapshot in others.items():
        if len(kept) < MAX_SNAPSHOTS - 1 and not any(newer.replaces(snapshot) for newer in kept.values()):
            kept[path] = snapshot
        else:
            remove(path)


def _forget_hosts(folder: Path) -> None:
    """Make room for a new one. Scripts without a name go first: a web UI runs one for each of its extensions."""

    def worth(host: Path) -> tuple[bool, float]:
        newest = next(filter(None, map(_read, list_folder(host, ".json"))), None)
        return (newest.app is not None, newest.worked_at) if newest else (False, 0)

    hosts = list_folder(folder)
    for host in sorted(hosts, key=worth)[: -MAX_HOSTS // 2] if len(hosts) >= MAX_HOSTS else ():
        for path in list_folder(host):
            remove(path)
        with suppress(OSError):
            host.rmdir()
