"""What a backward pass takes for granted, and what it cannot know."""

from __future__ import annotations

import re
from collections.abc import Iterator

from autolint.autograd.events import Step
from autolint.autograd.graph import LIKELY, Node
from autolint.graph.alternatives import Alternatives, condition, shape
from autolint.graph.naming import callee_name, optimizer_name
from autolint.graph.places import excerpt, listed, place_of
from autolint.graph.series import Series, chain_of
from autolint.graph.view import Remark
from autolint.interpreter.path_condition import Decision
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing, statements_of


def assumptions(series: Series, alternatives: Alternatives) -> list[Remark]:
    here = series.site.node
    found = []
    if not any(isinstance(each, ir.Import) for each in statements_of(here.module.body)):
        if names := sorted(set(re.findall(r"\b(torch|nn|F|optim)\.", here.module.source.text))):
            found.append(
                Remark(
                    place_of(here), f"nothing is imported, and PyTorch is meant by {listed(names)}"
                )
            )
    if (function := series.trace.entry.function) is not None:
        told = "is called with unknown arguments"
        told += ", and its result goes to a backward" if series.events[-1].implied else ""
        found.append(Remark(place_of(function), f"`{function.name}` {told}"))
    trusted = [node for node in series.unknown if node.call and node.flows >= LIKELY]
    if names := list(dict.fromkeys(map(callee_name, trusted))):
        verb = "pass" if names[1:] else "passes"
        place = place_of(series.shown_at(trusted[0].site).node)
        found.append(Remark(place, f"{listed(names, 5)} {verb} the gradient on, as most do"))
    found += [_decided(series, each) for each in _decisions_that_matter(series, alternatives)]
    return list(dict.fromkeys(found))


def _decisions_that_matter(series: Series, alternatives: Alternatives) -> list[Decision]:
    """Those that change the backward pass, and those under which it is made at all."""
    chain, own = chain_of(series.site), shape(series)
    matter = {decision for decision, other in alternatives.of(chain) if shape(other) != own}
    for branch in (each for node in chain for each in enclosing(node.parent)):
        matter.update(series.trace.path_condition.guards.get(branch, ()))
    found = [each for each in series.trace.path_condition.decisions.values() if each in matter]
    return sorted(found, key=lambda each: place_of(each.node).path != series.home)


def _decided(series: Series, decision: Decision) -> Remark:
    answer = "true" if decision.answer else "false"
    is_option = decision.node in series.trace.path_condition.guards and isinstance(
        decision.node, ir.Call
    )
    text = f"{'an option of ' if is_option else ''}`{condition(decision)}` is {answer}"
    if decision.by_default:
        text += ", by default"
    elif series.trace.path_condition.varies(decision):
        text += " (it may differ between iterations)"
    return Remark(place_of(decision.node), text)


def unknowns(series: Series, alternatives: Alternatives) -> list[Remark]:
    here = place_of(series.site.node)
    found = list(_unknown_nodes(series))
    for step in series.trace.events(Step):
        applies = any(each.backward in series.events for each in step.applied)
        if step.optimizer and step.optimizer.opaque and applies:
            text = f"which parameters `{optimizer_name(series.trace, step)}` steps"
            found += [] if step.optimizer.leaves else [Remark(place_of(step.site.node), text)]
    if alternatives.untried:
        text = f"whether {len(alternatives.untried)} more conditions change the backward pass"
        found.append(Remark(here, text))
    if not series.trace.complete:
        found.append(Remark(here, "the rest of the program: the execution ended early"))
    return list(dict.fromkeys(found))


def _unknown_nodes(series: Series) -> Iterator[Remark]:
    calls = [node for node in series.unknown if node.call]
    trusted = {node.site.node for node in calls if node.flows >= LIKELY}
    unsure = [node for node in calls if node.site.node not in trusted]
    if names := list(dict.fromkeys(map(callee_name, unsure))):
        place = place_of(series.shown_at(unsure[0].site).node)
        yield Remark(place, f"whether a gradient goes through {listed(names, 5)}")
    origins = [node for node in series.unknown if not node.call]
    if origins:
        first = series.shown_at(origins[0].site).node
        lines = dict.fromkeys(_origin(series, node) for node in origins)
        yield Remark(place_of(first), f"whether the data in {listed(list(lines), 2)} has a graph")


def _origin(series: Series, node: Node) -> str:
    return excerpt(series.shown_at(node.site).node, 32)
