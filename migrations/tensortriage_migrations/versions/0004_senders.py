"""Keep who sent what, so that limits can be shared fairly, and what the limits dropped."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for table in "facts", "usage", "groups", "facet_values":
        op.add_column(table, sa.Column("address_key", sa.BigInteger(), nullable=True))
    op.add_column("facet_values", sa.Column("install_key", sa.BigInteger(), nullable=True))
    op.create_table(
        "drops",
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("day", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("dropped", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name=op.f("drops_project_id_fk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("project_id", "day", "reason", name=op.f("drops_pk")),
    )
    op.create_table("probes", sa.Column("data", sa.LargeBinary(), nullable=False))
