"""What an admin or a maintainer sends, as a form or as JSON."""

from pydantic import Field

from tensortriage_collector.accounts.credentials import Role
from tensortriage_dashboard.arguments import Arguments, Id


class ProjectName(Arguments):
    name: str


class ProjectChanges(ProjectName):
    issue_tracker: str | None = Field(default=None, description="The repository where prefilled issues are opened.")


class UserRole(Arguments):
    role: Role


class UserRequest(Arguments):
    name: str
    role: Role = "triager"


class TokenRequest(UserRequest):
    project_id: Id | None = Field(default=None, description="The token's only project, or null for all.")


class FixText(Arguments):
    text: str = Field(description="Markdown for a group's fix; for a rule, one `[[fix]]` in the catalogue's TOML.")


class FixChange(FixText):
    version: str | None = Field(default=None, description="As it was read. If the fix has changed since, 409.")


class FixRequest(FixText):
    group_id: Id | None = Field(default=None, description="The group that the fix is for, or null for a rule.")
