"""Compiles rules that did not ship with tensortriage. They run on RE2, so no pattern can hold up ingest."""

import re
from functools import lru_cache
from pathlib import Path

from tensortriage_collector.errors import Invalid
from tensortriage_collector.settings import ENV_PREFIX, SettingsError
from tensortriage_core.fixes import Catalogue, FixError, load_catalogue, parse_fixes
from tensortriage_core.fixes.conditions import Pattern


@lru_cache(maxsize=4096)
def compile_rule(text: str) -> Catalogue:
    try:
        catalogue = parse_fixes(text, "The rule", _compile_pattern)
    except FixError as error:
        raise Invalid(str(error)) from None
    if len(catalogue.fixes) != 1:
        raise Invalid(f"A rule is one `[[fix]]` with its causes, and this has {len(catalogue.fixes)}.")
    return catalogue


def operator_catalogue(folder: Path) -> Catalogue:
    try:
        return load_catalogue(folder, _compile_pattern)
    except FixError as error:
        raise SettingsError(f"{ENV_PREFIX}FIXES_DIR: {error}") from None


def _compile_pattern(source: str) -> Pattern:
    import re2  # most servers have no rule of their own

    options = re2.Options()
    options.log_errors = False
    try:
        pattern: Pattern = re2.compile(source, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise ValueError(f"{reason} (patterns are RE2, which has no look-around or back-references)") from error
    re.compile(source)  # an exported rule runs on `re`
    return pattern
