"""Replays an execution with each decision negated, to see which of them matter."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

from autolint.analysis.exploration import Explorer
from autolint.analysis.trace import Trace
from autolint.graph.places import excerpt
from autolint.graph.series import Chain, Series, series_by_chain
from autolint.interpreter.path_condition import Decision, negating
from autolint.syntax import ir

_MOST_REPLAYS = 48
_STEPS = 120_000


@dataclass
class Alternatives:
    """The series of each replay, under the decision that it negates. The rest are `untried`."""

    replays: list[tuple[Decision, dict[Chain, Series]]] = field(default_factory=list)
    untried: list[Decision] = field(default_factory=list)

    def of(self, chain: Chain) -> list[tuple[Decision, Series]]:
        return [(decision, found[chain]) for decision, found in self.replays if chain in found]


def explore(explorer: Explorer, trace: Trace, home: str) -> Alternatives:
    """Negate each decision in turn, and then those that this brings up, as in an `elif` chain."""
    main, result, steps = explorer.program.main, Alternatives(), 0
    seen = set(trace.path_condition.decisions)
    decisions = [
        each for each in reversed(trace.path_condition.decisions.values()) if _is_open(each)
    ]
    decisions.sort(key=lambda each: each.node.module is not main)
    waiting = deque((each, negating(trace.overrides, each)) for each in decisions)
    while waiting and len(result.replays) < _MOST_REPLAYS and steps < _STEPS:
        decision, overrides = waiting.popleft()
        replay = explorer.replay(trace, overrides)
        steps += replay.steps
        result.replays.append((decision, series_by_chain(replay, home)))
        for node, fresh in replay.path_condition.decisions.items():
            if node not in seen and not decision.by_default and _is_open(fresh):
                seen.add(node)
                waiting.append((decision, negating(overrides, fresh)))
    result.untried = list(dict.fromkeys(decision for decision, _ in waiting))
    return result


def _is_open(decision: Decision) -> bool:
    """An assertion has only one way to go on."""
    return not isinstance(decision.node.module.statement(decision.node), ir.Assert)


def condition(decision: Decision) -> str:
    return excerpt(decision.node, 48)


def shape(series: Series) -> set[tuple[ir.Node, str]]:
    """What is the same in two executions whose backward passes go through the same code."""
    return {(node.site.node, node.op) for node in series.operations}
