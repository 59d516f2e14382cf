"""All that one `backward()` in the source did during one execution."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import takewhile
from operator import is_not

from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward
from autolint.autograd.graph import MAYBE, Cut, Leaf, Node
from autolint.graph.naming import Names, names_at, opaque_owner
from autolint.graph.places import excerpt, on_line, place_of
from autolint.graph.view import Place
from autolint.interpreter.context import Activation, Loop, Site
from autolint.interpreter.path_condition import Decision
from autolint.models.nn.modules import is_module
from autolint.models.tensor.values import cuts_of
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing

# A node of the source, then the calls that led to it.
Chain = tuple[ir.Node, ...]

_CUT_WORDS = {
    "data": "`.data`",
    "no_grad": "`no_grad`",
    "numpy": "a conversion to numpy",
    "an integer cast": "an integer cast",
}


def chain_of(site: Site) -> Chain:
    return tuple(each.node for each in site.stack())


def series_by_chain(trace: Trace, home: str) -> dict[Chain, Series]:
    events: dict[Chain, list[Backward]] = defaultdict(list)
    for event in trace.events(Backward):
        if event.accumulates:
            events[chain_of(event.site)].append(event)
    return {chain: Series(trace, found, home) for chain, found in events.items()}


def is_unknown(node: Node) -> bool:
    """A call of opaque code, or a value whose history is."""
    is_origin = node.exists <= MAYBE and not node.parents and not isinstance(node, Leaf)
    return node.call is not None or is_origin


class Series:
    """`home` is the path of the file that was asked for, as it is shown."""

    def __init__(self, trace: Trace, events: list[Backward], home: str) -> None:
        self.trace = trace
        self.events = events
        self.home = home
        self.site = events[-1].site
        self.reached: dict[Node, int] = {}
        for event in events:
            for node, sure in event.reached.items():
                self.reached[node] = max(sure, self.reached.get(node, sure))
        self._open = {trace.entry.function, *(s.activation.function for s in self.site.stack())}

    @cached_property
    def operations(self) -> list[Node]:
        """The nodes that compute something, oldest first."""
        found = (node for node in self.reached if node.is_computed)
        return sorted(found, key=lambda node: node.serial)

    @cached_property
    def unknown(self) -> list[Node]:
        return sorted(filter(is_unknown, self.reached), key=lambda node: node.serial)

    @cached_property
    def reaches_a_known_parameter(self) -> bool:
        return any(isinstance(node, Leaf) and not opaque_owner(node) for node in self.reached)

    @cached_property
    def naming(self) -> Names:
        return names_at(self.trace, self.events)

    @property
    def names(self) -> dict[Leaf, str]:
        return self.naming.leaves

    @cached_property
    def recording(self) -> dict[Loop, set[int]]:
        """The iterations in which each loop added to any graph."""
        found: dict[Loop, set[int]] = defaultdict(set)
        for innermost in {node.site.iteration for node in self.trace.tape.nodes}:
            for each in innermost.outward() if innermost else ():
                found[each.loop].add(each.index)
        return found

    @cached_property
    def cuts(self) -> dict[Cut, Node | None]:
        """The cuts behind the loss, each with the first node known to use what came through."""
        found: dict[Cut, Node | None] = {}
        for node in self.operations:
            for cut in _cuts_at(node):
                if cut.site.clock < node.site.clock:
                    found.setdefault(cut, node)
        for event in self.events:
            for cut in (cut for root in event.roots for cut in root.cuts):
                if cut.site.clock < event.site.clock:
                    found.setdefault(cut, next(iter(event.root_nodes), None))
        return found

    @cached_property
    def selections(self) -> dict[Loop, Decision]:
        """The loops in which data picks an iteration, as by `if error > worst: worst = error`."""
        condition = self.trace.path_condition
        found: dict[Loop, Decision] = {}
        for site in (binding.site for node in self.operations for binding in node.bindings):
            loop = site.iteration.loop if site.iteration else None
            if loop is not None and not self.site.iteration_of(loop):
                for branch in takewhile(partial(is_not, loop.node), enclosing(site.statement)):
                    for decision in filter(condition.varies, condition.guards.get(branch, ())):
                        found[loop] = decision
        return found

    def shown_at(self, site: Site) -> Site:
        """The site, or the call of the module or the imported function in which it lies."""
        shown, *inner = reversed(list(site.stack()))
        for each in inner:
            if self._is_box(each.activation, shown):
                break
            shown = each
        return shown

    def _is_box(self, activation: Activation, caller: Site) -> bool:
        function = activation.function
        if function is None or function in self._open or isinstance(caller.node, ir.Class):
            return False
        is_method = [each.name for each in function.parameters[:1]] == ["self"]
        if is_method and is_module(activation.receiver):
            return function.name != "__init__" or function.module is not caller.node.module
        return function.module is not caller.node.module

    def cut_place(self, cut: Cut) -> Place:
        """For `no_grad`, the `with` statement, if there is one."""
        for site in cut.site.stack() if cut.how == "no_grad" else ():
            for node in enclosing(site.node.parent):
                if isinstance(node, ir.With):
                    if any(word in excerpt(node.manager) for word in ("grad", "inference")):
                        return place_of(node)
        return place_of((self.shown_at(cut.site) if cut.how == "no_grad" else cut.site).node)

    def cut_words(self, cut: Cut, told_at: Place | None = None) -> str:
        how, place = _CUT_WORDS.get(cut.how, f"`{cut.how}()`"), self.cut_place(cut)
        return f"cut by {how}" + ("" if place == told_at else f" {on_line(place, self.home)}")


def _cuts_at(node: Node) -> Iterator[Cut]:
    for saved in node.saved:
        yield from saved.tensor.cuts
    for binding in node.bindings:
        yield from cuts_of([binding.whole])
