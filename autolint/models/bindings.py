"""What assignments, containers and dropped results do to the tape."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import TYPE_CHECKING

from autolint.autograd.events import Discarded, Grew, LeafReplaced, NonLeafUse, Uncalled
from autolint.autograd.graph import CERTAIN, LIKELY, MAYBE, Binding, Leaf, Node, ancestors
from autolint.interpreter.context import Site
from autolint.interpreter.mentions import stored
from autolint.interpreter.values.base import Bound, Unknown, Val
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.conventions import is_forward, is_test
from autolint.models.nn import late_layers
from autolint.models.nn.modules import BUFFER_NAMES, is_module
from autolint.models.nn.optimizers import looks_like_one, optimizer_of
from autolint.models.opaque.names import Hint, hints
from autolint.models.state import state, tape
from autolint.models.tensor.values import CONTAINERS, TensorValue, tensors_in, tracked
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, class_around, functions_of, identifier
from autolint.syntax.walk import walk

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_MOST_NAMED = 16
_LONGEST_AVERAGE = 5
# In nodes, from a new Parameter to what is kept of it.
_LONGEST_WRAPPING = 8
_SUMS = frozenset("add add_ sub sub_ div lerp cat concat concatenate stack hstack vstack".split())
_FINISHING = frozenset("normalize clamp clamp_min clip sqrt where index".split())
_EXTREMES = frozenset({"max", "min", "maximum", "minimum"})
_AVERAGING = frozenset(
    "add add_ sub sub_ mul mul_ div div_ lerp lerp_ addcmul_ index_add_ scatter_add_ copy_ index "
    "setitem view".split()
)
_CYCLE_METHODS = ("backward", "step", "zero_grad")
_END_OF_CELL = re.compile(r"\s*(# %%|\Z)")


def assigned(vm: Machine, target: ir.Expr, value: Val, previous: Val) -> None:
    if type(value) is TensorValue:
        _tensor_assigned(vm, target, value, Binding(vm.site(), value, previous))
    elif isinstance(value, CONTAINERS):
        _container_assigned(vm, target, value, previous)
    elif (tensor := tracked(value)) is not None:
        _tensor_assigned(vm, target, tensor, Binding(vm.site(), value, previous))
    elif previous is not value and is_module(previous) and is_module(value):
        late_layers.note_replaced(vm, target, previous, value)
    elif type(target) is ir.Attribute and isinstance(value, Instance):
        if is_module(value):
            late_layers.note_added(vm, value)
        else:
            state(vm).stored_at.setdefault(value, vm.site())


def _container_assigned(vm: Machine, target: ir.Expr, value: Seq | Map, previous: Val) -> None:
    binding = Binding(vm.site(), value, previous)
    if isinstance(target, ir.Attribute):
        state(vm).stored_at.setdefault(value, binding.site)
    for tensor in tensors_in([value])[:_MOST_NAMED]:
        if (node := tensor.node) is not None:
            tape(vm).bind(node, binding)
            if type(target) is ir.Attribute and _wraps_new_parameter(tensor, binding.site):
                tape(vm).emit(NonLeafUse(binding.site, tensor, node, "kept as parameter", CERTAIN))
            if node.op in _SUMS and isinstance(previous, CONTAINERS) and previous is not value:
                _note_chain(vm, binding.site, tensor)


def _tensor_assigned(vm: Machine, target: ir.Expr, tensor: TensorValue, binding: Binding) -> None:
    site, node, old = binding.site, tensor.node, tracked(binding.previous)
    if old is not None and old is not tensor and old.leaf and old.leaf in tensor.from_grads:
        tape(vm).emit(LeafReplaced(site, old.leaf, tensor))
    if node is None:
        if type(target) is ir.Attribute and not tensor.is_parameter:
            state(vm).stored_at.setdefault(tensor, site)
        return
    tape(vm).bind(node, binding)
    if node.op == "part" and node.exists == LIKELY and Hint.CUT_INSIDE in hints(identifier(target)):
        node.exists = MAYBE
    is_kept = type(target) is ir.Attribute and target.name != "data"  # That only takes the values.
    if is_kept and (moved := tensor.moved) and tensor.is_parameter:
        is_exempt = _is_a_placeholder(vm, target) or _has_no_parameters(site.activation.receiver)
        if _is_all_that_is_kept(moved, tensor, site) and not is_exempt:
            tape(vm).emit(NonLeafUse(site, tensor, node, "kept as parameter", CERTAIN))
    if not node.parents or node.exists < LIKELY:
        return
    if type(target) is ir.Attribute and _wraps_new_parameter(tensor, site):
        tape(vm).emit(NonLeafUse(site, tensor, node, "kept as parameter", CERTAIN))
    elif old is tensor and tensor.base is not None and type(target) is ir.Subscript:
        if _was_given_a_graph(tensor):  # Each `totals[0] += loss` takes a new view.
            _note_chain(vm, site, tensor)
    elif old is not None and site.iteration is not None:
        _note_growth(vm, site, node, old, tensor)
    elif node.op in _SUMS or type(target) is ir.Subscript:
        _note_chain(vm, site, tensor)


def _was_given_a_graph(tensor: TensorValue) -> bool:
    """Whether the latest write to it has brought one in."""
    operands = (write.by.arguments.get("other") for write in tensor.storage.writes[-1:] if write.by)
    return any(each.requires_grad >= LIKELY for each in tensors_in(operands))


def _is_all_that_is_kept(moved: Node, parameter: TensorValue, stored: Site) -> bool:
    """Whether the attribute gets the result of the move, and no other has the parameter itself."""
    move = moved.site.statement
    if move is parameter.site.statement is stored.statement:
        return True
    earlier = parameter.leaf.bindings[:-1] if parameter.leaf else ()
    if not all(isinstance(each.site.node, ir.Name) for each in earlier):
        return False
    is_returned = isinstance(move, ir.Return) and moved.site.activation is not stored.activation
    function = stored.activation.function
    is_in_constructor = function is not None and function.name == "__init__"
    return is_in_constructor and (move is stored.statement or is_returned)


def _has_no_parameters(owner: Val) -> bool:
    """An object that is no module registers nothing, so the move loses nothing either."""
    return isinstance(owner, Instance) and not (is_module(owner) or owner.cls.unknown_bases)


def _is_a_placeholder(vm: Machine, attribute: ir.Expr) -> bool:
    """Whether it is empty, and only marks the device; or `forward` stores its own result there."""
    for node in walk([attribute.module.statement(attribute)]):
        match node:
            case ir.Call(function=ir.Attribute(name="empty"), args=[ir.Const(value=0)]):
                return True
    cls = class_around(attribute)
    forwards = (each for each, _ in functions_of(cls.body if cls else ()) if is_forward(each))
    return stored(identifier(attribute)) in vm.program.mentions.of_block(forwards)


def _wraps_new_parameter(tensor: TensorValue, site: Site) -> bool:
    """Whether it is computed from a Parameter that was made on the spot, and that nothing keeps."""
    node, function = tensor.node, site.activation.function
    if _has_no_parameters(site.activation.receiver) or tensor.leaf:
        return False
    if node and function and function.name == "__init__":
        if isinstance(node.site.statement, ir.Return):  # A helper has made both.
            site = node.site
    return node is not None and any(
        isinstance(parent, Leaf)
        and parent.tensor.op == "Parameter"
        and not parent.bindings
        and parent.site.activation is site.activation
        and called_name(parent.site.node) == "Parameter"
        and parent.site.statement is site.statement
        for parent in ancestors([node], since=node.serial - _LONGEST_WRAPPING)
    )


def _note_growth(
    vm: Machine, site: Site, node: Node, old: TensorValue | None, tensor: TensorValue
) -> None:
    before = old.node if old is not None and old is not tensor else None
    if old is tensor:  # Changed in place, so its earlier node is a parent.
        before = node.parents[0] if node.site.clock >= site.clock - 4 and node.parents else None
        if before and before.op == "mul_" and before.site.iteration is site.iteration:
            before = before.parents[0] if len(before.parents) == 1 else before  # It decays first.
    if before is None or not before.is_computed:
        return
    if site.loop_since(before.site) is None:
        return
    if node.op == "div" and node.parents == [before]:
        return  # The sum is over, and becomes a mean.
    is_buffer = _is_buffer(site)
    is_a_sum = node.op in _SUMS or (type(site.node) is ir.Attribute and _finishes_a_sum(node))
    if is_a_sum or (is_buffer and node.op in _EXTREMES):
        if before in ancestors([node], since=before.serial):
            tape(vm).emit(Grew(site, node, None, before, bool(tensor.scalar), is_buffer))


def _finishes_a_sum(node: Node) -> bool:
    """As when an average is normalised, or the oldest entries of a queue are dropped."""
    return node.op in _FINISHING and any(each.op in _SUMS for each in node.parents)


def _is_buffer(target: Site) -> bool:
    module, node = target.activation.receiver, target.node
    if not isinstance(node, ir.Attribute) or not is_module(module):
        return False
    return node.name in module.notes.get(BUFFER_NAMES, ())


def _note_chain(vm: Machine, site: Site, tensor: TensorValue) -> None:
    """Growth through a slice, a helper or a chain of calls, as in `mean.mul_(0.9).add_(x)`."""
    node = tensor.node
    if node is None or node.exists < LIKELY or node.op not in _AVERAGING or not site.iteration:
        return
    only_scales = len(node.parents) == 1 and node.op in ("mul_", "div_")
    if only_scales and node.parents[0].site.statement is not site.statement:
        return  # Another statement adds to it.
    steps: list[Node] = [node]
    for _ in range(_LONGEST_AVERAGE):
        steps = [each for step in steps if step.op in _AVERAGING for each in step.parents]
        for each in steps[:_MOST_NAMED]:
            if each.parents and each.site.node is node.site.node and site.loop_since(each.site):
                tape(vm).emit(Grew(site, node, None, each, bool(tensor.scalar)))
                return
        del steps[_MOST_NAMED:]


def collected(vm: Machine, container: Val, value: Val) -> None:
    if vm.iteration is None or not isinstance(container, CONTAINERS):
        return
    for tensor in _kept_tensors(value)[:_MOST_NAMED]:
        node = tensor.node
        if node is not None and node.exists >= LIKELY and not isinstance(node, Leaf):
            site = vm.site()
            tape(vm).bind(node, Binding(site, container, None))
            tape(vm).emit(Grew(site, node, container, None, bool(tensor.scalar)))


def _kept_tensors(value: Val) -> list[TensorValue]:
    """Of an opaque dict, only the entries that were read are known to be tensors."""
    if type(value) is Unknown:
        entries = [each for slot, each in value.parts.items() if _is_keyed(slot)]
        if entries:
            return tensors_in(entries)
    return [] if is_module(value) else tensors_in([value], objects=True)


def _is_keyed(slot: Hashable) -> bool:
    return isinstance(slot, tuple) and slot[0] == "item" and isinstance(slot[-1], str)


def discarded(vm: Machine, statement: ir.Evaluate, value: Val, since: int) -> None:
    expression = statement.value
    if statement.displayed:
        return
    if isinstance(expression, ir.Attribute) and expression.name in _CYCLE_METHODS:
        if expression.name != "step" or _is_an_optimizers(value):
            tape(vm).emit(Uncalled(vm.site(), expression.name))
    elif (tensor := tracked(value)) is None:
        return
    elif any(write.site.clock > since for write in tensor.storage.writes[-1:]):
        _note_chain(vm, vm.site(), tensor)
    elif isinstance(value, TensorValue) and value.site.node is expression:
        if value.site.clock > since and (source := value.source) is not None:
            if called_name(expression) == value.op and not _is_shown(vm, statement):
                tape(vm).emit(Discarded(value.site, value.op, source, source.node))


def _is_an_optimizers(method: Val) -> bool:
    if isinstance(method, Bound):
        return any(map(optimizer_of, method.args[:1]))
    owner = method.owner if isinstance(method, Unknown) else None
    return isinstance(owner, Unknown) and looks_like_one(owner)


def _is_shown(vm: Machine, statement: ir.Evaluate) -> bool:
    """A test may drop a value, and editors display the last one of a `# %%` cell."""
    module = statement.module
    if statement.parent is not None or "# %%" not in module.source.text:
        return is_test(vm.frame.activation.function)
    return _END_OF_CELL.match(module.source.text, module.offsets(statement)[1]) is not None
