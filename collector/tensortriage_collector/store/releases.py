"""The order of a host's releases."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from packaging.version import Version

_DESCRIBED = re.compile(r"(.+)-(\d{1,9})-g[0-9a-f]{4,40}(?:-dirty)?")  # as `git describe` writes it
_BUILD = re.compile(r"[bvr]?(\d{1,6})")  # seven digits may be a short commit hash
_START = re.compile(
    r"(?<![^\W_v])(?P<year>20\d\d)(?P<mark>[-_.]?)(?P<month>0[1-9]|1[0-2])(?P=mark)(?P<day>[0-3]\d)(?![\da-f])"
    r"|(?P<dotted>\d{1,18}(?:\.\d{1,18})+)"
)
_STAGE = re.compile(r"[-_.]?([a-z]+)((?:[-_.]?\d[\d_.-]*)?)(?:[-_.+].*)?")
# What each word says of a release beside the plain version, in PEP 440's terms.
_STAGES = {
    **dict.fromkeys(("dev", "nightly", "snapshot", "canary", "next"), ".dev0"),
    **dict.fromkeys(("a", "alpha"), "a0"),
    **dict.fromkeys(("b", "beta"), "b0"),
    **dict.fromkeys(("rc", "pre", "preview"), "rc0"),
    **dict.fromkeys(("post", "hotfix", "patch"), ".post0"),
}
_FIRST_YEAR = 2000


class _Place(NamedTuple):
    """Where a release stands among those that are named in the same way."""

    scheme: str  # "build", "date" or "version"
    version: Version
    numbers: tuple[int, ...]  # of a pre-release or a patch, or the time of a date
    commits: int


def holds_fix(release: str, resolved_in: str, resolved_at: datetime, first_seen: Mapping[str, datetime]) -> bool:
    """Whether `release` is `resolved_in` or later. Names that cannot be compared go by when each first reported."""
    sent, fixed = _place_of(release), _place_of(resolved_in)
    if sent and fixed and sent.scheme == fixed.scheme:
        return sent >= fixed
    if release == resolved_in or release not in first_seen:
        return True
    return first_seen[release] > first_seen.get(resolved_in, resolved_at)


def in_order(releases: list[str]) -> list[str]:
    """Ascending within each way of naming them, then the other names in the order given."""
    places = {release: place for release in releases if (place := _place_of(release))}
    return sorted(places, key=places.__getitem__) + [release for release in releases if release not in places]


def _place_of(release: str) -> _Place | None:
    """A commit hash has none."""
    name, commits = release.rpartition("@")[2].lower(), 0
    if described := _DESCRIBED.fullmatch(name):
        name, commits = described[1], int(described[2])
    if build := _BUILD.fullmatch(name):
        return _Place("build", Version(build[1]), (), commits)
    start = _START.search(name)
    if start is None:
        return None
    base, rest = start["dotted"] or start.expand(r"\g<year>.\g<month>.\g<day>"), name[start.end() :].partition("+")[0]
    stage = _STAGE.fullmatch(rest)
    if stage and stage[1] in _STAGES:
        version, rest = Version(base + _STAGES[stage[1]]), stage[2]
    else:  # Any other word names a variant, such as "-portable" or "-cu121", or is a hash.
        version, rest = Version(base), "" if re.search("[a-su-y]", rest) else rest
    scheme = "date" if version.major >= _FIRST_YEAR else "version"
    return _Place(scheme, version, tuple(map(int, re.findall(r"\d{1,18}", rest))), commits)
