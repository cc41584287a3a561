"""`tensortriage fix`."""

import sys
from collections.abc import Sequence

import click

from tensortriage.cli.options import find_entry
from tensortriage.outbox.history import Entry, History
from tensortriage.recoveries.fixing import Trial, report_remedy
from tensortriage.remedies.journal import Journal, open_journal
from tensortriage.remedies.plans import Plan
from tensortriage.remedies.remedy import Refusal, Remedy
from tensortriage.remedies.repair import Repair
from tensortriage.settings import home_folder, settings_from
from tensortriage_core.records import load
from tensortriage_core.render import plain
from tensortriage_core.signature import title_for


@click.command()
@click.argument("event_id", metavar="[ID]", required=False)
@click.option("--yes", "-y", is_flag=True, help="Carry out the plan without asking.")
@click.option("--undo", is_flag=True, help="Take back the last fix.")
def fix(event_id: str | None, yes: bool, undo: bool) -> None:
    """Mend the install behind an event, by default the newest. The start of an ID is enough.

    It shows its plan and asks first. It exits 0 if the install was changed as planned, and 1 if it was not.
    """
    try:
        with open_journal(home_folder()) as journal:
            if undo:
                _undo(journal)
            else:
                _fix(_behind(find_entry(home_folder(), event_id)), journal, yes)
    except Refusal as refusal:
        _say(f"{refusal}\nNothing was changed.")
        sys.exit(1)
    except OSError as error:
        raise click.ClickException(str(error)) from error


def _behind(entry: Entry) -> Entry:
    """A node that is missing because its plug-in failed to load is mended by mending that."""
    missing = entry.event.evidence.missing_node
    return (missing and missing.event and History(home_folder()).get(missing.event)) or entry


def _fix(entry: Entry, journal: Journal, yes: bool) -> None:
    if (last := journal.last()) and not last.read().get("is_finished"):
        if last.has_changed_files:
            raise Refusal("The last fix was cut short. Take it back first, with `tensortriage fix --undo`.")
        last.discard()
    _say(f"Event {entry.event.id[:8]}: {title_for(entry.event)}")
    remedy = load(Remedy, entry.remedy)
    try:
        if remedy is None or not remedy.options:
            raise Refusal(_why_no_remedy(entry))
        _repair(Repair(remedy, journal, _say), yes, entry)
    except Refusal as refusal:
        if remedy is None or not remedy.git_commands:
            raise
        heading = "A git checkout is never changed for you. You could try:"
        raise Refusal("\n  ".join([f"{refusal}\n{heading}", *remedy.git_commands])) from None


def _repair(repair: Repair, yes: bool, entry: Entry) -> None:
    _show(repair)
    if not yes and not (sys.stdin and sys.stdin.isatty()):
        _stop("There is no terminal to ask at. Add --yes to carry this out.")
    if not yes and not click.confirm("Go ahead?"):
        _stop("You said no.")
    kept = repair.carry_out()
    trials: list[Trial] = [(it.versions, False) for it in repair.in_vain]
    trials += [(kept.versions, True if repair.failing else None)] if kept else []
    report_remedy(settings_from({}), entry.event.id, trials)
    if kept is None:
        raise Refusal("No plan passed the check.")
    outcome = "The check passes now" if repair.failing else "The failure itself could not be checked"
    _say(f"Installed {', '.join(f'{name} {it}' for name, it in kept.versions.items())}. {outcome}.")
    _say("Start the program again. `tensortriage fix --undo` takes this back.")


def _stop(reason: str) -> None:
    _say(f"{reason} Nothing was changed.")
    sys.exit(1)


def _show(repair: Repair) -> None:
    _say(f"Python: {repair.target.remedy.interpreter.executable} (with {repair.installer.name})")
    for number, plan in enumerate(repair.plans, 1):
        if number == 2:
            _say("\nIf that fails the check, it is taken back, and these are tried in turn.")
        _say(f"\nPlan {number}. {plan.request.reason}{', building from source' if plan.may_build else ''}.")
        _say("\n".join(_changes(plan, repair)))
    checked = next(iter(repair.failing), None)
    _say(f"\nThe check: `{checked}`, in a fresh process." if checked else "\nOnly the imports can be checked.")


def _changes(plan: Plan, repair: Repair) -> Sequence[str]:
    installed = repair.target.install.version
    return [f"  {name} {installed(name) or '(absent)'} -> {version}" for name, version in plan.versions.items()]


def _why_no_remedy(entry: Entry) -> str:
    lines = ["There is no safe remedy: nothing that was recorded shows that a change of packages would mend this."]
    for diagnosis in entry.local_diagnoses[:1]:
        lines += [diagnosis.summary, *(f"  - {it}" for it in diagnosis.steps)]
    return "\n".join(lines)


def _undo(journal: Journal) -> None:
    if (last := journal.last()) is None:
        raise Refusal("There is no fix to undo.")
    fix, had_changed = last.read(), last.has_changed_files
    last.undo()
    if had_changed:
        _say(f"Took back the change to {', '.join(fix['versions'])} in {fix['site']}.")
    else:
        _say("The last fix was cut short, and the install is as it was before it.")


def _say(text: str) -> None:
    """Names and errors come from files that others wrote, and must not drive the terminal."""
    click.echo(plain(text))
