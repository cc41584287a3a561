"""Words a cure as a fix, for a maintainer to read, edit and approve."""

from dataclasses import replace

from tensortriage_collector.queries.fleet.findings import RETRY, Cure
from tensortriage_dashboard.wording import plural


def draft_of(cure: Cure) -> str:
    """Senders chose the names and versions, so those stand in code spans."""
    in_vain = f", and {cure.in_vain:,} tried it in vain" if cure.in_vain else ""
    return f"{_step(cure)}\n\nThis was followed by success on {plural(cure.installs, 'install')}{in_vain}."


def _step(cure: Cure) -> str:
    quoted = replace(cure, name=f"`{cure.name}`", after=f"`{cure.after}`")
    subject = f"the launch option `--{cure.name}`" if cure.kind == "option" else quoted.subject
    if cure.kind == RETRY:
        return "Try again. This failure often goes away by itself."
    if cure.direction == "any":
        return f"Change {subject}. Most installs went to {quoted.after}."
    if cure.after is None:
        return f"{'Remove' if cure.before else 'Add'} {subject}."
    if cure.after == "true" and cure.kind == "option":
        return f"Start the program with `--{cure.name}`."
    if cure.kind in ("option", "setting", "model"):
        return f"Set {subject} to {quoted.target}."
    if cure.kind == "package" and " " not in cure.name + cure.after and not cure.name.startswith("-"):
        return f"Install {subject} {quoted.target}: `pip install {cure.name}=={cure.after}`"
    return f"Use version {quoted.target} of {subject}."
