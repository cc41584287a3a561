"""Keep the time from which a project has lost no fact to a limit."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("projects", sa.Column("complete_from_s", sa.BigInteger(), nullable=True))
    op.execute(
        """
        UPDATE projects SET complete_from_s = (
            SELECT received_s FROM facts WHERE project_id = projects.id AND number > projects.expired_number
            ORDER BY number LIMIT 1
        ) WHERE EXISTS (SELECT 1 FROM groups WHERE project_id = projects.id AND expired_events > 0)
        """
    )
