"""Stores a log that a maintainer pasted, dropped or posted."""

from flask import request
from werkzeug.exceptions import UnprocessableEntity

from tensortriage_collector.ingest.issue_lists import split_issue_list
from tensortriage_collector.ingest.log_uploads import read_upload
from tensortriage_collector.ingest.pipeline import Receipt
from tensortriage_core.logs.cleaning import decode
from tensortriage_dashboard.access import current_project
from tensortriage_dashboard.context import services


def attached_file() -> bytes | None:
    files = [file for _, file in request.files.items(multi=True) if file]
    if len(files) > 1:
        raise UnprocessableEntity(f"These are {len(files)} files. Send one at a time, or use `tensortriage import`.")
    return read_upload(files[0].stream) if files else None


def store_log(data: bytes | str) -> list[Receipt]:
    """Its failures, the primary one first. There is at least one."""
    project, text = current_project(), decode(data) if isinstance(data, bytes) else data
    if len(split_issue_list(text) or ()) > 1:
        raise UnprocessableEntity(
            f"This is a list of issues, not one log. Store it with `tensortriage import --project {project.id} FILE`."
        )
    receipts = services().ingest.add_log(project, text)
    if not receipts:
        raise UnprocessableEntity(
            "This log holds no failure. Include the traceback and the error line under it, "
            "or the lines printed just before the process died."
        )
    return receipts
