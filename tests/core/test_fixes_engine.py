"""Rule files: what they match, what they say, and how a bad one is refused."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensortriage_core.event import Event, ExceptionInfo, Signature
from tensortriage_core.fixes import (
    Example,
    Fix,
    FixError,
    Sentence,
    builtin_catalogue,
    load_catalogue,
    parse_fixes,
)
from tensortriage_core.fixes.examples import event_for
from tensortriage_core.fixes.ranking import MAX_DIAGNOSES
from tensortriage_core.fixes.reading import RuleFile
from tensortriage_core.fixes.writing import to_toml

OOM = (
    "OutOfMemoryError: CUDA out of memory. Tried to allocate 34.00 MiB (GPU 0; 6.00 GiB total capacity; "
    "3.00 GiB already allocated; 0 bytes free; 5.25 GiB reserved in total by PyTorch)"
)
EVENT = event_for(
    Example(
        OOM,
        frames=("app/main.py:run", "awq/fused.py:fuse", "torch/nn/module.py:__getattr__"),
        native=("NCCL WARN   no room",),
        facets={"os": "Windows", "app": "ComfyUI", "gpu": "RTX 3050", "torch": "2.10.0+cu126"},
        evidence={
            "tensors": {"offloaded": list("abcdefg"), "failing_offloaded": False},
            "sampling": {"settings": {"temperature": 0.5}},
        },
    )
)
GOOD = '[[fix]]\nid = "app/first"\nmessage = "memory"\nsummary = "It is full."\n'


def diagnose(*fixes, event=EVENT):
    return parse_fixes(to_toml(fixes), "test.toml").diagnose(event)


def rule(name="app/rule", **keys):
    return Fix(id=name, **{"summary": "It failed.", "message": (".",)} | keys)


def chain(*errors):
    return Event(source="log", exceptions=tuple(ExceptionInfo(*error.split(": ", 1)) for error in errors))


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("os", True),
        ("driver", False),
        ("not driver", True),
        ("tensors.failing_offloaded", False),
        ("os = windows", True),
        ("not os = Linux", True),
        ("frame ~ ^awq/.*:fuse$", True),
        ("innermost ~ ^awq/", False),
        ("caller = awq", True),
        ("native ~ WARN no room", True),
        ("message ~ NCCL", False),
        ("output ~ NCCL", True),
        ("version.torch > 2.9", True),
        ("torch > 2.9", True),
        ("version.torch = 2.10", True),
        ("version.vllm < 1", False),
        ("not version.vllm >= 1", True),
        ("capability = 8.6", True),
        ("sampling.settings.temperature <= 0.5", True),
        ("oom.unused_bytes > {oom.requested_bytes}", True),
        ("oom.unused_bytes > {hardware.ram_bytes}", False),
        ("os = {os}", True),
        ("os = {app}", False),
        ("tensors.offloaded = c", True),
        ("not tensors.offloaded = c", False),
        (("os = Linux", "app = ComfyUI"), True),
        (("os = Linux", "app = vLLM"), False),
    ],
)
def test_conditions(condition, holds):
    assert bool(diagnose(rule(when=(condition,)))) == holds


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("It held {oom.allocated_bytes}, or {oom.needed_share}.", "It held 3 GiB, or 51%."),
        ("On {os}. The driver is {driver}. Done.", "On Windows. Done."),
        ("Gone: `{tensors.offloaded}`.", "Gone: `a`, `b`, `c`, `d`, `e` and 2 more."),
        ('Write {{os}}, ${HOME} or {"a": 1}.', 'Write {os}, ${HOME} or {"a": 1}.'),
        ("It is on GPU {index}.", "It is on GPU 0."),
        ("Run `{bundled_python}`.", "Run `python_embeded\\python.exe`."),
    ],
)
def test_texts_quote_values_and_drop_a_sentence_that_lacks_one(text, filled):
    assert diagnose(rule(message=(r"GPU (?P<index>\d)",), summary=text))[0].summary == filled


def test_a_quoted_value_is_short_and_is_not_filled_again():
    event = chain("ValueError: {os} `rm` " + "x" * 500)
    summary = diagnose(rule(message=("(?P<all>.+)",), summary="It said `{all}`."), event=event)[0].summary
    assert summary.startswith("It said `{os} 'rm' x")
    assert len(summary) < 150


def test_type_and_message_must_meet_in_one_exception_of_the_chain():
    event = chain("KeyError: 'gemma'", "ValueError: unknown\n  model")
    assert diagnose(rule(type=("builtins.ValueError",), message=("unknown model",)), event=event)
    assert not diagnose(rule(type=("KeyError",), message=("unknown model",)), event=event)


def test_facets_and_signature_keys_narrow_a_fix():
    signed = Event(source="log", exceptions=EVENT.exceptions, signature=Signature(1, "text", ("k1", "k2")))
    assert diagnose(rule(facets={"gpu": "NVIDIA GeForce RTX 3050"}))
    assert not diagnose(rule(facets={"gpu": "RTX 4090"}))
    assert diagnose(rule(signature_keys=("k2",)), event=signed)
    assert not diagnose(rule(signature_keys=("k2",)))


def test_the_first_cause_that_holds_refines_its_fix_and_inherits_the_rest():
    causes = (
        Fix(id="app/linux", when=("os = Linux",)),
        Fix(id="app/windows", when=("os = Windows",), steps=("First.", "...", Sentence("Never.", ("driver",)))),
        Fix(id="app/any", when=("os",)),
    )
    parent = rule(confidence="possible", steps=("Next.",), avoid=("No.",), sources=("https://a.test",), cause=causes)
    (found,) = diagnose(parent)
    assert (found.id, found.confidence, found.summary) == ("app/windows", "possible", "It failed.")
    assert (found.steps, found.avoid, found.sources) == (("First.", "Next."), ("No.",), ("https://a.test",))


def test_a_users_rules_outrank_ours_on_either_side_and_replace_one_with_their_id():
    own = parse_fixes(GOOD, "own.toml")
    for catalogue in (own + builtin_catalogue(), builtin_catalogue() + own):
        assert [found.id for found in catalogue.diagnose(EVENT)] == ["app/first", "gpu-oom/fragmented"]
    replacing = parse_fixes(GOOD.replace("app/first", "gpu-oom/fragmented"), "own.toml") + builtin_catalogue()
    assert [found.summary for found in replacing.diagnose(EVENT)] == ["It is full."]


def test_the_root_causes_diagnosis_comes_first():
    event = chain("ModuleNotFoundError: No module named 'fast_ext'", "RuntimeError: CUDA error: out of memory")
    assert [found.id for found in builtin_catalogue().diagnose(event)] == ["missing-package", "gpu-oom"]


def test_an_event_gets_a_bounded_number_of_diagnoses():
    assert len(diagnose(*(rule(f"app/{number}") for number in range(9)))) == MAX_DIAGNOSES


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('steps = ["never closed]', "not valid TOML"),
        ('when = "frame ~ \\d"', "single quotes"),
        ('step = ["Retry."]', "`step` is not a key"),
        ("steps = 3", "`steps` needs text"),
        ('confidence = "sure"', "`certain`, `likely` or `possible`"),
        ('sources = ["javascript:alert(1)"]', "http or https"),
        ('facets = { card = "T4" }', "no facet `card`"),
        ('when = ["os == Linux"]', "is not a condition"),
        ('when = ["os > Linux"]', "needs a number"),
        ('when = ["frame ~ (open"]', "is not valid"),
        ('when = ["tensors.failling"]', "`tensors.failling` is not a facet"),
        ('steps = ["Use {gpu_name}."]', "`gpu_name` is not a facet"),
        ('matches = ["ValueError: disk"]', "must give app/second, but gives nothing"),
        ('does_not_match = ["ValueError: memory"]', "must not match"),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_bad_rule_is_named_with_its_line(line, problem, line_end):
    text = f"{GOOD}\n{GOOD.replace('first', 'second')}{line}\n\n{GOOD}"
    with pytest.raises(FixError, match=r"^rules\.toml, line 10: ") as refusal:
        parse_fixes(text.replace("\n", line_end), "rules.toml")
    assert problem in refusal.value.problem


@pytest.mark.parametrize(
    ("text", "line", "problem"),
    [
        (f"# later\nversion = 2\n{GOOD}", 2, "Upgrade tensortriage"),
        (f'\nid = "a"\n{GOOD}', 2, "outside any fix"),
        ("\n" + GOOD.replace("[[fix]]", "[fix]"), 2, "double brackets"),
        (f'{GOOD}[[fix]]\nid = "b"\nmessage = "x"\n', 5, "no `summary`"),
        (f'{GOOD}[[fix]]\nid = "b"\nsummary = "x"\n', 6, "would match every event"),
        (f'{GOOD}[[fix.cause]]\nid = "b"\nmessage = "("\n{GOOD}', 7, "is not valid"),
    ],
)
def test_a_badly_built_file_is_named_with_its_line(text, line, problem):
    with pytest.raises(FixError, match=f"line {line}: .*{problem}"):
        parse_fixes(text, "rules.toml")


def test_a_folder_gives_its_rule_files_in_the_order_of_their_names(tmp_path):
    (tmp_path / "b.toml").write_text(GOOD)
    (tmp_path / "a.TOML").write_bytes(GOOD.replace("first", "notepad").replace("\n", "\r\n").encode("utf-8-sig"))
    for ignored in ("notes.txt", "._b.toml"):
        (tmp_path / ignored).write_text("not a rule")
    assert [found.id for found in load_catalogue(tmp_path).diagnose(EVENT)] == ["app/notepad", "app/first"]


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 4), ("utf-16", 1)])
def test_a_rule_file_in_another_encoding_says_so(tmp_path, encoding, line):
    (tmp_path / "a.toml").write_bytes(GOOD.replace("full", "plein à ras bord").encode(encoding))
    with pytest.raises(FixError, match=rf"a\.toml, line {line}: .*Save the file as UTF-8"):
        load_catalogue(tmp_path)


def test_a_missing_folder_says_so(tmp_path):
    with pytest.raises(FixError, match="cannot be read"):
        load_catalogue(tmp_path / "absent")


def test_the_built_in_fixes_survive_being_written_and_read():
    fixes = builtin_catalogue().fixes
    assert RuleFile(to_toml(fixes), "all.toml").fixes == fixes


def test_diagnosis_works_without_the_toml_writer():
    script = (
        "import sys; sys.modules['tomli_w'] = None; from tensortriage_core.logs import read_log;"
        "print(read_log(sys.argv[1])[0].diagnoses[0].id)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, OOM], text=True).startswith("gpu-oom")


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="{"), min_size=1))
def test_any_text_survives_being_written_and_read(text):
    fix = rule(summary=text, steps=(Sentence(text, ("os",)),))
    assert parse_fixes(to_toml([fix]), "test.toml").fixes == (fix,)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.sampled_from([*Fix.__slots__, "text"]),
    st.recursive(
        st.sampled_from(['""', '"os"', '"A: b"', '"{x}"', "1", "nan", "true", "2020-01-01"]),
        lambda inner: (
            st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
            | st.builds("{{ {} = {} }}".format, st.sampled_from(["text", "error", "os", "evidence"]), inner)
        ),
        max_leaves=4,
    ),
)
def test_any_value_of_any_key_is_used_or_refused_with_a_line(key, value):
    keys = {"id": '"app/a"', "message": '"memory"', "summary": '"It is full."', key: value}
    try:
        catalogue = parse_fixes("[[fix]]\n" + "".join(f"{k} = {v}\n" for k, v in keys.items()), "test.toml")
    except FixError as refusal:
        line = refusal.line
    else:
        line = 1 + len(catalogue.diagnose(EVENT))
    assert 1 <= line <= 5
