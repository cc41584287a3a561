"""Keep what each install changed before a failure, and what it tried afterwards."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "trails",
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("group_id", sa.Integer(), nullable=False),
        sa.Column("install_key", sa.BigInteger(), nullable=False),
        sa.Column("address_key", sa.BigInteger(), nullable=True),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("changes", sa.Text(), nullable=True),
        sa.Column("tries", sa.JSON(none_as_null=True), nullable=True),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name=op.f("trails_project_id_fk"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["project_id", "number"],
            ["facts.project_id", "facts.number"],
            name=op.f("trails_project_id_number_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("project_id", "number", name=op.f("trails_pk")),
        sa.UniqueConstraint("group_id", "install_key", name=op.f("trails_group_id_install_key_uq")),
    )
    knows = sa.text("changes IS NOT NULL")
    op.create_index(
        "trails_project_id_day_ix", "trails", ["project_id", "day"], sqlite_where=knows, postgresql_where=knows
    )
