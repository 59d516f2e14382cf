"""Shortened loops that build or apply layers, whose last iteration a report may rest on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from autolint.analysis.failures import Failure
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.interpreter.context import Loop
from autolint.interpreter.path_condition import Decision
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing


def of_known_length(trace: Trace, reports: Iterable[Report]) -> set[ir.Stmt]:
    statements = {_statement(each) for each in _near(trace, reports)}
    return statements & trace.machine.with_short_range


def guesses_before(trace: Trace, report: Report) -> list[Decision]:
    """The tests of each layer, in the loops that have ended before the report's cause."""
    around = {each.loop.node for each in report.cause.iterations()}
    earlier = (each for each in _near(trace, [report]) if each.started < report.cause.clock)
    loops = {each.node for each in earlier} - around
    path = trace.path_condition
    varying = filter(path.varies, path.decisions.values())
    return [each for each in varying if not loops.isdisjoint(enclosing(each.node))]


def overwrites_the_same(replay: Trace, report: Report) -> bool:
    """Whether the write still hits what that op has saved, so that no other layer came between."""
    return any(
        write.site.node is error.write.site.node
        for error in (each.error for each in report.facts(Failure))
        if error.write
        for node in replay.tape.nodes
        if node.site.node is error.node.site.node and node.op == error.node.op
        for saved in node.saved
        for write in saved.storage.writes[saved.version :]
    )


def _near(trace: Trace, reports: Iterable[Report]) -> Iterator[Loop]:
    """Those in the files that the reports tell of."""
    told = (site for each in reports for site in (each.cause, *dict(each.story)))
    files = {frame.node.module for site in told for frame in site.stack()}
    for loop in trace.loops if files else ():
        if loop.shortened and not loop.repeats and loop.node.module in files:
            trains = loop.busy or loop.around_busy or trace.effects.may_train((_statement(loop),))
            if not trains:
                yield loop


def _statement(loop: Loop) -> ir.Stmt:
    return loop.node.module.statement(loop.node)
