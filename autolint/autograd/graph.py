"""Tensors, their storage, and the graph that joins them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Unknown, Val, Value

if TYPE_CHECKING:
    from autolint.autograd.events import Applied, Backward, Clear, Contribution

# How sure a fact is. A chain of facts is as sure as its weakest link.
NO = 0
MAYBE = 1  # Unknown: no rule fires on it.
LIKELY = 2  # One of several results of a module that is opaque.
ASSUMED = 3  # True of nearly every module or criterion, though this one is opaque.
CERTAIN = 4

# How a cut is made by `weight.data = value` or `weight.data.copy_(value)`.
NEW_DATA = "a write to `.data`"

_serials = itertools.count()
_NO_LEAVES: frozenset[Leaf] = frozenset()


@dataclass(slots=True, eq=False)
class Write:
    """A change in place. One that is `hidden`, as through `.data`, leaves the version alone."""

    site: Site
    tensor: Tensor
    op: str
    is_step: bool = False
    hidden: bool = False
    # Where the layer that made the write was built, if one did.
    layer: Site | None = None
    # The op whose result the tensor now holds, if that is known.
    by: Applied | None = None


class Storage:
    """What a tensor shares with its views and its detached aliases."""

    __slots__ = ("leaf", "writes")

    def __init__(self) -> None:
        self.writes: list[Write] | tuple[()] = ()
        self.leaf: Leaf | None = None


@dataclass(slots=True, eq=False)
class Saved:
    """A tensor that backward will need, provided that the node `needed_for` exists."""

    tensor: Tensor
    storage: Storage
    version: int
    needed_for: Node
    is_output: bool


@dataclass(slots=True, eq=False)
class Cut:
    """Where a value lost its graph, and the node that it had."""

    site: Site
    how: str
    source: Node
    # A cut of a finished number, such as a loss, as opposed to one of its ingredients.
    of_scalar: bool = False
    # A draw from a distribution that has no `rsample`.
    is_discrete: bool = False


@dataclass(slots=True, eq=False)
class Binding:
    """An assignment of a tensor, or of a container that holds it. `target` is its site."""

    site: Site
    whole: Val
    previous: Val


@dataclass(slots=True, eq=False)
class OpaqueCall:
    """`arguments` are the opaque values that it was given, and `options` the texts and numbers."""

    callee: Unknown
    arguments: list[Unknown]
    options: tuple[Val, ...] = ()


class Node:
    """One op in the graph.

    `exists` is how sure it is that the op was recorded at all, and `flows` that a gradient goes on
    to its parents. A second backward fails on it if any node in `holds_for` exists. If it
    `blocks`, the gradient that it passes on is zero. `call` is set for a call of opaque code.
    """

    __slots__ = (
        "bindings", "blocks", "call", "exists", "flows", "freed", "holds_for", "key",
        "op", "parents", "saved", "serial", "site", "walked_by",
    )  # fmt: skip

    def __init__(self, site: Site, op: str, parents: list[Node], exists: int) -> None:
        self.serial = next(_serials)
        self.site = site
        self.op = op
        self.parents = parents
        self.exists = exists
        self.flows = CERTAIN
        # Tuples, since most stay empty, and an empty list is one more object to collect.
        self.saved: tuple[Saved, ...] = ()
        self.holds_for: tuple[Node, ...] = ()
        self.blocks = False
        self.call: OpaqueCall | None = None
        self.key: object = None  # Which part of a call's result this is.
        self.freed: tuple[Backward, int] | None = None
        self.walked_by: tuple[Backward, ...] = ()
        self.bindings: tuple[Binding, ...] = ()

    @property
    def is_computed(self) -> bool:
        """Whether an op or a call has made it, unlike a leaf or a value of unknown origin."""
        return bool(self.parents) or self.call is not None

    def save(self, tensor: Tensor, needed_for: Node, is_output: bool = False) -> None:
        storage = tensor.storage
        self.saved += (Saved(tensor, storage, len(storage.writes), needed_for, is_output),)

    def holds(self) -> int:
        surest = NO
        for node in self.holds_for:
            if node.exists > surest:
                surest = node.exists
        return surest

    def dismantle(self) -> None:
        del self.bindings, self.call, self.freed, self.holds_for, self.parents, self.saved
        del self.walked_by


class Leaf(Node):
    """Where gradients gather. `contributions` is what its `.grad` holds now.

    A `stand_in` stands for the opaque parameters of an optimizer.
    """

    __slots__ = ("cleared_by", "contributions", "stand_in", "tensor", "zeroed")

    def __init__(self, site: Site, tensor: Tensor, exists: int = CERTAIN) -> None:
        super().__init__(site, "leaf", [], exists)
        self.tensor = tensor
        self.contributions: list[Contribution] = []
        self.cleared_by: Clear | None = None
        self.stand_in = False
        self.zeroed = False

    def has_grad(self) -> bool:
        """Whether its `.grad` is surely a tensor, if only of zeros."""
        for each in self.contributions:
            if each.sure >= LIKELY:
                return True
        return self.zeroed

    def dismantle(self) -> None:
        super().dismantle()
        del self.cleared_by, self.contributions, self.tensor


@dataclass(slots=True, eq=False)
class Term:
    """One summand of a loss."""

    node: Node | None
    cuts: tuple[Cut, ...]
    site: Site


class Tensor(Value):
    """Only what few tensors ever change has its default on the class.

    Python keeps the attributes that `__init__` sets in a compact array. Any other costs the
    tensor a whole dict, and tensors are made by the million.
    """

    # A leaf that has gone through `to`, which on another device gives a computed copy.
    may_be_copy: bool = False
    # For a leaf that has gone through `to`, the node that a move to a GPU would have made.
    moved: Node | None = None
    # Whether a factory has made it of values that may have been computed, with or without a graph.
    may_copy_a_result: bool = False
    # The number with which a factory has filled it.
    filled: float | None = None
    # The number of axes that a factory has given it, or that its shape is unpacked into.
    rank: int | None = None

    def __init__(
        self,
        site: Site,
        op: str,
        storage: Storage | None = None,
        own_node: Node | None = None,
        scalar: bool | None = False,
        cuts: tuple[Cut, ...] = (),
    ) -> None:
        self.site = site
        self.op = op
        self.storage = storage or Storage()
        self.own_node = own_node
        # Whether it has one element; None if that is not known.
        self.scalar = scalar
        self.cuts = cuts
        # Set on a tensor that is, or once was, a leaf that requires grad.
        self.leaf: Leaf | None = None
        # A view has a `base`, whose node was `base_node` when the view last looked.
        self.base: Tensor | None = None
        self.base_node: Node | None = None
        self.view: Literal["", "plain", "split", "no_grad"] = ""
        # The tensor of which this may be an alias, as after `reshape` or `to`.
        self.twin: Tensor | None = None
        # Writes to it leave the version alone, as for `.data`.
        self.untracked = False
        self.is_parameter = False
        # What the op that made it took first.
        self.source: Tensor | None = None
        self.made_by: Applied | None = None
        self.integral = False
        self.dtype: str | None = None
        self.device: str | None = None
        # Known to be contiguous, so that `reshape` gives a view.
        self.dense = False
        # Transposed, sliced or channels-last, or computed from a tensor that is.
        self.strided = False
        self.terms: tuple[Term, ...] = ()
        # The leaf whose `.grad` this is, and the leaves from whose `.grad` it was computed.
        self.grad_of: Leaf | None = None
        self.from_grads = _NO_LEAVES

    @property
    def node(self) -> Node | None:
        """Its node, or None if it surely does not require grad."""
        base = self.base
        if base is not None and base.own_node is not self.base_node and self.view != "no_grad":
            # A write has given the base a new history, which its views now share.
            self.base_node = parent = base.own_node
            self.own_node = parent and Node(parent.site, "view", [parent], parent.exists)
        return self.own_node

    @property
    def requires_grad(self) -> int:
        node = self.node
        return node.exists if node else NO


def ancestors(roots: Iterable[Node | None], since: int = -1) -> Iterator[Node]:
    """The nodes and all that they were computed from, back to the serial number `since`."""
    stack = [root for root in roots if root is not None]
    seen = set(stack)
    while stack:
        node = stack.pop()
        yield node
        for parent in node.parents:
            if parent not in seen and parent.serial >= since:
                seen.add(parent)
                stack.append(parent)


def leaves_behind(*roots: Node | None) -> list[Leaf]:
    return [node for node in ancestors(roots) if isinstance(node, Leaf)]


def has_weights_behind(*roots: Node | None) -> bool:
    return any(each.tensor.is_parameter for each in leaves_behind(*roots))


def grads_behind(tensors: Iterable[Tensor]) -> frozenset[Leaf]:
    """The leaves from whose `.grad` any of them was computed."""
    found = _NO_LEAVES
    for tensor in tensors:
        if tensor.from_grads:
            found |= tensor.from_grads
    return found
