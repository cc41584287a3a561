"""Turns an option into what the resolver is asked for, going by the disk as it is now."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from packaging.version import Version

from tensortriage.evidence.environment.requirements import Requirement, next_series, version_of
from tensortriage.remedies.remedy import Option, Package
from tensortriage.remedies.target import Target, declared

_TORCH_INDEX = "https://download.pytorch.org/whl/"


@dataclass(frozen=True)
class Request:
    option: Option
    reason: str
    specifiers: dict[str, str]  # by name
    extras: dict[str, frozenset[str]] = field(default_factory=dict)

    @property
    def arguments(self) -> list[str]:
        extras = {name: f"[{','.join(sorted(it))}]" for name, it in self.extras.items() if it}
        return [f"{name}{extras.get(name, '')}{specifier}" for name, specifier in self.specifiers.items()]


def requests_for(option: Option, target: Target) -> list[Request]:
    """The best first. None if what the option would mend is no longer so."""
    if option.kind in ("meet", "refit"):
        return list(_for_unmet(option, target))
    if option.kind == "restore":
        moved = [it for it in option.packages if it.before and target.install.version(it.name) != it.before]
        specifiers = {it.name: f"=={it.before}" for it in moved}
        return [Request(option, "Go back to what last worked", specifiers)] if moved else []
    name = option.packages[0].name
    if (version := version_of(target.install.version(name) or "")) is None:
        return []
    reason, specifier = {
        "reinstall": (f"Install {name} afresh", f"=={version}"),
        "upgrade": (f"Upgrade {name}", f">{version.public}"),
        "downgrade": (f"Go back to an older {name}", f"<{version.major}.{version.minor}"),
    }[option.kind]
    return [Request(option, reason, {name: specifier})]


def _for_unmet(option: Option, target: Target) -> Iterator[Request]:
    unmet = [it for package in option.packages for it in _unmet(package, target)]
    if not unmet:
        return
    if option.kind == "refit":
        by, name = unmet[0].by.name, unmet[0].name
        installed = {by: target.install.version(by), name: target.install.version(name)}
        if all(installed.values()):
            specifiers = {by: f"!={installed[by]}", name: f"=={installed[name]}"}
            yield Request(option, f"Change {by} to a release that accepts {name} {installed[name]}", specifiers)
        return
    newest = Request(option, f"Meet what is declared: {declared(unmet)}", {}, {it.name: it.extras for it in unmet})
    for it in unmet:
        newest.specifiers[it.name] = ",".join(filter(None, (newest.specifiers.get(it.name), str(it.specifier))))
    # The declarer was written against the series of its lower bound, and a later one may have dropped what it uses.
    ceilings = {it.name: f",<{next_series(floor)}" for it in unmet if (floor := _floor(it))}
    near = replace(newest, specifiers={name: it + ceilings.get(name, "") for name, it in newest.specifiers.items()})
    is_absent = any(target.install.version(it.name) is None for it in unmet)
    yield from [newest] if not ceilings else [newest, near] if is_absent else [near, newest]


def _unmet(package: Package, target: Target) -> list[Requirement]:
    requirements = target.install.requirements_on(package.name)
    version = target.install.version(package.name)
    return [it for it in requirements if it.by.name == package.by and (version is None or not it.allows(version))]


def _floor(requirement: Requirement) -> Version | None:
    return max(
        filter(None, (version_of(it.version) for it in requirement.specifier if ">" in it.operator)), default=None
    )


def obstacle(request: Request, target: Target) -> str | None:
    """Why a request may not be carried out, as far as the disk can tell."""
    moving = [name for name, it in request.specifiers.items() if it != f"=={target.install.version(name)}"]
    for name in moving or request.specifiers:
        if opposed := target.opposed(name, request.specifiers[name], moving):
            wish = declared([it for package in request.option.packages for it in _unmet(package, target)])
            user = request.option.packages[0].by or "the code that failed"
            wish = wish or f"{user} seems to need {name}{request.specifiers[name]}"
            return (
                f"No version of {name} suits everything here: {wish}, but {declared(opposed)}. "
                "Update or remove one of them, or give it an environment of its own."
            )
        if reason := target.why_fixed(name):
            found = target.install.distributions.get(name)
            is_from_index = not (found.url if found else any(it.has_url for it in target.install.requirements_on(name)))
            return by_hand(reason, request, target) if is_from_index else f"{reason}. Install it from where it came."
    if target.remedy.interpreter.is_system:
        return by_hand("This is a system Python, which other programs rely on", request, target)
    return None


def by_hand(reason: str, request: Request, target: Target) -> str:
    return f"{reason}. To make the change yourself, run:\n  {command_for(request, target, 'torch' in reason)}"


def command_for(request: Request, target: Target, changes_torch: bool = False) -> str:
    options = ["--force-reinstall", "--no-deps"] if request.option.kind == "reinstall" else []
    build = re.search(r"\+(cpu|xpu|cu\d+|rocm[\d.]+)$", target.install.version("torch") or "")
    options += ["--extra-index-url", _TORCH_INDEX + build[1]] if build and changes_torch else []
    interpreter = target.remedy.interpreter
    return interpreter.line(interpreter.pip("install", *options, *request.arguments))
