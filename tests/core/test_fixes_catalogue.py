"""The built-in catalogue: its examples, its cues, its texts and what it says about the sample reports."""

import itertools
import json
import re
import runpy
import sys

import pytest

from tensortriage_core.fixes import Example, Fix, builtin_catalogue, parse_fixes
from tensortriage_core.fixes.derived import DERIVED
from tensortriage_core.fixes.examples import check_examples, event_for
from tensortriage_core.fixes.loading import BUILTIN_FOLDER
from tensortriage_core.fixes.templates import names_in
from tensortriage_core.knowledge import knowledge
from tensortriage_core.logs import read_log
from tensortriage_core.render import as_text
from tests.support.paths import FOUNDING_LOGS, REPORT_LOGS, ROOT, SHARED

if sys.version_info >= (3, 11):
    from re import _parser as regex_parser
else:
    import sre_parse as regex_parser

CATALOGUE = builtin_catalogue()
CUES = knowledge("families")
RULES = [rule for fix in CATALOGUE.fixes for rule in (fix, *fix.cause)]
each_fix = pytest.mark.parametrize("fix", CATALOGUE.fixes, ids=lambda fix: fix.id)


def family_of(fix):
    return fix.id.partition("/")[0]


def texts_of(fix):
    return [fix.summary, *(getattr(entry, "text", entry) for entry in (*fix.because, *fix.steps, *fix.avoid))]


def spellings(parsed):
    """Each way through a pattern's alternatives, with a mark in place of whatever is not fixed text."""
    parts = []
    for operation, argument in parsed:
        if operation.name == "BRANCH":
            parts.append([text for branch in argument[1] for text in spellings(branch)])
        elif operation.name == "SUBPATTERN":
            parts.append(spellings(argument[-1]))
        else:
            parts.append([chr(argument).lower() if operation.name == "LITERAL" else "\0"])
    return ["".join(choice) for choice in itertools.product(*parts)]


@each_fix
def test_every_rule_has_examples_and_the_whole_catalogue_agrees_with_them(fix):
    assert fix.does_not_match
    assert all(rule.matches for rule in (fix, *fix.cause))
    check_examples(fix, CATALOGUE)


@each_fix
def test_every_wording_holds_a_cue_of_its_family(fix):
    """A wording without one would never be tried."""
    cues = CUES[family_of(fix)]
    conditions = fix.when[0] if fix.when and isinstance(fix.when[0], tuple) else ()
    patterns = fix.message or [text.partition(" ~ ")[2] for text in conditions if re.match("(message|output) ~", text)]
    wordings = [text for pattern in patterns for text in spellings(regex_parser.parse(pattern)) if text.strip("\0")]
    is_cued_by_frame = any(str(condition).startswith("innermost") for condition in fix.when)
    is_cued_by_type = fix.type and all(any(cue in name.lower() for cue in cues) for name in fix.type)
    if not (is_cued_by_frame or is_cued_by_type):
        assert [text for text in wordings if not any(cue in text for cue in cues)] == []


def test_every_file_is_a_listed_family_and_holds_only_its_own_rules():
    assert {path.stem for path in BUILTIN_FOLDER.glob("*.toml")} == set(CUES)
    for name, family in zip(CUES, CATALOGUE.families, strict=True):
        assert {family_of(fix) for rule in family.rules() for fix in (rule.fix, *rule.fix.cause)} == {name}


@pytest.mark.shared_samples
@pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")
def test_every_family_of_the_reference_has_a_fix():
    reference = (SHARED / "reference" / "failures.md").read_text(encoding="utf-8")
    families = set(re.findall(r"^## ([a-z0-9-]+)$", reference, re.MULTILINE))
    assert len(families) == 52
    assert families <= set(CUES)


def test_every_diagnosis_has_a_summary_a_step_and_a_source():
    for example in (example for rule in RULES for example in rule.matches):
        diagnosis = CATALOGUE.diagnose(event_for(example))[0]
        assert diagnosis.summary.endswith("."), diagnosis
        assert diagnosis.steps, diagnosis
        assert diagnosis.sources, diagnosis


def test_no_advice_stands_with_a_doubt():
    assert [text for rule in RULES for text in texts_of(rule) if "unconfirmed" in text] == []


def test_no_install_command_takes_a_name_from_the_event():
    codes = (code for rule in RULES for text in texts_of(rule) for code in text.split("`")[1::2])
    commands = [code for code in codes if "install" in code]
    assert commands
    from_our_table = ("cuda_build.", "triton_specifier", "known_package")
    assert [
        it for it in commands if not all(name.startswith(("local.", *from_our_table)) for name in names_in(it))
    ] == []


@pytest.mark.parametrize(
    "error",
    [
        "ModuleNotFoundError: No module named 'lookalike'",
        "ImportError: Please install lookalike with `pip install lookalike`",
        "ImportError: cannot import name 'lookalike' from 'transformers'",
        "ImportError: lookalike.so: cannot open shared object file",
    ],
)
def test_a_name_in_a_message_never_reaches_a_step(error):
    (diagnosis,) = CATALOGUE.diagnose(event_for(Example(error)))
    assert "lookalike" not in " ".join(diagnosis.steps)


@pytest.mark.parametrize(
    "error",
    [
        "TypeError: 'NoneType' object is not subscriptable",
        "TypeError: forward() got an unexpected keyword argument 'prefix'",
        "AttributeError: 'MistralConfig' object has no attribute 'num_local_experts'",
        "KeyError: 'choices'",
        "AssertionError",
        "IndexError: list index out of range",
        "RuntimeError: shape '[-1, 32]' is invalid for input of size 1",
        "RuntimeError: The size of tensor a (24) must match the size of tensor b (64) at non-singleton dimension 0",
        "FileNotFoundError: [Errno 2] No such file or directory: 'config.json'",
        "JSONDecodeError: Expecting value: line 1 column 1 (char 0)",
    ],
)
def test_an_ordinary_bug_gets_no_suggestion(error):
    assert CATALOGUE.diagnose(event_for(Example(error, frames=("app/model.py:forward",)))) == ()


def test_every_sample_report_gets_a_family_of_its_label_or_none():
    for label in map(json.loads, (REPORT_LOGS / "labels.jsonl").read_text(encoding="utf-8").splitlines()):
        diagnoses = read_log((REPORT_LOGS / label["file"]).read_bytes())[0].diagnoses
        assert (family_of(diagnoses[0]) if diagnoses else None) in (label["families"] or [None]), label["file"]


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("awq-meta-tensor", ["offloaded (likely)", "from 24 on", "fusing", "GGUF", "Do not use `to_empty()`"]),
        ("wan-gguf-meta-tensor", ["never-loaded", "image_embedder", "does not match", 'config="Wan-AI/Wan2.2-I2V']),
        ("nan-probabilities", ["nan-probabilities (possible)", "The model, a logits processor or the temperature"]),
        (
            "gptq-cuda-oom",
            ["weights do not fit: 5.07 GiB of the card's 6 GiB", "fragmentation advice", "will not help"],
        ),
        ("bnb-key-error", ["down_proj.qweight`", "down_proj.weight`", "loader and the format do not match", "PR 2557"]),
    ],
)
def test_a_founding_report_tells_the_user_what_happened(name, told):
    text = as_text(read_log((FOUNDING_LOGS / f"{name}.txt").read_bytes())[0], width=1000)
    assert [words for words in told if words not in text] == []


def test_the_list_of_known_failures_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "known_failures.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "Run `python docs/known_failures.py`."


def test_the_manual_names_every_key_and_value_and_its_rules_load():
    manual = (ROOT / "docs" / "fixes.md").read_text(encoding="utf-8")
    assert [name for name in (*Fix.__slots__, *DERIVED) if f"`{name}`" not in manual] == []
    rules = "".join(re.findall(r"(?s)```toml\n(.*?)```", manual))
    assert len(parse_fixes(rules, "fixes.md").fixes) == 2
