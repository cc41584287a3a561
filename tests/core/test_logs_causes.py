"""The error behind the one that a log shows first: caught and logged, in the lines beside it, or marked by nothing."""

import time

import pytest

from tensortriage_core.logs import read_log
from tests.support.printed import HEADER, PACK, frames

REASON = "the tile index has no entry for this size"
LOGGED = f"[Tiles] Error loading the grid: {REASON}\n"
UNSET = "UnboundLocalError: local variable 'grid' referenced before assignment"
NONE = "AttributeError: 'NoneType' object has no attribute 'rows'"
NO_OPERATOR = "AttributeError: '_OpNamespace' '_kernels' object has no attribute 'mix'"


def raised(error, function="run"):
    return f"{HEADER}{frames(f'{PACK}:{function}')}{error}\n"


def chain_of(text):
    return [f"{it.type}: {it.message}" for it in read_log(f"It stops\n\n{text}")[0].exceptions]


@pytest.mark.parametrize("aftermath", [UNSET, NONE])
def test_an_error_that_was_only_logged_is_the_cause_of_a_missing_value(aftermath):
    assert chain_of(LOGGED + raised(aftermath)) == [f"Error: {REASON}", aftermath]


def test_so_is_a_traceback_that_was_only_printed():
    announced = "!!! Exception during processing !!!\n"
    assert chain_of(raised("OSError: no grid", "load") + announced + raised(UNSET)) == ["OSError: no grid"]


@pytest.mark.parametrize(
    "between", ["got prompt\n", "```\n", "Loading a tile\n" * 7], ids=["new work", "another block", "long before"]
)
def test_an_unrelated_error_is_not(between):
    assert chain_of(LOGGED + between + raised(NONE)) == [NONE]


def test_an_error_with_a_reason_of_its_own_keeps_it():
    assert chain_of(LOGGED + raised("ValueError: bad row")) == ["ValueError: bad row"]


@pytest.mark.parametrize(("module", "cause"), [("_kernels", ["ImportError: built for another system"]), ("extra", [])])
def test_a_failed_import_is_the_cause_if_its_name_is_what_is_missing(module, cause):
    warning = f"WARNING Failed to import from tiles.{module} with ImportError('built for another system')\n"
    assert chain_of(warning + "Loading a tile\n" * 20 + raised(NO_OPERATOR)) == [*cause, NO_OPERATOR]


def test_the_errors_beside_a_tools_error_are_kept_and_the_reporters_words_are_not():
    text = "Setup stops\n\nnote: my disk failed once\nunpack: cannot open the archive\nNo Python at 'bin'\n"
    [event] = read_log(text + "one\ntwo\nthree\nmix: cannot go on\n")
    assert event.native_lines == ("unpack: cannot open the archive",)


def test_a_traceback_beside_a_crash_is_not_among_its_native_lines():
    lines = "".join(f"ERROR {line}\n" for line in raised("EOFError").splitlines())
    assert read_log(f"Serving\nSegmentation fault (core dumped)\n{lines}")[0].native_lines == ()


MESSAGES = {
    "under a colon": ("An error occurred in the encoder:\nUnknown codec 'tiles'", "encoder: Unknown codec 'tiles'"),
    "in a wrapped tree": ("  x Failed to unpack:\n  | tiles.tar\n\n  `-> disk is full", "unpack: disk is full"),
    "a tool's line outside a code block": ("chown: cannot access 'tiles'", "chown: cannot access 'tiles'"),
    "quoted in a sentence": ('Then I see "the tile setup exited with code 4" and no more', "exited with code 4"),
    "under any node's name": ("TileGrid\na mask is required for this mode", "a mask is required for this mode"),
    "a known message in a sentence": ("I get `ROCm error: out of tiles` on each run", "ROCm error: out of tiles"),
    "in quotes after its mark": ("Error: 'name 'grid' is not defined'", "name 'grid' is not defined"),
    "a module in backticks": ("No module named `tiles`", "No module named `tiles`"),
}


@pytest.mark.parametrize("form", MESSAGES)
def test_a_message_is_read(form):
    text, ending = MESSAGES[form]
    [root] = chain_of(text)
    assert root.endswith(ending)


@pytest.mark.parametrize(
    "text", ["Edit: it failed again", "Question: why is this invalid?", "load_tiles fails when I pick two"]
)
def test_a_reporters_sentence_is_no_failure(text):
    assert read_log(f"A wish\n\n{text}\n") == []


@pytest.mark.parametrize(
    "piece",
    ["Error a", "Failed to import a", "a_", "a: ", ", at N", "'a ", "A", "a OSError('a ", "a>1.1", 'got "', "a "],
)
def test_hostile_lines_are_read_quickly(piece):
    lines = "".join(f"{piece * 3000}{number}\n" for number in range(8))
    started = time.process_time()
    read_log(lines + raised(NONE))
    read_log(f"{lines}error: {lines}")
    assert time.process_time() - started < 5


@pytest.mark.parametrize(
    ("pasted", "name"),
    [("'tiles  what's wrong", "'tiles'"), ("'tiles，怎么办", "'tiles'"), ("'my tiles'", "'my tiles'")],
)
def test_words_after_a_name_with_no_closing_quote_are_the_reporters(pasted, name):
    missing = "ModuleNotFoundError: No module named "
    assert chain_of(raised(missing + pasted)) == [missing + name]


@pytest.mark.parametrize(
    ("code", "said", "cause"),
    [
        (5, "Zugriff verweigert", "/python-refused"),
        (9009, r"'D:\My' is not recognized as an internal or external command,", "/path-with-space"),
        (9009, r"'D:\Tools\python.exe' is not recognized as an internal or external command,", ""),
        (9009, r"'D:\Tools\python' is not recognized as an internal or external command,", ""),
        (9009, "'python' is not recognized as an internal or external command,", ""),
    ],
)
def test_a_launcher_says_why_python_did_not_start(code, said, cause):
    event = read_log(f"It stops\n\nCouldn't launch python\n\nexit code: {code}\n\nstderr:\n{said}\n")[0]
    assert event.diagnoses[0].id == f"missing-program{cause}"


@pytest.mark.parametrize(("compiler", "system"), [("14.0.3 (clang-1403.0.22.14.1)", "macOS"), ("18.1.8 ", None)])
def test_only_apples_compiler_in_pythons_banner_shows_a_mac(compiler, system):
    event = read_log(f"Python 3.11.4 (main, Jun 20 2023, 17:23:00) [Clang {compiler}]\n{NONE}\n")[0]
    assert event.facets.get("os") == system
