"""Answers to conditions that are not known: the same answer to the same question."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from autolint.interpreter.values.base import MISSING, Condition, Unknown, Val
from autolint.syntax import ir

IS_NONE = ("is", None)
_TRUTH: Hashable = ("truth",)

# The answers that a replay is told to give, by the node that asks first.
Overrides = Mapping[ir.Node, bool]


class Decision(NamedTuple):
    """`answer` is what the expression at `node` was taken to be."""

    node: ir.Node
    answer: bool
    by_default: bool = False


class PathCondition:
    def __init__(self, overrides: Overrides) -> None:
        self._overrides = overrides
        self._facts: dict[Val, dict[Hashable, tuple[bool, Decision]]] = {}
        self.decisions: dict[ir.Node, Decision] = {}
        # The decisions that each branching node has rested on, the latest last.
        self.guards: dict[ir.Node, dict[Decision, None]] = {}
        self.latest: Decision | None = None
        self._times_in_loops: dict[ir.Node, int] = defaultdict(int)

    def varies(self, decision: Decision) -> bool:
        """Whether each pass of a loop asked about a new value."""
        return self._times_in_loops[decision.node] > 1

    def choose(
        self, value: Val, node: ir.Node, branch: ir.Node, prefer: bool, looping: bool
    ) -> bool:
        subject, question, negated = value, _TRUTH, False
        if isinstance(value, Condition):
            subject, question, negated = value.subject, value.question, value.negated
        facts = self._facts.setdefault(subject, {})
        fact = facts.get(question) or _implied(facts, question)
        if fact is None:
            hint = value.hint if isinstance(value, Unknown) else MISSING
            hinted = hint is not MISSING
            answer = self._overrides.get(node, bool(hint) if hinted else prefer)
            decision = Decision(node, answer, hinted and node not in self._overrides)
            self.decisions.setdefault(node, decision)
            self.latest = decision
            self._times_in_loops[node] += looping
            fact = facts[question] = (answer != negated, decision)
        self.guards.setdefault(branch, {})[fact[1]] = None
        return fact[0] != negated


def _implied(
    facts: Mapping[Hashable, tuple[bool, Decision]], question: Hashable
) -> tuple[bool, Decision] | None:
    """An answer that follows from earlier ones, as when `phase == "train"` has bound `phase`."""
    for earlier, (answer, decision) in facts.items():
        if not answer:
            continue
        if earlier == _TRUTH and question == IS_NONE:
            return False, decision
        constant = _constant_in(earlier)
        if constant is MISSING:
            continue
        if question == _TRUTH:
            return bool(constant), decision
        if (other := _constant_in(question)) is not MISSING:
            return bool(other == constant), decision
    return None


def _constant_in(question: Hashable) -> Val:
    if isinstance(question, tuple) and question[0] in ("eq", "is"):
        other = question[1]
        if other is None or isinstance(other, str | int):
            return other
    return MISSING
