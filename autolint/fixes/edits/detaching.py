"""Spells a cut for whatever a value may be: a tensor, None, a number, or a container of them."""

from __future__ import annotations

from collections.abc import Sequence

from autolint.fixes.patched_run import PatchedRun
from autolint.fixes.text import expr, scope
from autolint.fixes.text.expr import IMPOSSIBLE, Change, spelling
from autolint.fixes.text.imports import imported
from autolint.fixes.watching import Held, Packed, Read, is_tensor
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, identifier
from autolint.syntax.walk import walk

_ITEM_NAMES = ("part", "piece", "item")
_REBUILT = {
    "tuple": "tuple({} for {} in {})",
    "namedtuple": "{2}._make({0} for {1} in {2})",
    "list": "[{} for {} in {}]",
    "dict": "{{key: {} for key, {} in {}.items()}}",
}
_JOINING = ("cat", "concat", "stack", "vstack", "hstack")
_CHANGING = frozenset("append extend insert update setdefault pop popitem move_to_end".split())
_HOLE = "\0"


def _kind(held: Held) -> str:
    if isinstance(held, Packed):
        return held.kind
    return "none" if held is None else "tensor" if is_tensor(held) else "other"


def _detached(text: str, values: Sequence[Held], torch: str, depth: int = 0) -> str:
    """One expression that suits all the values, if there is one."""
    kinds = set(map(_kind, values))
    others = [each for each in values if isinstance(each, Packed)]
    if "none" in kinds and "other" not in kinds:
        inner = _detached(text, [each for each in values if each is not None], torch, depth)
        return inner and f"None if {text} is None else {inner}"
    if kinds == {"tensor"}:
        return f"{text}.detach()"
    if "tensor" in kinds:
        inner = _detached(text, others, torch, depth) if others else text
        return inner and f"{text}.detach() if {torch}.is_tensor({text}) else {inner}"
    if len(kinds) != 1 or not (form := _REBUILT.get(kinds.pop())) or depth >= len(_ITEM_NAMES):
        return ""
    items = [item for each in others for item in each.items]
    inner = _detached(_ITEM_NAMES[depth], items, torch, depth + 1)
    return inner and form.format(inner, _ITEM_NAMES[depth], text)


def detached(text: str, values: Sequence[Held], near: ir.Node) -> tuple[str, list[Change]]:
    """The cut, spelled for tensors, None, numbers and containers of them; and its import."""
    torch, imports = imported("torch", near)
    cut = _detached(text, values, torch)
    return cut, IMPOSSIBLE if not cut else imports if ".is_tensor(" in cut else []


def detach(node: ir.Node, run: PatchedRun) -> list[Change]:
    """Cut the value of an expression where it stands."""
    if isinstance(node, ir.Conditional):  # The arm that did not run may be a number.
        arms = (each for each in (node.then, node.otherwise) if run.graphs_of(each))
        return expr.for_each(lambda each: detach(each, run), arms)
    if run.is_tensor(node):
        return expr.append(node, ".detach()")
    if isinstance(node, ir.Display | ir.DictDisplay):
        return detach_operands(node, run)
    if isinstance(node, ir.Comprehension):
        pair = node.element if node.kind == "dict" else None
        return detach(pair.items[1] if isinstance(pair, ir.Display) else node.element, run)
    if any(_is_changed_later(read, run) for read in run.reads_of(node)):
        return IMPOSSIBLE
    cut, imports = detached(_HOLE, [read.held for read in run.reads_of(node)], node)
    if cut.count(_HOLE) == 1 and isinstance(node, expr.PRIMARY):
        return [*imports, *expr.surround(node, *cut.split(_HOLE))]
    if not spelling(node):
        return IMPOSSIBLE
    alone = isinstance(node.parent, ir.Assign | ir.Augment | ir.Keyword | ir.Call)
    cut = cut.replace(_HOLE, spelling(node))
    return [*imports, *expr.replace(node, cut if alone else f"({cut})")]


def _is_changed_later(read: Read, run: PatchedRun) -> bool:
    """A container that is rebuilt of detached items would miss what then happens to the old one."""
    holders = run.holders_of(read.value) if isinstance(read.held, Packed) else ()
    users = (each.site.node.parent for each in holders if each.site.clock > read.site.clock)
    return any(
        identifier(each) in _CHANGING or (each and each in scope.targets_in(scope.outward(each)[0]))
        for each in users
    )


def detach_operands(node: ir.Node, run: PatchedRun, sparing: str = "") -> list[Change]:
    """Cut the operands that bring a graph into a sum or a display, but for the one named."""
    whole = node.owner if isinstance(node, ir.Subscript) else None
    if not run.graphs_of(node) or (sparing and sparing in (spelling(node), spelling(whole))):
        return []
    match node:
        case ir.Binary(op="add" | "sub" | "mul" | "truediv"):
            parts: Sequence[ir.Node] = (node.left, node.right)
        case ir.Display(items=parts) | ir.DictDisplay(values=parts):
            pass
        case ir.Call() if called_name(node) in _JOINING:
            parts = node.args[:1]
        case _:
            return detach(node, run)
    changes = [change for part in parts for change in detach_operands(part, run, sparing)]
    spares = sparing and sparing in map(spelling, walk(node))
    if (changes or spares) and IMPOSSIBLE[0] not in changes:
        return changes
    return detach(node, run) if run.is_tensor(node) else IMPOSSIBLE
