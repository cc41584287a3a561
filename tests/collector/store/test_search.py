import shutil
from contextlib import closing
from dataclasses import replace

import pytest

from tensortriage_collector import queries
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Store, merging, triage
from tensortriage_collector.store.projects import create_project
from tensortriage_collector.store.search import indexing
from tensortriage_collector.store.search.finding import find_groups, shortened
from tensortriage_core.event import ExceptionInfo
from tensortriage_core.logs import read_log
from tests.support.events import sample_event
from tests.support.paths import FOUNDING_LOGS
from tests.support.release import RELEASED

SHAPES = "size mismatch for model.layers.{}.mlp.weight: copying a param with shape torch.Size([{}, 4096])"


def saying(name, message, kind="RuntimeError", **fields):
    event = sample_event(name, **fields)
    return replace(event, exceptions=(ExceptionInfo(kind, message, event.exceptions[0].frames),))


def found(store, project, text):
    with store.reading() as connection:
        return find_groups(connection, project, text)


def test_a_group_is_found_by_anything_that_its_events_or_notes_say(store, project):
    events = [
        saying("shapes", SHAPES.format(0, 32000), facets={"gpu": "RTX 3050"}),
        saying("shapes", "A later wording", facets={"model": "Qwen/Qwen2.5-7B", "owner": "ComfyUI-WanVideoWrapper"}),
        saying("import", "No module named 'xformers'", "ModuleNotFoundError", facets={"gpu": "RTX 4090"}),
        saying("hidden", "Cannot encode '<text>' with this vocabulary"),
        saying("other", "ÉCHEC à 50%: 无法加载模型文件", cause="gpu-oom/fragmented"),
        saying("merged", "From elsewhere"),
    ]
    shapes, _, module, hidden, other, merged = (stored.group_id for stored in store.add_events(project, events))
    with store.writing() as connection:
        merging.merge(connection, project, [merged], "ada", other)
        triage.add_note(connection, project, module, "ada", "Waiting for **upstream**")
        elsewhere = create_project(connection, "second").id
    store.add_events(elsewhere, events)
    searches = {
        "RTX 3050": [shapes],
        "rtx": [shapes, module],
        "RTX 5090": [],
        "size mismatch for a param RTX 5090": [],
        "qwen2.5 3050 later wording": [shapes],
        "WanVideoWrapper": [shapes],
        "load_import": [module],
        "awq/models/base.py load_hid": [hidden],
        "models.py": [],
        "upstream": [module],
        SHAPES.format(17, 151936): [shapes],
        "RuntimeError: " + SHAPES.format(3, 8) + ". And so on" * 40: [shapes],
        'No module named "xformers"': [module],
        "ModuleNotFoundError: No module named 'triton'": [],
        "RuntimeError: Cannot encode 'a cat' with this vocabulary": [hidden],
        "échec RUNTIMEerror fragment": [other],
        "加载模型": [other],
        "échec elsewhere": [other],
        f"#{merged} #{shapes}": [shapes, other],
        events[2].id.upper(): [module],
        "\x00\ud800' OR 1 -- \" * NEAR( & | :*": [],
        "%": [],
        " ".join(map(chr, range(0x4E00, 0x4E00 + 499))): [],
    }
    assert {text: found(store, project, text) for text in searches} == searches


def test_a_whole_log_finds_its_own_group_however_it_is_pasted(store, project):
    logs = [path.read_text(encoding="utf-8") for path in sorted(FOUNDING_LOGS.glob("*.txt"))]
    for log in logs:
        [stored] = store.add_events(project, read_log(log)[:1])
        assert found(store, project, log) == found(store, project, "\ufeff" + log.replace("\n", "\r\n"))
        assert found(store, project, log) == [stored.group_id]
        with store.reading() as connection:
            assert shortened(connection, project, log) == f"#{stored.group_id}"
    unseen = "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\nKeyError: 'never seen'\n"
    with store.reading() as connection:
        assert shortened(connection, project, unseen) == "KeyError: 'never seen'"
    assert found(store, project, unseen) == []


def test_an_error_without_its_stack_finds_every_group_that_has_said_it(store, project):
    error = "RuntimeError: CUDA error: an illegal memory access was encountered\nCompile with `TORCH_USE_CUDA_DSA`.\n"
    logs = error, f'Traceback (most recent call last):\n  File "flux/math.py", line 1, in rope\n{error}'
    both = sorted({store.add_events(project, read_log(log))[0].group_id for log in logs})
    with store.reading() as connection:
        assert found(store, project, shortened(connection, project, error)) == both


@pytest.mark.parametrize("id_of", [lambda n: "looping", lambda n: f"invented {n}"], ids=["one id", "new ids"])
def test_one_sender_cannot_use_up_a_groups_words(open_store, store, project, monkeypatch, id_of):
    monkeypatch.setattr(indexing, "MAX_GROUP_WORDS", 100)
    monkeypatch.setattr(indexing, "MAX_INSTALL_WORDS", 25)
    for start, collector in enumerate((store, open_store(), open_store())):
        noise = [saying("a", f"noise{n}x", install=id_of(n)) for n in range(start, 300, 3)]
        collector.add_events(project, noise, address_key=1)
    [stored] = store.add_events(
        project, [saying("a", "an honest machine wrote these seven words", install="b")], address_key=2
    )
    assert (found(store, project, "words"), found(store, project, "noise299x")) == ([stored.group_id], [])


def test_a_released_database_can_be_searched(tmp_path):
    shutil.copy(RELEASED / "0.1.0" / "tensortriage.db", tmp_path)
    with closing(Store(Settings(data_dir=tmp_path))) as store:
        samples = list(queries.group_samples(store, 1))
        assert samples
        for group, event in samples:
            error = event.exceptions[0]
            for text in (error.message, *(frame.function for frame in error.frames), event.facets.get("gpu")):
                assert not text or group.id in found(store, 1, text), text
