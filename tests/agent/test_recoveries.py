"""What real processes report when work that failed is tried again."""

import json

import pytest

from tensortriage.recoveries.launch import launch_of
from tensortriage_core.formats import plain_name
from tests.support.studio import BAD, GOOD, Studio

MODELS = """
    import sys, tensortriage
    tensortriage.init()
    for step in sys.argv[1:]:
        model, sampler, temperature = step.split()
        settings = {"sampler": sampler, "temperature": float(temperature), "prompt": step}
        try:
            with tensortriage.generating(model, settings):
                1 / (float(temperature) and "fp16" not in model)
        except ZeroDivisionError:
            tensortriage.capture_exception()
"""


class Watched(Studio):
    def __init__(self, hosts, collector):
        super().__init__(hosts)
        self.env = {"TENSORTRIAGE_DSN": collector.dsn, "TENSORTRIAGE_CONSENT": "1", "TENSORTRIAGE_USAGE": "1"}

    def run(self, *arguments, **options):
        return super().run(*arguments, env=self.env, **options)

    def recoveries(self):
        records = (json.loads(path.read_text()) for path in sorted(self.hosts.home.glob("events/*.json")))
        return [it for record in records for it in record.get("recoveries", ())]

    def told(self):
        return [
            (it["outcome"], *(f"{one['name']} {one.get('before')}>{one.get('after')}" for one in it.get("changes", ())))
            for it in self.recoveries()
        ]


@pytest.fixture
def studio(hosts, collector):
    studio = Watched(hosts, collector)
    studio.install("brush", "2.0", BAD)
    return studio


def test_a_change_in_vain_and_the_one_that_worked_are_each_told_once(studio):
    studio.run()
    studio.install("kettle", "2.0", "")
    studio.run()
    studio.install("brush", "1.0", GOOD)
    studio.install("acme", "1.0", "", url="file:///wheels/acme.whl")
    for _ in range(2):
        assert studio.run("--lowvram").returncode == 0
    assert studio.told() == [("returned", "kettle 1.0>2.0"), ("worked", "brush 2.0>1.0", "lowvram None>true")]
    assert studio.recoveries()[-1]["id"] in studio.hosts.cli("events", "show").stdout


@pytest.mark.parametrize("without", ["TENSORTRIAGE_USAGE", "TENSORTRIAGE_CONSENT"])
def test_nothing_is_remembered_without_both_answers(studio, without):
    del studio.env[without]
    studio.run()
    assert not (studio.hosts.home / "failures").exists()


def test_a_retry_that_works_is_told_as_that(studio):
    studio.install("brush", "2.0", "import os\ndef stroke(size): os.path.exists('warm') or (open('warm', 'w'), {}[0])")
    assert [studio.run().returncode for _ in range(2)] == [1, 0]
    assert studio.told() == [("worked",)]


def test_other_work_and_an_edited_script_are_no_recovery(studio):
    studio.run()
    studio.install("kettle", "2.0", "")
    assert studio.run("--list").returncode == 0
    studio.hosts.script("import tensortriage, easel\ntensortriage.init()", name="app.py")
    assert (studio.run().returncode, studio.told()) == (0, [])


def test_an_import_recovers_in_a_host_that_never_ends_well(studio):
    studio.hosts.script("import tensortriage, sys\ntensortriage.init()\nimport easel\nsys.exit(3)", name="app.py")
    studio.remove("brush")
    studio.run()
    studio.install("brush", "1.0", GOOD)
    studio.run()
    assert studio.told() == [("worked", "brush None>1.0")]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (
            ["flux euler 0", "other euler 1", "flux my_secret_words 0.7"],
            [("worked", "sampler euler>None", "temperature 0.0>0.7")],
        ),
        (["flux-fp16.safetensors euler 1", "flux-Q4_K_M.gguf euler 1"], [("worked", "format safetensors>gguf")]),
    ],
)
def test_the_same_model_recovers_by_a_setting_or_another_format(studio, steps, expected):
    studio.hosts.script(MODELS, name="app.py")
    studio.run(*steps)
    assert studio.told() == expected


def test_only_listed_options_are_read_from_a_command_line():
    launch = launch_of(["main.py", "--lowvram", "--tp", "2", "--n_ctx=512", "--n-gpu-layers", "all", "--key", "cpu"])
    assert launch == ({"lowvram": "true", "tp-size": "2", "n-ctx": "512"}, ["--n-gpu-layers", "all", "--key", "cpu"])


def test_a_model_has_one_plain_name_in_all_formats():
    names = [
        "meta-llama/Llama-2-7b-hf",
        "TheBloke/Llama-2-7B-AWQ",
        "llama-2-7b.Q4_K_M.gguf",
        "llama_2_7b_fp8_e4m3fn.safetensors",
    ]
    assert {*map(plain_name, names)} == {"llama_2_7b"} != {plain_name("llama-2-13b")}
