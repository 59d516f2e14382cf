"""Build no graph in an evaluation loop; elsewhere, detach what goes onto the pile."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.autograd.events import Grew
from autolint.fixes.edits import cutting
from autolint.fixes.edits.detaching import detach, detach_operands
from autolint.fixes.edits.postconditions import same_graphs
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, stmt
from autolint.fixes.text.expr import Change, for_each, spelling
from autolint.fixes.watching import is_tensor
from autolint.interpreter.context import Site
from autolint.syntax import ir
from autolint.syntax.blocks import identifier


def propose(report: Report, run: PatchedRun) -> Candidates:
    growth = report.fact(Grew)
    yield from cutting.whole_evaluation(growth.node, run)
    cuts = [it for site in dict.fromkeys((report.cause, growth.site)) for it in _cuts(site, run)]
    for changes in (*cuts, _inside(growth, run)):
        yield Candidate("store the value detached", changes, [same_graphs], safe=True, cuts=True)


def _inside(growth: Grew, run: PatchedRun) -> list[Change]:
    """For a tensor in an object: where it was last held bare, or else as a part of that object."""
    reads = run.reads_between(growth.node.site.clock, growth.site.clock)
    bare = [e.site.node for e in reads if e.graphs == [growth.node] and is_tensor(e.value)]
    given = set(map(spelling, expr.stored_values(growth.site.node)))
    parts = (e.site.node for e in reads if identifier(e.site.node.parent) == "backward")
    for part in (e for e in parts if isinstance(e, ir.Subscript) and spelling(e.owner) in given):
        name = spelling(part)
        return stmt.insert_before(growth.site.statement, f"{name} = {name}.detach()")
    return for_each(lambda each: detach(each, run), bare[-1:])


def _cuts(site: Site, run: PatchedRun) -> Iterator[list[Change]]:
    node, statement = site.node, site.statement
    is_sum = isinstance(node, ir.Binary | ir.Call) and not isinstance(statement, ir.Evaluate)
    values = [node] if is_sum else expr.stored_values(node)
    pile = spelling(statement.targets[0]) if isinstance(statement, ir.Assign) else ""
    yield [change for each in values for change in detach_operands(each, run, pile)]
    yield [change for each in values if pile for change in detach(each, run)]
    yield from cutting.on_the_way_to(site, values, run)
