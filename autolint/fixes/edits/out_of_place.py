"""Rewrites a write in place so that it makes a new tensor."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.wording import quoted
from autolint.autograd.graph import LIKELY, Tensor
from autolint.diagnostics.findings import Safety
from autolint.fixes.edits.detaching import always_tensor, is_tensor, stored_values
from autolint.fixes.edits.expressions import (
    extent,
    is_place,
    is_true,
    keyword,
    method_call,
    remove_argument,
    scope_of,
    surround,
    text_of,
)
from autolint.fixes.edits.postconditions import old_value_is_dead, same_leaves
from autolint.fixes.edits.statements import insert_before, start_of
from autolint.fixes.patched_run import Candidate, Change, PatchedRun
from autolint.fixes.watching import Packed
from autolint.interpreter.context import Site
from autolint.models.tensor import optable
from autolint.syntax import ir
from autolint.syntax.blocks import statements_of

_SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "pow": "**", "mod": "%",
    "floordiv": "//", "and": "&", "or": "|", "xor": "^",
}  # fmt: skip
# Their namesakes without the underscore mean something else.
_NO_TWIN = ("resize_", "normal_", "bernoulli_", "fill_", "set_", "detach_", "requires_grad_")


def out_of_place(site: Site, tensor: Tensor, run: PatchedRun) -> Iterator[Candidate]:
    """Each candidate rebinds the name, and so holds only if no alias is read afterwards."""
    node, statement = site.node, site.statement
    target = _written(node)
    root = target
    while isinstance(root, ir.Subscript) and always_tensor(run, root.owner):
        root = root.owner
    if root is None or not is_place(root) or not _may_rebind(root, site, tensor, run):
        return
    reads = [read for read in run.reads if read.site.activation is site.activation]
    if any(read.grad_mode < LIKELY for read in reads if read.site.statement is statement):
        return
    name, safety = text_of(root), _safety(root, site, tensor, run)
    postconditions = (old_value_is_dead(name), same_leaves)
    if (
        root is target
        and _keeps_its_type(node, tensor, run)
        and (changes := _rebinding(node, statement, name))
    ):
        yield Candidate(f"compute a new {quoted(root)}", safety, changes, postconditions)
    elif isinstance(statement, ir.Assign | ir.Augment | ir.Evaluate):
        changes = insert_before(statement, f"{name} = {name}.clone()")
        yield Candidate(f"write to a clone of {quoted(root)}", safety, changes, postconditions)


def _keeps_its_type(write: ir.Node, tensor: Tensor, run: PatchedRun) -> bool:
    """In place, a tensor keeps its dtype; out of place, it may take that of the other operand."""
    given = (read for each in stored_values(write) for read in run.reads_of(each))
    own = getattr(tensor, "dtype", None) or "float32"
    return not any(
        getattr(read.value, "is_array", False)
        or any(each.op == "from_numpy" or each.dtype not in (None, own) for each in read.tensors)
        for read in given
    )


def _written(node: ir.Node) -> ir.Expr | None:
    if isinstance(node, ir.Augment):
        return node.target
    if isinstance(node, ir.Subscript):
        return node
    method = method_call(node)
    if method is not None and method.name.endswith("_"):
        return _written(method.owner) if method_call(method.owner) else method.owner
    return None


def _may_rebind(root: ir.Expr, site: Site, tensor: Tensor, run: PatchedRun) -> bool:
    function = site.activation.function
    if any(isinstance(read.held, Packed) for read in run.reads_of(root)):
        return False
    if isinstance(root, ir.Name):
        return function is None or root.name in function.local_names | function.global_names
    owners = [read.held for read in run.reads_of(getattr(root, "owner", root))]
    if isinstance(root, ir.Subscript):
        return all(getattr(each, "kind", "") in ("list", "dict") for each in owners)
    return tensor.storage.leaf is None and not any(map(is_tensor, owners))


def _safety(root: ir.Expr, site: Site, tensor: Tensor, run: PatchedRun) -> Safety:
    """Code that the execution did not run may hold the tensor too, and count on the write."""
    whole = tensor.base or tensor
    if whole.op in ("input", "part") or not isinstance(root, ir.Name):
        return "unsafe"
    bindings = [each for node in (tensor.node, whole.node) if node for each in node.bindings]
    bindings += [
        each
        for read in run.reads
        if read.value is tensor
        for n in read.graphs
        for each in n.bindings
    ]
    aliases = {text_of(each.site.node) for each in bindings} - {root.name}
    for statement in _unrun(scope_of(root), run):
        if start_of(statement) > start_of(root) and aliases & run.trace.effects.mentions.of(
            statement
        ):
            return "unsafe"
    return "unsafe" if any(isinstance(e.site.node, ir.Attribute) for e in bindings) else "safe"


def _unrun(block: ir.Block, run: PatchedRun) -> list[ir.Stmt]:
    return [each for each in statements_of(block) if each not in run.trace.visits]


def _rebinding(node: ir.Node, statement: ir.Stmt, name: str) -> list[Change]:
    module = node.module
    if isinstance(node, ir.Augment) and node.op in _SYMBOLS:
        start, end = extent(node.value)
        gap = (extent(node.target)[1], start)
        bare = (start, end) != module.offsets(node.value) or _binds_tighter(node.value, node.op)
        head = Change(module, *gap, f" = {name} {_SYMBOLS[node.op]} {'' if bare else '('}")
        return [head] if bare else [head, Change(module, end, end, ")")]
    changes: list[Change] = []
    call: ir.Node = statement.value if isinstance(statement, ir.Evaluate) else statement
    while (method := method_call(call)) is not None:
        twin = method.name.removesuffix("_")
        if twin == method.name or method.name in _NO_TWIN or not optable.has(f"Tensor.{twin}"):
            return []
        end = module.offsets(method)[1]
        changes.append(Change(module, end - 1, end, ""))
        call = method.owner
    return [*surround(statement, f"{name} = ", ""), *changes] if changes else []


def _binds_tighter(value: ir.Expr, op: str) -> bool:
    if isinstance(value, ir.Binary):
        tighter = ("mul", "truediv", "matmul", "pow") if op in ("add", "sub") else ("pow",)
        return value.op in tighter
    return isinstance(value, ir.Name | ir.Attribute | ir.Subscript | ir.Call | ir.Const)


def without_the_flag(call: ir.Node) -> list[Change]:
    """Drop `inplace=True`; for a layer such as `nn.ReLU(True)`, its last argument."""
    if not isinstance(call, ir.Call):
        return []
    flag = keyword(call, "inplace")
    if flag is not None:
        return remove_argument(call, flag) if is_true(flag.value) else []
    return remove_argument(call, call.args[-1]) if call.args and is_true(call.args[-1]) else []


def without_the_underscore(call: ir.Node) -> list[Change]:
    """For a call whose result is used, as in `y = x.relu_()`."""
    method = method_call(call)
    if method is None or not method.name.endswith("_") or method.name in _NO_TWIN:
        return []
    end = call.module.offsets(method)[1]
    return (
        [Change(call.module, end - 1, end, "")] if optable.has(f"Tensor.{method.name[:-1]}") else []
    )


def result_is_used(call: ir.Node) -> bool:
    """False for a call that is made for its effect alone, perhaps in a chain of such calls."""
    user = call.parent
    if isinstance(user, ir.Attribute) and user.name.endswith("_"):
        return result_is_used(user.parent or user)
    return isinstance(call, ir.Call) and not isinstance(user, ir.Evaluate)
