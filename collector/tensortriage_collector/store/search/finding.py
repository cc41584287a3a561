"""Turns what a maintainer typed or pasted into the groups that it means."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    bindparam,
    cast,
    column,
    func,
    intersect,
    literal_column,
    select,
    table,
)
from sqlalchemy.dialects.postgresql import TSQUERY

from tensortriage_collector.errors import Invalid
from tensortriage_collector.store.schema import facts, group_keys, group_words, groups
from tensortriage_collector.store.search.words import words_in
from tensortriage_core.event import MESSAGE, Event, ExceptionInfo
from tensortriage_core.gpus import identify_gpu
from tensortriage_core.logs import read_log
from tensortriage_core.records import clip_text
from tensortriage_core.scrub import scrub_text
from tensortriage_core.signature import signed_exception
from tensortriage_core.signature.messages import sentence_of
from tensortriage_core.signature.stackless import own_keys

MAX_SEARCH = 200_000
MAX_SHORT_SEARCH = 300  # what a page's address holds

_MAX_WORDS = 40  # of more, the longest are asked for
_MIN_PREFIX_BYTES = 3
_MIN_MESSAGE_WORDS = 4  # fewer are keywords, in which a number is meant
_GROUP_NUMBERS = re.compile(r"(?:#[0-9]{1,9}\s*)+")
_EVENT_ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_ERROR = re.compile(r"\b([A-Z]\w{0,60}(?:Error|Exception)): ")
_MASK = re.compile(r"(?<![^\W_])N(?![^\W_])|<\w+>")
_QUOTED = re.compile(r"""(?<!\w)(['"]).*?\1""")
_INDEX = table("word_index", column("rowid"), column("word_index"))


def find_groups(connection: Connection, project_id: int, text: str) -> list[int]:
    """The ids of the groups that `text` finds. A merged group counts as the one that shows it."""
    for query in _queries(connection, project_id, _checked(text)):
        if found := sorted(set(connection.scalars(query))):
            return found
    return []


def shortened(connection: Connection, project_id: int, text: str) -> str:
    """One short line that stands for a pasted text: its group's number, or else its error."""
    text = _checked(text)
    if len(text) <= MAX_SHORT_SEARCH and "\n" not in text:
        return text
    if event := _traceback_in(text):
        for query in _by_signature(connection, project_id, event):
            if group_id := connection.scalar(query):
                return f"#{group_id}"
    error = _error_in(text)
    line = " ".join((error.message if error.type == MESSAGE else f"{error.type}: {error.message}").split())
    return line if len(line) <= MAX_SHORT_SEARCH else line[:MAX_SHORT_SEARCH].rsplit(" ", 1)[0]


def _checked(text: str) -> str:
    if len(text) > MAX_SEARCH:
        raise Invalid(
            f"A search can have {MAX_SEARCH:,} characters, and this has {len(text):,}. Keep the traceback alone."
        )
    return clip_text(text, MAX_SEARCH).strip().lstrip("\ufeff")


def _queries(connection: Connection, project_id: int, text: str) -> Iterator[Select[int]]:
    """From the strictest to the loosest."""
    roots = _roots(connection, project_id)
    if _GROUP_NUMBERS.fullmatch(text):
        yield roots.where(groups.c.id.in_([int(number) for number in text.split("#")[1:]]))
        return
    if _EVENT_ID.fullmatch(text):
        its = facts.c.project_id == project_id, facts.c.event_id == text.replace("-", "").lower()
        yield roots.where(groups.c.id.in_(select(facts.c.group_id).where(*its)))
    if event := _traceback_in(text):
        yield from _by_signature(connection, project_id, event)
    for words in filter(None, dict.fromkeys(tuple(words_in(reading)) for reading in _readings(text))):
        yield _holding(connection, project_id, sorted(words, key=len)[-_MAX_WORDS:])


def _roots(connection: Connection, project_id: int) -> Select[int]:
    # The `+ 0` keeps SQLite on the few groups that are found, and off the index of all the project's groups. It would
    # hide their number from PostgreSQL, which would then try each word on each group.
    project = groups.c.project_id + 0 if connection.dialect.name == "sqlite" else groups.c.project_id
    return select(func.coalesce(groups.c.root_id, groups.c.id)).where(project == project_id)


@lru_cache(maxsize=8)  # the parts of one page search for the same text
def _failure_in(text: str) -> Event | None:
    return next(iter(read_log(text)), None) if "\n" in text or 'File "' in text else None


def _traceback_in(text: str) -> Event | None:
    """An error without its stack means every group that has said it, and not only the one that has no stack either."""
    event = _failure_in(text)
    return event if event and any(error.frames for error in event.exceptions) else None


def _by_signature(connection: Connection, project_id: int, event: Event) -> Iterator[Select[int]]:
    for key in own_keys(event.signature) if event.signature else ():
        keyed = select(group_keys.c.group_id).where(group_keys.c.project_id == project_id, group_keys.c.key == key)
        yield _roots(connection, project_id).where(groups.c.id.in_(keyed))


def _error_in(text: str) -> ExceptionInfo:
    if event := _failure_in(text):
        error = signed_exception(event)
        return error if error.type in text else replace(error, type=MESSAGE)  # The reader may have supplied one.
    if named := _ERROR.search(text):
        return ExceptionInfo(named[1], scrub_text(clip_text(text[named.end() :], 4000)))
    return ExceptionInfo(MESSAGE, scrub_text(clip_text(text, 4000)))


def _readings(text: str) -> Iterator[str]:
    """The text as it is. Then, of a message, the first sentence without what differs from one user to the next."""
    if len(text) <= MAX_SHORT_SEARCH:
        yield text
    error = _error_in(text)
    kind = "" if error.type == MESSAGE else error.type
    # The agent sends a placeholder for what a message quotes of its user's.
    hidden = ExceptionInfo(error.type, _QUOTED.sub("", error.message))
    for said, placeholder in (error, ""), (hidden, "text"):
        sentence = _MASK.sub(" ", sentence_of(said, ()))
        is_message = len(words_in(sentence)) >= _MIN_MESSAGE_WORDS and (kind or not identify_gpu(text).architecture)
        if is_message or (said is error and kind and words_in(sentence)):
            yield f"{kind} {sentence} {placeholder if said != error else ''}"


def _holding(connection: Connection, project_id: int, words: Sequence[str]) -> Select[int]:
    """A group's words lie in many rows, so each word is looked for by itself."""
    holders = _roots(connection, project_id).join_from(group_words, groups)
    each = intersect(*(holders.where(_has(connection, word)) for word in words)).subquery()
    return select(each.c[0])


def _has(connection: Connection, word: str) -> ColumnElement[bool]:
    """A word holds only letters, digits and underscores, so it is safe between quotes."""
    is_prefix = len(word.encode()) >= _MIN_PREFIX_BYTES
    if connection.dialect.name == "sqlite":
        matches = _INDEX.c.word_index.match(f'"{word}"' + "*" * is_prefix)
        return group_words.c.id.in_(select(_INDEX.c.rowid).where(matches))
    # A planner that sees the word gives up the index for a common one, and then splits the words of every row.
    query = select(cast(bindparam(None, f"'{word}'" + ":*" * is_prefix), TSQUERY)).scalar_subquery()
    return literal_column("array_to_tsvector(string_to_array(words, ' '))").bool_op("@@")(query)
