"""Index each group's words, remember pasted logs and who made a token, and give `varied` a telling name.

The collector fills the index afterwards, as only it can read the events.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_SQLITE_INDEX = (
    """CREATE VIRTUAL TABLE word_index USING fts5(
        words, content=group_words, content_rowid=id, tokenize="ascii tokenchars '_'", detail=none, columnsize=0
    )""",
    """CREATE TRIGGER group_words_added AFTER INSERT ON group_words BEGIN
        INSERT INTO word_index(rowid, words) VALUES (new.id, new.words);
    END""",
    """CREATE TRIGGER group_words_deleted AFTER DELETE ON group_words BEGIN
        INSERT INTO word_index(word_index, rowid, words) VALUES ('delete', old.id, old.words);
    END""",
)
_POSTGRES_INDEX = ("CREATE INDEX word_index ON group_words USING gin (array_to_tsvector(string_to_array(words, ' ')))",)


def upgrade() -> None:
    _add_words()
    op.create_table(
        "pastes",
        sa.Column("group_id", sa.Integer(), nullable=False),
        sa.Column("failure_key", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("event_id", sa.Text(), nullable=False),
        sa.Column("traits", sa.JSON(), nullable=False),
        _of_group("pastes"),
        sa.PrimaryKeyConstraint("failure_key", "event_id", "group_id", name=op.f("pastes_pk")),
    )
    op.create_index(op.f("pastes_group_id_ix"), "pastes", ["group_id"])
    op.add_column("tokens", sa.Column("maker_id", sa.Integer(), nullable=True))
    op.create_table(
        "setup_samples",
        sa.Column("group_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("facet_set", sa.BigInteger(), nullable=False),
        _of_group("setup_samples"),
        sa.PrimaryKeyConstraint("group_id", "number", name=op.f("setup_samples_pk")),
    )
    op.execute("INSERT INTO setup_samples SELECT group_id, number, facet_set FROM varied")
    op.drop_table("varied")


def _add_words() -> None:
    op.create_table(
        "group_words",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("group_id", sa.Integer(), nullable=False),
        sa.Column("install_key", sa.BigInteger(), nullable=True),
        sa.Column("words", sa.Text(), nullable=False),
        _of_group("group_words"),
        sa.PrimaryKeyConstraint("id", name=op.f("group_words_pk")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("group_words_group_id_ix"), "group_words", ["group_id"])
    for statement in _SQLITE_INDEX if op.get_bind().dialect.name == "sqlite" else _POSTGRES_INDEX:
        op.execute(statement)
    op.execute("ALTER TABLE groups DROP COLUMN search_text")


def _of_group(table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["group_id"], ["groups.id"], name=op.f(f"{table}_group_id_fk"), ondelete="CASCADE")
