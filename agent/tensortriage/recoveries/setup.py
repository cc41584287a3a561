"""All that a recovery may name, as it was at one try, and the difference between two tries."""

import os
import re
import sys
from collections.abc import Collection
from typing import NamedTuple, cast

from tensortriage.evidence.environment.files import read_text
from tensortriage.evidence.environment.snapshot import driver_in_use, main_script, mark_of
from tensortriage.evidence.environment.versions import read_versions
from tensortriage.recoveries.launch import launch_of
from tensortriage.recoveries.work import Work
from tensortriage.settings import Settings
from tensortriage_core.allow_list.evidence import public_sampling
from tensortriage_core.evidence import Change, ChangeKind, Model, Sampling
from tensortriage_core.paths import UNNAMED_HOST
from tensortriage_core.wire import MAX_RECOVERY_CHANGES

ON_DISK = ("package", "plug-in", "host")

_UNKNOWN_IF_ABSENT = ("host", "driver", "model")
_STEERING_VARIABLES = re.compile(r"CUDA_|HF_|HIP_|HSA_|NCCL_|PYTORCH_|TORCH_|PATH$|PYTHONPATH$|\w+_PROXY$", re.I)


class Setup(NamedTuple):
    values: dict[str, dict[str, str]]  # by kind of change, then by name
    private: list[str]  # packages from a local path or a URL
    script: int  # the mark of the main script's text
    unnamed: int  # the mark of what else could matter, and is never named

    def changes_since(self, earlier: "Setup", near: Collection[str]) -> tuple[Change, ...]:
        """Those of what is `near` the failure come first, in that order."""
        found, private = [], {*self.private, *earlier.private}
        for kind, now in self.values.items():
            then = earlier.values.get(kind, {})
            for name in sorted(then.keys() & now.keys() if kind in _UNKNOWN_IF_ABSENT else then.keys() | now.keys()):
                before, after = then.get(name), now.get(name)
                if before != after and not (kind == "package" and name in private):
                    change = Change(kind=cast(ChangeKind, kind), name=name, before=before or None, after=after or None)
                    found.append(change)
        places = {name: place for place, name in enumerate(dict.fromkeys(near))}
        found.sort(key=lambda it: places.get(it.name, len(places) + (it.kind == "package")))
        return tuple(_one_for_the_host(found))[:MAX_RECOVERY_CHANGES]


def read_setup(work: Work, settings: Settings, sources: Collection[str]) -> Setup:
    """`sources` are the files that the failure passed through."""
    versions, launch, model = read_versions(), launch_of(sys.argv), work.model or Model()
    app, sampling = settings.app or UNNAMED_HOST, public_sampling(Sampling(settings=dict(work.settings)))
    values = {
        "option": launch.options,
        "setting": {name: str(value) for name, value in sampling.settings.items()},
        "model": _known(format=model.format, quant=model.quant),
        "driver": _known(nvidia=driver_in_use()),
        "host": _known(**{app: settings.release, f"{app} commit": versions.host}),
        "plug-in": versions.plug_ins,
        "package": {name: it.version for name, it in versions.distributions.items()},
    }
    variables = sorted(it for it in os.environ.items() if _STEERING_VARIABLES.match(it[0]))
    unnamed = [launch.rest, variables, model.name, versions.changed_at, [mark_of(read_text(it)) for it in sources]]
    private = [name for name, it in versions.distributions.items() if it.is_private]
    return Setup(values, private, mark_of(read_text(main_script() or "")), mark_of(ascii(unnamed)))


def _known(**values: str | None) -> dict[str, str]:
    return {name: value for name, value in values.items() if value}


def _one_for_the_host(changes: list[Change]) -> list[Change]:
    """Its commit stands in where its release has stayed the same."""
    host = min((it for it in changes if it.kind == "host"), key=lambda it: len(it.name), default=None)
    named = host and Change(kind="host", name=host.name.removesuffix(" commit"), before=host.before, after=host.after)
    return [named if named and it is host else it for it in changes if it.kind != "host" or it is host]
