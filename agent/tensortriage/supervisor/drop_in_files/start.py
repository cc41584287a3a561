"""Starts tensortriage in this host, with the destination in tensortriage.json."""

import json
import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _start() -> None:
    if sys.version_info[:2] < (3, 10):  # noqa: UP036
        sys.stderr.write("tensortriage: Failures are not diagnosed, because this Python is older than 3.10.\n")
        return
    # Last on the path, so that a tensortriage of this Python's own comes first. Spawned children inherit the path.
    borrowed = os.path.join(_FOLDER, "borrowed")
    if borrowed not in sys.path:
        sys.path.append(borrowed)
    try:
        import tensortriage

        with open(os.path.join(_FOLDER, "tensortriage.json"), encoding="utf-8-sig") as file:
            tensortriage.init(dsn=json.load(file).get("dsn"))
    except Exception as error:  # noqa: BLE001 - the host must start without us
        sys.stderr.write(
            f"tensortriage: Failures are not diagnosed, because the agent could not be loaded ({error}). Run "
            f"`tensortriage install` for this host again, or install tensortriage with {sys.executable} -m pip.\n"
        )


_start()
