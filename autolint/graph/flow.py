"""Folds the nodes of a backward pass into statements, and its iterations into loops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable

from autolint.autograd.graph import Cut, Leaf, Node
from autolint.graph import iterations
from autolint.graph.bindings import variable_read
from autolint.graph.choices import is_choice
from autolint.graph.cost import cost_of
from autolint.graph.iterations import Crossing
from autolint.graph.naming import callee_name
from autolint.graph.places import LONGEST_NAME, excerpt, listed, place_of
from autolint.graph.series import Series, chain_of
from autolint.graph.view import Link, Loop, Step
from autolint.interpreter.context import Site
from autolint.syntax import ir
from autolint.syntax.blocks import blocks_of


class Flow:
    """`steps` run from the loss back. `users` has the steps that use each named parameter."""

    def __init__(self, series: Series, crossings: dict[ir.Node, Crossing], asked: bool) -> None:
        self._series = series
        self._crossings = crossings
        self._asked = asked
        self._steps: dict[Hashable, Step] = {}
        self._loops: dict[ir.Node, Loop] = {}
        self._step_of: dict[Node, Step] = {}
        self._clocks: dict[str, int] = {}
        self.inputs: list[Link] = []
        self.users: dict[str, frozenset[str]] = defaultdict(frozenset)
        operations = _without_set_up(series)
        for node in reversed(operations):
            self._add_operation(node)
        for node in operations:
            self._link(self._step_of[node], node.parents, node.site)
        for event in series.events:
            self._link(None, event.root_nodes, event.site)
        self._name_unknown_calls()
        for cut, user in series.cuts.items():
            self._add_cut(cut, user)
        for crossing in crossings.values():
            if crossing.current is not None:
                self._loop(crossing, None, None)
        self.steps = sorted(self._steps.values(), key=lambda step: -self._clocks[step.id])
        self.loops = list(self._loops.values())

    def _step(self, site: Site, is_cut: bool = False) -> Step:
        shown = self._series.shown_at(site)
        statement = shown.statement
        key = (statement, chain_of(shown)[1:], is_cut)
        if key not in self._steps:
            quoted = shown.node if blocks_of(statement) else statement
            step = Step(f"s{len(self._steps) + 1}", "operation", place_of(quoted), excerpt(quoted))
            step.loop = self._nest(shown, None, 0)
            step.returned_as = _returned_as(shown)
            self._steps[key] = step
        step = self._steps[key]
        self._clocks[step.id] = max(shown.clock, self._clocks.get(step.id, 0))
        return step

    def _add_operation(self, node: Node) -> None:
        step = self._step_of[node] = self._step(node.site)
        if is_choice(node):
            step.note = "the gradient goes to the operand that wins"
        self._nest(node.site, step.id, self._series.shown_at(node.site).clock)

    def _nest(self, site: Site, inside: str | None, since: int) -> str | None:
        """Add the loops around the site that began after a moment. Returns the innermost."""
        outer = None
        for each in reversed(list(site.iterations())):
            crossing = self._crossings.get(each.loop.node)
            if crossing is None or crossing.current is not None or each.loop.started < since:
                continue
            # Inside a box, a mere stack of layers needs no comment.
            plain = crossing.reach == "all" and not crossing.reuses_parameters
            if inside is None or outer is not None or not plain:
                outer = self._loop(crossing, outer, inside).id
        return outer

    def _loop(self, crossing: Crossing, outer: str | None, inside: str | None) -> Loop:
        node = crossing.loop.node
        if node not in self._loops:
            self._loops[node] = Loop(
                id=f"l{len(self._loops) + 1}",
                place=place_of(node),
                code=excerpt(node),
                outer=outer,
                inside=inside,
                around_backward=crossing.current is not None,
                trips=crossing.loop.trips,
                reach=crossing.reach,
                sure=crossing.sure,
                carries=[name for name in crossing.carries if name],
                summary=iterations.summary(self._series, crossing),
                cost=cost_of(crossing, self._asked),
            )
        return self._loops[node]

    def _link(self, step: Step | None, parents: Iterable[Node], site: Site) -> None:
        links = step.inputs if step else self.inputs
        shown = self._series.shown_at(site)
        for parent in parents:
            if isinstance(parent, Leaf) and step and parent in self._series.names:
                for name in self._series.naming.within_its_module(parent):
                    self.users[name] |= {step.id}
            elif source := self._step_of.get(parent):
                crossed = shown.loop_since(parent.site)
                carried = crossed is not None and crossed.node in self._crossings
                if source is not step or carried:
                    _add(links, Link(source.id, variable_read(parent, shown), carried))

    def _name_unknown_calls(self) -> None:
        callees: dict[str, dict[str, str]] = defaultdict(dict)
        for node in self._series.unknown:
            if node.call is not None and node in self._step_of:
                callees[self._step_of[node].id][callee_name(node)] = node.call.callee.path
        for step in self._steps.values():
            if names := list(callees.get(step.id, ())):
                step.kind = "unknown"
                of_torch = all(path.startswith("torch.") for path in callees[step.id].values())
                what = "not modelled in this form" if of_torch else "opaque"
                step.note = f"{listed(names, 3)} {'are' if names[1:] else 'is'} {what}"

    def _add_cut(self, cut: Cut, user: Node | None) -> None:
        """A cut within a statement that is shown anyway is a note on that statement."""
        shown = self._series.shown_at(cut.site)
        reached = self._steps.get((shown.statement, chain_of(shown)[1:], False))
        step = reached or self._step(cut.site, is_cut=True)
        words = self._series.cut_words(cut, step.place)
        if (place := self._series.cut_place(cut)) not in step.cuts:
            step.cuts.append(place)
        if reached is not None:
            step.note = step.note or f"one input is {words}"
            return
        step.kind, step.note = "cut", words
        reader = self._step_of.get(user) if user else None
        _add(reader.inputs if reader else self.inputs, Link(step.id, "", False))


def _without_set_up(series: Series) -> list[Node]:
    """Leave out the unknown calls that make the data before training starts."""
    loops = [each.loop for each in series.events[0].site.iterations() if not each.loop.repeats]
    start = loops[-1].started if loops else 0
    kept: dict[Node, None] = {}
    for node in series.operations:
        trains = any(isinstance(parent, Leaf) or parent in kept for parent in node.parents)
        if trains or node.site.clock > start:
            kept[node] = None
    return list(kept)


def _returned_as(site: Site) -> str:
    caller = site.activation.caller
    if caller is None or not isinstance(site.statement, ir.Return):
        return ""
    outer = caller.statement
    if isinstance(outer, ir.Assign) and outer.value is caller.node:
        return excerpt(outer.targets[0], LONGEST_NAME)
    return ""


def _add(links: list[Link], link: Link) -> None:
    if link not in links:
        links.append(link)
