"""Sorts the errors of a backward by their cause, so that one bug is reported by one rule."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from autolint.analysis.places import forward_calls
from autolint.analysis.trace import Trace
from autolint.autograd.assumptions import FUSED_ATTENTION, FUSED_RECURRENCE
from autolint.autograd.events import Backward, BackwardError, NonLeafUse, Optimizer, Step
from autolint.autograd.graph import (
    ASSUMED,
    CERTAIN,
    LIKELY,
    Leaf,
    Node,
    OpaqueCall,
    Write,
    ancestors,
)
from autolint.diagnostics.torch_errors import FREED, MODIFIED
from autolint.interpreter.context import Loop
from autolint.interpreter.values.base import Unknown, Val
from autolint.models.opaque.graph_inference import home
from autolint.models.opaque.names import Hint, hints
from autolint.models.tensor.values import known_usage

Kind = Literal["carried", "twice", "step", "write"]


@dataclass
class Failure:
    """`bridges` are the nodes from before the clock `boundary` that the new graph takes up."""

    kind: Kind
    backward: Backward
    error: BackwardError
    loop: Loop | None = None

    @cached_property
    def boundary(self) -> int:
        return _boundary(self.backward, self.error, self.loop) if self.loop else 0

    @cached_property
    def bridges(self) -> tuple[Node, ...]:
        return _bridges(self.backward, self.error, self.boundary) if self.loop else ()

    @property
    def assumption(self) -> str:
        """What it rests on, if that is more than what opaque code does."""
        saved = self.error.saved
        if saved is None or saved.needed_for.op not in (FUSED_ATTENTION, FUSED_RECURRENCE):
            return ""
        fused = saved.needed_for.op
        is_sure = self.backward.reached[self.error.node] == CERTAIN
        return fused if is_sure or saved.is_output else f"{fused}, and they require grad"

    @property
    def torch_error(self) -> str:
        write = self.error.write
        if write is None:
            return FREED if self.error.freed_by else ""
        return "" if write.hidden else MODIFIED


def failures(trace: Trace, kind: Kind) -> Iterator[Failure]:
    found = [each for backward in trace.events(Backward) for each in _failures(backward)]
    carrying = {each.backward.site.node for each in found if each.kind == "carried"}
    twice = {each.backward.site.node for each in found if each.kind == "twice"}
    # A tensor that an optimizer has refused would have ended the program sooner.
    refused = set(ancestors(each.node for each in trace.events(NonLeafUse)))
    seen = set()
    for failure in found:
        if failure.error.node in refused or _may_be_two_networks(trace, failure):
            continue
        if _may_be_a_constant(trace, failure) or _may_be_other_weights(trace, failure):
            continue
        if _may_detach_in_one_mode(failure) or _may_be_a_target(failure):
            continue
        place, write = failure.backward.site.node, failure.error.write
        explained = failure.kind != "carried" and place in carrying and failure.kind != "write"
        if failure.kind != kind or explained or (kind == "step" and place in twice):
            continue
        key = write.site.node if write and kind != "carried" else place
        if key not in seen:
            seen.add(key)
            yield failure


def _may_be_a_constant(trace: Trace, failure: Failure) -> bool:
    """Whether an opaque value that is made once, and used by every iteration, may have no graph.

    It takes weights that are seen to be trained to tell features from a factory's product.
    """
    node, first = failure.error.node, failure.error.freed_by
    if failure.kind != "twice" or failure.error.sure == CERTAIN or first is None:
        return False
    if not any(each.site.same_place(failure.backward.site) for each in node.walked_by[:1]):
        return False
    trained = {leaf for optimizer in trace.events(Optimizer) for leaf in optimizer.leaves}
    return not any(_applies_weights(each, trained) for each in ancestors([node]))


def _applies_weights(node: Node, trained: set[Leaf]) -> bool:
    weights = (each for each in node.parents if isinstance(each, Leaf))
    if node.call is None:
        return any(each.exists == CERTAIN for each in weights)
    if (whole := known_usage(home(node.call.callee))) and whole.is_network:
        return any(each.exists >= ASSUMED and each.tensor is whole.parameter for each in weights)
    # A part of a module that is trained may itself be frozen.
    own = (known := known_usage(node.call.callee)) and known.parameter
    return any(each in trained and each.tensor is own for each in weights)


def _may_be_other_weights(trace: Trace, failure: Failure) -> bool:
    """Whether several optimizers each have a part of an opaque network, which is one leaf here."""
    saved = failure.error.saved
    if failure.kind != "step" or saved is None or failure.error.node.call is None:
        return False
    return sum(saved.tensor.leaf in each.leaves for each in trace.events(Optimizer)) > 1


def _may_detach_in_one_mode(failure: Failure) -> bool:
    """Whether both losses come from one opaque callee, told which network's turn it is."""
    first, error = failure.error.freed_by, failure.error
    if failure.kind not in ("twice", "carried") or first is None or error.sure == CERTAIN:
        return False
    earlier = [each.call for each in first.reached if each.call]
    # One that only gets the verdict of a critic has nothing to detach.
    later = (e.call for e in failure.backward.reached if e.call and not _gets_a_verdict(e, first))
    return any(a.callee is b.callee and _modes(a) != _modes(b) for a in later for b in earlier)


def _modes(call: OpaqueCall) -> list[Val]:
    """A network's numbers are more often sizes or steps than a criterion's are."""
    is_a_criterion = Hint.CRITERION in hints(call.callee.name)
    return [each for each in call.options if is_a_criterion or isinstance(each, str)]


def _gets_a_verdict(criterion: Node, first: Backward) -> bool:
    """Whether its only input with a history comes from a network that has run anew for it."""
    inputs = [each for each in criterion.parents if each.is_computed]
    return len(inputs) == 1 and any(e.call and e not in first.reached for e in ancestors(inputs))


def _may_be_a_target(failure: Failure) -> bool:
    """Whether a state is made anew for each iteration, and only opaque code takes it to a loss.

    One backward may go through it. The others may get it as part of a detached target.
    """
    node, first, site = failure.error.node, failure.error.freed_by, failure.backward.site
    if failure.kind != "carried" or first is None or first.site.iteration is not site.iteration:
        return False
    users = [each for each in first.reached if node in each.parents]
    return first.site.node is not site.node and bool(users) and all(each.call for each in users)


def _may_be_two_networks(trace: Trace, failure: Failure) -> bool:
    """Whether two updates train on separate results of one call that is opaque."""
    node, second = failure.error.node, failure.backward
    first = next((each for each in node.walked_by if each is not second), None)
    if first is None or failure.error.sure == CERTAIN:
        return False
    stepped = {each.optimizer for each in trace.events(Step)} - {None}
    is_one_update = len(stepped) == 1
    if failure.kind == "carried":  # A result may be put by for a backward of its own.
        is_one_update = first.site.node is second.site.node
    if is_one_update:
        return False
    calls = (each for each in second.reached if each.call and each in first.reached)
    calls = (each for each in calls if stepped or _is_of_an_opaque_object(each))
    return any(node in ancestors([e]) and _take_other_results(e, first, second) for e in calls)


def _is_of_an_opaque_object(node: Node) -> bool:
    """A method, as of a policy, may run several networks, whose optimizers are not seen."""
    callee = node.call.callee if node.call else None
    return callee is not None and (type(callee.owner) is Unknown or bool(callee.opaque_because))


def _take_other_results(call: Node, *backwards: Backward) -> bool:
    one, other = ({n.key for n in each.reached if call in n.parents} for each in backwards)
    return one.isdisjoint(other) and None not in one | other and bool(one and other)


def _failures(backward: Backward) -> Iterator[Failure]:
    # A write through `.data` is hidden on purpose, unless it is an update of the weights.
    errors = [f for f in backward.errors if not f.write or not f.write.hidden or _updates(f.write)]
    loops = {error: _earlier_iteration(backward, error.node) for error in errors}
    for error in errors or _retained_across_steps(backward):
        loop, write = loops.get(error) or _earlier_iteration(backward, error.node), error.write
        updates = write is not None and _updates(write)
        if loop and (
            not write or _was_walked(error, backward) or (updates and _threads(backward, error))
        ):
            yield Failure("carried", backward, error, loop)
        elif write is not None:
            yield Failure("step" if updates else "write", backward, error)
        elif error.freed_by and not any(loops.values()):
            yield Failure("twice", backward, error)


def _updates(write: Write) -> bool:
    if write.is_step or write.op == "load_state_dict":
        return True
    leaf = write.tensor.storage.leaf
    decays = write.hidden and write.op in ("mul_", "add_", "sub_") and not forward_calls(write.site)
    return decays and leaf is not None and leaf.tensor.is_parameter


def _earlier_iteration(backward: Backward, node: Node) -> Loop | None:
    """The loop in an earlier iteration of which the node was made, if it was."""
    if (loop := backward.site.loop_since(node.site)) is not None:
        return loop
    # The same function, called again by hand, is a loop in all but name.
    earlier = next((each for each in node.walked_by if each is not backward), None)
    if earlier is None or earlier.site.node is not backward.site.node:
        return None
    again = (each for each in backward.reached if each.site.clock > earlier.site.clock)
    if any(each.site.same_place(node.site) or _same_call(each, node, backward) for each in again):
        outer = backward.site.iteration
        return outer.loop if outer else Loop(node.site.node, node.site.clock, False, None)
    return None


def _same_call(one: Node, other: Node, backward: Backward) -> bool:
    return one.site.node is other.site.node and backward.site.iteration is None


def _was_walked(error: BackwardError, backward: Backward) -> bool:
    return any(each is not backward for each in error.node.walked_by)


def _threads(backward: Backward, error: BackwardError) -> bool:
    """Whether the same op, run again, builds on the node."""
    repeats = [each for each in backward.reached if each.site.node is error.node.site.node]
    return any(error.node in ancestors(each.parents, error.node.serial) for each in repeats[:1])


def _retained_across_steps(backward: Backward) -> list[BackwardError]:
    """A retained graph that is walked again after an update: no error, but a stale gradient."""
    if not backward.retains or backward.creates_graph or not backward.accumulates:
        return []
    for node, sure in backward.reached.items():
        earlier = node.walked_by[0] if node.walked_by else backward
        if sure >= LIKELY and earlier is not backward and earlier.site.node is backward.site.node:
            if node.holds() >= LIKELY and _has_stepped_behind(earlier, node):
                return [BackwardError(node, sure)]
    return []


def _has_stepped_behind(backward: Backward, node: Node) -> bool:
    """An optimizer whose weights are not in sight may have any of them."""
    stepped = {each.leaf for each in backward.contributions if each.applied_by}
    return any(each.stand_in for each in stepped) or not stepped.isdisjoint(ancestors([node]))


def _boundary(backward: Backward, error: BackwardError, loop: Loop) -> int:
    """When the first iteration began that this backward is the first to walk."""
    backwards = [each.site.clock for each in error.node.walked_by if each is not backward]
    now = backward.site.iteration_of(loop)
    if now is None:
        return max(backwards, default=error.node.site.clock)
    since = min(backwards, default=now.started)
    iterations = (node.site.iteration_of(loop) for node in backward.reached)
    return min(
        (each.started for each in iterations if each and each.started > since), default=now.started
    )


def _bridges(backward: Backward, error: BackwardError, boundary: int) -> tuple[Node, ...]:
    old = {
        parent: None
        for node in backward.reached
        if node.site.clock >= boundary
        for parent in node.parents
        if parent.site.clock < boundary and not isinstance(parent, Leaf)
    }
    failing = {each.node for each in backward.errors} | {error.node}
    found = [each for each in old if not failing.isdisjoint(ancestors([each]))]
    return tuple(found or backward.root_nodes)
