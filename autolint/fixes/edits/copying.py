"""Gives a write in place a tensor of its own, or the op that it spoils a copy."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from autolint.analysis.formulas import COMPARISONS
from autolint.analysis.wording import owner, quoted
from autolint.autograd.graph import LIKELY, Node, Storage, Tensor
from autolint.fixes.edits.postconditions import same_leaves
from autolint.fixes.edits.stale_values import input_is_dead, old_value_is_dead
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun, Postcondition
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import Change, for_each, method_call, spelling, start_of
from autolint.fixes.watching import Packed, ingredients, operands_of
from autolint.interpreter.context import Site
from autolint.interpreter.values.objects import Instance
from autolint.models.tensor import optable
from autolint.models.tensor.values import Severed, TensorValue
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, enclosing, identifier, statements_of

# Their namesakes without the underscore mean something else.
_NO_TWIN = ("resize_", "normal_", "bernoulli_", "fill_", "set_", "detach_", "requires_grad_")
CONSTRAINING = frozenset("clamp clamp_ clip clip_ normalize renorm renorm_ norm".split())
_IMPORTING = ("from_numpy", "tensor", "as_tensor")


def out_of_place(site: Site, tensor: Tensor, run: PatchedRun) -> Candidates:
    """Each candidate rebinds the name, and so holds only if no alias is read afterwards."""
    node, statement = site.node, site.statement
    root = target = _written(node, run)
    while isinstance(root, ir.Subscript) and run.is_tensor(root.owner):
        root = root.owner
    own = [each for each in run.reads_in(site.activation) if node in enclosing(each.site.node)]
    if root is None or not _may_rebind(root, tensor, run) or any(e.grad_mode < LIKELY for e in own):
        return
    name, safe = spelling(root), _has_no_unseen_alias(root, tensor, run)
    postconditions = (old_value_is_dead, same_leaves)
    changes = _rebinding(site, name) if root is target else []
    if changes and _keeps_its_type(node, tensor, run):
        yield Candidate(f"compute a new {quoted(root)}", changes, postconditions, safe=safe)
    elif isinstance(statement, ir.Assign | ir.Augment | ir.Evaluate):
        changes = stmt.insert_before(statement, f"{name} = {name}.clone()")
        yield Candidate(f"write to a clone of {quoted(root)}", changes, postconditions, safe=safe)


def _written(node: ir.Node, run: PatchedRun) -> ir.Node | None:
    if not isinstance(node, ir.Call):
        return node.target if isinstance(node, ir.Augment) else node
    tensors = (each for each in expr.operands(node) if any(it.tensors for it in run.reads_of(each)))
    first = next(tensors, None) if called_name(node).endswith("_") else None
    return _written(first, run) if isinstance(first, ir.Call) else first


def _may_rebind(root: ir.Node, tensor: Tensor, run: PatchedRun) -> bool:
    if not spelling(root) or any(isinstance(read.held, Packed) for read in run.reads_of(root)):
        return False
    if isinstance(root, ir.Subscript):
        owners = (read.held for read in run.reads_of(root.owner))
        return all(isinstance(each, Packed) and each.kind in ("list", "dict") for each in owners)
    if isinstance(root, ir.Name):
        return True
    # An opaque record may be a named tuple, unless the statement already assigns to it.
    is_an_object = all(isinstance(read.value, Instance) for read in run.reads_of(owner(root)))
    is_assigned = isinstance(root.parent, ir.Augment) and not run.is_tensor(owner(root))
    return (is_an_object or is_assigned) and not tensor.storage.leaf


def _keeps_its_type(write: ir.Node, tensor: Tensor, run: PatchedRun) -> bool:
    """In place, a tensor keeps its dtype; out of place, it may take that of the other operand."""
    own = {_dtype(each) or "float32" for each in _typed_by([tensor])}
    reads = [read for given in expr.stored_values(write) for read in run.reads_of(given)]
    parts = _typed_by(it for read in reads for it in read.tensors)
    # What comes from numpy, or from a list that nobody has seen, may well be float64.
    types = {_dtype(each) or ("float64" if each.op in _IMPORTING else "float32") for each in parts}
    return types <= own and not any(type(e.value) is Severed and e.value.is_array for e in reads)


def _typed_by(tensors: Iterable[Tensor]) -> Iterator[Tensor]:
    """The nearest ingredients whose dtype is known, and those that are made of no others."""
    found = ingredients(tensors, lambda it: bool(_dtype(it)))
    return (each for each in found if _dtype(each) or not operands_of(each))


def _dtype(tensor: Tensor) -> str | None:
    return tensor.dtype if isinstance(tensor, TensorValue) else None


def _has_no_unseen_alias(root: ir.Node, tensor: Tensor, run: PatchedRun) -> bool:
    """Code that the execution did not run may hold the tensor too, and count on the write."""
    whole = tensor.base or tensor
    nodes = {tensor.node, whole.node, *(it for e in run.holders_of(tensor) for it in e.graphs)}
    names = [each.site.node for node in nodes if node for each in node.bindings]
    aliases = set(map(spelling, names)) - {spelling(root)}
    unrun = (each for each in statements_of(scope.scope_of(root)) if each not in run.trace.visits)
    is_local = isinstance(root, ir.Name) and ir.Attribute not in map(type, names)
    is_read = any(aliases & run.words(each) and start_of(each) > start_of(root) for each in unrun)
    is_shared = whole.op in ("input", "part") or _shares_with_an_array(whole, run)
    return is_local and not is_read and not is_shared


def _shares_with_an_array(tensor: Tensor, run: PatchedRun) -> bool:
    converted = (e for e in run.reads if identifier(e.site.node.parent) == "numpy")
    storages = (each.storage for read in converted for each in read.tensors)
    return tensor.op in ("from_numpy", "as_tensor") or tensor.storage in storages


def _rebinding(site: Site, name: str) -> list[Change]:
    node, statement, changes = site.node, site.statement, list[Change]()
    if isinstance(node, ir.Augment):
        return expr.as_assignment(node)
    call: ir.Node = statement.value if isinstance(statement, ir.Evaluate) else statement
    if any(each in expr.arguments(expr.user_of(each)) for each in enclosing(node)):
        return []  # The write is only an argument of the statement's calls.
    while method := method_call(call):
        if not (twin := _twin(method)):
            return []
        changes, call = changes + twin, method.owner
    return changes and [*expr.surround(statement, f"{name} = ", ""), *changes]


def _twin(method: ir.Attribute) -> list[Change]:
    name = method.name.removesuffix("_")
    has_one = method.name not in (name, *_NO_TWIN) and optable.has(f"Tensor.{name}")
    is_a_test = name in COMPARISONS or name.startswith("logical_")  # It would give booleans.
    return expr.rename(method, name) if has_one and not is_a_test else []


def not_in_place(call: ir.Node) -> list[Change]:
    """Drop `inplace=True`, the `True` of a layer such as `nn.ReLU(True)`, or an underscore."""
    if not isinstance(call, ir.Call):
        return []
    if flag := expr.keyword(call, "inplace"):
        return expr.remove_argument(call, flag) if expr.is_true(flag.value) else []
    if call.args and expr.is_true(call.args[-1]):
        return expr.remove_argument(call, call.args[-1])
    return _twin(call.function) if isinstance(call.function, ir.Attribute) else []


def unless_relied_on(call: ir.Node) -> list[Postcondition]:
    """Whoever calls `x.mul_(2)` means `x` to change, while `inplace=True` only saves memory."""
    return [input_is_dead(call)] if called_name(call).endswith("_") else []


def is_read_again(write: Site, tensor: Tensor, run: PatchedRun) -> bool:
    """Whether a name that held the tensor before the write is read after it, and not rebound."""
    held, clock = set(), write.clock
    for read in run.reads:
        name, storages = spelling(read.site.node), [each.storage for each in read.tensors]
        stores = (each.site for graph in read.graphs for each in graph.bindings)
        if not name or tensor.storage not in storages:
            continue
        if read.site.clock < clock:
            held.add((read.site.activation, name))
        elif (read.site.activation, name) in held:
            if not any(each.clock > clock and spelling(each.node) == name for each in stores):
                return True
    return False


def save_a_copy(node: Node, storage: Storage, run: PatchedRun) -> Candidates:
    """This changes no value, whoever relies on the write."""

    def holds_it(part: ir.Node) -> bool:
        tensors = (each for read in run.reads_of(part) for each in read.tensors)
        # An index that is not known may give a view too.
        viewed = ((each.op == "index" and each.twin) or each for each in tensors)
        return any(each.storage is storage for each in viewed)

    op = node.site.node
    given, title = list(filter(holds_it, expr.operands(op))), "read a clone of"
    if any(each.site.node is op for each in storage.writes):
        given = [e for e in given if e is not _written(op, run) and type(op) is not ir.Subscript]
    elif holds_it(op):
        given, title = [] if given else [op], "clone the result of"
    if given and all(map(run.is_tensor, given)):
        changes = for_each(lambda each: expr.append(each, ".clone()"), given)
        yield Candidate(f"{title} {quoted(given[0])}", changes, [same_leaves], safe=True)
