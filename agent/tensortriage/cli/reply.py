"""`tensortriage reply`: write the comment for an issue, offline."""

import json
from typing import IO

import click

from tensortriage.cli.own_fixes import fixes_option
from tensortriage_core.comments import comment_on
from tensortriage_core.decoding import blocks_of, decode
from tensortriage_core.fixes import Catalogue
from tensortriage_core.issue_lists import BadIssueList, entries_in, read_issue
from tensortriage_core.records import dump
from tensortriage_core.render import plain


@click.command()
@click.argument("file", metavar="ISSUES.json", type=click.File("rb"))
@click.option("--number", type=int, required=True, metavar="N", help="The issue to answer.")
@click.option("--json", "as_json", is_flag=True, help="Print the comment, the diagnosis and the duplicates as JSON.")
@fixes_option
def reply(file: IO[bytes], number: int, as_json: bool, catalogue: Catalogue) -> None:
    """Print a comment for one issue of a list, or nothing if there is nothing sure to say. Nothing is sent.

    \b
    gh issue list --state all --limit 1000 --json number,title,body,url,state,stateReason > issues.json
    """
    try:
        issues = [read_issue(entry, required=("number", "body")) for entry in entries_in(decode(blocks_of(file)))]
    except BadIssueList as error:
        raise click.ClickException(plain(str(error))) from None
    issue = next((issue for issue in reversed(issues) if issue.number == number), None)
    if issue is None:
        raise click.ClickException(
            f"Issue {number} is not among the {len(issues):,} in this list. "
            "gh lists only 30 open issues, unless it is given `--state all --limit 1000`."
        )
    comment = comment_on(issue, issues, catalogue)
    if as_json:
        answer = {"markdown": comment.markdown, "diagnosis": dump(comment.diagnosis), "duplicates": comment.duplicates}
        click.echo(json.dumps(answer))
    elif comment.markdown:
        click.echo(comment.markdown, nl=False)
