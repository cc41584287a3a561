"""The version of tensortriage that is installed."""

from functools import cache


@cache
def agent_version() -> str:
    from importlib import metadata
    from pathlib import Path

    if (stated := Path(__file__).with_name("VERSION")).exists():  # A pack's copy has no metadata.
        return stated.read_text("utf-8")
    try:
        return metadata.version("tensortriage")
    except metadata.PackageNotFoundError:  # lent by `run` to another interpreter
        return "unknown"
