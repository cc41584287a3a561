"""A requirement, parsed, with who declares it."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from packaging.requirements import Requirement as Parsed
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tensortriage.evidence.environment.markers import holds
from tensortriage.evidence.environment.parties import Line, Party, is_for_authors, normalise
from tensortriage.runtime.guard import suppress

Markers = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Requirement:
    name: str
    specifier: SpecifierSet  # empty if any version will do
    by: Party
    file: str | None = None  # the requirement file; None in a distribution's metadata
    extras: frozenset[str] = frozenset()
    has_url: bool = False  # It is to be fetched from an address, so the name may mean something else on an index.
    is_optional: bool = False  # It belongs to an extra that nothing here asks for.

    def allows(self, version: str) -> bool:
        """A version that cannot be read is given the benefit of the doubt."""
        parsed = version_of(version)
        return parsed is None or self.specifier.contains(parsed, prereleases=True)


def next_series(version: Version) -> Version:
    """The first release that may, by custom, drop what this one has."""
    return Version(str(version.major + 1) if version.major else f"0.{version.minor + 1}")


def version_of(text: str) -> Version | None:
    with suppress(ValueError):
        return Version(text)
    return None


def requirement_of(line: Line, by: Party, asked: Collection[str] = (), markers: Markers = ()) -> Requirement | None:
    """None if the line is faulty, or meant for another platform. `asked` are the extras that others want of `by`."""
    with suppress(ValueError, KeyError):
        parsed = _parse(line.text)
        is_needed = any(_holds(line.text, extra, markers) for extra in ("", *asked))
        if is_needed or any(_holds(line.text, extra, markers) for extra in _extras_in(line.text)):
            extras, is_optional = frozenset(map(normalise, parsed.extras)), line.is_optional or not is_needed
            return Requirement(line.name, parsed.specifier, by, line.file, extras, bool(parsed.url), is_optional)
    return None


_parse = lru_cache(maxsize=8192)(Parsed)


@lru_cache(maxsize=8192)
def _holds(text: str, extra: str, markers: Markers) -> bool:
    marker = _parse(text).marker
    return marker is None or holds(marker, {**dict(markers), "extra": extra})


def _extras_in(text: str) -> list[str]:
    return [it for it in re.findall(r"""extra\s*==\s*["']([^"']+)""", text) if not is_for_authors(it)]
