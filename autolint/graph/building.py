"""Builds the view of a file: picks the backward passes that were asked for, and describes each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from autolint.analysis.entry_points import EntryPoint
from autolint.analysis.exploration import Explorer
from autolint.analysis.scope import uses_torch
from autolint.analysis.seen_at_work import backward_calls, is_followed
from autolint.analysis.trace import Trace
from autolint.config.options import Wrappers
from autolint.diagnostics.findings import Finding
from autolint.graph import caveats
from autolint.graph.alternatives import Alternatives, condition, explore
from autolint.graph.flow import Flow
from autolint.graph.iterations import Crossing, crossings
from autolint.graph.parameters import fates, grouped
from autolint.graph.places import covers, excerpt, place_of, shown_path
from autolint.graph.series import Chain, Series, chain_of, series_by_chain
from autolint.graph.variables import NamingExplorer
from autolint.graph.view import BackwardPass, Mark, Place, Remark, View
from autolint.models.conventions import is_forward
from autolint.project.workspace import Workspace
from autolint.source.spans import Span
from autolint.syntax import ir
from autolint.syntax.blocks import functions_of
from autolint.syntax.module import Module


def build(
    module: Module,
    workspace: Workspace,
    wrappers: Wrappers,
    findings: Sequence[Finding] = (),
    line: int | None = None,
) -> View:
    """Must run on the deep stack. With a `line`, the view has only what starts there."""
    home = shown_path(str(module.source.path))
    explorer = NamingExplorer(module, workspace, wrappers)
    backwards = _Builder(explorer, home, line).backwards() if module.body else []
    touched = {finding for backward in backwards for finding in _mark(backward, findings)}
    others = [_as_mark(each) for each in findings if each not in touched and line is None]
    return View(home, backwards, others)


class _Builder:
    def __init__(self, explorer: Explorer, home: str, line: int | None) -> None:
        self._explorer = explorer
        self._module = explorer.program.main
        self._home = home
        self._line = line
        self._alternatives: dict[Trace, Alternatives] = {}

    def backwards(self) -> list[BackwardPass]:
        if not uses_torch(self._explorer.program):
            return []
        found = self._all_series()
        backwards: list[BackwardPass] = []
        for backward in (
            self._describe(series) for chain, series in found.items() if self._is_asked(chain)
        ):
            # Another caller gets a view of its own only if it makes a difference.
            if not any(
                replace(backward, called_from=each.called_from) == each for each in backwards
            ):
                backwards.append(backward)
        met = {node for chain in found for node in chain}
        for call in backward_calls(self._module.body):
            if call not in met and self._is_asked((call,)):
                backwards.append(
                    _unanswered(call, "what it goes through: the analysis never gets to this call")
                )
        if not backwards:
            backwards = [self._result(entry) for entry in self._forwards()]
        return sorted(backwards, key=lambda each: _order(each, self._home))

    def _all_series(self) -> dict[Chain, Series]:
        """For each way to a backward, the first execution that sees what it trains."""
        found: dict[Chain, Series] = {}
        for trace in self._explorer.all():
            for chain, series in series_by_chain(trace, self._home).items():
                if trace.entry.is_forward and series.events[-1].implied:
                    continue
                rivals = [key for key in found if key[0] is chain[0]]
                rivals = [k for k in rivals if k == chain or found[k].trace.entry != trace.entry]
                if not rivals or (_sees(series) and not any(_sees(found[key]) for key in rivals)):
                    found = {key: each for key, each in found.items() if key not in rivals}
                    found[chain] = series
        return found

    def _is_asked(self, chain: Chain) -> bool:
        own = [node for node in chain if node.module is self._module]
        line = self._line
        return line is None or any(covers(self._module.statement(node), line) for node in own)

    def _forwards(self) -> list[EntryPoint]:
        entries = [EntryPoint(*each) for each in functions_of(self._module.body)]
        found = []
        for entry in entries:
            if entry.function is not None and is_forward(entry.function):
                span = self._module.span(entry.function)
                if self._line is None or span.line <= self._line <= span.end_line:
                    found.append(entry)
        return found

    def _result(self, entry: EntryPoint) -> BackwardPass:
        assert entry.function is not None
        trace = self._explorer.without_raising(entry, {})
        for chain, series in series_by_chain(trace, self._home).items():
            if chain[0] is entry.function:
                return self._describe(series)
        return _unanswered(entry.function, "what it trains: no parameter of it is known")

    def _describe(self, series: Series) -> BackwardPass:
        trace, chain = series.trace, chain_of(series.site)
        if trace not in self._alternatives:
            self._alternatives[trace] = explore(self._explorer, trace, self._home)
        alternatives = self._alternatives[trace]
        flow = Flow(series, _settled_crossings(series, alternatives), self._line is not None)
        groups = grouped(fates(series, alternatives), flow.users, series.naming.modules)
        for step in flow.steps:
            step.parameters = [g.name for g in groups if step.id in flow.users[g.members[0]]]
        backward = _heading(chain[0])
        backward.called_from = [place_of(node) for node in chain[1:] if isinstance(node, ir.Call)]
        backward.inputs, backward.steps, backward.loops = flow.inputs, flow.steps, flow.loops
        backward.parameters = groups
        backward.assumptions = caveats.assumptions(series, alternatives)
        backward.unknowns = caveats.unknowns(series, alternatives)
        return backward


def _sees(series: Series) -> bool:
    return any(map(is_followed, series.events))


def _settled_crossings(series: Series, alternatives: Alternatives) -> dict[ir.Node, Crossing]:
    """A reach that hangs on a condition that changes between iterations is not known."""
    found = crossings(series)
    for decision, other in alternatives.of(chain_of(series.site)) if found else ():
        if series.trace.path_condition.varies(decision):
            for node, theirs in crossings(other).items():
                ours = found.get(node)
                if ours is None or theirs.reach in (ours.reach, "unknown"):
                    continue
                if ours.loop.iterations < 2:  # This execution happened to leave the loop at once.
                    found[node] = theirs
                elif ours.reach != "window":
                    ours.depends_on = ours.depends_on or condition(decision)
                    ours.cuts = ours.cuts or theirs.cuts
    return found


def _heading(node: ir.Node) -> BackwardPass:
    if not isinstance(node, ir.Function):
        return BackwardPass("backward", place_of(node), excerpt(node))
    owner = node.module.statement(node).parent
    prefix = f"{owner.name}." if isinstance(owner, ir.Class) else ""
    return BackwardPass("result", place_of(node), f"the result of {prefix}{node.name}()")


def _unanswered(node: ir.Node, why: str) -> BackwardPass:
    backward = _heading(node)
    backward.unknowns.append(Remark(backward.place, why))
    return backward


def _order(backward: BackwardPass, home: str) -> list[tuple[int, int]]:
    places = (backward.place, *backward.called_from)
    return [(place.cell or 0, place.line) for place in places if place.path == home]


def _place(span: Span) -> Place:
    return Place(shown_path(span.path), span.line, span.cell)


def _as_mark(finding: Finding) -> Mark:
    return Mark(_place(finding.span), finding.code, finding.message)


def _mark(backward: BackwardPass, findings: Sequence[Finding]) -> list[Finding]:
    """Mark the findings whose stories touch the backward pass, and return them."""
    own = {backward.place, *backward.called_from, *(step.place for step in backward.steps)}
    touching = []
    for finding in findings:
        told = [finding.span, *(note.span for note in finding.notes)]
        if not own.isdisjoint(map(_place, told)):
            touching.append(finding)
            backward.findings.append(_as_mark(finding))
            for step in backward.steps:
                if step.place == _place(finding.span):
                    step.findings.append(finding.code)
    return touching
