"""`tensortriage import`."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import click

from tensortriage_collector.errors import Invalid, NotStored
from tensortriage_collector.ingest.pipeline import Ingest, Receipt
from tensortriage_collector.store.projects import Project, get_project
from tensortriage_core.decoding import blocks_of, decode
from tensortriage_core.issue_lists import BadIssueList, ListedIssue, entries_in, read_issue, sniff
from tensortriage_core.logs import LogTooLarge, NotText
from tensortriage_core.render import plain
from tensortriage_dashboard.commands.opening import opened
from tensortriage_dashboard.wording import plural

_STEPS_PER_FILE = 1000
_PROBLEMS = (BadIssueList, Invalid, LogTooLarge, NotText, NotStored)  # with one report, which do not stop the rest


@dataclass
class _Importer:
    ingest: Ingest
    project: Project
    reports: int = 0
    stored: int = 0
    known: int = 0
    without_failure: int = 0
    groups: set[int] = field(default_factory=set)
    remarks: list[str] = field(default_factory=list)
    has_failed: bool = False

    def add_file(self, file: str) -> Iterator[float]:
        """Yields the share of the file that is done."""
        try:
            listed, texts = sniff(_read(file))
            if listed is not None:
                yield from self._add_issues(file, entries_in(texts))
            elif not self._count(self.ingest.add_log(self.project, texts)):
                self.remarks.append(f"{file}: No failure found.")
        except _PROBLEMS as error:
            self._fail(file, str(error))
        yield 1

    def summary(self) -> str:
        parts = [f"Read {plural(self.reports, 'report')}: {plural(self.stored, 'new event')}"]
        if self.groups:
            parts[0] += f" in {plural(len(self.groups), 'group')}"
        if self.known:
            parts.append(f"{plural(self.known, 'event')} already stored")
        if self.without_failure:
            parts.append(f"{plural(self.without_failure, 'report')} without a failure")
        return f"{', '.join(parts)}."

    def _add_issues(self, file: str, entries: list[object]) -> Iterator[float]:
        places: dict[str, list[int]] = defaultdict(list)  # a field that is missing from every entry is said once
        for place, entry in enumerate(entries, 1):
            try:
                self._add_issue(read_issue(entry, required=("url", "body", "createdAt")))
            except _PROBLEMS as error:
                places[str(error)].append(place)
            yield place / len(entries)
        for problem, (first, *others) in places.items():
            self._fail(f"{file}, entry {first}" + (f" and {len(others):,} more" if others else ""), problem)

    def _add_issue(self, listed: ListedIssue) -> None:
        for text in listed.texts:
            if receipts := self.ingest.add_log(self.project, text, issue=listed.issue, time=listed.time):
                break
        self._count(receipts)

    def _count(self, receipts: list[Receipt]) -> bool:
        new = [receipt for receipt in receipts if not receipt.duplicate]
        self.reports += 1
        self.stored += len(new)
        self.known += len(receipts) - len(new)
        self.without_failure += not receipts
        self.groups.update(receipt.group_id for receipt in new)
        return bool(receipts)

    def _fail(self, where: str, problem: str) -> None:
        self.remarks.append(f"{where}: {problem}")
        self.has_failed = True


@click.command("import")
@click.option("--project", "project_id", type=int, required=True, metavar="ID", help="The project to store them in.")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
def import_logs(project_id: int, files: Sequence[str]) -> None:
    """Store logs, or a list of GitHub issues. FILE may be - for standard input.

    \b
    gh issue list --state all --limit 1000 --json number,title,body,url,createdAt > issues.json

    What was imported before is not stored again. If some input cannot be read, the rest is stored and the exit
    status is 1.
    """
    with opened() as (settings, store):
        with store.reading() as connection:
            importer = _Importer(Ingest(settings, store), get_project(connection, project_id))
        with click.progressbar(length=len(files) * _STEPS_PER_FILE, label="Importing", file=sys.stderr) as bar:
            for place, file in enumerate(files):
                for share in importer.add_file(file):
                    bar.update(round((place + share) * _STEPS_PER_FILE) - bar.pos)
    for remark in importer.remarks:
        click.echo(plain(remark), err=True)
    click.echo(importer.summary())
    if importer.has_failed:
        sys.exit(1)


def _read(file: str) -> Iterator[str]:
    try:
        with click.open_file(file, "rb") as stream:
            texts = decode(blocks_of(stream))
            if (first := next(texts, None)) is None:
                raise Invalid("This file is empty. The command that wrote it may have failed.")
            yield first
            yield from texts
    except OSError as error:
        raise Invalid(f"This file cannot be read: {error.strerror}.") from None
