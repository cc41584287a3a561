"""The triage pages, through the real app and store."""

import io
import re
import uuid
from dataclasses import replace
from html import unescape

import pytest
from hypothesis import HealthCheck, given, settings

from tensortriage_collector import queries
from tensortriage_core.event import Diagnosis, ExceptionInfo, Frame, Issue, Signature
from tensortriage_core.evidence import Change, Environment, Evidence, Unmet
from tensortriage_core.facets import FACETS
from tensortriage_core.wire import UsageCount, UsageReport
from tensortriage_dashboard.pages.pasting import MAX_FIELD_BYTES
from tests.support.events import sample_event
from tests.support.evidence import FULL_EVIDENCE, MARKUP, forged
from tests.support.paths import FOUNDING_LOGS

LOG = (FOUNDING_LOGS / "gptq-cuda-oom.txt").read_text(encoding="utf-8")


class Site:
    """One project's pages, as a triager reads them."""

    def __init__(self, client, store, project):
        self.client, self.store, self.project, self.root = client, store, project, f"/projects/{project.id}/"

    def add(self, *events):
        return [stored.group_id for stored in self.store.add_events(self.project.id, events, quota=False)]

    def html(self, path=""):
        response = self.client.get(path if path.startswith("/") else self.root + path)
        assert response.status_code == 200, response.text
        return response.text

    def text(self, path=""):
        return words_of(self.html(path))

    def link(self, path, pattern):
        return unescape(re.search(rf'href="([^"]*{pattern}[^"]*)"', self.html(path))[1])

    def paste(self, **form):
        response = self.client.submit(f"{self.root}paste", **form)
        return self.client.get(response.location) if response.location else response


def words_of(html):
    return " ".join(unescape(re.sub(r"</?(?:b|code|mark|wbr)>", "", html).replace("<", " <")).split())


@pytest.fixture
def site(sign_in, store, project):
    return Site(sign_in("triager"), store, project)


def installs(name, count, **facets):
    return [sample_event(name, facets=facets, install=uuid.uuid4().hex) for _ in range(count)]


def test_an_empty_project_leads_to_its_first_event(site):
    assert "Waiting for the first event" in site.html()
    assert "tensortriage.init(" in site.html()
    assert "Nothing to map yet" in site.html("matrix")
    assert "No failures" in site.html("facets/gpu/RTX 3050")


def test_groups_rank_by_installs_unless_told_otherwise(site):
    site.add(*installs("wide", 3), *(sample_event("loud", install="one") for _ in range(9)))
    assert re.findall(r"Failure (\w+)", site.html()) == ["wide", "loud"]
    assert re.findall(r"Failure (\w+)", site.html("?sort=events")) == ["loud", "wide"]


def test_unknown_is_a_value_to_filter_by(site):
    site.add(*installs("known", 1, gpu="RTX 3050"), *installs("vague", 1))
    assert re.findall(r"Failure (\w+)", site.html(site.link("", "gpu=unknown"))) == ["vague"]


def test_searching_for_a_groups_number_opens_it(site):
    [group_id] = site.add(sample_event())
    assert site.client.get(f"{site.root}?q=%23{group_id}").location == f"{site.root}groups/{group_id}"


def test_paging_keeps_the_filter(site):
    site.add(*(sample_event(f"n{n}", facets={"format": "awq" if n < 30 else "gguf"}) for n in range(40)))
    first = site.html("?format=awq")
    second = site.html(unescape(re.search(r'rel="next" href="([^"]+)"', first)[1]))
    assert sorted(re.findall(r"Failure n(\d+)", first + second), key=int) == [str(n) for n in range(30)]


def test_the_export_holds_what_the_list_shows(site):
    site.add(*installs("kept", 1, format="awq"), *installs("other", 1, format="gguf"))
    assert re.findall(r"Failure (\w+)", site.html(site.link("?format=awq", "output=csv"))) == ["kept"]


def test_a_groups_events_and_the_heat_map_export_under_their_filter(site):
    group_id = site.add(*installs("a", 1, format="awq", os="Linux"), *installs("a", 1, format="gguf"))[0]
    for path in (f"groups/{group_id}?format=awq", "matrix?format=awq&rows=os&show=events"):
        _, row = site.html(site.link(path, "output=csv")).splitlines()
        assert '"awq"' in row
        assert '"Linux"' in row


def test_a_group_shows_the_picture_that_bears_on_its_failure(site):
    evidence = Evidence(tensors=FULL_EVIDENCE.tensors, memory=replace(FULL_EVIDENCE.memory, allocator=None))
    page = site.text(f"groups/{site.add(sample_event(evidence=evidence))[0]}")
    assert page.index("model.layers.6: cuda:0 and meta, failed here") < page.index("Trend")
    assert "System memory" not in page


def test_a_group_leads_with_its_commonest_known_cause_and_can_show_another(site):
    causes = [None] * 5 + ["oom/small"] * 3 + ["oom/busy"] * 2
    group_id = site.add(*(sample_event(cause=cause) for cause in causes))[0]
    page = site.text(f"groups/{group_id}")
    assert page.index("It was oom/small.") < page.index("The cause of 30%") < page.index("Trend")
    assert "It was oom/busy." in site.text(site.link(f"groups/{group_id}", "cause=oom%2Fbusy"))


def test_what_sets_a_group_apart_is_shown_only_with_enough_installs(site):
    many = site.add(*installs("many", 30, vram="6 GB"))[0]
    few = site.add(*installs("few", 2, vram="6 GB"))[0]
    site.add(*installs("rest", 60, vram="24 GB"))
    assert re.search(r"100% on cards of 6 GB( or less)?, against 3.2% elsewhere", site.text(f"groups/{many}"))
    assert "What sets it apart" not in site.html(f"groups/{few}")


def test_an_event_shows_every_picture_that_its_evidence_gives(site):
    event = sample_event(evidence=FULL_EVIDENCE)
    site.add(event)
    page = site.text(f"events/{event.id}")
    for part in ("model.layers.6: cuda:0 and meta, failed here", "Capacity 6 GiB", "Raw logits by step", "autoawq"):
        assert part in page
    assert "What the agent would add" not in page


def test_the_heat_map_says_whether_it_shows_counts_or_rates(site):
    site.add(*installs("a", 2, gpu="RTX 3050", format="awq"), *installs("b", 1, gpu="RTX 4090", format="awq"))
    assert "Counts, not rates" in site.html("matrix")
    assert re.findall(r"Failure (\w+)", site.html(site.link("matrix", "gpu=RTX.3050&amp;format=awq"))) == ["a"]
    count = UsageCount(phase="load", gpu="RTX 3050", format="awq", succeeded=30, failed=10)
    site.store.add_usage(site.project.id, UsageReport(id="1" * 32, install="2" * 32, counts=(count,)))
    for path in ("matrix", "facets/gpu/RTX 3050", "facets/format/awq"):
        assert re.search(r"True failure rates.*25%.*10 of 40", site.text(path))
    assert "Counts, not rates" in site.html("matrix?rows=os")


def test_a_viewer_is_offered_no_forms(site, sign_in):
    event = sample_event(install="one")
    group_id = site.add(event)[0]
    viewer = sign_in("viewer")
    for path in ("", f"groups/{group_id}", f"events/{event.id}"):
        assert (
            re.findall(r'method="post" action="(/projects/1/(?!search)[^"]*)"', viewer.get(site.root + path).text) == []
        )


def test_a_refused_action_is_explained_on_the_page_it_came_from(site):
    group_id = site.add(sample_event())[0]
    back = f"{site.root}groups/{group_id}"
    response = site.client.submit(f"{site.root}triage", action="merge", group_ids=group_id, into=999, next=back)
    assert response.location == back
    assert 'role="alert"' in site.html(back)


def test_deleting_an_installs_data_removes_its_events(site):
    site.add(sample_event(install="a" * 32), sample_event(install="b" * 32))
    site.client.submit(f"{site.root}erase-install", install="a" * 32)
    assert queries.stats(site.store, site.project.id).events == 1


def test_a_pasted_log_is_diagnosed_and_counted_once(site):
    first = site.paste(text=LOG).text
    assert "gpu-oom" in first
    assert "Pasted before" in site.paste(text=LOG.replace("\n", "\r\n")).text
    event_page = site.html(re.search(r'href="([^"]*/events/\w+)"', first)[1])
    assert "What the agent would add" in event_page
    assert "When memory ran out" in event_page


def test_a_log_may_be_larger_than_other_forms(site):
    long_log = ("INFO loading shard " * 5 + "\n") * 6_000 + LOG
    assert "gpu-oom" in site.paste(text=long_log).text
    assert "gpu-oom" in site.paste(file=(io.BytesIO(long_log.encode("utf-16")), "console.log")).text


def test_text_too_long_for_a_form_is_asked_for_as_a_file(site):
    response = site.paste(text="x" * (MAX_FIELD_BYTES + 1), file=(io.BytesIO(), ""))
    assert (response.status_code, "as a file" in response.text) == (413, True)


def test_text_without_a_failure_is_given_back(site):
    response = site.paste(text="All is <well>")
    assert response.status_code == 422
    assert "All is &lt;well&gt;</textarea>" in response.text


def test_a_senders_text_stays_text_on_every_page(site):
    frame, link = Frame(MARKUP, MARKUP), "javascript:alert(1)"
    event = replace(
        sample_event(),
        exceptions=(ExceptionInfo(MARKUP, MARKUP, (frame,)),),
        signature=Signature(1, MARKUP, ("key",), (MARKUP,), MARKUP, frame),
        diagnoses=(Diagnosis(MARKUP, "likely", f"`{MARKUP}`", (MARKUP,), (MARKUP,), (MARKUP,), (link,)),),
        facets=dict.fromkeys(FACETS, MARKUP),
        native_lines=(MARKUP,),
        issue=Issue(link, MARKUP),
        install=MARKUP,
    )
    group_id = site.add(event)[0]
    for path in ("", f"?q={MARKUP}", f"groups/{group_id}", f"events/{event.id}", "matrix", f"facets/gpu/{MARKUP}"):
        html = site.html(path)
        assert "&lt;img src=x" in html
        assert "<img src=x" not in html
        assert 'href="javascript' not in html


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(evidence=forged(Evidence))
def test_any_evidence_renders(site, evidence):
    event = sample_event(evidence=evidence)
    site.add(event)
    html = site.html(f"events/{event.id}")
    assert "<img src=x" not in html
    assert not re.search(r'(x|y|width)="-?(nan|inf)', html)
    assert len(html) < 300_000


def test_the_owner_filters_groups_and_the_pages_show_what_is_unmet_and_changed(site):
    environment = Environment(
        owner="flask",
        unmet=(Unmet(name="werkzeug", installed="2.0.3", required=">=3.1", by="flask"), Unmet(name="a", by=MARKUP)),
        changes=(Change(kind="package", name="werkzeug", before="3.1.3", after="2.0.3"),),
    )
    event = sample_event("a", facets={"owner": "flask"}, evidence=Evidence(environment=environment))
    owned, other = site.add(event, sample_event("b"))
    assert [f"groups/{it}" in site.html(site.link("", "owner=flask")) for it in (owned, other)] == [True, False]
    assert f"groups/{owned}" in site.html(site.link(f"events/{event.id}", "facets/owner/flask"))
    listed = site.client.get(f"/api/v1/projects/{site.project.id}/groups?owner=unknown").json["groups"]
    assert [it["id"] for it in listed] == [other]
    for page in (f"events/{event.id}", f"groups/{owned}"):
        assert "flask requires werkzeug>=3.1, and 2.0.3 is installed" in site.text(page)
        assert "werkzeug went from 3.1.3 to 2.0.3" in site.text(page)
        assert MARKUP not in site.html(page)


def test_text_and_a_file_together_are_refused_and_the_text_is_kept(site):
    response = site.paste(text="My <text>", file=(io.BytesIO(LOG.encode()), "console.log"))
    assert (response.status_code, "My &lt;text&gt;</textarea>" in response.text) == (400, True)


def test_a_merged_groups_history_says_whose_it_is(site):
    kept, merged = site.add(sample_event("a"), sample_event("b"))
    site.client.submit(f"{site.root}triage", action="ignore", group_ids=merged)
    site.client.submit(f"{site.root}triage", action="merge", group_ids=merged, into=kept)
    site.client.submit(f"{site.root}triage", action="resolve", group_ids=merged)  # from a page that is out of date
    text = site.text(f"groups/{kept}")
    assert (f"triager ignored #{merged}" in text, "nothing was changed" in text, "Resolved" in text) == (
        True,
        True,
        False,
    )


def test_failed_attempts_without_events_are_not_red_and_not_called_no_failures(site):
    count = UsageCount(phase="load", gpu="RTX 3050", format="awq", succeeded=5, failed=5)
    for install in range(10):
        site.store.add_usage(site.project.id, UsageReport(id="1", install=str(install), counts=(count,)))
    assert re.findall(r'class="heat level-(\d)', site.html("matrix")) == ["0"]
    assert "No reports of these failures" in site.text("facets/gpu/RTX 3050")
