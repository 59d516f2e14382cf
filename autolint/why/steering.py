"""Steers an execution to a traceback's frames, and tells which decisions those leave open."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile

from autolint.analysis.entry_points import EntryPoint
from autolint.analysis.exploration import Explorer, negating
from autolint.analysis.trace import Trace
from autolint.interpreter.path_condition import Decision
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing, function_around
from autolint.syntax.walk import walk
from autolint.why.frames import Place

_MOST_TRIES = 24


def entry_at(place: Place) -> EntryPoint:
    """The function that the frame is of, as if nothing in sight called it."""
    around = enclosing(place.statements[0])
    definitions = [each for each in around if isinstance(each, ir.Function | ir.Class)]
    return EntryPoint(place.function, tuple(reversed(definitions[1:])))


def reached(trace: Trace, places: Sequence[Place]) -> list[Place]:
    return [place for place in places if any(each in trace.visits for each in place.statements)]


def steered(explorer: Explorer, entry: EntryPoint, places: Sequence[Place]) -> Trace:
    """The execution that runs the most of the places, with decisions negated to that end."""
    best = explorer.without_raising(entry, {})
    waiting, tries = [best], 0
    while waiting and len(reached(best, places)) < len(places):
        trace = waiting.pop()
        missed = next(each for each in places if not reached(trace, [each]))
        for decision in _obstacles(trace, missed.statements[0]):
            if (tries := tries + 1) > _MOST_TRIES:
                return best
            other = explorer.without_raising(entry, negating(trace.overrides, decision))
            if len(reached(other, places)) > len(reached(best, places)):
                best, waiting = other, [other]
                break
            if _gets_nearer(other, trace, missed.statements[0]):
                waiting.append(other)
    return best


def _around(statement: ir.Stmt) -> list[ir.Node]:
    """The nodes that hold it within its function, innermost first."""
    return list(takewhile(lambda node: not isinstance(node, ir.Function), enclosing(statement)))


def _obstacles(trace: Trace, goal: ir.Stmt) -> Iterator[Decision]:
    """The open decisions: of the branches around the goal, of its function, then of any."""
    around, function = _around(goal), function_around(goal)

    def distance(branch: ir.Node) -> int:
        if branch in around:
            return around.index(branch) - len(around)
        is_near = branch.module is goal.module and function_around(branch) is function
        return 0 if is_near and _may_leave(branch) else 1

    guards = trace.path_condition.guards
    ordered = (d for branch in sorted(guards, key=distance) for d in reversed(guards[branch]))
    return (each for each in dict.fromkeys(ordered) if each.node not in trace.overrides)


def _may_leave(branch: ir.Node) -> bool:
    return any(isinstance(each, ir.Return | ir.Jump | ir.Raise) for each in walk(branch))


def _gets_nearer(other: Trace, trace: Trace, goal: ir.Stmt) -> bool:
    """Whether it runs more of the goal's function, or asks more on the way to the goal."""
    function, around = function_around(goal), _around(goal)

    def progress(each: Trace) -> tuple[int, int]:
        asked = sum(len(each.path_condition.guards.get(branch, ())) for branch in around)
        own = (s for s in each.visits if s.module is goal.module and function_around(s) is function)
        return asked, sum(statement not in trace.visits for statement in own)

    return progress(other) > progress(trace)


def open_decisions(trace: Trace, places: Sequence[Place]) -> list[Decision]:
    """What the traceback does not settle and that could matter: the nearest to its frames first."""
    functions = {(place.module, place.function) for place in places}
    guards = trace.path_condition.guards
    branches = sorted(
        (branch for branch in guards if not trace.effects.only_reports(branch)),
        key=lambda branch: (branch.module, function_around(branch)) not in functions,
    )
    decisions = dict.fromkeys(each for branch in branches for each in guards[branch])
    return [each for each in decisions if each.node not in trace.overrides]
