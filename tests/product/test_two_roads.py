"""A real host and a real server, on a port that only `serve` was told."""

from tests.support.hosts import Hosts
from tests.support.server import running_server

HOST = """
import tensortriage
tensortriage.init({dsn!r}, consent=True)
try:
    with tensortriage.loading("a-GPTQ"):
        raise ValueError("The weights are missing")
except ValueError as error:
    tensortriage.capture_exception(error)
tensortriage.flush(60)
"""


def test_a_failure_that_is_sent_by_dsn_and_by_otlp_counts_once_in_each_project(tmp_path):
    hosts = Hosts(tmp_path)
    with running_server(tmp_path / "data") as server:
        assert server.command("user", "link", "admin").stdout.startswith(f"{server.url}/login/")
        other = server.command("project", "create", "other").stdout.split()[-1]
        otlp = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": server.url,
            "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{server.key}",
        }
        counts = []
        for dsn in server.dsn, other:
            hosts.python(HOST.format(dsn=dsn), env=otlp)
            counts.append([server.api("stats", project)["events"] for project in (1, 2)])
    assert counts == [[1, 0], [2, 1]]
