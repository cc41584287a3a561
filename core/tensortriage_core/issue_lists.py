"""Reads what `gh issue list --json` prints."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain

from tensortriage_core.decoding import HEAD_CHARS, head_of
from tensortriage_core.event import Issue
from tensortriage_core.records import load

COMMAND = "gh issue list --json number,title,body,url,createdAt"
MAX_LIST_CHARS = 200_000_000  # about 20,000 issues

_LIST_START = re.compile(r'\s*\[\s*\{\s*"')
_ISSUE_KEY = re.compile(r'"(title|body|createdAt)"\s*:')
_ISSUE_URL = re.compile(r'"url"\s*:\s*"https?://[^"\s]{1,300}/issues/[0-9]+"')
_WEB_ADDRESS = re.compile(r"https?://[^\s/]\S{0,490}", re.IGNORECASE)
_SPACE = re.compile(r"\s*")
_MAX_NUMBER = 2**31 - 1


class BadIssueList(ValueError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem} Save only the output of `{COMMAND}`.")


@dataclass(frozen=True, slots=True)
class ListedIssue:
    number: int | None = None
    title: str | None = None
    body: str | None = None
    url: str | None = None
    time: datetime | None = None
    state: str | None = None  # "OPEN" or "CLOSED"
    state_reason: str | None = None  # "COMPLETED", "NOT_PLANNED" or "DUPLICATE", if it is closed

    @property
    def issue(self) -> Issue | None:
        return Issue(self.url, self.title, self.number) if self.url else None

    @property
    def texts(self) -> tuple[str, str]:
        """What to read for a failure, in order. When the log is only a picture, the title often holds the error."""
        return self.body or "", f"{self.title or ''}\n\n{self.body or ''}"


def sniff(texts: Iterator[str]) -> tuple[int | None, Iterator[str]]:
    """How many issues the start of a file lists, and all of its text again. None for a log, also in JSON lines."""
    head, texts = head_of(texts)
    start = head.removeprefix("\ufeff")[:HEAD_CHARS]
    names = Counter(_ISSUE_KEY.findall(start))
    return max(names.values(), default=0) if _is_issue_list(start, set(names)) else None, chain([head], texts)


def entries_in(texts: Iterator[str]) -> list[object]:
    """Lists that were appended to one file, and single issues as `gh issue view` prints them, are read too."""
    text = "".join(_within_limit(texts)).removeprefix("\ufeff")
    entries: list[object] = []
    decoder, position = json.JSONDecoder(strict=False), 0
    while (position := _past_space(text, position)) < len(text):
        try:
            value, position = decoder.raw_decode(text, position)
        except (RecursionError, ValueError) as error:
            raise BadIssueList(f"This list of issues is cut off or has other text in it ({error}).") from None
        entries += value if isinstance(value, list) else [value]
    return entries


def read_issue(entry: object, required: Collection[str]) -> ListedIssue:
    if not isinstance(entry, dict):
        raise BadIssueList("This is not an issue.")
    number, url = entry.get("number"), _text(entry.get("url"))
    values = {
        "number": number if type(number) is int and 0 <= number <= _MAX_NUMBER else None,
        "title": _text(entry.get("title")),
        "body": _text(entry.get("body")),
        "url": url.strip() if url and _WEB_ADDRESS.fullmatch(url.strip()) else None,
        "createdAt": load(datetime, entry.get("createdAt")),
    }
    for name, value in values.items():
        is_given = entry.get(name) is not None or (name == "body" and name in entry)
        if name in required and not is_given:
            raise BadIssueList(f"`{name}` is missing.")
        if value is None and entry.get(name) is not None:
            raise BadIssueList(f"`{name}` holds a value that gh does not write.")
    states = ((_text(entry.get(name)) or "").upper() or None for name in ("state", "stateReason"))
    return ListedIssue(*values.values(), *states)  # type: ignore[arg-type]


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _within_limit(texts: Iterator[str]) -> Iterator[str]:
    size = 0
    for text in texts:
        size += len(text)
        if size > MAX_LIST_CHARS:
            raise BadIssueList(f"This list is over the limit of {MAX_LIST_CHARS // 10**6} MB. Use a lower `--limit`.")
        yield text


def _is_issue_list(head: str, names: set[str]) -> bool:
    """Read as a log, a list would silently become one report, so one that is incomplete or wrapped counts too."""
    if _LIST_START.match(head):
        return bool(names & {"body", "title"})
    return head.strip() == "[]" or (bool(names & {"body", "createdAt"}) and _ISSUE_URL.search(head) is not None)


def _past_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position
