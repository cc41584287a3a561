"""The manual and the code name the same commands, settings and routes."""

import re
import shlex

import click
import pytest

from tensortriage.cli import main
from tensortriage_collector.settings import ENV_PREFIX, Settings
from tensortriage_collector.web.routes import is_ingest_path
from tensortriage_dashboard.app import create_app
from tests.support.paths import ROOT

PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "\n".join(PAGES.values())
VARIABLE = re.compile(r"\bTENSORTRIAGE_[A-Z_]*[A-Z]\b")


def commands(group=main, path=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name), command


COMMANDS = dict(commands())


def flags(command):
    shown = [option for option in command.params if not getattr(option, "hidden", False)]
    return {flag for option in shown for flag in option.opts if flag.startswith("--")}


def shape(route):
    return re.sub(r"<[^>]*>|\{[^}]*\}", "*", route)


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_every_command_and_flag_is_documented(path):
    name = r"(?:[^`\n]*[ |`])?".join([f"{path[0]}[ `]", *path[1:]])
    pages = [text for text in PAGES.values() if re.search(f"(?:`|tensortriage ){name}", text)]
    assert pages
    assert {flag for flag in flags(COMMANDS[path]) if not any(flag in text for text in pages)} == set()


def test_every_documented_command_exists():
    lines = re.findall(r"(?:^(?:\$ |\w+=\S+ )*|`)tensortriage ([a-z][^`\n#|>)]*)", MANUAL, re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        words = shlex.split(line.partition(" -- ")[0].replace("\\", ""))
        matching = [command for path, command in COMMANDS.items() if path[: len(words)] == tuple(words[: len(path)])]
        assert matching, line
        assert set(re.findall(r"--[a-z][\w-]*", " ".join(words))) <= {"--help"}.union(*map(flags, matching)), line


def test_the_documented_variables_are_those_that_are_read():
    agent = "\n".join(path.read_text("utf-8") for path in ROOT.glob("agent/**/*.py"))
    read = {name for name in VARIABLE.findall(agent) if not name.startswith("TENSORTRIAGE_RUN")}
    read |= {f"TENSORTRIAGE_{name.upper()}" for name in re.findall(r'chosen\("(\w+)"', agent)}
    read |= {f"{ENV_PREFIX}{name.upper()}" for name in Settings.model_fields}
    assert {name for name in VARIABLE.findall(MANUAL) if not name.startswith("TENSORTRIAGE_TEST")} == read


def test_the_documented_routes_are_those_that_are_served():
    rules = create_app(Settings()).url_map.iter_rules()
    served = {
        (method, shape(rule.rule).removeprefix("/api/v1"))
        for rule in rules
        if rule.rule.startswith("/api/v1/")
        for method in rule.methods - {"HEAD", "OPTIONS"}
    }
    table = re.findall(r"`(GET|POST|PUT|PATCH|DELETE) ([/…][^` ]*)`", PAGES[ROOT / "docs" / "api.md"])
    documented = {(verb, shape(route.replace("…", "/projects/{}")).removeprefix("/api/v1")) for verb, route in table}
    assert documented == served


@pytest.mark.parametrize("route", ["/api/*/envelope/", "/api/*/store/", "/v1/traces", "/v1/logs", "/v1/metrics"])
def test_the_ingest_routes_are_documented(route):
    assert is_ingest_path(route.replace("*", "1"))
    assert route in shape(PAGES[ROOT / "docs" / "clients.md"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_leads_to_every_page():
    readme = PAGES[ROOT / "README.md"]
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
