"""What `action.yml` runs: answers the issue of a workflow's event, and keeps that one comment up to date.

It prints nothing from an issue, because a runner takes lines of its output for commands.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from http.client import HTTPException
from itertools import islice
from typing import IO, Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import click

from tensortriage.cli.own_fixes import fixes_option
from tensortriage_core.comments import comment_on
from tensortriage_core.fixes import Catalogue
from tensortriage_core.issue_lists import ListedIssue

MARK = "<!-- tensortriage -->\n"
AUTHOR = "github-actions[bot]"  # Anyone can write the mark, but only a workflow's token has this name.
WITHDRAWN = "The issue has changed, and this comment no longer applies.\n"
MAX_PAGES = 30  # of one list; a workflow's token may make 1,000 requests an hour
MAX_COMPARED = 1000
PAGE_SIZE = 100
_TIMEOUT_S = 60


@dataclass(frozen=True)
class _Repository:
    url: str
    token: str

    def ask(self, method: str, path: str, text: str | None = None) -> Any:
        headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
        headers |= {"User-Agent": "tensortriage", "X-GitHub-Api-Version": "2022-11-28"}
        data = None if text is None else json.dumps({"body": text}).encode()
        request = Request(f"{self.url}/{path}", data, headers, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        try:
            with urlopen(request, timeout=_TIMEOUT_S) as response:
                return json.load(response)
        except (HTTPException, OSError, ValueError) as error:
            is_refused = isinstance(error, HTTPError) and error.code in (401, 403, 404)
            advice = " Give the workflow `permissions: {issues: write}`, or wait if it is rate-limited." * is_refused
            raise click.ClickException(f"{method} {path} failed: {error}.{advice}") from None

    def listed(self, path: str, query: str = "") -> Iterator[dict[str, Any]]:
        for page in range(1, MAX_PAGES + 1):
            entries = self.ask("GET", f"{path}?{query}per_page={PAGE_SIZE}&page={page}")
            yield from entries
            if len(entries) < PAGE_SIZE:
                return


@click.command()
@click.option("--event", type=click.File("rb"), envvar="GITHUB_EVENT_PATH", required=True)
@click.option("--api", envvar="GITHUB_API_URL", required=True)
@click.option("--repository", "name", envvar="GITHUB_REPOSITORY", required=True)
@click.option("--token", envvar="GITHUB_TOKEN", required=True)
@fixes_option
def github_action(event: IO[bytes], api: str, name: str, token: str, catalogue: Catalogue) -> None:
    number = json.load(event).get("issue", {}).get("number")
    if not isinstance(number, int):
        raise click.ClickException("This event has no issue. Start the workflow with `on: issues`.")
    click.echo(_answer(_Repository(f"{api}/repos/{name}", token), number, catalogue))


def _answer(repository: _Repository, number: int, catalogue: Catalogue) -> str:
    current = repository.ask("GET", f"issues/{number}")  # It may have been edited again since the event.
    if current["state"] != "open" or current["locked"] or "pull_request" in current:
        return "This is no open issue, so it was left alone."
    listed = repository.listed("issues", "state=all&sort=created&direction=desc&")
    earlier = (_issue(it) for it in listed if "pull_request" not in it and it["number"] < number)
    markdown = comment_on(_issue(current), islice(earlier, MAX_COMPARED), catalogue).markdown
    own = next(filter(_is_own, repository.listed(f"issues/{number}/comments")), None)
    text = MARK + (markdown or WITHDRAWN)
    if own is None and markdown:
        repository.ask("POST", f"issues/{number}/comments", text)
        return "Commented."
    if own and own["body"].strip() != text.strip():
        repository.ask("PATCH", f"issues/comments/{own['id']}", text)
        return "Edited the comment."
    return "There is nothing new to say."


def _issue(entry: dict[str, Any]) -> ListedIssue:
    return ListedIssue(
        number=entry["number"],
        title=entry["title"],
        body=entry.get("body"),
        url=entry["html_url"],
        state=entry["state"].upper(),
        state_reason=(entry.get("state_reason") or "").upper() or None,
    )


def _is_own(comment: dict[str, Any]) -> bool:
    return (comment["user"] or {}).get("login") == AUTHOR and comment.get("body", "").startswith(MARK.strip())


if __name__ == "__main__":
    github_action()
