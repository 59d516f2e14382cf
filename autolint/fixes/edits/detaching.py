"""Spells a cut for whatever a value may be: a tensor, None, a number, or a container of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from autolint.autograd.graph import ASSUMED, LIKELY
from autolint.fixes.edits.expressions import (
    IMPOSSIBLE,
    append,
    arguments,
    is_place,
    replace,
    surround,
    text_of,
)
from autolint.fixes.edits.statements import insert_after, insert_before, torch_name
from autolint.fixes.patched_run import Change, PatchedRun
from autolint.fixes.watching import Packed
from autolint.interpreter.values.base import Plain, Unknown, Val
from autolint.interpreter.values.counts import Count
from autolint.models.tensor.values import TensorValue, tracked
from autolint.syntax import ir
from autolint.syntax.walk import walk

_ITEM_NAMES = ("part", "piece", "item")
_JOINING = ("cat", "concat", "stack", "vstack", "hstack")


def is_tensor(value: Val) -> bool:
    if type(value) is not Unknown:
        return type(value) is TensorValue
    tensor = tracked(value)
    return bool(tensor and (value.usage.is_tensor or tensor.requires_grad >= ASSUMED))


def always_tensor(run: PatchedRun, node: ir.Node) -> bool:
    reads = run.reads_of(node)
    return bool(reads) and all(is_tensor(read.value) for read in reads)


def has_graph(run: PatchedRun, node: ir.Node) -> bool:
    return any(each.exists >= LIKELY for read in run.reads_of(node) for each in read.graphs)


def _kind(held: Val) -> str:
    if isinstance(held, Packed):
        return held.kind
    if held is None:
        return "none"
    if isinstance(held, int | float | str | Plain | Count):
        return "plain"
    return "tensor" if is_tensor(held) else "unknown"


def _detached(text: str, values: Sequence[Val], torch: str, depth: int = 0) -> str | None:
    """None unless one expression suits all the values, whose containers are `Packed`."""
    kinds = set(map(_kind, values))
    if kinds == {"tensor"}:
        return f"{text}.detach()"
    if "none" in kinds and "plain" not in kinds and len(kinds) > 1:
        inner = _detached(text, [each for each in values if each is not None], torch, depth)
        return inner and f"None if {text} is None else {inner}"
    if "tensor" in kinds and kinds <= {"tensor", "none", "plain"}:
        return f"{text}.detach() if {torch}.is_tensor({text}) else {text}"
    if kinds == {"tensor", "tuple"}:
        tuples = [each for each in values if isinstance(each, Packed)]
        inner = _detached(text, tuples, torch, depth)
        return inner and f"{text}.detach() if {torch}.is_tensor({text}) else {inner}"
    if kinds not in ({"tuple"}, {"list"}, {"dict"}) or depth >= len(_ITEM_NAMES):
        return None
    name = _ITEM_NAMES[depth]
    inner = _detached(name, [item for each in values for item in each.items], torch, depth + 1)
    if inner is None:
        return None
    if kinds == {"dict"}:
        return f"{{key: {inner} for key, {name} in {text}.items()}}"
    items = f"{inner} for {name} in {text}"
    return f"[{items}]" if kinds == {"list"} else f"tuple({items})"


def of_any_recurrent_layer(held: Val) -> list[Val]:
    """The value, with each state in it both as a GRU has it and as an LSTM does."""
    if not isinstance(held, Packed):
        return [held, Packed("tuple", (held, held))] if is_tensor(held) else [held]
    if held.kind == "tuple" and held.items and all(map(is_tensor, held.items)):
        return [held, held.items[0]]
    return [
        Packed(held.kind, tuple(v for item in held.items for v in of_any_recurrent_layer(item)))
    ]


def _spelled(node: ir.Node, text: str, values: Sequence[Val]) -> tuple[str, list[Change]]:
    torch, imports = torch_name(node)
    cut = _detached(text, values, torch)
    if cut is None:
        return "", IMPOSSIBLE
    return cut, imports if ".is_tensor(" in cut else []


def detach(run: PatchedRun, node: ir.Node) -> list[Change]:
    """Cut the value of an expression where it stands."""
    if always_tensor(run, node):
        return append(node, ".detach()")
    if isinstance(node, ir.Display | ir.DictDisplay):
        return detach_parts(run, node)
    if isinstance(node, ir.Comprehension):
        pair = node.element if node.kind == "dict" else None
        return detach(run, pair.items[1] if isinstance(pair, ir.Display) else node.element)
    values = [read.held for read in run.reads_of(node)]
    hole = "\0"
    cut, imports = _spelled(node, hole, values)
    if cut.count(hole) == 1 and isinstance(node, ir.Name | ir.Attribute | ir.Subscript | ir.Call):
        return [*imports, *surround(node, *cut.split(hole))]
    if not cut or not is_place(node):
        return IMPOSSIBLE
    alone = isinstance(node.parent, ir.Assign | ir.Augment | ir.Keyword | ir.Call)
    cut = cut.replace(hole, text_of(node))
    return [*imports, *replace(node, cut if alone else f"({cut})")]


def detach_parts(run: PatchedRun, node: ir.Node, sparing: str = "") -> list[Change]:
    """Cut the operands that bring a graph into a sum or a display, but for the one named."""
    if not has_graph(run, node) or text_of(node) == sparing:
        return []
    parts: Iterable[ir.Node] | None = None
    if isinstance(node, ir.Binary) and node.op in ("add", "sub", "mul", "truediv"):
        parts = (node.left, node.right)
    elif isinstance(node, ir.Display):
        parts = node.items
    elif isinstance(node, ir.DictDisplay):
        parts = node.values
    elif isinstance(node, ir.Call) and getattr(node.function, "name", "") in _JOINING:
        parts = node.args[:1]
    if parts is not None:
        changes = [change for part in parts for change in detach_parts(run, part, sparing)]
        spares = bool(sparing) and any(text_of(each) == sparing for each in walk(node))
        if (changes or spares) and IMPOSSIBLE[0] not in changes:
            return changes
        if not always_tensor(run, node):
            return IMPOSSIBLE
    return detach(run, node)


def rebind_detached(
    place: str, values: Sequence[Val], anchor: ir.Stmt, *, before: bool = False
) -> list[Change]:
    """Insert `place = place.detach()`, or what stands for it."""
    cut, imports = _spelled(anchor, place, values)
    return [*imports, *(insert_before if before else insert_after)(anchor, f"{place} = {cut}")]


def stored_values(node: ir.Node) -> list[ir.Expr]:
    """What a target is assigned, or what a call such as `append` or `copy_` is given."""
    if isinstance(node, ir.Call):
        return arguments(node)
    parent = node if isinstance(node, ir.Augment) else node.parent
    if isinstance(parent, ir.Augment):
        return [parent.value]
    if isinstance(parent, ir.Assign) and parent.value is not None:
        return [parent.value] if len(parent.targets) == 1 or node is parent.value else []
    if isinstance(parent, ir.Display) and not any(isinstance(i, ir.Starred) for i in parent.items):
        for whole in stored_values(parent):
            if isinstance(whole, ir.Display) and len(whole.items) == len(parent.items):
                return [whole.items[parent.items.index(node)]]
    return []


# mypy: disable-error-code="attr-defined"
# mypy: disable-error-code="list-item"
# mypy: disable-error-code="union-attr"
