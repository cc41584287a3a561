"""Stores a log that a maintainer pasted, dropped or posted."""

from dataclasses import dataclass
from typing import IO

from flask import request
from werkzeug.exceptions import UnprocessableEntity

from tensortriage_collector.ingest.pipeline import Receipt
from tensortriage_core.issue_lists import sniff
from tensortriage_core.logs import log_texts
from tensortriage_dashboard.access import current_project
from tensortriage_dashboard.context import services


@dataclass(frozen=True, slots=True)
class Upload:
    """A file's bytes, which wait on disk until they are read."""

    stream: IO[bytes]


def attached_file() -> Upload | None:
    files = [file for _, file in request.files.items(multi=True) if file]
    if len(files) > 1:
        raise UnprocessableEntity(f"These are {len(files)} files. Send one at a time, or use `tensortriage import`.")
    return Upload(files[0].stream) if files else None


def store_log(log: Upload | str) -> list[Receipt]:
    """Its failures, the primary one first. There is at least one."""
    project = current_project()
    listed, texts = sniff(log_texts(log.stream) if isinstance(log, Upload) else iter([log]))
    if (listed or 0) > 1:
        raise UnprocessableEntity(
            f"This is a list of issues, not one log. Store it with `tensortriage import --project {project.id} FILE`."
        )
    receipts = services().ingest.add_log(project, texts)
    if not receipts:
        raise UnprocessableEntity(
            "This log holds no failure. Include the traceback and the error line under it, "
            "or the lines printed just before the process died."
        )
    return receipts
