"""How far a backward pass goes through the iterations of each loop, and what takes it there."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field

from autolint.autograd.events import Backward
from autolint.autograd.graph import LIKELY, Binding, Cut, Leaf, Node
from autolint.graph.bindings import bindings_read
from autolint.graph.places import excerpt, listed
from autolint.graph.series import Series, is_unknown
from autolint.graph.skipped import restart_test
from autolint.graph.view import Reach
from autolint.interpreter.context import Loop
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing, is_periodic

# Through these, an iteration only adds its share to a total.
_TOTALLING = frozenset({"add", "add_", "sub", "sub_", "cat", "setitem"})
# A helper that detaches nested states asks this, and cuts whatever the answer.
_ASKS_FOR_A_TYPE = re.compile(r"isinstance\(|type\(|is_tensor\(|\bNone\b")


@dataclass(eq=False)
class Crossing:
    """One backward pass through one run of a loop.

    `current` is the iteration in which it starts, if it starts inside. `carries` go from one to the
    next, and `states` are those of them that later iterations compute with. `exits` leave the loop.
    """

    loop: Loop
    current: int | None
    nodes: dict[int, list[Node]] = field(default_factory=lambda: defaultdict(list))
    carries: dict[str, Binding | None] = field(default_factory=dict)
    states: set[str] = field(default_factory=set)
    exits: dict[str, None] = field(default_factory=dict)
    cuts: list[Cut] = field(default_factory=list)
    # The iterations that added to any graph, and the tests under which some cuts are made.
    recording: set[int] = field(default_factory=set)
    conditions: dict[Cut, str] = field(default_factory=dict)
    sure: bool = True
    # The condition on which the reach turns out to hang, if any.
    depends_on: str = ""

    @property
    def last(self) -> int:
        return self.loop.iterations - 1 if self.current is None else self.current

    @property
    def reach(self) -> Reach:
        if self.depends_on or (self.current is None and self.loop.iterations < 2):
            return "unknown"
        if self.conditions:
            return "window"
        if self.current is None and not self.cuts and self.recording.issubset(self.nodes):
            return "all"
        if set(self.nodes) == {self.last}:
            return "last"
        return "all" if len(self.nodes) > self.last else "window"

    @property
    def reuses_parameters(self) -> bool:
        """True of steps in time, and not of a stack of layers."""
        used = [
            {parent for node in nodes for parent in node.parents if isinstance(parent, Leaf)}
            for nodes in self.nodes.values()
        ]
        return len(used) > 1 and not used[0].isdisjoint(used[-1])


def crossings(series: Series) -> dict[ir.Node, Crossing]:
    """For each loop in the source, the run and the backward pass that show most."""
    best: dict[ir.Node, Crossing] = {}
    for event in series.events:
        for each in _crossings_of(series, event):
            rival = best.get(each.loop.node)
            if rival is None or _evidence(each) >= _evidence(rival):
                best[each.loop.node] = each
    return best


def _evidence(crossing: Crossing) -> tuple[bool, int, int]:
    return len(crossing.nodes) > 1, crossing.last, len(crossing.nodes)


def _crossings_of(series: Series, event: Backward) -> list[Crossing]:
    found: dict[Loop, Crossing] = {}
    nodes = [node for node in reversed(event.reached) if node.is_computed]
    for node in nodes:
        for each in node.site.iterations():
            loop = each.loop
            if loop not in found:
                now = event.site.iteration_of(loop)
                found[loop] = Crossing(loop, now.index if now else None)
            found[loop].nodes[each.index].append(node)
        for parent in node.parents:
            if parent.is_computed:
                _note_edge(found, node, parent)
    for cut, user in series.cuts.items():
        if user in event.reached and not isinstance(cut.source, Leaf) and cut.how != "no_grad":
            crossed = user.site.loop_since(cut.source.site) if user else None
            if crossed is not None and crossed in found and cut.site.iteration_of(crossed):
                found[crossed].cuts.append(cut)
                if condition := _changing_test(series, cut, crossed):
                    found[crossed].conditions[cut] = condition
    for crossing in found.values():
        surest = (max(event.reached[node] for node in each) for each in crossing.nodes.values())
        crossing.recording = series.recording[crossing.loop]
        if crossing.loop.shortened and crossing.reach == "all" and crossing.carries:
            crossing.depends_on = restart_test(crossing.loop.node, crossing.carries)
        if crossing.reach == "last" and not crossing.cuts and crossing.loop in series.selections:
            crossing.depends_on = excerpt(series.selections[crossing.loop].node, 48)
        crossing.sure = min(surest) >= LIKELY
        if len(crossing.nodes) <= crossing.last and not crossing.cuts:
            # An earlier iteration may yet be reached through a value whose history is opaque.
            hidden = (node for node in event.reached if is_unknown(node))
            crossing.sure &= not any(node.site.clock > crossing.loop.started for node in hidden)
    return [each for each in found.values() if _is_told(each)]


def _is_told(crossing: Crossing) -> bool:
    loop = crossing.loop
    if crossing.current is not None:
        return bool(crossing.cuts) or min(crossing.nodes) < crossing.current
    return isinstance(loop.node, ir.For | ir.While) and (loop.iterations > 1 or loop.shortened)


def _note_edge(found: dict[Loop, Crossing], node: Node, parent: Node) -> None:
    crossed = node.site.loop_since(parent.site)
    left = [each.loop for each in parent.site.iterations() if not node.site.iteration_of(each.loop)]
    if crossed is None and not left:
        return
    bindings = bindings_read(parent, node.site)
    if crossed is None:
        for loop in found.keys() & left:
            found[loop].exits.update(dict.fromkeys(bindings))
    elif crossed in found:
        found[crossed].carries.update(bindings.items() if bindings else [("", None)])
        if node.op not in _TOTALLING:
            found[crossed].states.update(bindings)


def _changing_test(series: Series, cut: Cut, loop: Loop) -> str:
    """The test under which the cut is made, if it may hold in some iterations and not in others."""
    path_condition = series.trace.path_condition
    for site in cut.site.stack():
        for node in enclosing(site.node.parent):
            if node is loop.node:
                return ""
            if isinstance(node, ir.If | ir.Conditional):
                if _ASKS_FOR_A_TYPE.search(excerpt(node.test)):
                    continue
                decisions = path_condition.guards.get(node, ())
                if is_periodic(node.test) or any(map(path_condition.varies, decisions)):
                    return excerpt(node.test, 48)
    return ""


def loop_name(loop: Loop) -> str:
    node = loop.node
    if not isinstance(node, ir.For):
        return "the loop"
    target = node.target
    if isinstance(target, ir.Display) and target.items:
        counts = isinstance(node.iterable, ir.Call) and excerpt(node.iterable).startswith("enum")
        target = target.items[0] if counts else target
    name = excerpt(target, 30)
    return "the loop" if name == "_" else f"`{name}`"


def summary(series: Series, crossing: Crossing) -> str:
    """Such as "all 100 iterations of `t`, through `state`"."""
    text = _extent(crossing)
    if names := [name for name in crossing.carries if name]:
        text += f", through {listed(names)}"
    elif crossing.reach == "all" and crossing.exits and not crossing.carries:
        text += f", each on its own, by way of {listed(list(crossing.exits))}"
    cut_names: dict[str, dict[str, Binding]] = defaultdict(dict)
    for cut in crossing.cuts:
        condition = crossing.conditions.get(cut)
        words = series.cut_words(cut) + (f", as `{condition}` decides" if condition else "")
        cut_names[words].update(bindings_read(cut.source, cut.site))
    for words, bindings in cut_names.items():
        subject = f"{listed(list(bindings))} {'are' if len(bindings) > 1 else 'is'} "
        text += f"; {subject if bindings else ''}{words}"
    if not crossing.sure:
        text += ", as far as can be seen"
    return text


def _extent(crossing: Crossing) -> str:
    loop, reach = crossing.loop, crossing.reach
    noun, name = ("call", "") if loop.repeats else ("iteration", f" of {loop_name(loop)}")
    nouns = "calls" if loop.repeats else "iterations"
    if crossing.depends_on:
        return f"how many {nouns}{name} depends on `{crossing.depends_on}`"
    if reach == "unknown":
        return f"an unknown number of {nouns}{name}"
    if reach == "window":
        everywhere = crossing.current is None and len(crossing.nodes) > crossing.last
        return f"{'all iterations, in windows,' if everywhere else f'a window of {nouns}'}{name}"
    if reach == "last":
        return f"only {'the last' if crossing.current is None else 'this'} {noun}{name}"
    if crossing.current is not None:
        return f"back into every earlier {noun}{name}"
    if len(crossing.nodes) <= crossing.last:
        return f"those iterations{name} that build a graph"
    if loop.trips is None:
        return f"all iterations{name}"
    return (
        f"all iterations{name} (up to {loop.trips:,})"
        if loop.left_early
        else (f"all {loop.trips:,} iterations{name}")
    )
