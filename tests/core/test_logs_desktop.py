"""What desktop users paste: failures with no traceback, and tracebacks whose frames show the cause."""

import json

import pytest

from tensortriage_core.logs import read_log
from tests.support.paths import DESKTOP_LOGS

LABELS = [json.loads(line) for line in (DESKTOP_LOGS / "labels.jsonl").read_text(encoding="utf-8").splitlines()]


def family_of(event):
    return event.diagnoses[0].id.partition("/")[0] if event.diagnoses else None


@pytest.mark.parametrize("label", LABELS, ids=lambda label: label["file"])
def test_a_sample_reads_as_labelled(label):
    event = read_log((DESKTOP_LOGS / label["file"]).read_bytes())[0]
    root = event.exceptions[0]
    assert root.type in (label["types"] or [root.type])
    assert (label.get("message") or "").lower() in " ".join([root.type, root.message, *event.native_lines]).lower()
    assert all(event.facets[name].startswith(start) for name, start in label.get("facets", {}).items())
    if label["families"] or not label.get("other_known"):
        assert family_of(event) in (label["families"] or [None])
