import html
import re

from tests.support.fleet import failure, recovery, went


def test_a_cure_becomes_a_fix_only_when_a_maintainer_saves_its_draft(store, project, sign_in):
    for number, version in enumerate(["1.0", "1.1", "1.1"]):
        event = failure("a", f"install-{number}", [went("brush", version, "2.0")])
        store.add_events(project.id, [event], address_key=number)
        store.add_recovery(project.id, recovery(event, [went("brush", "2.0", version)]))
    client, group = sign_in("triager"), f"/projects/{project.id}/groups/1"
    page = client.get(group).text
    assert "3 of 3 installs, at 3 addresses" in page
    assert "Success followed when <b>brush went to 1.1 or earlier</b>" in page
    assert "Draft a fix" not in sign_in("viewer").get(group).text

    address = html.unescape(re.search(r'href="([^"]+)">Draft a fix', page)[1])
    draft = html.unescape(re.search(r"<textarea[^>]*>\n(.*)</textarea>", client.get(address).text, re.DOTALL)[1])
    assert "`pip install brush==1.1`" in draft
    assert "followed by success on 3 installs" in draft
    assert "pip install" not in client.get(group).text
    assert client.submit(address, text=draft).status_code == 303
    assert "pip install brush==1.1" in client.get(group).text

    erase = f"/projects/{project.id}/erase-install?install=install-0"
    assert "Its 1 report of what it tried" in client.get(erase).text
    client.submit(erase)
    assert "Success followed" not in client.get(group).text
