"""Turns a call of numpy or `math` into the call of torch that gives the same value."""

from __future__ import annotations

from autolint.fixes.edits.detaching import always_tensor, is_tensor
from autolint.fixes.edits.expressions import IMPOSSIBLE, method_call, replace, text_of, unwrap
from autolint.fixes.edits.statements import torch_name
from autolint.fixes.patched_run import Change, PatchedRun
from autolint.fixes.watching import Packed
from autolint.syntax import ir

_ELEMENTWISE = {
    **{
        name: name
        for name in "exp expm1 sqrt abs log log2 log10 log1p sin cos tan tanh sinh cosh square "
        "arctan arccos arcsin atan acos asin erf".split()
    },
    **{"absolute": "abs", "fabs": "abs", "sum": "sum", "mean": "mean", "norm": "linalg.norm"},
}
_OF_TWO = {"maximum": "maximum", "minimum": "minimum", "matmul": "matmul", "multiply": "mul"}
_WITH_NUMBERS = {"clip": ("clamp", 3), "power": ("pow", 2), "pow": ("pow", 2)}
_JOINING = {"stack": "stack", "concatenate": "cat", "vstack": "vstack", "hstack": "hstack"}
_REDUCING = ("sum", "mean")
_LIBRARIES = ("numpy.", "math.")


def in_torch(node: ir.Node, run: PatchedRun) -> list[Change]:
    """For `t.numpy()`, the calls of numpy around it are converted."""
    changes: list[Change] = []
    if method := method_call(node, "numpy"):
        tensor = method.owner
        while move := method_call(tensor, "cpu"):
            tensor = move.owner
        changes = unwrap(node, tensor)
        while _function(user := node.parent, run) in _ELEMENTWISE:
            if not isinstance(user, ir.Call) or user.args != (node,) or user.keywords:
                return IMPOSSIBLE
            changes += _renamed(user, _ELEMENTWISE[_function(user, run)])
            node = user
    elif isinstance(node, ir.Call):
        changes = _converted(node, run)
    else:
        return IMPOSSIBLE
    outer = node.parent
    if isinstance(outer, ir.Call) and method_call(outer, "from_numpy"):
        changes += unwrap(outer, node)
    return changes


def _function(call: ir.Node | None, run: PatchedRun) -> str:
    """The name of the function, if it is one of numpy's or of `math`'s."""
    if not isinstance(call, ir.Call):
        return ""
    function = call.function
    owners = run.reads_of(function.owner) if isinstance(function, ir.Attribute) else []
    paths = [f"{getattr(read.value, 'path', '')}." for read in owners]
    paths += [getattr(read.value, "path", "") for read in run.reads_of(function)]
    return getattr(function, "name", "") if any(p.startswith(_LIBRARIES) for p in paths) else ""


def _renamed(call: ir.Call, name: str) -> list[Change]:
    torch, imports = torch_name(call)
    return [*imports, *replace(call.function, f"{torch}.{name}")]


def always_tensors(run: PatchedRun, node: ir.Node) -> bool:
    """Whether it is a list or a tuple with nothing but tensors in it."""
    held = [read.held for read in run.reads_of(node)]
    return bool(held) and all(
        isinstance(each, Packed)
        and each.kind in ("list", "tuple")
        and all(map(is_tensor, each.items))
        for each in held
    )


def _converted(call: ir.Call, run: PatchedRun) -> list[Change]:
    name, args = _function(call, run), call.args
    if args and always_tensors(run, args[0]):
        return _of_a_list(call, name)
    if not args or call.keywords or not always_tensor(run, args[0]):
        return IMPOSSIBLE
    if name in _ELEMENTWISE and len(args) == 1:
        return _renamed(call, _ELEMENTWISE[name])
    if name in _OF_TWO and len(args) == 2 and always_tensor(run, args[1]):
        return _renamed(call, _OF_TWO[name])
    numbers = all(
        read.value is None or isinstance(read.value, int | float)
        for each in args[1:]
        for read in run.reads_of(each)
    )
    if numbers and name in _WITH_NUMBERS and len(args) == _WITH_NUMBERS[name][1]:
        return _renamed(call, _WITH_NUMBERS[name][0])
    if numbers and name in ("maximum", "minimum") and len(args) == 2:
        return _renamed(call, "clamp_min" if name == "maximum" else "clamp_max")
    return IMPOSSIBLE


def _of_a_list(call: ir.Call, name: str) -> list[Change]:
    axes = [*call.args[1:], *(each.value for each in call.keywords)]
    if len(axes) > 1 or any(each.name != "axis" for each in call.keywords):
        return IMPOSSIBLE
    axis = "".join(map(text_of, axes))
    torch, imports = torch_name(call)
    items = text_of(call.args[0])
    if name in _REDUCING:
        text = f"{torch}.stack({items}).{name}({axis})"
    elif name in _JOINING or (name in ("array", "asarray") and not axis):
        text = f"{torch}.{_JOINING.get(name, 'stack')}({items}{axis and f', {axis}'})"
    else:
        return IMPOSSIBLE
    return IMPOSSIBLE if "#" in text_of(call) else [*imports, *replace(call, text)]
