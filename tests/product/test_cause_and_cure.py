"""Real agents, a real installer and a real server: a bad release, and the way out of it."""

import pytest

from tests.support.hosts import Hosts
from tests.support.server import running_server
from tests.support.workshop import Workshop

pytestmark = pytest.mark.posix


def test_the_bad_release_and_the_way_back_come_first(tmp_path):
    shop = Workshop(Hosts(tmp_path))
    shop.release("easel", "1.0", "from brush import stroke", "brush")
    for version, source in {"1.0": "stroke = 1", "2.0": "line = 1", "2.1": "line = 2"}.items():
        shop.release("brush", version, source)
        shop.release("kettle", version, "")
    shop.write("main.py", "import easel")

    def on(install, step):
        shop.env["TENSORTRIAGE_HOME"] = str(tmp_path / install)
        return step()

    with running_server(tmp_path / "data") as server:
        shop.env |= {"TENSORTRIAGE_DSN": server.dsn, "TENSORTRIAGE_CONSENT": "1", "TENSORTRIAGE_USAGE": "1"}
        shop.install("easel", "brush==1.0", "kettle==1.0")
        assert [on(it, shop.run).returncode for it in "abcd"] == [0] * 4
        for version, installs in (("2.0", "ab"), ("2.1", "cd")):
            shop.install(f"brush=={version}", "kettle==2.0")
            printed = [on(it, shop.fail) for it in installs]
        assert "3 other installs have this failure." in printed[-1]
        assert on("d", lambda: shop.fix("--yes")).returncode == 0
        shop.install("kettle==2.1")
        assert [on(it, shop.run).returncode for it in "abc"] == [0] * 3
        [group] = server.api("groups")["groups"]
        group = server.api(f"groups/{group['id']}")

    shared = {"kind": "package", "name": "brush", "installs": 4, "addresses": 1}
    [broke], [cure] = group["broke_after"], group["cures"]
    assert broke.items() >= (shared | {"before": "1.0", "after": "2.0", "direction": "up"}).items()
    assert cure.items() >= (shared | {"after": "1.0", "in_vain": 0, "by_fix": 1}).items()
