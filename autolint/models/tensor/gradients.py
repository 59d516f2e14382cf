"""`backward()`, `autograd.grad`, `.grad` and `requires_grad`."""

from __future__ import annotations

from collections.abc import Container
from typing import TYPE_CHECKING

from autolint.autograd.conditioning import Clip
from autolint.autograd.events import Backward, Contribution, NonLeafUse, Optimizer
from autolint.autograd.graph import ASSUMED, CERTAIN, LIKELY, MAYBE, Binding, Leaf, Node, Tensor
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.base import (
    UNKNOWN_REST,
    Args,
    Kwargs,
    Unknown,
    Val,
    Value,
    argument,
    likely,
)
from autolint.interpreter.values.sequences import Seq
from autolint.models.opaque.graph_inference import infer_graph
from autolint.models.state import state, tape
from autolint.models.tensor import ops
from autolint.models.tensor.values import TensorValue, cut_from, tensors_in, tracked, unknown_tensor
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def backward(
    vm: Machine,
    roots: Val,
    *,
    retain: Val = None,
    create: Val = False,
    inputs: Val = None,
    accumulates: bool = True,
    implied: bool = False,
) -> Backward:
    tensors: list[Tensor] = list(ops.operand_tensors(vm, roots))
    for tensor in tensors:
        infer_graph(vm, tensor.node)
    creates = vm.flag(create, prefer=True)
    retains = creates if retain is None else vm.flag(retain, prefer=True)
    event = Backward(vm.site(), tensors, retains, creates, accumulates, implied)
    event.always_retains = _spells_retain_graph(vm.node)
    vm.note_effect()
    if accumulates:
        vm.want_more_iterations()
    if inputs is None:
        return tape(vm).backward(event)
    wanted = ops.operand_tensors(vm, inputs)
    targets = {node for tensor in wanted if (node := tensor.node)}
    for tensor in wanted:
        tensor.retains_grad |= accumulates
    if all(node.exists >= ASSUMED for node in targets):
        return tape(vm).backward(event, targets)
    return tape(vm).backward(event, limit=MAYBE)


def _spells_retain_graph(call: ir.Node) -> bool:
    return isinstance(call, ir.Call) and any(
        each.name == "retain_graph"
        and isinstance(each.value, ir.Const)
        and each.value.value is True
        for each in call.keywords
    )


def tensor_backward(vm: Machine, root: Val, args: Args, kwargs: Kwargs) -> None:
    event = backward(
        vm,
        root,
        retain=argument(args, kwargs, 1, "retain_graph", kwargs.get("retain_variables")),
        create=argument(args, kwargs, 2, "create_graph", False),
        inputs=args[3] if len(args) > 3 else kwargs.get("inputs"),
    )
    seed = argument(args, kwargs, 0, "gradient", kwargs.get("grad_tensors"))
    event.is_seeded = seed is not None
    event.resumes = any(each.from_grads or each.grad_of for each in tensors_in([seed]))


def autograd_grad(vm: Machine, args: Args, kwargs: Kwargs, implied: bool = False) -> Val:
    inputs = argument(args, kwargs, 1, "inputs")
    if isinstance(inputs, Value) and not isinstance(inputs, TensorValue | Unknown | Seq):
        inputs = Seq("list", *vm.collect(inputs))
    event = backward(
        vm,
        argument(args, kwargs, 0, "outputs"),
        retain=argument(args, kwargs, 3, "retain_graph", None),
        create=argument(args, kwargs, 4, "create_graph", False),
        inputs=inputs,
        accumulates=False,
        implied=implied,
    )

    targets = {node for tensor in tensors_in([inputs]) if (node := tensor.node)}

    def gradient(of: Val) -> TensorValue:
        result = TensorValue(event.site, "autograd.grad", scalar=None)
        if not event.creates_graph:
            result.cuts = cut_from(event.site, "autograd.grad", event.roots)
        elif event.root_nodes:
            result.own_node = _second_order(vm, event, targets)
        if (tensor := tracked(of)) is not None and tensor.leaf is not None:
            result.from_grads = frozenset([tensor.leaf])
        return result

    if isinstance(inputs, Seq):
        return Seq("tuple", [gradient(item) for item in inputs.items], inputs.exact, vm.clock)
    if isinstance(inputs, TensorValue):
        return Seq("tuple", [gradient(inputs)], born=vm.clock)
    return ops.Pieces(lambda: gradient(None))


def _second_order(vm: Machine, event: Backward, targets: set[Node]) -> Node:
    """A gradient has a graph unless it is constant. It leads to what the first pass had saved."""
    used = [
        saved.tensor.node
        for node, sure in event.reached.items()
        for saved in node.saved
        if sure >= LIKELY and (saved.needed_for in event.reached or saved.needed_for in targets)
    ]
    rest = Node(event.site, "autograd.grad", list(event.root_nodes), MAYBE)
    parents = list(dict.fromkeys(filter(None, used)))
    node = Node(event.site, "autograd.grad", [*parents, rest], MAYBE)
    node.exists = max(parent.exists for parent in node.parents)
    tape(vm).nodes.append(node)
    return node


def read_grad(vm: Machine, tensor: TensorValue) -> Val:
    site, node, leaf = vm.site(), tensor.node, tensor.leaf
    if leaf is None:
        if tensor.extras and tensor.extras.get("grad") is not None:
            return tensor.extras["grad"]
        if node is not None and node.exists == CERTAIN and not tensor.retains_grad:
            surely_computed = node.parents and tensor.twin is None
            if surely_computed or (tensor.twin and tensor.twin.leaf is None and node.parents):
                tape(vm).emit(NonLeafUse(site, tensor, node, "grad read", node.exists))
        for each in node.walked_by if node else ():
            for contribution in each.contributions:
                contribution.read = True
        return Unknown("grad", tensor)
    is_kept = any(tape(vm).unseen.may_yet(each, leaf) for each in (Effect.BACKWARD, Effect.STEP))
    if not leaf.contributions and not is_kept and leaf.exists == CERTAIN:
        if state(vm).sees_all_gradients and not leaf.zeroed:
            return None
    if leaf.exists < CERTAIN:  # It may be among those that another stand-in stands for.
        read_opaque(vm)
    for contribution in (*leaf.contributions, *_maybe_cleared(vm, leaf)):
        contribution.read = True
    result = TensorValue(site, "grad")
    result.grad_of, result.from_grads = leaf, frozenset([leaf])
    if any(each.backward and each.backward.creates_graph for each in leaf.contributions):
        result.own_node = unknown_tensor(site, "grad").node
    return result


def _maybe_cleared(vm: Machine, leaf: Leaf) -> list[Contribution]:
    """What an input has just been given. If it is read, an opaque optimizer did not clear it."""
    latest = [] if leaf.tensor.is_parameter else tape(vm).events(Backward)[-1:]
    return [e for each in latest for e in each.contributions if e.leaf is leaf and e.havoc]


def read_opaque(vm: Machine) -> None:
    """The `.grad` of something unknown is read, which may be any leaf."""
    for backward in tape(vm).events(Backward)[-1:]:
        for contribution in backward.contributions:
            contribution.read |= contribution.erased_by is None


def write_grad(vm: Machine, tensor: TensorValue, value: Val) -> None:
    leaf, given = tensor.leaf, tracked(value)
    if leaf is not None and leaf.exists < CERTAIN:
        # The weights of an opaque optimizer may be among those that it stands for.
        stand_ins = [each.stand_in for each in tape(vm).events(Optimizer) if not each.complete]
        tape(vm).havoc_gradients(vm.site(), stand_ins)
    if leaf is not None and given is not None and _is_part_of_a_buffer(given):
        tape(vm).havoc(vm.site(), Effect.CLEAR, [leaf], lasting=True)
    if leaf is None:
        if tensor.requires_grad == MAYBE:
            clear_opaque(vm)
        tensor.keep("grad", value)
    elif value is None and leaf.exists < CERTAIN:
        # It stands for all the parameters of an opaque module, of which this may clear only some.
        tape(vm).havoc_gradients(vm.site(), [leaf])
    elif value is None or (given is not None and given.op.startswith("zeros")):
        tape(vm).clear(vm.site(), [leaf], to_zeros=value is not None)
        leaf.zeroed = value is not None
    elif given is None or (given.grad_of is not leaf and not _rescales(given, leaf)):
        owners = (each for each in tape(vm).events(Optimizer) if leaf in each.leaves)
        tape(vm).havoc_gradients(vm.site(), [leaf, *(each.stand_in for each in owners)])
        leaf.contributions = [Contribution(leaf, None, CERTAIN if given else MAYBE)]
    elif given.grad_of is not leaf and given.op != "div":
        tape(vm).emit(Clip.by_hand(given.site, leaf))


def _is_part_of_a_buffer(gradient: TensorValue) -> bool:
    """One write to a flat buffer clears the gradients that are views of it."""
    return gradient.base is not None and gradient.base.op.startswith(("zeros", "new_zeros"))


def _rescales(gradient: TensorValue, leaf: Leaf) -> bool:
    """Whether it is the leaf's own gradient, only clipped or averaged."""
    source = gradient.source
    return bool(source and source.grad_of is leaf and gradient.op in ("div", "clamp", "clip"))


def clear(
    vm: Machine, leaves: list[Leaf], args: Args, kwargs: Kwargs, by: Optimizer | None = None
) -> None:
    """`zero_grad(set_to_none)` on these leaves."""
    to_none = argument(args, kwargs, 0, "set_to_none", True)
    state(vm).sees_all_gradients &= isinstance(to_none, bool)
    vm.note_effect()
    tape(vm).clear(vm.site(), leaves, by, to_zeros=to_none is False)


def clear_opaque(
    vm: Machine, by: Optimizer | None = None, sparing: Container[Optimizer] = ()
) -> None:
    """Something unknown has been cleared. If it is an optimizer, the other ones are not it."""
    optimizers = [e for e in tape(vm).events(Optimizer) if e is not by and e not in sparing]
    unseen = tape(vm).unseen
    leaves: list[Leaf] = []
    for optimizer in optimizers:
        may_be_wrapped = by is None or (by.opaque and not optimizer.opaque)
        if may_be_wrapped and unseen.may_yet(Effect.STEP, optimizer):
            leaves += optimizer.all_leaves
        elif by is None:
            leaves.append(optimizer.stand_in)
    claimed = {leaf for optimizer in (by, *optimizers) for leaf in optimizer.leaves} if by else ()
    leaves += [
        leaf
        for leaf in tape(vm).leaves
        if leaf not in claimed and not (by and _is_too_new_for(by, leaf))
        if leaf.exists < CERTAIN or unseen.may_yet(Effect.STEP, leaf) or _may_hold(vm, by, leaf)
    ]
    tape(vm).havoc_gradients(vm.site(), leaves)


def _may_hold(vm: Machine, optimizer: Optimizer | None, leaf: Leaf) -> bool:
    """One that is made in sight has no parameter of a module that nothing has asked for any."""
    if optimizer is None:
        return False
    return optimizer.opaque or not leaf.tensor.is_parameter or leaf in state(vm).enumerated


def _is_too_new_for(optimizer: Optimizer, leaf: Leaf) -> bool:
    """Whether it is a computed value that was made a leaf long after the optimizer was built."""
    return (
        bool(leaf.tensor.cuts) and not optimizer.opaque and leaf.site.clock > optimizer.site.clock
    )


def set_requires_grad(vm: Machine, tensor: TensorValue, flag: Val) -> None:
    node = tensor.node
    if node is not None and node.parents and node.exists >= LIKELY:
        # Torch refuses to turn the flag of a result off, so one that is opaque must be a leaf.
        if flag is not False or node.exists == CERTAIN:
            return  # It has a history, which the flag does not change.
    if not vm.flag(flag, prefer=True):
        tape(vm).freeze(tensor, vm.site())
    elif node is None or isinstance(node, Leaf) or not node.parents:
        make_leaf(vm, tensor)
    elif tensor.base is None:  # It may be a leaf now, so a backward shows nothing of its history.
        tensor.own_node = Node(vm.site(), "requires_grad_", [node], LIKELY)
        tensor.own_node.flows = MAYBE


def make_leaf(vm: Machine, tensor: TensorValue) -> TensorValue:
    leaf = tape(vm).make_leaf(tensor, vm.site())
    if not leaf.bindings and (stored := state(vm).stored_at.get(tensor)):
        leaf.bindings = (Binding(stored, tensor, None),)
    tensor.twin = None
    if state(vm).making_shows_mode:
        tape(vm).ambient_mode = CERTAIN
    return tensor


def apply_requires_grad(vm: Machine, tensor: TensorValue, kwargs: Kwargs) -> TensorValue:
    """A factory's `requires_grad` option."""
    flag = kwargs.get("requires_grad", Unknown() if kwargs.get(UNKNOWN_REST) == "**" else False)
    if isinstance(likely(flag), Unknown):
        tensor.own_node = unknown_tensor(tensor.site, "input").node
    elif vm.flag(flag):
        make_leaf(vm, tensor)
    return tensor
