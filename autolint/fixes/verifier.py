"""Makes edits in memory and executes them, within a budget."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from autolint.analysis.exploration import Explorer
from autolint.analysis.routes import Route
from autolint.analysis.rule import Report
from autolint.analysis.suspicions import reports
from autolint.analysis.trace import Trace
from autolint.analysis.validation import validate
from autolint.autograd.events import Backward
from autolint.config.catalogue import all_rules
from autolint.fixes.patched_run import Candidate, PatchedRun
from autolint.fixes.regressions import has_regression
from autolint.fixes.splicing import composed, in_order
from autolint.fixes.text.expr import Change, start_of, text_of
from autolint.fixes.watching import Watcher
from autolint.project.workspace import Workspace
from autolint.source.spans import Edit
from autolint.source.text import Splice, Unreadable, apply_splices
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing, statements_of
from autolint.syntax.module import Module
from autolint.syntax.walk import walk

AnyNode = TypeVar("AnyNode", bound=ir.Node)

# One step of the interpreter costs about as much as parsing this many characters.
_CHARACTERS_OF_A_STEP = 20


def key_of(report: Report, run: PatchedRun) -> Hashable:
    """The same for a report before and after an edit."""
    return report.code, run.place(report.cause.statement)


def splices_of(changes: Iterable[Change]) -> list[Splice]:
    return in_order([(each.start, each.end, each.text) for each in changes])


def edits_of(module: Module, splices: Sequence[Splice]) -> tuple[Edit, ...]:
    return tuple(Edit(module.source.span(start, end), text) for start, end, text in splices)


class FixVerifier:
    """`budget` is in steps of the interpreter. The default rules judge, and those of `codes`."""

    def __init__(
        self, workspace: Workspace, explorer: Callable[[Module], Explorer], codes: Iterable[str]
    ) -> None:
        self.budget = 0
        self.workspace = workspace
        self.explorer = explorer
        self._codes = frozenset((*codes, *(c for c, it in all_rules().items() if not it.opt_in)))
        self._explorer_with = functools.lru_cache(maxsize=4)(lambda module, main: explorer(main))
        self._watched = functools.cache(self._watch)
        self.original = functools.cache(self._original)

    def _original(self, explorer: Explorer, route: Route, module: Module) -> PatchedRun:
        """The execution once more, watched, as the start of edits to `module`."""
        return PatchedRun(module, explorer, *self._watched(explorer, route))

    def edited(self, changes: Sequence[Change], module: Module) -> Module | None:
        """None if the changes cannot be made exactly, lose a comment, or do not parse."""
        source, splices = module.source, splices_of(changes)
        self.budget -= len(source.text) // _CHARACTERS_OF_A_STEP
        try:
            text = apply_splices(source.text, splices)
            edited = source.edited(edits_of(module, composed(source.text, [], splices)))
            if edited.text != text or text.count("#") < source.text.count("#"):
                return None
            result = self.workspace.parse(edited)
        except (Unreadable, ValueError):
            return None
        return result if len(result.problems) <= len(module.problems) else None

    def verified(self, edit: Candidate, before: PatchedRun, module: Module) -> PatchedRun | None:
        """The same execution with the edited module, if that is harmless."""
        after = replace(before, module=module, steps=(*before.steps, splices_of(edit.changes)))
        try:
            route = _counterpart(before, after)
        except LookupError:
            return None
        with self.workspace.standing_in(module):
            main = before.explorer.program.main
            after.explorer = self._explorer_with(module, module if main is before.module else main)
            after.explorer.mode_is_off = before.explorer.mode_is_off
            after.trace, after.machine = self._watch(after.explorer, route)
        kept = all(postcondition(before, after) for postcondition in edit.postconditions)
        return after if kept and not has_regression(before, after, edit.intends) else None

    def suspected(self, run: PatchedRun) -> dict[Hashable, Report]:
        """What the rules report, but for symptoms in the module: a repair must end those too."""
        found, kept = list(reports(run.trace, self._codes)), dict[Hashable, Report]()
        causes = [each for each in found if each.rule.supersedes]
        for each in found:
            if each.cause.node.module is run.module:
                is_left_out = any(cause.supersedes(each) for cause in causes)
            else:  # A flag that the repair has made needless is for the next fix, in its own file.
                is_left_out = each.rule.tidies and any(
                    e.always_retains for e in each.facts(Backward)
                )
            if not is_left_out:
                kept.setdefault(key_of(each, run), each)
        return kept

    def confirmed(self, run: PatchedRun) -> set[Hashable]:
        steps = run.explorer.steps
        with self.workspace.standing_in(run.module):
            found = validate(run.explorer, [run.trace], self._codes)
        self.budget -= run.explorer.steps - steps
        return {key_of(report, run) for report, _ in found}

    def _watch(self, explorer: Explorer, route: Route) -> tuple[Trace, Watcher]:
        overrides = dict(route.overrides)
        explorer.program.too_long = frozenset()  # So an edit is all that differs between two runs.
        machine = Watcher(explorer, overrides)
        trace = explorer.run(machine, route.entry, overrides)
        trace.is_second_look = route.is_second_look
        self.budget -= trace.steps
        return trace, machine


def scope_names(node: ir.Node) -> tuple[str, ...]:
    """Those of the definitions that are or hold the node, outermost first. Edits keep them."""
    around = (each for each in enclosing(node) if isinstance(each, ir.Function | ir.Class))
    return tuple(each.name for each in around if each.name != "<lambda>")[::-1]


def _counterpart(before: PatchedRun, after: PatchedRun) -> Route:
    def twin(node: AnyNode) -> AnyNode:
        return _twin(node, before, after) if node.module is before.module else node

    old = before.trace.entry
    predictions = tuple(each._replace(parameter=twin(each.parameter)) for each in old.predictions)
    entry = old._replace(owners=tuple(map(twin, old.owners)), predictions=predictions)
    entry = entry._replace(function=old.function and twin(old.function))
    overrides = {twin(node): answer for node, answer in before.trace.overrides.items()}
    return Route(entry, frozenset(overrides.items()), before.trace.is_second_look)


def _twin(node: AnyNode, before: PatchedRun, after: PatchedRun) -> AnyNode:
    """What the node has become: the one at its place, or else one that reads the same."""
    scopes: list[ir.Function | ir.Class] = []
    blocks = [after.module.body]
    for name in scope_names(node):
        inner = (each for block in blocks for each in statements_of(block))
        scopes = [e.value for e in inner if isinstance(e, ir.Define) and e.value.name == name]
        blocks = [each.body for each in scopes]
    is_scope = isinstance(node, ir.Function | ir.Class)
    nodes = scopes if is_scope else walk(scopes or after.module.body)
    alike = [each for each in nodes if isinstance(each, type(node))]
    same = alike if is_scope else [each for each in alike if text_of(each) == text_of(node)]
    if len(same) == 1:
        return same[0]
    placed = [each for each in same or alike if after.place(each) == before.place(node)]
    return [*placed, *sorted(same, key=lambda each: abs(start_of(each) - start_of(node)))][0]
