"""Makes edits in memory and executes them, within the budget of one file."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from autolint.analysis.entry_points import EntryPoint
from autolint.analysis.exploration import Explorer
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.validation import validate
from autolint.config.catalogue import all_rules
from autolint.config.options import Wrappers
from autolint.fixes.patched_run import Candidate, PatchedRun, place_of
from autolint.fixes.regressions import has_regression
from autolint.fixes.splicing import composed, in_order
from autolint.fixes.watching import Read, watch
from autolint.interpreter.path_condition import Overrides
from autolint.project.workspace import Workspace
from autolint.source.spans import Edit
from autolint.source.text import Splice, Unreadable, apply_splices
from autolint.syntax import ir
from autolint.syntax.module import Module
from autolint.syntax.walk import walk

Steps = tuple[Sequence[Splice], ...]

# In steps of the interpreter, of which one costs about as much as parsing a few characters.
_BUDGET_OF_A_FILE = 400_000
_CHARACTERS_OF_A_STEP = 4


def key_of(report: Report, module: Module, steps: Steps = ()) -> Hashable:
    """The same for a report before and after the `steps` that have made `module`."""
    return report.code, place_of(report.cause.statement, module, steps)


def edits_of(module: Module, splices: Sequence[Splice]) -> tuple[Edit, ...]:
    return tuple(Edit(module.source.span(start, end), text) for start, end, text in splices)


class FixVerifier:
    def __init__(self, workspace: Workspace, wrappers: Wrappers) -> None:
        self._workspace = workspace
        self._wrappers = wrappers
        self._budget = _BUDGET_OF_A_FILE
        self._watched: dict[Trace, tuple[Trace, list[Read]]] = {}

    @property
    def is_spent(self) -> bool:
        return self._budget <= 0

    @cached_property
    def default_codes(self) -> frozenset[str]:
        return frozenset(code for code, rule in all_rules().items() if not rule.opt_in)

    def explorer(self, main: Module) -> Explorer:
        return Explorer(main, self._workspace, self._wrappers)

    def original(self, explorer: Explorer, trace: Trace, module: Module) -> PatchedRun:
        """The execution once more, watched, as the start of edits to `module`."""
        if trace not in self._watched:
            self._watched[trace] = self._watch(explorer, trace.entry, trace.overrides)
            self._watched[trace][0].is_second_look = trace.is_second_look
        return PatchedRun(module, explorer, *self._watched[trace])

    def edited(self, candidate: Candidate, before: PatchedRun) -> tuple[Module, Steps] | None:
        """None if the changes cannot be made exactly, or the result does not parse."""
        source = before.module.source
        self._budget -= len(source.text) // _CHARACTERS_OF_A_STEP
        splices = in_order([(each.start, each.end, each.text) for each in candidate.changes])
        try:
            edited = source.edited(edits_of(before.module, composed(source.text, [], splices)))
            if edited.text != apply_splices(source.text, splices):
                return None
            module = self._workspace.parse(edited)
        except (Unreadable, ValueError):
            return None
        if len(module.problems) > len(before.module.problems):
            return None
        return module, (*before.steps, splices)

    def verified(
        self, candidate: Candidate, before: PatchedRun, module: Module, steps: Steps
    ) -> PatchedRun | None:
        """The same execution with the edited module, if that keeps its promises and is harmless."""
        start = _counterparts(before, module, steps)
        if start is None:
            return None
        with self._workspace.standing_in(module):
            explorer = self._with(module, before.explorer.program.main)
            explorer.mode_is_off = before.explorer.mode_is_off
            trace, reads = self._watch(explorer, *start)
        trace.is_second_look = before.trace.is_second_look
        after = replace(before, module=module, trace=trace, reads=reads, steps=steps)
        kept = all(postcondition(before, after) for postcondition in candidate.postconditions)
        return after if kept and not has_regression(before, after) else None

    def findings(
        self, main: Module, module: Module, steps: Steps = (), *, within: int = _BUDGET_OF_A_FILE
    ) -> set[Hashable]:
        """The keys of what the default rules find in `main`, once `steps` have made `module`."""
        with self._workspace.standing_in(module):
            explorer = self._with(module, main)
            traces, budget = self.paid(explorer.all(summarised=True), within), self._budget
            found = validate(explorer, traces, self.default_codes)
        self._budget = budget - explorer.steps  # with the replays that confirm
        return {key_of(report, module, steps) for report, _ in found}

    def paid(self, traces: Iterable[Trace], within: int = _BUDGET_OF_A_FILE) -> Iterator[Trace]:
        for trace in traces:
            within -= trace.steps
            self._budget -= trace.steps
            yield trace
            if within < 0:
                return

    def _with(self, edited: Module, main: Module) -> Explorer:
        return self.explorer(edited if edited.source.path == main.source.path else main)

    def _watch(
        self, explorer: Explorer, entry: EntryPoint, overrides: Overrides
    ) -> tuple[Trace, list[Read]]:
        trace, reads = watch(explorer, entry, overrides)
        self._budget -= 2 * trace.steps
        return trace, reads


def _counterparts(
    before: PatchedRun, module: Module, steps: Steps
) -> tuple[EntryPoint, dict[ir.Node, bool]] | None:
    """The entry and the overrides of a trial, in terms of the edited module."""
    entry, overrides = before.trace.entry, before.trace.overrides
    wanted: list[ir.Node] = [*overrides, *entry.owners, *filter(None, [entry.function])]
    twins: dict[ir.Node, Any] = {each: each for each in wanted if each.module is not before.module}
    missing = {
        (type(each), before.place(each), _heading(each)): each
        for each in wanted
        if each not in twins
    }
    kinds = {kind for kind, _, _ in missing}
    for node in walk(module.body) if missing else ():
        if type(node) in kinds:
            old = missing.get((type(node), place_of(node, module, steps), _heading(node)))
            if old is not None:
                twins[old] = node
    if not all(each in twins for each in wanted):
        return None
    function = entry.function and twins[entry.function]
    owners = tuple(twins[each] for each in entry.owners)
    answers = {twins[node]: answer for node, answer in overrides.items()}
    return replace(entry, function=function, owners=owners), answers


def _heading(node: ir.Node) -> str:
    """Tells apart the nodes that begin at one place."""
    return node.name if isinstance(node, ir.Function | ir.Class) else node.module.text(node)
