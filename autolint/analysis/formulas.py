"""How a value was computed, read back from the trace on demand.

Nothing here runs during an execution, so code that no rule asks about costs nothing.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakValueDictionary

from autolint.analysis.trace import Trace
from autolint.autograd.events import Applied, Backward
from autolint.autograd.graph import LIKELY, Node, Tensor
from autolint.autograd.op_names import canonical
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Condition, Slice, Val, Value
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.tensor.values import known_usage, number_in, tensors_in

# These keep every element as it is, and only move or repeat it.
ARRANGING = frozenset(
    "view view_as reshape reshape_as flatten unflatten squeeze unsqueeze expand expand_as "
    "broadcast_to repeat tile permute transpose t swapaxes movedim ravel rearrange".split()
)
# These keep some of the elements.
SELECTING = frozenset(
    "index unbind chunk split narrow select index_select gather masked_select diagonal flip "
    "roll repeat_interleave".split()
)
COMPARISONS = frozenset({"lt", "le", "gt", "ge", "eq", "ne"})
# No question about a formula looks further back than this many ops.
DEEPEST = 16

_COPYING = frozenset({"clone", "contiguous", "positive", "__pos__"})
_REFLECTED = {"__rsub__": "sub", "rsub": "sub", "__rtruediv__": "div", "__rpow__": "pow"}
_NEGATED = {"eq": "ne", "lt": "ge", "gt": "le"}
_CHANGING_THE_OP = ("alpha", "rounding_mode")
_TIMES_AT_A_PLACE = 2

# Weak, since each formula holds this in turn.
_Known = WeakValueDictionary[object, "Formula"]


@dataclass(eq=False)
class Formula:
    """A value as it was at one moment: a `number`, an op on other formulas, or an "input".

    Ops have canonical names. `a[mask] = b` and `masked_fill` are `where`, a division or a
    subtraction has its operands in order, and copies and moves between devices are left out.
    """

    op: str
    value: Val = None
    applied: Applied | None = None
    number: float | None = None
    _arguments: Mapping[str, Val] = field(default_factory=dict)
    _at: Site | None = None
    _known: _Known | None = None

    @cached_property
    def operands(self) -> dict[str, Formula]:
        """By parameter name. The members of a list are numbered after it, as "tensors0"."""
        found: dict[str, Val] = {}
        for name, value in self._arguments.items():
            if name in ("tensors", "*operands") and isinstance(value, Seq):
                found |= {f"{name}{index}": item for index, item in enumerate(value.items)}
            elif value is not None and name != "self":
                found[name] = value
        at, known = self._at, self._known
        if at is None or known is None:
            return {}
        return {name: _of(value, at, known) for name, value in found.items()}

    def __getitem__(self, name: str) -> Formula:
        """An operand, of which nothing is known if it is absent."""
        return self.operands.get(name) or Formula("input")

    @property
    def node(self) -> Node | None:
        if self.applied is not None:
            return self.applied.node
        return self.value.node if isinstance(self.value, Tensor) else None

    @property
    def has_graph(self) -> bool:
        return self.node is not None and self.node.exists >= LIKELY

    @property
    def plain(self) -> Formula:
        """The same elements, before they were detached or arranged."""
        found = self
        while found.op == "detach" or found.op in ARRANGING:
            found = found["input"]
        return found

    def same(self, other: Formula, depth: int = 6) -> bool:
        """Whether the two surely hold the same elements."""
        if self is other:
            return True
        if "detach" in (self.op, other.op):
            one, two = (each["input"] if each.op == "detach" else each for each in (self, other))
            return one.same(two, depth)
        if self.op != other.op or self.op == "input" or not depth:
            return self.op == other.op == "input" and _spelled_alike(self.value, other.value)
        return (
            self.number == other.number
            and self.operands.keys() == other.operands.keys()
            and (self.op == "number" or (_is_repeatable(self) and _is_repeatable(other)))
            and all(each.same(other[name], depth - 1) for name, each in self.operands.items())
        )


def _is_repeatable(formula: Formula) -> bool:
    is_layer = formula.applied is not None and formula.applied.op[0].isupper()
    return not is_layer and "dropout" not in formula.op


def _spelled_alike(one: Val, other: Val) -> bool:
    """For the options of an op, such as its index."""
    if isinstance(one, Seq) and isinstance(other, Seq):
        pairs = itertools.zip_longest(one.items, other.items, fillvalue=one)
        return all(a is b or (one not in (a, b) and _spelled_alike(a, b)) for a, b in pairs)
    if isinstance(one, Slice) and isinstance(other, Slice):
        return one.bounds == other.bounds
    return one is not None and not isinstance(one, Value) and one == other


def formula_of(applied: Applied, known: _Known | None = None) -> Formula:
    known = WeakValueDictionary() if known is None else known
    if (formula := known.get(applied)) is None:
        op, arguments = _normalised(applied)
        if op in _COPYING:
            formula = _of(arguments.get("input"), applied.site, known)
        else:
            formula = Formula(op, None, applied, None, arguments, applied.site, known)
        known[applied] = formula
    return formula


def _normalised(applied: Applied) -> tuple[str, Mapping[str, Val]]:
    op, given = canonical(applied.op), applied.arguments
    first, other = given.get("input"), given.get("other")
    if op in ("add", "sub", "rsub", "div") and any(given.get(each) for each in _CHANGING_THE_OP):
        return "input", {}
    if op in _REFLECTED:
        second = "exponent" if op == "__rpow__" else "other"
        return _REFLECTED[op], {"input": other, second: first}
    if op in ("max", "min") and other is not None:
        return f"{op}imum", given
    if op in ("masked_fill", "setitem"):
        mask = given.get("mask", given.get("index"))
        return "where", {"condition": mask, "input": given.get("value"), "other": first}
    return op, given


def _of(value: Val, at: Site, known: _Known) -> Formula:
    if (use := known_usage(value)) is not None and use.tensor is not None:
        value = use.tensor
    if isinstance(value, Tensor):
        return _of_tensor(value, at, known)
    if isinstance(value, Condition) and isinstance(question := value.question, tuple):
        if question[0] in _NEGATED:
            op = _NEGATED[question[0]] if value.negated else question[0]
            sides = {"input": value.subject, "other": question[1]}
            return Formula(op, _arguments=sides, _at=at, _known=known)
    if (number := number_in(value)) is not None:
        return Formula("number", value, number=number)
    return known.setdefault(value, Formula("input", value))


def _of_tensor(tensor: Tensor, at: Site, known: _Known) -> Formula:
    for _ in range(DEEPEST):
        writes = (each for each in reversed(tensor.storage.writes) if each.site.clock < at.clock)
        write = next(writes, None)
        write = write if write and write.site.clock > tensor.site.clock else None
        # A loop that is cut short would go on changing what it carries, so that is widened away.
        loop = at.loop_since(write.site if write else tensor.site)
        if (loop and loop.shortened) or tensor.leaf or (write and write.tensor is not tensor):
            break
        if (applied := write.by if write else tensor.made_by) is not None:
            if write or canonical(applied.op) not in _COPYING:
                return formula_of(applied, known)
        if write is None and tensor.filled is not None:
            return Formula("number", tensor, number=tensor.filled)
        if write is not None or (source := tensor.source) is None:
            break
        if tensor.op in ("detach", "data"):
            return Formula("detach", _arguments={"input": source}, _at=tensor.site, _known=known)
        if tensor.op not in ("to", *_COPYING) and not (tensor.op == "cast" and source.integral):
            break
        tensor, at = source, tensor.site
    return known.setdefault((tensor, write), Formula("input", tensor))


def differentiated(trace: Trace, ops: Container[str]) -> Iterator[tuple[Applied, Backward]]:
    """The ops of these canonical names that a backward pass goes through, a few for each place."""
    backwards = trace.events(Backward)
    seen: Counter[object] = Counter()
    for applied in trace.events(Applied) if backwards else ():
        node = applied.node
        if node is None or node.exists < LIKELY or canonical(applied.op) not in ops:
            continue
        backward = next((each for each in node.walked_by if node in each.fed), None)
        place = tuple(each.node for each in applied.site.stack())
        if backward is not None and seen[place] < _TIMES_AT_A_PLACE:
            seen[place] += 1
            yield applied, backward


def tensors_given(applied: Applied) -> Sequence[Tensor]:
    return tensors_in(applied.arguments.values())


def built_at(applied: Applied) -> Site | None:
    """Where the layer that applied the op was made, if a layer did."""
    layer = applied.arguments.get("self")
    return layer.built if isinstance(layer, Instance) else None


def may_use_doubles(trace: Trace, site: Site) -> bool:
    """Whether a file on the way to the site speaks of float64, where small constants survive."""
    modules = {each.node.module for each in site.stack()}
    mentioned = (trace.effects.mentions.of_block(module.body) for module in modules)
    return any(not words.isdisjoint(("double", "float64", "DoubleTensor")) for words in mentioned)
