"""Carries out a remedy: plan, try each plan in turn, and keep the first that passes the check."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tensortriage.evidence.environment.absent import distribution_names
from tensortriage.remedies import swap
from tensortriage.remedies.checks import imports_of, is_mentioned, neighbours, problems_with
from tensortriage.remedies.installer import installer_for
from tensortriage.remedies.journal import Journal, Record
from tensortriage.remedies.plans import Plan, Planner
from tensortriage.remedies.remedy import Option, Package, Refusal, Remedy, Trial
from tensortriage.remedies.replacement import replace_packages
from tensortriage.remedies.requests import obstacle, requests_for
from tensortriage.remedies.target import Target, declared

OWN_PACKAGES = ("click", "packaging", "tomli")  # Without these, `tensortriage fix --undo` would not start.


class Repair:
    def __init__(self, remedy: Remedy, journal: Journal, say: Callable[[str], None]) -> None:
        """Changes nothing. Raises `Refusal` unless there is a plan."""
        if not (os.path.isfile(remedy.interpreter.executable) and os.path.isdir(remedy.site)):
            raise Refusal(f"The Python of this failure, {remedy.interpreter.executable}, is no longer there.")
        self.target, self._journal, self._say = Target(remedy), journal, say
        self.in_vain: list[Plan] = []  # installed, and taken back since the failure stayed
        requests = [it for option in remedy.options for it in requests_for(option, self.target)]
        if requests and all(obstacles := [obstacle(it, self.target) for it in requests]):
            raise Refusal(obstacles[0])
        self._trials = [*remedy.imports, *filter(None, [remedy.missing])]
        self.failing = problems_with(self._trials, self.target) if self._trials else {}
        if self._trials and not self.failing:
            raise Refusal(
                "This failure does not show in a fresh process, so a change could not be checked. "
                "If the install has been mended since, run the program again."
            )
        self.installer = installer_for(remedy.interpreter)
        self.plans = Planner(self.target, self.installer).plans([*_all_absent(self.target), *remedy.options])

    def carry_out(self) -> Plan | None:
        """The plan that was kept. With None, the install is as it was."""
        nearby = neighbours({name: None for plan in self.plans for name in plan.versions}, self.target)
        self._say("Noting what works now...")
        failing = problems_with(nearby, self.target)
        working = [it for it in nearby if it not in failing]
        for number, plan in enumerate(self.plans, 1):
            self._say(f"Trying plan {number}...")
            try:
                with self._installed(plan):
                    self._check(plan, working)
                return plan
            except Refusal as refusal:
                self._say(f"Plan {number} was taken back. {refusal}")
        return None

    @contextmanager
    def _installed(self, plan: Plan) -> Iterator[None]:
        """Whatever ends the block early, Ctrl-C too, takes the plan back."""
        record = self._journal.begin(self.target.remedy.site, plan.versions)
        try:
            self.installer.stage(plan.versions, plan.may_build, stage := record.folder / "new")
            self._tell_way_back(plan, record)
            replace_packages(plan, self.target, stage, record.folder)
            shutil.rmtree(stage, ignore_errors=True)
            yield
        except (Refusal, OSError) as error:
            swap.restore(record.folder)
            record.discard()
            raise Refusal(str(error)) from error
        except BaseException:
            swap.restore(record.folder)  # The record stays, or an `--undo` would now take back the fix before this.
            raise
        self._journal.finish(record)

    def _tell_way_back(self, plan: Plan, record: Record) -> None:
        if any(name in OWN_PACKAGES for name in plan.versions):
            python = self.target.remedy.interpreter
            command = python.line(python.run(str(record.folder / "undo.py")))
            self._say(f"If this is cut short and tensortriage no longer starts, run:\n  {command}")

    def _check(self, plan: Plan, working: Sequence[Trial]) -> None:
        remedy, after = self.target.remedy, Target(self.target.remedy)
        if broken := self._newly_unmet(plan, after):
            raise Refusal(f"It would leave this unmet: {broken}.")
        trials, mention = self._trials, remedy.mention
        if mention and mention.package in plan.versions and not is_mentioned(mention):
            trials = [it for it in trials if it != remedy.missing]
        for trial, problem in problems_with([*trials, *working], after).items():
            verb = "still fails" if trial in self.failing else "would fail"
            self.in_vain += [plan] if trial in self.failing else []
            raise Refusal(f"`{trial}` {verb}: {problem.splitlines()[0][:200]}")

    def _newly_unmet(self, plan: Plan, after: Target) -> str:
        """A new release can give an extra, which something asks for, requirements that the resolver never saw."""
        before = self.target.install
        known = {
            (it.by.name, it.name)
            for party in before.parties
            for it in before.requirements_of(party)
            if not before.is_met(it)
        }
        moved = filter(None, map(after.install.distributions.get, plan.versions))
        needed = [it for party in moved for it in after.install.requirements_of(party) if not it.is_optional]
        unmet = [it for it in needed if not after.install.is_met(it) and (it.by.name, it.name) not in known]
        return declared(unmet) if unmet else ""


def _all_absent(target: Target) -> Iterator[Option]:
    """A project whose requirements were never installed would otherwise fail once for each that it imports."""
    install, first = target.install, target.remedy.options[0]
    package = first.packages[0]
    project = next((it for it in (install.host, *install.plug_ins) if it and it.name == package.by), None)
    if first.kind == "meet" and project and install.version(package.name) is None:
        absent = [
            it.name for it in install.requirements_of(project) if not (it.is_optional or install.version(it.name))
        ]
        if others := [it for it in dict.fromkeys(absent) if it != package.name and not target.why_fixed(it)]:
            modules = {it.module.partition(".")[0] for it in imports_of([project])}
            names = {name for it in modules if not install.providers(it) for name in distribution_names(it)}
            if imported := [Package(it, by=project.name) for it in others if it in names]:
                yield Option("meet", tuple(dict.fromkeys((*first.packages, *imported))))
