"""An execution that also notes the value of every expression, as only repairs need."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from autolint.analysis.entry_points import EntryPoint
from autolint.analysis.exploration import Explorer
from autolint.analysis.trace import Trace
from autolint.autograd.graph import Node
from autolint.interpreter.context import Site
from autolint.interpreter.machine import Machine
from autolint.interpreter.path_condition import Overrides
from autolint.interpreter.values.base import Unknown, Val
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.sequences import Seq
from autolint.models.state import tape
from autolint.models.tensor.values import TensorValue, tracked
from autolint.syntax import ir

_MOST_ITEMS = 12
_DEEPEST = 3
_HOLD_GRAPHS = (TensorValue, Seq, Map)


@dataclass(frozen=True, slots=True)
class Packed:
    """What a container held at one moment; of a long one, its first and last items."""

    kind: str
    items: tuple[Val, ...]


@dataclass(slots=True)
class Read:
    """One evaluation of an expression. `held` is the value, with its containers `Packed`."""

    site: Site
    value: Val
    held: Val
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


def packed(value: Val, depth: int = _DEEPEST) -> Val:
    if not isinstance(value, Seq | Map) or not depth:
        return value
    if isinstance(value, Seq):
        kind, items = "record" if value.fields else value.kind, value.items
    else:
        kind, items = "dict" if value.factory is None else "record", list(value.values())
    if len(items) > _MOST_ITEMS:
        items = [*items[: _MOST_ITEMS // 2], *items[-_MOST_ITEMS // 2 :]]
    return Packed(kind, tuple(packed(item, depth - 1) for item in items))


def _unpacked(held: Val) -> Iterator[Val]:
    if type(held) is Packed:
        for item in held.items:
            yield from _unpacked(item)
    else:
        yield held


class _Watcher(Machine):
    reads: list[Read]

    def evaluate(self, node: ir.Expr) -> Val:
        held = value = super().evaluate(node)
        nodes: tuple[Node, ...] = ()
        if isinstance(value, _HOLD_GRAPHS):
            held = packed(value)
            tensors = (each for each in _unpacked(held) if type(each) is TensorValue)
            nodes = tuple(filter(None, (each.node for each in tensors)))
        site = Site(node, self.frame.activation, self.iteration, self.clock)
        self.reads.append(Read(site, value, held, tape(self).mode, nodes))
        return value


def watch(explorer: Explorer, entry: EntryPoint, overrides: Overrides) -> tuple[Trace, list[Read]]:
    """The reads are in the order in which they finished, so a part comes before its whole."""
    vm = _Watcher(explorer.program, explorer.new_domain(), overrides)
    vm.reads = []
    return explorer.run(vm, entry, overrides), vm.reads


# mypy: disable-error-code="comparison-overlap"
# mypy: disable-error-code="return-value"
