"""What a group's installs changed before they failed, and what was followed by success."""
