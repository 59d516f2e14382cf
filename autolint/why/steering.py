"""Steers an execution to a traceback's frames, and tells which decisions those leave open."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from autolint.analysis.entry_points import EntryPoint
from autolint.analysis.exploration import Explorer
from autolint.analysis.trace import Trace
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing, function_around
from autolint.syntax.walk import walk
from autolint.why.departures import Departure, departures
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
    """The execution that runs the most of the places, with choices changed to that end."""
    best = explorer.without_raising(entry, {})
    waiting, tries = [best], 0
    while waiting and len(reached(best, places)) < len(places):
        trace = waiting.pop()
        missed = next(each for each in places if not reached(trace, [each]))
        for departure in _ways_to(trace, missed):
            if (tries := tries + 1) > _MOST_TRIES:
                return best
            other = explorer.without_raising(entry, departure.overrides)
            if len(reached(other, places)) > len(reached(best, places)):
                best, waiting = other, [other]
                break
            if _gets_nearer(other, trace, missed.statements[0]):
                waiting.append(other)
    return best


def _around(statement: ir.Stmt) -> list[ir.Node]:
    """The nodes that hold it within its function, innermost first."""
    return list(takewhile(lambda node: not isinstance(node, ir.Function), enclosing(statement)))


def _ways_to(trace: Trace, missed: Place) -> list[Departure]:
    """A name that the frame's path has; the branches around its line, in its function, then any."""
    goal = missed.statements[0]
    around = _around(goal)

    def distance(branch: ir.Node) -> int:
        if branch in around:
            return around.index(branch) - len(around)
        is_near = branch.module is goal.module and function_around(branch) is missed.function
        return 0 if is_near and _may_leave(branch) else 1

    owners = (each.name for each in entry_at(missed).owners)
    names = {name.lower() for name in (missed.module.source.path.stem, *owners)}
    found = departures(trace, distance)
    return sorted(found, key=lambda each: each.taken.value.strip("`'").lower() not in names)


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


def left_open(trace: Trace, places: Sequence[Place]) -> list[Departure]:
    """What the traceback may not settle: first in the functions of its frames, last in logging."""
    functions = {(place.module, place.function) for place in places}

    def distance(branch: ir.Node) -> int:
        is_near = (branch.module, function_around(branch)) in functions
        return 2 if trace.effects.only_reports(branch) else int(not is_near)

    return departures(trace, distance)
