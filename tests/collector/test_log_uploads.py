from io import BytesIO

import pytest

from tensortriage_collector.ingest import log_uploads
from tensortriage_collector.ingest.log_uploads import read_upload
from tensortriage_core.logs import LogTooLarge, read_log
from tests.support.paths import FOUNDING_LOGS

BLOCK = 5000
FAILURE = (FOUNDING_LOGS / "bnb-key-error.txt").read_text()
BANNER = "Device: cuda:0 NVIDIA GeForce RTX 3060 : cudaMallocAsync\n"
STEP = "INFO Ещё один шаг готов\n"


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(log_uploads, "_BLOCK_BYTES", BLOCK)
    monkeypatch.setattr(log_uploads, "MAX_WHOLE_BYTES", 15 * BLOCK)
    monkeypatch.setattr(log_uploads, "MAX_LOG_BYTES", 100 * BLOCK)


def test_a_small_log_is_left_as_it_is():
    assert read_upload(BytesIO(b"\xff any bytes")) == b"\xff any bytes"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1251"])
@pytest.mark.parametrize("before", [0, *range(1000, 1210, 70), 4000])
def test_a_large_log_reads_the_same_wherever_its_failure_lies(encoding, before):
    log = (BANNER + STEP * before + FAILURE + "\n" + STEP * (4000 - before)).encode(encoding, "replace")
    excerpt = read_upload(BytesIO(log))
    [whole], [part] = read_log(log), read_log(excerpt)
    assert len(excerpt) < 8 * BLOCK < len(log)
    assert (part.exceptions, part.facets, part.diagnoses) == (whole.exceptions, whole.facets, whole.diagnoses)


def test_a_log_of_nothing_but_failures_is_cut_too():
    assert len(read_upload(BytesIO((FAILURE * (60 * BLOCK // len(FAILURE))).encode()))) < 16 * BLOCK


def test_a_log_over_the_limit_is_refused():
    with pytest.raises(LogTooLarge):
        read_upload(BytesIO(STEP.encode() * 20_000))
