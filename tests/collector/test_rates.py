from ipaddress import ip_network
from types import SimpleNamespace

import pytest

from tensortriage_collector.ingest.rates import OverRate, Rates
from tensortriage_collector.settings import Settings
from tensortriage_collector.web.proxies import apply_forwarding


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr("throttled.utils.now_mono_f", lambda: clock.now)
    return clock


class Sender:
    def __init__(self, **settings):
        limits = {"install_events_per_minute": 6, "client_events_per_minute": 12, "project_events_per_minute": 30}
        self.rates = Rates(Settings(**limits | settings))

    def admitted(self, events, address="192.0.2.1", install=None, project_id=1):
        for sent in range(events):
            try:
                self.rates.admit(project_id, address, [install])
            except OverRate as error:
                self.refusal = error
                return sent
        return events


def test_a_minutes_allowance_comes_at_once_and_returns_evenly(clock):
    sender = Sender()
    assert sender.admitted(20) == 12
    assert sender.refusal.retry_after_s == 5
    clock.now += 5
    assert sender.admitted(20) == 1
    clock.now += 3600
    assert sender.admitted(20) == 12


def test_a_noisy_install_uses_up_nothing_of_its_neighbours():
    sender = Sender()
    assert sum(sender.admitted(1, install="noisy") for _ in range(1000)) == 6
    assert sender.admitted(6, install="quiet") == 6


def test_a_project_has_one_rate_for_all_its_clients():
    sender = Sender()
    assert [sender.admitted(12, f"192.0.2.{host}") for host in range(4)] == [12, 12, 6, 0]
    assert "project" in str(sender.refusal)
    assert sender.admitted(12, "192.0.2.3", project_id=2) == 12


def test_one_address_has_a_rate_in_each_project():
    sender = Sender()
    assert [sender.admitted(20, project_id=project_id) for project_id in (1, 2)] == [12, 12]


def test_an_ipv6_subscriber_is_one_client():
    sender = Sender(project_events_per_minute=100)
    addresses = ["2001:db8::1", "2001:db8::2", "2001:db8:0:1::1", "::ffff:192.0.2.1", "192.0.2.1", "::ffff:192.0.2.2"]
    assert [sender.admitted(12, address) for address in addresses] == [12, 0, 12, 12, 0, 12]


def test_a_batch_is_taken_whole_and_paid_back():
    sender = Sender()
    sender.rates.admit(1, "192.0.2.1", [None] * 24)
    assert sender.admitted(1) == 0
    assert sender.refusal.retry_after_s == 65


def test_costly_requests_count_as_many_events():
    sender = Sender()
    for _ in range(100):
        sender.rates.charge_work("192.0.2.1", 0.004, malformed=False)
    sender.rates.charge_work("192.0.2.1", 0.21, malformed=True)
    sender.rates.check_client("192.0.2.1", 1)
    sender.rates.charge_work("192.0.2.1", 0.004, malformed=True)
    with pytest.raises(OverRate):
        sender.rates.check_client("192.0.2.1", 2)


def test_rates_can_be_lifted():
    assert Sender(rate_limit=False).admitted(100, install="noisy") == 100


@pytest.mark.parametrize(
    ("peer", "forwarded", "client", "scheme"),
    [
        ("192.0.2.7", "198.51.100.1", "192.0.2.7", "http"),
        ("10.0.0.1", "198.51.100.1", "198.51.100.1", "https"),
        ("10.0.0.1", "203.0.113.66, 198.51.100.1, 10.0.0.2", "198.51.100.1", "https"),
        ("::ffff:10.0.0.1", "198.51.100.1:4711", "198.51.100.1", "https"),
        ("10.0.0.1", "[2001:db8::1]:4711", "2001:db8::1", "https"),
        ("10.0.0.1", "198.51.100.1, nonsense", "10.0.0.1", "https"),
        ("10.0.0.1", "", "10.0.0.1", "https"),
    ],
)
def test_forwarded_headers_count_only_from_trusted_proxies(peer, forwarded, client, scheme):
    environ = {"REMOTE_ADDR": peer, "wsgi.url_scheme": "http"}
    environ |= {"HTTP_X_FORWARDED_FOR": forwarded, "HTTP_X_FORWARDED_PROTO": "https"}
    apply_forwarding(environ, [ip_network("10.0.0.0/8")])
    assert (environ["REMOTE_ADDR"], environ["wsgi.url_scheme"]) == (client, scheme)
