"""Reads what `gh issue list --json number,title,body,url,createdAt` prints."""

import json
import re
from datetime import datetime, timezone

from pydantic import BaseModel, Field, ValidationError

from tensortriage_collector.errors import Invalid
from tensortriage_collector.store.checks import MAX_ID, checked_url
from tensortriage_core.event import Issue

COMMAND = "gh issue list --json number,title,body,url,createdAt"

_LIST_START = re.compile(r'\s*\[\s*\{\s*"')
_ISSUE_KEY = re.compile(r'"(title|body|createdAt)"\s*:')
_ISSUE_URL = re.compile(r'"url"\s*:\s*"https?://[^"\s]{1,300}/issues/[0-9]+"')
_SNIFFED = 1_000_000  # characters
_SPACE = re.compile(r"\s*")


class ListedIssue(BaseModel):
    url: str
    body: str | None
    created_at: datetime = Field(alias="createdAt")
    title: str | None = None
    number: int | None = Field(default=None, ge=0, le=MAX_ID)

    @property
    def issue(self) -> Issue:
        return Issue(checked_url(self.url), self.title, self.number)

    @property
    def time(self) -> datetime:
        return self.created_at if self.created_at.tzinfo else self.created_at.replace(tzinfo=timezone.utc)


def split_issue_list(text: str) -> list[object] | None:
    """The entries of an issue list, or None if the text is something else, such as a log in JSON lines.

    Lists that were appended to one file, and single issues as `gh issue view` prints them, are read too.
    """
    text = text.removeprefix("\ufeff")
    if text.strip() == "[]":
        return []
    if not _is_issue_list(text[:_SNIFFED]):
        return None
    entries: list[object] = []
    decoder, position = json.JSONDecoder(strict=False), 0
    while (position := _past_space(text, position)) < len(text):
        try:
            value, position = decoder.raw_decode(text, position)
        except (RecursionError, ValueError) as error:
            problem = f"This list of issues is cut off or has other text in it ({error})."
            raise Invalid(f"{problem} Save only the output of `{COMMAND}`.") from None
        entries += value if isinstance(value, list) else [value]
    return entries


def read_issue(entry: object) -> ListedIssue:
    try:
        return ListedIssue.model_validate(entry)
    except ValidationError as error:
        problem = error.errors()[0]
        field = f"`{problem['loc'][0]}`: " if problem["loc"] else ""
        raise Invalid(f"{field}{problem['msg']}. Save the output of `{COMMAND}`.") from None


def _is_issue_list(head: str) -> bool:
    """Read as a log, a list would silently become one report, so one that is incomplete or wrapped counts too."""
    names = set(_ISSUE_KEY.findall(head))
    if _LIST_START.match(head):
        return bool(names & {"body", "title"})
    return bool(names & {"body", "createdAt"}) and _ISSUE_URL.search(head) is not None


def _past_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position
