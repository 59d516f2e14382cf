"""The values that stand for tensors, and for numbers and arrays that were taken out of them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeGuard

from autolint.autograd.events import Optimizer
from autolint.autograd.graph import ASSUMED, CERTAIN, LIKELY, MAYBE, Cut, Leaf, Node, Tensor
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import (
    ITERATED,
    Args,
    Items,
    Kwargs,
    Plain,
    Unknown,
    Val,
    Value,
    integer,
    likely,
)
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.state import state

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

CONTAINERS = (Seq, Map)
# Most attributes are of these types, which `isinstance` is slow to rule out.
CONSTANTS = frozenset({int, bool, float, str, type(None)})
_MOST_CUTS = 4
_DEEPEST_PART = 2

_OF_EVERY_TENSOR = frozenset("detach item data grad cpu to numpy shape size requires_grad".split())


class TensorValue(Tensor):
    """What it does builds on most other models, so the domain supplies that."""

    # The device that the code has asked for, as it was given.
    placed: Val = None
    retains_grad = False
    source: TensorValue | None
    extras: dict[str, Val] | None = None
    _length: Plain | None = None

    def get_attr(self, vm: Machine, name: str) -> Val:
        return state(vm).tensors.get_attr(vm, self, name)

    def set_attr(self, vm: Machine, name: str, value: Val) -> None:
        state(vm).tensors.set_attr(vm, self, name, value)

    def get_item(self, vm: Machine, index: Val) -> Val:
        return state(vm).tensors.get_item(vm, self, index)

    def set_item(self, vm: Machine, index: Val, value: Val) -> None:
        state(vm).tensors.set_item(vm, self, index, value)

    def iterate(self, vm: Machine) -> Items:
        return state(vm).tensors.iterate(vm, self)

    def binary(self, vm: Machine, op: str, other: Val, reflected: bool) -> Val:
        return state(vm).tensors.binary(vm, self, op, other, reflected)

    def augment(self, vm: Machine, op: str, other: Val) -> Val:
        return state(vm).tensors.augment(vm, self, op, other)

    def unary(self, vm: Machine, op: str) -> Val:
        return state(vm).tensors.unary(vm, self, op)

    def length(self, vm: Machine) -> Plain:
        if self._length is None:
            self._length = integer()
        return self._length

    def truth(self, vm: Machine) -> bool | None:
        return self.as_flag

    @property
    def as_flag(self) -> bool | None:
        """What `fill_` has last set it to, as when a layer notes that it is initialised."""
        write = self.storage.writes[-1] if self.storage.writes else None
        if write is None or write.op != "fill_" or write.by is None or write.tensor.base:
            return None
        value = write.by.arguments.get("value")
        return bool(value) if value in (0, 1) and not (self.node or self.storage.leaf) else None

    def has_attr(self, name: str) -> bool | None:
        return name in _OF_EVERY_TENSOR or None

    def keep(self, name: str, value: Val) -> None:
        """Store an attribute that means nothing to torch."""
        self.extras = {**(self.extras or {}), name: value}

    def type_names(self) -> tuple[str, ...]:
        names = ("torch.Tensor", "torch.autograd.Variable", "Iterable")
        return (*names, "torch.nn.Parameter") if self.is_parameter else names


class Severed(Plain):
    """A Python number or a numpy array, with the cuts through which it left a graph."""

    def __init__(self, cuts: tuple[Cut, ...] = (), is_array: bool = False) -> None:
        super().__init__()
        self.cuts = cuts
        self.is_array = is_array
        # Surely an array, and not a numpy scalar, which a tensor takes for a number.
        self.is_whole = False
        self.on_write: Callable[[Machine, Severed, Val, Val], None] | None = None

    def _derived(self, others: Iterable[Val] = ()) -> Severed:
        return Severed(cuts_of([self, *others]), self.is_array)

    def get_attr(self, vm: Machine, name: str) -> Val:
        if name in ("shape", "ndim", "size", "dtype"):
            return super().get_attr(vm, name)
        return self.parts.setdefault(name, self._derived())

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        return self._derived(args)

    def get_item(self, vm: Machine, index: Val) -> Val:
        return self._derived()

    def set_item(self, vm: Machine, index: Val, value: Val) -> None:
        if self.on_write is not None:
            self.on_write(vm, self, index, value)

    def iterate(self, vm: Machine) -> Items:
        return Items(make=lambda index, last: self._derived(), size=self.length(vm))

    def unary(self, vm: Machine, op: str) -> Val:
        return self._derived()

    def binary(self, vm: Machine, op: str, other: Val, reflected: bool) -> Val:
        arithmetic = op in ("add", "sub", "mul", "truediv", "pow", "matmul")
        if arithmetic and self.cuts and isinstance(other, int | float | Plain):
            return self._derived([other])
        return super().binary(vm, op, other, reflected)


@dataclass(slots=True, eq=False)
class Usage:
    """What the uses of an unknown value have revealed.

    `tensor` is the value as a tensor, and `is_tensor` says that it surely is one. As a callable it
    may be `trainable`, with `parameter` standing for all its parameters, or just `differentiable`;
    `graph_parts` are the parts of its results, by depth and key, that are known to have a graph.
    """

    tensor: TensorValue | None = None
    is_tensor: bool = False
    # A layer takes it for one of its sizes, so it is a number.
    is_size: bool = False
    parameter: TensorValue | None = None
    trainable: bool = False
    # A library has built it, so it is known to have weights.
    is_network: bool = False
    differentiable: bool = False
    graph_parts: frozenset[tuple[int, object]] = frozenset()
    training: bool = True
    # Whether eval mode may change what it computes.
    has_modes: bool = True
    called: bool = False
    cleared: bool = False
    optimizer: Optimizer | None = None
    # For the result of a call, the leaves that the call was given.
    given: tuple[Leaf, ...] = ()

    @property
    def is_module(self) -> bool:
        return self.called or self.parameter is not None


def usage(value: Unknown) -> Usage:
    if not isinstance(value.usage, Usage):
        value.usage = Usage()
    return value.usage


def known_usage(value: Val) -> Usage | None:
    """None unless the value is opaque and has been put to some use."""
    return value.usage if isinstance(value, Unknown) and isinstance(value.usage, Usage) else None


def node_of_opaque(value: Val) -> Node | None:
    """The node of the tensor that an opaque value has been taken for."""
    known = known_usage(value)
    return known.tensor.node if known and known.tensor else None


def number_in(value: Val) -> float | None:
    """The number that the value is, or that it is by default."""
    number = likely(value)
    if isinstance(number, int):
        return float(number) if abs(number) < sys.float_info.max else None
    return number if isinstance(number, float) else None


def may_be_tensor(value: Val) -> TypeGuard[Unknown]:
    return type(value) is Unknown and not value.path


def tracked(value: Val) -> TensorValue | None:
    """The value as a tensor, if it is one, or is part of something that may have a graph."""
    if type(value) is TensorValue:
        return value
    if type(value) is not Unknown:
        return None
    if isinstance(known := value.usage, Usage) and known.tensor is not None:
        return known.tensor
    owner = value.owner
    is_module = (of_owner := known_usage(owner)) is not None and of_owner.called
    whole = tracked(owner) if type(owner) is Unknown and not is_module else None
    return None if whole is None else _part_of(whole, value)


def _part_of(whole: TensorValue, value: Unknown) -> TensorValue:
    if whole.op == "data" and isinstance(value.key, str):  # That was a dict's name, then.
        unknown = usage(value).tensor = unknown_tensor(whole.site, "input")
        return unknown
    part = usage(value).tensor = TensorValue(whole.site, "part", scalar=None, cuts=whole.cuts)
    if (parent := whole.node) is None:
        return part
    origin, depth = parent, 1
    while origin.op == "part" and not origin.call:
        origin, depth = origin.parents[0], depth + 1
    callee = known_usage(origin.call.callee) if origin.call else None
    proven = callee is not None and (depth, value.key) in callee.graph_parts
    node = part.own_node = Node(parent.site, "part", [parent], origin.exists)
    node.exists, node.key = origin.exists if proven else min(parent.exists, LIKELY), value.key
    # What lies deep in a result, or is yielded by one, is likelier to be a setting or data.
    if depth > _DEEPEST_PART or (value.key is ITERATED and (depth > 1 or origin.exists < ASSUMED)):
        node.exists = node.flows = MAYBE
    return part


def as_tensor(vm: Machine, value: Val) -> TensorValue | None:
    """The value as a tensor, if it may be one. Of an unknown one, nothing is claimed."""
    tensor = tracked(value)
    if tensor is None and may_be_tensor(value):
        tensor = usage(value).tensor = unknown_tensor(vm.site(), "input")
        tensor.untracked = _is_of_data(value)
        if tensor.own_node and _is_of_an_item(value):
            tensor.own_node.key = ITERATED
    return tensor


def _is_of_an_item(value: Val) -> bool:
    """Whether a loop took it from something opaque, as it does a batch, or it is part of such."""
    return type(value) is Unknown and (value.key is ITERATED or _is_of_an_item(value.owner))


def _is_of_data(value: Unknown) -> bool:
    """Whether it is the attribute `.data` of something opaque, or a row of that."""
    if type(owner := value.owner) is not Unknown:
        return False
    if isinstance(value.key, str):
        return owner.parts.get("data") is value
    return _is_of_data(owner)


def unknown_tensor(site: Site, op: str, parents: Iterable[Node] = ()) -> TensorValue:
    """A tensor that may or may not have a graph, which may or may not lead to the parents."""
    node = Node(site, op, list(parents), MAYBE)
    node.flows = MAYBE if node.parents else CERTAIN
    return TensorValue(site, op, own_node=node, scalar=None)


def contents(values: Iterable[Val], depth: int = 3, objects: bool = False) -> list[Val]:
    """The values, with containers, and on request instances, followed by what they hold."""
    found: dict[Val, None] = {}
    for _ in range(depth + 1):
        inner: Args = []
        for value in values:
            if type(value) is TensorValue or type(value) is Unknown:
                found[value] = None
                continue
            if type(value) in CONSTANTS or not isinstance(value, Value) or value in found:
                continue
            found[value] = None
            if isinstance(value, Seq):
                inner += value.items
            elif isinstance(value, Map):
                inner += value.values()
            elif objects and isinstance(value, Instance):
                inner += value.attrs.values()
                if isinstance(value.payload, Value):
                    inner.append(value.payload)
        if not inner:
            break
        values = inner
    return [*found]


def tensors_in(values: Iterable[Val], objects: bool = False) -> list[TensorValue]:
    return [tensor for value in contents(values, objects=objects) if (tensor := tracked(value))]


def cuts_of(values: Iterable[Val]) -> tuple[Cut, ...]:
    found: tuple[Cut, ...] = ()
    for value in values:
        if isinstance(value, Tensor | Severed):
            found += value.cuts
    return latest(found) if len(found) > 1 else found


def latest(cuts: tuple[Cut, ...]) -> tuple[Cut, ...]:
    """The latest few cuts, one for each place in the source."""
    by_place = {cut.site.node: cut for cut in sorted(cuts, key=lambda cut: cut.site.clock)}
    return tuple(by_place.values())[-_MOST_CUTS:]


def cut_from(site: Site, how: str, tensors: Iterable[Tensor]) -> tuple[Cut, ...]:
    """The cuts behind a value that is made of these tensors, without their graphs."""
    tensors = list(tensors)
    sure = [tensor for tensor in tensors if tensor.requires_grad >= LIKELY]
    if not sure:
        return cuts_of(tensors)
    nodes = [node for tensor in sure if (node := tensor.node)]
    source = nodes[0] if len(nodes) == 1 else Node(site, how, nodes, max(n.exists for n in nodes))
    return (*cuts_of(tensors)[1 - _MOST_CUTS :], Cut(site, how, source, bool(sure[0].scalar)))
