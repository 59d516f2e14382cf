"""What is worth keeping of a file's executions, so that any of them can be run again."""

from __future__ import annotations

from typing import NamedTuple

from autolint.analysis.entry_points import EntryPoint
from autolint.analysis.exploration import Explorer
from autolint.analysis.trace import Trace
from autolint.interpreter.options import Selected
from autolint.syntax import ir


class Route(NamedTuple):
    """It is the same for all runs of one execution, with call summaries or without."""

    entry: EntryPoint
    overrides: frozenset[tuple[ir.Node, bool | Selected]]
    is_second_look: bool

    @classmethod
    def of(cls, trace: Trace) -> Route:
        return cls(trace.entry, frozenset(trace.overrides.items()), trace.is_second_look)


class Routes:
    """Those that the `explorer` has taken, each with the functions that it `called`."""

    def __init__(self, explorer: Explorer) -> None:
        self.explorer = explorer
        self.called: dict[Route, set[ir.Function]] = {}

    @classmethod
    def explored(cls, explorer: Explorer) -> Routes:
        routes = cls(explorer)
        for trace in explorer.all(summarised=True):
            routes.observe(trace)
        return routes

    def observe(self, trace: Trace) -> Trace:
        self.called[Route.of(trace)] = trace.called
        return trace

    def files(self) -> tuple[str, ...]:
        modules = {each.module for called in self.called.values() for each in called}
        return tuple(sorted(str(e.source.path) for e in {self.explorer.program.main, *modules}))
