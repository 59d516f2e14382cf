"""The ways in which the real run may have differed from an execution, one choice at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from autolint.analysis.trace import Trace
from autolint.analysis.wording import quoted
from autolint.interpreter.options import Constant, Option
from autolint.interpreter.path_condition import Decision, Overrides, negating, selecting
from autolint.syntax import ir

_HAVE_TESTS = (ir.If, ir.While, ir.Conditional, ir.Logical, ir.Unary, ir.Clause, ir.Assert)


@dataclass(frozen=True)
class Condition:
    """That the `subject`, which is asked about at `node`, has the `value`; both in words."""

    node: ir.Node
    subject: str
    value: str

    def __str__(self) -> str:
        return f"{self.subject} is {self.value}"


@dataclass(frozen=True, eq=False)
class Departure:
    """`taken` holds with its `overrides`, in place of what is `left`.

    Nothing is left of a counter's test, which a long loop answers both ways.
    """

    overrides: Overrides
    taken: Condition
    left: Condition | None


def departures(trace: Trace, distance: Callable[[ir.Node], int]) -> list[Departure]:
    """The nearest branches' first, and then the other names by which code may be looked up."""
    path = trace.path_condition
    guards = {branch: [*reversed(decisions)] for branch, decisions in path.guards.items()}
    for node, answer in path.presumed.items():
        guards.setdefault(node.module.statement(node), []).append(Decision(node, answer))
    decisions = (each for branch in sorted(guards, key=distance) for each in guards[branch])
    found = [each for decision in decisions for each in _of_decision(trace, decision)]
    found += [each for offer in path.candidates for each in _of_option(trace, *offer)]
    return list({each.taken: each for each in found}.values())


def _of_decision(trace: Trace, decision: Decision) -> Iterator[Departure]:
    node, option = decision.node, decision.option
    if option and not option.bare and len(option.choices) > 2:
        yield from (each for value in option.choices for each in _of_option(trace, option, value))
    elif node not in trace.overrides:
        path, subject = trace.path_condition, _subject(node)
        taken, left = ("false", "true") if decision.answer else ("true", "false")
        left += " at times" * path.varies(decision)
        yield Departure(
            negating(trace.overrides, decision),
            Condition(node, subject, taken),
            None if node in path.presumed else Condition(node, subject, left),
        )


def _of_option(trace: Trace, option: Option, value: Constant) -> Iterator[Departure]:
    present = trace.path_condition.values.get(option)
    if value != present and option.node not in trace.overrides:
        taken, left = (
            Condition(option.node, f"`{option.spelling}`", f"`{each!r}`")
            for each in (value, present)
        )
        yield Departure(selecting(trace.overrides, option, value), taken, left)


def _subject(node: ir.Node) -> str:
    """A decision is about a test, or else about an option of a call, as `retain_graph` is."""
    if isinstance(node.parent, _HAVE_TESTS):
        return quoted(node)
    keywords = node.keywords if isinstance(node, ir.Call) else ()
    options = [each.value for each in keywords if not isinstance(each.value, ir.Const)]
    return quoted(options[0]) if len(options) == 1 else f"the option that {quoted(node)} reads"
