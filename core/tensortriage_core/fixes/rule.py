"""A rule is a fix that has been compiled: it matches an event and words the diagnosis."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from tensortriage_core.event import Confidence, Diagnosis
from tensortriage_core.fixes.conditions import CompilePattern, Compiler, Scope, Test
from tensortriage_core.fixes.fix import Fix, Sentence
from tensortriage_core.fixes.templates import Template, names_in
from tensortriage_core.fixes.values import Values, is_value
from tensortriage_core.records import clip_text
from tensortriage_core.wording import without_leading_or

INHERITED = "..."  # in a cause's list, the parent's entries
MAX_ENTRIES = 12
MAX_SUMMARY = 1000
MAX_ENTRY = 4000

T = TypeVar("T")
_Entries = tuple[tuple[Test, Template], ...]


class RuleError(ValueError):
    """What is wrong with one key of one fix."""

    def __init__(self, fix: Fix, key: str, problem: str) -> None:
        super().__init__(problem)
        self.fix, self.key = fix, key


class Match(NamedTuple):
    rule: "Rule"  # the cause, if one matched
    position: int  # of the matching exception in the chain
    scope: Scope


class Rule:
    def __init__(self, fix: Fix, compile_pattern: CompilePattern, parent: "Rule | None" = None) -> None:
        self.fix = fix
        self._parent = parent
        self._compiler = compiler = Compiler(compile_pattern, parent.captured if parent else frozenset())
        self._patterns = self._compile("message", lambda: [compiler.pattern(source) for source in fix.message])
        self._when = self._compile("when", lambda: compiler.conditions(fix.when, fix.versions))
        self.captured: frozenset[str] = frozenset(compiler.captured)
        self._summary = self._compile("summary", lambda: self._template(fix.summary))
        self.entries: dict[str, _Entries] = {key: self._compile_entries(key) for key in ("because", "steps", "avoid")}
        self.confidence: Confidence = fix.confidence or (parent.confidence if parent else "likely")
        self.sources: tuple[str, ...] = fix.sources or (parent.sources if parent else ())
        self.causes = [Rule(cause, compile_pattern, self) for cause in fix.cause]

    def match(self, values: Values) -> Match | None:
        """The first exception of the chain that this rule matches, and the first of its causes that holds."""
        scope = Scope(values)
        position = self._position(scope)
        if position is None:
            return None
        for cause in self.causes:
            refined = Scope(values, scope.captures, scope.matched)
            if cause._position(refined) is not None:
                return Match(cause, position, refined)
        return Match(self, position, scope)

    def diagnosis(self, scope: Scope) -> Diagnosis:
        because, steps, avoid = (_fill(entries, scope) for entries in self.entries.values())
        steps = without_leading_or(steps)
        summary = clip_text(self._fill_summary(scope), MAX_SUMMARY)
        since = scope.values["since_working"]
        # A cause that is certain and lies outside the install, such as a cut download, owes nothing to an update.
        if since and since not in summary and (self.confidence != "certain" or scope.values["environment.finding"]):
            because = (since, *because)[:MAX_ENTRIES]
        return Diagnosis(self.fix.id, self.confidence, summary, because, steps, avoid, self.sources)

    def _fill_summary(self, scope: Scope) -> str:
        return self._summary.fill(scope) or (self._parent._fill_summary(scope) if self._parent else self.fix.id)

    def _position(self, scope: Scope) -> int | None:
        fix, event = self.fix, scope.values.event
        if fix.signature_keys and not (event.signature and set(event.signature.all_keys) & set(fix.signature_keys)):
            return None
        if any(event.facets.get(name, "").casefold() != value.casefold() for name, value in fix.facets.items()):
            return None
        for position, (error, message) in enumerate(zip(event.exceptions, scope.values["message"], strict=True)):
            if fix.type and error.type not in fix.type:
                continue
            if not self._patterns or any(scope.search(pattern, message) for pattern in self._patterns):
                return position if self._when(scope) else None
        return None

    def _compile(self, key: str, build: Callable[[], T]) -> T:
        try:
            result = build()
        except ValueError as error:
            raise RuleError(self.fix, key, str(error)) from error
        for name in sorted(self._compiler.used - self._compiler.captured):
            if not is_value(name):
                hint = f"To show the braces themselves, write `{{{{{name}}}}}`." if key != "when" else ""
                problem = f"`{name}` is not a facet, an evidence path or a named group of this fix. {hint}"
                raise RuleError(self.fix, key, problem.strip())
        self._compiler.used.clear()
        return result

    def _template(self, text: str, is_step: bool = False) -> Template:
        self._compiler.used.update(names_in(text))
        return Template(text, is_step=is_step)

    def _compile_entries(self, key: str) -> _Entries:
        inherited = self._parent.entries[key] if self._parent else ()

        def build() -> _Entries:
            entries: list[tuple[Test, Template]] = []
            for entry in getattr(self.fix, key):
                if self._parent and entry == INHERITED:
                    entries += inherited
                else:
                    sentence = Sentence(entry) if isinstance(entry, str) else entry
                    applies = self._compiler.conditions(sentence.when, sentence.versions)
                    entries.append((applies, self._template(sentence.text, key == "steps")))
            return tuple(entries)

        return self._compile(key, build) or inherited


def _fill(entries: _Entries, scope: Scope) -> tuple[str, ...]:
    texts = (template.fill(scope) for applies, template in entries if applies(scope))
    return tuple(clip_text(text, MAX_ENTRY) for text in texts if text)[:MAX_ENTRIES]
