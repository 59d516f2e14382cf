"""The engine's state during one execution: grad mode, leaves, optimizers, and the event log."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Literal, TypeVar, cast

from autolint.autograd.backward_pass import walk
from autolint.autograd.events import (
    Backward,
    Clear,
    Contribution,
    Event,
    ForbiddenWrite,
    Havoc,
    Optimizer,
    Step,
)
from autolint.autograd.graph import (
    ASSUMED,
    CERTAIN,
    LIKELY,
    MAYBE,
    NO,
    Binding,
    Leaf,
    Node,
    Storage,
    Tensor,
    Write,
    grads_behind,
)
from autolint.autograd.havoc import HavocLog, Target
from autolint.autograd.weights import Frozen, Thawed
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect

AnyEvent = TypeVar("AnyEvent", bound=Event)


class Tape:
    def __init__(self) -> None:
        # Grad mode as the caller left it, and as the program has set it since, if it has.
        self.ambient_mode = CERTAIN
        self.chosen_mode: int | None = None
        # A backward hook sees the gradients as they pass.
        self.has_hooks = False
        self.leaves: list[Leaf] = []
        self.nodes: list[Node] = []
        self.unseen = HavocLog()
        self._bound: list[Node] = []
        self._written: list[Storage] = []
        self._events: dict[type[Event], list[Event]] = defaultdict(list)

    @property
    def mode(self) -> int:
        """How sure it is that grad mode is on."""
        return self.ambient_mode if self.chosen_mode is None else self.chosen_mode

    def emit(self, event: AnyEvent) -> AnyEvent:
        self._events[type(event)].append(event)
        return event

    def events(self, kind: type[AnyEvent]) -> list[AnyEvent]:
        return cast("list[AnyEvent]", self._events[kind])

    def dismantle(self) -> None:
        """Cut the references that run in cycles. Nothing on the tape can be used afterwards."""
        for node in {*self.nodes, *self.leaves, *self._bound}:
            node.dismantle()
        for storage in self._written:
            storage.writes = ()
        for events in self._events.values():
            for event in events:
                vars(event).clear()
        vars(self).clear()

    # Building the graph

    def make_leaf(self, tensor: Tensor, site: Site, sure: int = CERTAIN) -> Leaf:
        if tensor.leaf is None:
            tensor.leaf = Leaf(site, tensor, sure)
            self.leaves.append(tensor.leaf)
        elif tensor.own_node is None:
            self.emit(Thawed(site, tensor.leaf))
        tensor.base, tensor.view = None, ""
        tensor.storage.leaf = tensor.own_node = tensor.leaf
        return tensor.leaf

    def freeze(self, tensor: Tensor, site: Site) -> None:
        if tensor.leaf is not None and tensor.own_node is tensor.leaf:
            self.emit(Frozen(site, tensor.leaf))
        tensor.own_node = None

    def record(self, site: Site, op: str, parents: list[Node]) -> Node | None:
        """The node of an op on tensors with these nodes, unless it surely gets none."""
        mode = self.ambient_mode if self.chosen_mode is None else self.chosen_mode
        if not parents or not mode:
            return None
        exists = MAYBE
        for parent in parents:
            if parent.exists > exists:
                exists = parent.exists
        node = Node(site, op, parents, exists if exists < mode else mode)
        self.nodes.append(node)
        return node

    def bind(self, node: Node, binding: Binding) -> None:
        node.bindings += (binding,)
        self._bound.append(node)

    def write(self, site: Site, tensor: Tensor, op: str, sources: Collection[Tensor] = ()) -> bool:
        """Change a tensor in place. Returns False if torch forbids that."""
        leaf = tensor.storage.leaf
        from_grads = grads_behind(sources)
        is_step = leaf is not None and leaf in from_grads
        if leaf is not None and is_step:
            self._apply(self.emit(Step(site, None)), leaf)
        elif leaf is None:
            tensor.from_grads |= from_grads
        base = tensor.base
        if leaf is not None and (base or tensor).may_be_copy and self.mode and not is_step:
            _take_for_a_copy(base or tensor, leaf, site)
        node = tensor.node
        # A piece of a split may not be given a history either.
        sure = node.exists if node else NO
        for source in sources if tensor.view == "split" else ():
            sure = max(sure, source.requires_grad)
        sure = min(sure, self.mode)
        if sure >= ASSUMED and tensor.view != "no_grad":
            target: Literal["leaf", "view of a leaf", "split"] | None = None
            if isinstance(node, Leaf):
                target = "view of a leaf" if op == "write to a slice" else "leaf"
            elif tensor.view == "split":
                target = "split"
            elif base is not None and isinstance(base.node, Leaf):
                target = "view of a leaf"
            if target is not None:
                self.emit(ForbiddenWrite(site, tensor, op, target, sure))
                if node is not None:  # A plain piece gets its history, so that no more fails.
                    return False
        self._change(Write(site, tensor, op, is_step, tensor.untracked))
        return not isinstance((base or tensor).node, Leaf)

    def _change(self, write: Write) -> None:
        storage = write.tensor.storage
        if storage.writes:
            storage.writes.append(write)
        else:
            storage.writes = [write]
            self._written.append(storage)

    # The gradient cycle

    def backward(
        self, event: Backward, targets: Collection[Node] | None = None, limit: int = CERTAIN
    ) -> Backward:
        event.root_nodes = [node for root in event.roots if (node := root.node)]
        event.rootless = bool(event.roots) and not event.root_nodes
        walk(event, targets, limit)
        self.emit(event)
        got = {node: sure for node, sure in event.reached.items() if isinstance(node, Leaf)}
        if not event.accumulates:
            return event
        is_opaque = any(node.call for node in event.reached)
        # With no graph and no cut to blame, the execution has likelier missed a term of the loss.
        is_severed = event.rootless and any(root.cuts for root in event.roots)
        is_opaque |= not any(sure >= LIKELY for sure in got.values()) and not is_severed
        for optimizer in self.events(Optimizer):
            seen = any(got.get(leaf, 0) >= LIKELY for leaf in optimizer.leaves)
            may_be_fed = not optimizer.complete or (is_opaque and not optimizer.is_frozen)
            if not seen and may_be_fed and targets is None:
                got[optimizer.stand_in] = min(ASSUMED, limit)
        for leaf in self.leaves if is_opaque else ():
            got.setdefault(leaf, MAYBE)
        for leaf, sure in got.items():
            if leaf.tensor.own_node is leaf:  # It must still require grad.
                event.contributions.append(Contribution(leaf, event, sure, read=self.has_hooks))
                leaf.contributions.append(event.contributions[-1])
        return event

    def add_optimizer(self, site: Site) -> Optimizer:
        tensor = Tensor(site, "parameters")
        stand_in = tensor.leaf = tensor.own_node = Leaf(site, tensor, ASSUMED)
        stand_in.stand_in = True
        return self.emit(Optimizer(site, stand_in))

    def step(self, site: Site, optimizer: Optimizer) -> Step:
        step = self.emit(Step(site, optimizer))
        leaves = optimizer.all_leaves
        for leaf in leaves:
            self._apply(step, leaf)
            if leaf.has_grad():
                self._change(Write(site, leaf.tensor, "step", is_step=True, hidden=optimizer.fused))
        if not any(leaf.contributions for leaf in leaves):
            clears = (leaf.cleared_by for leaf in leaves if leaf.cleared_by)
            step.emptied_by = max(clears, key=lambda clear: clear.site.clock, default=None)
        for leaf in leaves:
            leaf.cleared_by = None
        return step

    def _apply(self, step: Step, leaf: Leaf) -> None:
        if len(leaf.contributions) > 1:
            sure = [each for each in leaf.contributions if each.sure >= LIKELY and each.backward]
            again = [each for each in sure if any(_same_hand(step, by) for by in each.applied_by)]
            if len(again) < len(sure):
                step.repeated += again[-1:]
        for contribution in leaf.contributions:
            contribution.applied_by.append(step)
        step.applied += leaf.contributions
        # Older contributions would only repeat what the latest ones show.
        del leaf.contributions[:-8]

    def clear(
        self,
        site: Site,
        leaves: list[Leaf],
        optimizer: Optimizer | None = None,
        *,
        to_zeros: bool = False,
    ) -> None:
        clear = self.emit(Clear(site, optimizer, leaves))
        touched = set(leaves)
        for other in self.events(Optimizer):
            if other.stand_in in touched:
                continue
            shares = not touched.isdisjoint(other.leaves)
            if shares or (optimizer is None and (other.is_empty or not other.complete)):
                self.havoc_gradients(site, [other.stand_in])
        for leaf in leaves:
            for contribution in leaf.contributions:
                contribution.erased_by = clear
                if (
                    not (contribution.applied_by or contribution.havoc)
                    and contribution.sure >= LIKELY
                ):
                    leaf.cleared_by = clear
            clear.erased += leaf.contributions
            leaf.zeroed = to_zeros and leaf.has_grad()
            leaf.contributions = []

    # Opaque code

    def havoc(
        self, site: Site, effects: Effect, targets: Iterable[Target], *, lasting: bool = False
    ) -> Havoc:
        event = self.emit(Havoc(site, effects, lasting))
        self.unseen.add(event, targets)
        return event

    def havoc_graph(self, site: Site, roots: Iterable[Node | None]) -> None:
        """Opaque code keeps these graphs, and may run a backward pass through them."""
        found: set[Node] = set()
        waiting = list(filter(None, roots))
        while waiting:
            node = waiting.pop()
            if node not in found and not self.unseen.may_yet(Effect.BACKWARD, node):
                found.add(node)
                waiting += node.parents
        if found:
            self.havoc(site, Effect.BACKWARD, found, lasting=True)

    def is_passing(self, leaf: Leaf) -> bool:
        """Whether one iteration has made it of a computed value, and handed it to nothing."""
        is_made = bool(leaf.tensor.cuts) and not leaf.tensor.is_parameter
        return is_made and bool(leaf.site.iteration) and not self.unseen.may_yet(Effect.STEP, leaf)

    def havoc_gradients(self, site: Site, leaves: Collection[Leaf]) -> None:
        """Opaque code may have used, cleared or set these gradients just now."""
        if not leaves:
            return
        event = self.havoc(site, Effect.STEP | Effect.CLEAR, leaves)
        for leaf in leaves:
            for contribution in leaf.contributions:
                contribution.havoc = event
            leaf.contributions = [Contribution(leaf, None, MAYBE)]
            leaf.cleared_by, leaf.zeroed = None, False


def _take_for_a_copy(tensor: Tensor, leaf: Leaf, site: Site) -> None:
    """A write would fail on the leaf itself, so the program is meant for another device."""
    tensor.leaf = tensor.storage.leaf = None
    tensor.own_node = Node(site, "to", [leaf], min(leaf.exists, LIKELY))


def _same_hand(one: Step, other: Step) -> bool:
    """Whether the same optimizer makes both steps; one that is rebuilt in a loop counts as one."""
    if one.optimizer is None or other.optimizer is None:
        return one.optimizer is other.optimizer
    if one.optimizer.opaque or other.optimizer.opaque:
        return one.optimizer is other.optimizer
    return one.optimizer.site.same_place(other.optimizer.site)
