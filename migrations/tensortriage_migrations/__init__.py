"""The database's migrations. Revisions are four digits and count up."""

HEAD = "0006"
