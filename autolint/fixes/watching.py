"""An execution that also notes the value of every expression, as only repairs need."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from autolint.analysis.exploration import Explorer
from autolint.analysis.formulas import tensors_given
from autolint.autograd.graph import ASSUMED, Node, Tensor
from autolint.interpreter.context import Activation, Site
from autolint.interpreter.machine import Machine
from autolint.interpreter.path_condition import Overrides
from autolint.interpreter.values.base import Unknown, Val
from autolint.interpreter.values.functions import Frame
from autolint.interpreter.values.sequences import Seq
from autolint.models.state import tape
from autolint.models.tensor.values import CONTAINERS, TensorValue, known_usage, tracked
from autolint.syntax import ir

_MOST_ITEMS = 12
_DEEPEST = 3
_BUILTINS = frozenset(dir(builtins))

Held: TypeAlias = "Val | Packed"


@dataclass(frozen=True, slots=True)
class Packed:
    """What a container held at one moment; of a long one, its first and last items."""

    kind: str
    items: tuple[Held, ...]
    exact: bool = True


@dataclass(slots=True)
class Read:
    """One evaluation of an expression. `held` is the value, with its containers `Packed`."""

    site: Site
    value: Val
    held: Held
    grad_mode: int
    _nodes: tuple[Node, ...]

    @property
    def tensors(self) -> list[TensorValue]:
        return [tensor for each in _unpacked(self.held) if (tensor := tracked(each))]

    @property
    def graphs(self) -> list[Node]:
        """The nodes that its tensors had then."""
        # Only later uses show that an unknown value is a tensor.
        late = (tracked(each) for each in _unpacked(self.held) if type(each) is Unknown)
        return [*self._nodes, *(node for each in late if each and (node := each.node))]


def is_tensor(held: Held) -> bool:
    if type(held) is not Unknown:
        return type(held) is TensorValue
    tensor, usage = tracked(held), known_usage(held)
    return bool(tensor and usage and (usage.is_tensor or tensor.requires_grad >= ASSUMED))


def operands_of(tensor: Tensor) -> list[Tensor]:
    given = tensors_given(tensor.made_by) if tensor.made_by else [tensor.source]
    return [each for each in given if each]


def ingredients(tensors: Iterable[Tensor], stops: Callable[[Tensor], bool]) -> set[Tensor]:
    """The tensors and all that they were computed from, with or without a graph."""
    found, pending = set[Tensor](), [*tensors]
    while pending:
        if (tensor := pending.pop()) not in found:
            found.add(tensor)
            pending += [] if stops(tensor) else operands_of(tensor)
    return found


def packed(value: Val, depth: int = _DEEPEST) -> Held:
    if not isinstance(value, CONTAINERS) or not depth:
        return value
    if isinstance(value, Seq):
        kind, items = "namedtuple" if value.fields else value.kind, value.items
    else:
        kind, items = "dict" if value.factory is None else "defaultdict", value.values()
    if len(items) > _MOST_ITEMS:
        items = [*items[: _MOST_ITEMS // 2], *items[-_MOST_ITEMS // 2 :]]
    return Packed(kind, tuple([packed(item, depth - 1) for item in items]), value.exact)


def _unpacked(held: Held) -> Iterator[Val]:
    for item in held.items if isinstance(held, Packed) else (held,):
        if isinstance(item, Packed):
            yield from _unpacked(item)
        else:
            yield item


class Watcher(Machine):
    """The `reads` are in the order in which they finished, so a part comes before its whole.

    `unbound` has the variables that were read before any assignment, where Python would raise.
    """

    def __init__(self, explorer: Explorer, overrides: Overrides) -> None:
        super().__init__(explorer.program, explorer.new_domain(), overrides)
        self.reads: list[Read] = []
        self.frames: dict[Activation, Frame] = {}
        self.unbound: set[str] = set()

    def evaluate(self, node: ir.Expr) -> Val:
        activation = self.frame.activation
        if activation not in self.frames:
            self.frames[activation] = self.frame
        if type(node) is ir.Name and not self._is_bound(node.name):
            self.unbound.add(node.name)
        value = super().evaluate(node)
        held: Held = value
        nodes: tuple[Node, ...] = ()
        if type(value) is TensorValue:
            nodes = (graph,) if (graph := value.node) else ()
        elif isinstance(value, CONTAINERS):
            held = packed(value)
            tensors = [each for each in _unpacked(held) if type(each) is TensorValue]
            nodes = tuple([graph for each in tensors if (graph := each.node)])
        site = Site(node, activation, self.iteration, self.clock)
        self.reads.append(Read(site, value, held, tape(self).mode, nodes))
        return value

    def _is_bound(self, name: str) -> bool:
        scope, namespace = self.frame.scope, self.frame.namespace
        while scope is not None:
            if name in scope.variables or (scope.function and name in scope.function.local_names):
                return name in scope.variables
            scope = scope.outer
        return name in namespace.variables or name in _BUILTINS or not namespace.running
