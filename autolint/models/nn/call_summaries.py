"""Stands in for a module's call when the same call has been executed and trained before.

A training loop runs each network five times or more, to the same effect. A summary is one node
that leads to, and saves, all that the call did outside itself. That is enough to notice a bug but
not to explain it, so nothing is ever reported from an execution that took one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Hashable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from autolint.autograd.graph import CERTAIN, MAYBE, NO, Cut, Node, Storage, Tensor
from autolint.interpreter.values.base import Args, Kwargs, Val, Value
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq, is_tangled
from autolint.models.state import state, tape
from autolint.models.tensor.values import (
    TensorValue,
    as_tensor,
    contents,
    cuts_of,
    latest,
    may_be_tensor,
    tracked,
    usage,
)

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

# A small program is executed in full, since that is quick anyway.
STEPS_BEFORE_THE_FIRST = 500
STEPS_WORTH_SAVING = 10
_DEEPEST_PART = 24
_MOST_SUMMARIES = 3


class CallSummaries:
    """A bug within a call shows in a backward pass, so a summary waits until one has been there.

    `on_credit` it does not wait, which serves code that never trains.
    """

    def __init__(self, on_credit: bool) -> None:
        self.taken = 0
        self._on_credit = on_credit
        self._summaries: dict[Hashable, list[_Summary]] = defaultdict(list)
        self._followed: set[_Summary] = set()

    def may_hide_a_bug(self) -> bool:
        """Whether a backward pass went through a summary, and never through the call itself."""
        return any(each.is_trained() and not each.is_tested() for each in self._followed)

    def call(
        self, vm: Machine, module: Instance, args: Args, kwargs: Kwargs, run: Callable[[], Val]
    ) -> Val:
        """The result of `run`, or one like it."""
        given = Seq("tuple", [*args, *kwargs.values()])
        if is_tangled(given):
            return run()
        inputs: Args = []
        context = tape(vm).mode, state(vm).autocast_depth, state(vm).unchecked_depth
        summaries = self._summaries[module, context, tuple(kwargs), _shape(given, inputs)]
        for summary in summaries if vm.steps > STEPS_BEFORE_THE_FIRST else ():
            if (self._on_credit or summary.is_tested()) and summary.holds():
                self.taken += 1
                self._followed.add(summary)
                return summary.follow(vm, inputs)
        steps, earlier = vm.steps, vm.oldest_change
        vm.oldest_change = started = vm.tick()
        try:
            result = run()
        finally:
            changed_nothing = vm.oldest_change >= started
            vm.oldest_change = min(earlier, vm.oldest_change)
        is_long = vm.steps - steps >= STEPS_WORTH_SAVING
        if is_long and changed_nothing and _is_made_anew(result, started):
            summaries.insert(0, _Summary(module, started, inputs, result))
            del summaries[_MOST_SUMMARIES:]
        return result


def _shape(value: Val, inputs: Args) -> tuple[object, ...]:
    """What two calls must share. Whatever may be a tensor is added to `inputs`."""
    if isinstance(value, Seq):
        return value.exact, *(_shape(item, inputs) for item in value.items)
    if type(value) is not TensorValue and not may_be_tensor(value):
        return type(value), value
    first = next((index for index, each in enumerate(inputs) if each is value), len(inputs))
    inputs.append(value)
    tensor = tracked(value)
    return type(value), first, tensor.requires_grad if tensor else MAYBE


def _is_made_anew(result: Val, started: int) -> bool:
    """Whether it is only tuples of constants and of plain tensors that the call has computed."""
    if isinstance(result, Seq):
        is_plain = result.kind == "tuple" and not result.fields and not is_tangled(result)
        return is_plain and all(_is_made_anew(item, started) for item in result.items)
    if type(result) is not TensorValue:
        return not isinstance(result, Value)
    is_new = all(each.site.clock > started for each in (result, result.base, result.twin) if each)
    has_more_to_it = result.leaf or result.terms or result.from_grads or result.extras
    return is_new and result.view in ("", "plain") and not has_more_to_it


def _state_of(parts: list[Val]) -> list[object]:
    """What must not have changed in a module for its call to go the same way."""
    found: list[object] = []
    for part in parts:
        if type(part) is TensorValue:
            found.append(part.own_node)
        elif isinstance(part, Instance):
            found += (*part.attrs.values(), sum(map(len, part.notes.values())))
        elif isinstance(part, Seq | Map):
            found += part.items if isinstance(part, Seq) else part.values()
    return found


class _Reach(NamedTuple):
    """What a call's graph leads to, and what it has saved, beyond its own workings."""

    nodes: dict[Node, None]
    saved: dict[Storage, Tensor]
    holds: bool


class _Summary:
    """A call that was executed in full, and changed nothing older than itself."""

    def __init__(self, module: Instance, started: int, inputs: Args, result: Val) -> None:
        self._started, self._result = started, result
        self._inputs = [(each, t := tracked(each), t and t.node) for each in inputs]
        outputs = (each for each in contents([result], _DEEPEST_PART) if type(each) is TensorValue)
        self._nodes = {each: node for each in outputs if (node := each.node)}
        self._parts = contents([module], _DEEPEST_PART, objects=True)
        self._state = _state_of(self._parts)
        self._trunks: list[Node] = []

    def is_tested(self) -> bool:
        return not self._nodes or any(node.walked_by for node in self._nodes.values())

    def is_trained(self) -> bool:
        return any(trunk.walked_by for trunk in self._trunks)

    def holds(self) -> bool:
        return self._reach is not None and self._state == _state_of(self._parts)

    @cached_property
    def _reach(self) -> _Reach | None:
        """None if the gradient does not simply flow through."""
        beyond: dict[Node, None] = {}
        saved: dict[Storage, Tensor] = {}
        holds, given = False, {node for _, _, node in self._inputs}
        waiting = list(self._nodes.values())
        seen = set(waiting)
        for node in waiting:
            if node in given or node.site.clock < self._started:
                beyond[node] = None
                continue
            if node.call or node.blocks or node.flows < CERTAIN:
                return None
            holds |= bool(node.holds_for)
            for each in node.saved:
                saved[each.storage] = each.tensor
            for parent in node.parents:
                if parent not in seen:
                    seen.add(parent)
                    waiting.append(parent)
        return _Reach(beyond, saved, holds)

    def follow(self, vm: Machine, inputs: Args) -> Val:
        assert self._reach is not None
        site, parents, saved = vm.site(), dict(self._reach.nodes), dict(self._reach.saved)
        trunk = Node(site, "call", [], max((n.exists for n in self._nodes.values()), default=NO))
        tensors = []
        for value, (before, its_tensor, its_node) in zip(inputs, self._inputs, strict=True):
            if its_tensor is None or (tensor := as_tensor(vm, value)) is None:
                continue
            tensors.append(tensor)
            if may_be_tensor(value) and may_be_tensor(before):
                usage(value).is_tensor |= usage(before).is_tensor
            if its_node in self._reach.nodes and (node := tensor.node):
                parents.pop(its_node, None)
                trunk.parents.append(node)
            if saved.pop(its_tensor.storage, None):
                trunk.save(tensor, trunk)
        trunk.parents += parents
        trunk.holds_for = (trunk,) if self._reach.holds else ()
        for storage, each in saved.items():
            if storage.leaf or each.site.clock < self._started:
                trunk.save(each, trunk)
        if self._nodes:
            tape(vm).nodes.append(trunk)
            self._trunks.append(trunk)
        return self._like(vm, self._result, trunk, saved, cuts_of(tensors))

    def _like(
        self, vm: Machine, old: Val, trunk: Node, saved: Container[Storage], cuts: tuple[Cut, ...]
    ) -> Val:
        if isinstance(old, Seq):
            return old.like(vm, [self._like(vm, each, trunk, saved, cuts) for each in old.items])
        if type(old) is not TensorValue:
            return old
        cuts += tuple(cut for cut in old.cuts if cut.site.clock > self._started)
        new = TensorValue(trunk.site, old.op, scalar=old.scalar, cuts=latest(cuts))
        new.dense, new.integral = old.dense, old.integral
        if old in self._nodes:
            new.own_node = Node(trunk.site, old.op, [trunk], self._nodes[old].exists)
            tape(vm).nodes.append(new.own_node)
        if old.storage in saved:
            trunk.save(new, trunk, is_output=True)
        return new
