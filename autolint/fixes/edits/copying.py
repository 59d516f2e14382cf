"""Gives a write in place a tensor of its own, or the op that it spoils a copy."""

from __future__ import annotations

from collections import defaultdict

from autolint.analysis.wording import owner, quoted
from autolint.autograd.graph import LIKELY, Node, Storage, Tensor
from autolint.fixes.edits import cutting
from autolint.fixes.edits.postconditions import same_leaves
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import Change, for_each, method_call, spelling, start_of
from autolint.fixes.watching import Packed, Read, ingredients
from autolint.interpreter.context import Site
from autolint.models.tensor import optable
from autolint.models.tensor.values import Severed, TensorValue
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, enclosing, identifier, statements_of

# Their namesakes without the underscore mean something else.
_NO_TWIN = ("resize_", "normal_", "bernoulli_", "fill_", "set_", "detach_", "requires_grad_")
CONSTRAINING = frozenset("clamp clamp_ clip clip_ normalize renorm renorm_ norm".split())
_IMPORTING = ("from_numpy", "tensor", "as_tensor")
_READ_NO_VALUE = cutting.LAYOUT | {"new_zeros", "new_ones", "append", "clear"}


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
    return isinstance(root, ir.Name) or not (tensor.storage.leaf or run.is_tensor(owner(root)))


def _keeps_its_type(write: ir.Node, tensor: Tensor, run: PatchedRun) -> bool:
    """In place, a tensor keeps its dtype; out of place, it may take that of the other operand."""
    own = _dtype(tensor) or "float32"
    reads = [read for given in expr.stored_values(write) for read in run.reads_of(given)]
    parts = ingredients((it for read in reads for it in read.tensors), lambda it: bool(_dtype(it)))
    # What comes from numpy, or from a list that nobody has seen, may well be float64.
    types = {_dtype(each) or ("float64" if each.op in _IMPORTING else own) for each in parts}
    return types <= {own} and not any(type(e.value) is Severed and e.value.is_array for e in reads)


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
    return is_local and not is_read and whole.op not in ("input", "part")


def _rebinding(site: Site, name: str) -> list[Change]:
    node, statement, changes = site.node, site.statement, list[Change]()
    if isinstance(node, ir.Augment):
        return expr.as_assignment(node)
    call: ir.Node = statement.value if isinstance(statement, ir.Evaluate) else statement
    while method := method_call(call):
        if not (twin := _twin(method)):
            return []
        changes, call = changes + twin, method.owner
    return changes and [*expr.surround(statement, f"{name} = ", ""), *changes]


def _twin(method: ir.Attribute) -> list[Change]:
    name = method.name.removesuffix("_")
    has_one = method.name not in (name, *_NO_TWIN) and optable.has(f"Tensor.{name}")
    return expr.rename(method, name) if has_one else []


def not_in_place(call: ir.Node) -> list[Change]:
    """Drop `inplace=True`, the `True` of a layer such as `nn.ReLU(True)`, or an underscore."""
    if not isinstance(call, ir.Call):
        return []
    if flag := expr.keyword(call, "inplace"):
        return expr.remove_argument(call, flag) if expr.is_true(flag.value) else []
    if call.args and expr.is_true(call.args[-1]):
        return expr.remove_argument(call, call.args[-1])
    return _twin(call.function) if isinstance(call.function, ir.Attribute) else []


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
        return any(e.storage is storage for read in run.reads_of(part) for e in read.tensors)

    op = node.site.node
    given, title = list(filter(holds_it, expr.operands(op))), "read a clone of"
    if any(each.site.node is op for each in storage.writes):
        given = [e for e in given if e is not _written(op, run) and type(op) is not ir.Subscript]
    elif holds_it(op):
        given, title = [] if given else [op], "clone the result of"
    if given and all(map(run.is_tensor, given)):
        changes = for_each(lambda each: expr.append(each, ".clone()"), given)
        yield Candidate(f"{title} {quoted(given[0])}", changes, [same_leaves], safe=True)


def old_value_is_dead(before: PatchedRun, after: PatchedRun) -> bool:
    """A new `x = f(x)` stands for a write, so nobody may look at the tensor that it replaces."""
    stale: dict[Storage, list[Tensor]] = defaultdict(list)
    for read in after.reads:
        pairs = ((new, old) for new in read.tensors for old in stale.get(new.storage, ()))
        # The pieces of a split share a storage, but no element.
        overlaps = any(new is old or not new.view == old.view == "split" for new, old in pairs)
        if overlaps and _looks_at_values(read):
            return False
        for each in _replaced_by(read, after):
            # A view, as `unsqueeze` gives, changes no value.
            if all(it.storage is not each.storage for it in read.tensors):
                stale[each.storage].append(each)
    return True


def _replaced_by(read: Read, run: PatchedRun) -> list[TensorValue]:
    value, store = read.site.node, read.site.node.parent
    uses = scope.mentions(value, spelling(store.targets[0])) if isinstance(store, ir.Assign) else []
    if not (store and uses and (run.is_new(store) or run.is_new(value))):
        return []
    earlier = [each for each in run.reads_of(uses[0]) if each.site.clock <= read.site.clock]
    return earlier[-1].tensors if earlier else []


def _looks_at_values(read: Read) -> bool:
    user = read.site.node.parent
    picks = isinstance(user, ir.Subscript) and user.owner is read.site.node
    return not (picks and isinstance(read.held, Packed)) and identifier(user) not in _READ_NO_VALUE
