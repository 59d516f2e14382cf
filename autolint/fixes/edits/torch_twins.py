"""Turns a call of numpy or `math` into the call of torch that gives the same value."""

from __future__ import annotations

from itertools import pairwise

from autolint.analysis.wording import owner
from autolint.fixes.patched_run import PatchedRun
from autolint.fixes.text import expr
from autolint.fixes.text.expr import IMPOSSIBLE, Change, method_call, text_of
from autolint.fixes.text.imports import imported
from autolint.interpreter.values.base import Native, Unknown
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, enclosing

_SAME = (
    "exp expm1 sqrt abs log log2 log10 log1p sin cos tan tanh sinh cosh square "
    "arctan arccos arcsin atan acos asin erf sum mean"
)
# By the name and the arguments: `t` is a tensor, and `n` a number or None.
_TWINS = {
    **{(name, "t"): name for name in _SAME.split()},
    ("absolute", "t"): "abs", ("fabs", "t"): "abs", ("norm", "t"): "linalg.norm",
    ("maximum", "tt"): "maximum", ("minimum", "tt"): "minimum", ("matmul", "tt"): "matmul",
    ("multiply", "tt"): "mul", ("maximum", "tn"): "clamp_min", ("minimum", "tn"): "clamp_max",
    ("clip", "tnn"): "clamp", ("power", "tn"): "pow", ("pow", "tn"): "pow",
}  # fmt: skip
_OF_A_LIST = {
    "sum": "stack({}).sum({})", "mean": "stack({}).mean({})", "stack": "stack({}, {})",
    "concatenate": "cat({}, {})", "vstack": "vstack({}, {})", "hstack": "hstack({}, {})",
    "array": "stack({})", "asarray": "stack({})",
}  # fmt: skip


def in_torch(node: ir.Node, run: PatchedRun) -> list[Change]:
    """The calls of numpy around the node are converted too, through any arithmetic."""
    if method := method_call(node, "numpy"):
        tensor = method.owner
        while step := method_call(tensor, "cpu", "detach"):
            tensor = step.owner
        changes = expr.unwrap(node, tensor)
    elif isinstance(node, ir.Call) and _is_foreign(node, run):
        changes = _converted(node, run)
    else:
        return IMPOSSIBLE
    for part, user in pairwise(enclosing(node)):
        if isinstance(user, ir.Call) and _is_foreign(user, run):
            changes, node = changes + _converted(user, run, part), user
        elif not isinstance(user, ir.Binary | ir.Unary):
            break
    outer = node.parent
    is_wrapped = called_name(outer) == "from_numpy"
    return changes + (expr.unwrap(outer, node) if outer and is_wrapped else [])


def _is_foreign(call: ir.Call, run: PatchedRun) -> bool:
    reads = run.reads_of(call.function) or run.reads_of(owner(call.function))
    paths = (each.value.path for each in reads if isinstance(each.value, Unknown | Native))
    return any(each.partition(".")[0] in ("numpy", "math") for each in paths)


def _converted(call: ir.Call, run: PatchedRun, tensor: ir.Node | None = None) -> list[Change]:
    name, given, (torch, imports) = called_name(call), expr.arguments(call), imported("torch", call)
    if name in _OF_A_LIST and call.args and run.is_list_of_tensors(call.args[0]):
        form = _OF_A_LIST[name]
        if len(given) <= form.count("{}") and all(each.name == "axis" for each in call.keywords):
            text = form.format(*map(text_of, given), "").replace(", )", ")")
            return [*imports, *expr.replace(call, f"{torch}.{text}")]
    kinds = "".join("t" if each is tensor else _kind(each, run) for each in given)
    twin = None if call.keywords else _TWINS.get((name, kinds))
    return [*imports, *expr.replace(call.function, f"{torch}.{twin}")] if twin else IMPOSSIBLE


def _kind(node: ir.Node, run: PatchedRun) -> str:
    is_number = all(isinstance(read.value, int | float | None) for read in run.reads_of(node))
    return "t" if run.is_tensor(node) else "n" if is_number else "?"
