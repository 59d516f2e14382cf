"""Applies an op of the table to the tape."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from autolint.autograd.events import Applied, ForbiddenWrite, Grew
from autolint.autograd.graph import ASSUMED, CERTAIN, LIKELY, MAYBE, NEW_DATA, Cut, Node
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import (
    ITERATED,
    UNKNOWN_REST,
    Args,
    Condition,
    Items,
    Kwargs,
    Plain,
    Slice,
    Unknown,
    Val,
    Value,
    argument,
    likely,
)
from autolint.interpreter.values.sequences import Seq, is_tangled
from autolint.models.state import state, tape
from autolint.models.tensor import layout, optable, saving, summands
from autolint.models.tensor.optable import Kind, Op, Output
from autolint.models.tensor.saving import Operands
from autolint.models.tensor.values import (
    Severed,
    TensorValue,
    as_tensor,
    cut_from,
    cuts_of,
    known_usage,
    latest,
    may_be_tensor,
    tensors_in,
    tracked,
    unknown_tensor,
)
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_KEEPING_A_GRADIENT = ("add_", "sub_", "div_", "clamp_", "clip_", "nan_to_num_", "masked_fill_")
_NORMS = ("torch.norm", "Tensor.norm")
_LOOKUPS = ("Embedding", "embedding")
_OVERWRITING = ("setitem", "write to a slice", "copy_")


class Pieces(Value):
    """Any number of tensors, as `split` returns."""

    def __init__(self, make: Callable[[], TensorValue]) -> None:
        self.make = make
        self._pieces: dict[Val, TensorValue] = {}

    def get_item(self, vm: Machine, index: Val) -> Val:
        if isinstance(index, Slice):
            return self
        if index not in self._pieces:
            self._pieces[index] = self.make()
        return self._pieces[index]

    def iterate(self, vm: Machine) -> Items:
        return Items(make=lambda index, last: self.get_item(vm, index))


def kind_of(value: Val) -> Kind:
    if type(value) is TensorValue:
        return "tensor"
    if value is None:
        return "none"
    if type(value) is int:
        return "plain"
    if isinstance(value, Seq):
        if any(type(item) is TensorValue for item in value.items):
            return "tensors"
        return "unknown" if not value.items or any(map(may_be_tensor, value.items)) else "plain"
    if isinstance(value, Pieces):
        return "tensors"
    if type(value) is Condition and may_be_tensor(value.subject):
        return "unknown"  # A comparison of something that may be a tensor may be a mask.
    if may_be_tensor(value):
        known = known_usage(value)
        return "tensor" if known and known.is_tensor else "unknown"
    return "plain"


def call(vm: Machine, name: str, args: Args, kwargs: Kwargs) -> Val:
    """Call the op that the table has under this name."""
    if name in _NORMS:
        args, kwargs = _with_default_order(args, kwargs)
    kinds = [*map(kind_of, args)]
    if kinds[1:] == ["unknown"] and name.endswith((".max", ".min")):
        kinds[1] = "tensor" if _is_no_axis(vm.node, args[1]) else "unknown"
    if "out" in kwargs or kwargs.get(UNKNOWN_REST) == "**":
        return unmodelled(vm, name, args, kwargs)
    rest: list[Kind] = ["plain"] * (UNKNOWN_REST in kwargs)
    kwargs = kwargs and {key: value for key, value in kwargs.items() if key != UNKNOWN_REST}
    named = {key: kind_of(value) for key, value in kwargs.items()} if kwargs else {}
    op = optable.select(name, kinds + rest, named)
    op = op or optable.select(name, _loosely(args, kinds) + rest, named)
    if op is None:
        return unmodelled(vm, name, args, kwargs)
    return apply(vm, name.rpartition(".")[2], op, bind(op, args, kwargs))


def _loosely(args: Args, kinds: list[Kind]) -> list[Kind]:
    """What is computed from a comparison may be a mask, and tensors in a list may be sizes."""
    return [
        "unknown" if index and isinstance(value, Plain | Seq) else kind
        for index, (value, kind) in enumerate(zip(args, kinds, strict=False))
    ]


def _with_default_order(args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
    """The usual norms save what the default one does. The table says what all orders agree on."""
    if likely(argument(args, kwargs, 1, "p", None)) not in (1, 2, "fro"):
        return args, kwargs
    return ([args[0], None, *args[2:]], kwargs) if args[1:] else (args, {**kwargs, "p": None})


def _is_no_axis(call: ir.Node, value: Val) -> bool:
    """Of what `max` gets second. With an axis it gives a pair, which the program takes apart."""
    if (tensor := tracked(value)) is not None and tensor.requires_grad >= LIKELY:
        return True
    match call.parent:
        case ir.Assign(targets=[ir.Name()]):
            return isinstance(value, Unknown) and value.key is ITERATED
        case ir.Attribute(name=name):
            return name not in ("values", "indices")
    return isinstance(call.parent, ir.Binary | ir.Unary)


def bind(op: Op, args: Args, kwargs: Kwargs) -> Kwargs:
    names = op.parameters
    given = dict(zip(names, args, strict=False))
    if names and (names[-1][0] == "*" or len(args) > len(names)):
        given[names[-1]] = Seq("tuple", args[len(names) - 1 :])
    if kwargs:
        given.update(kwargs)
    return given


def unmodelled(vm: Machine, name: str, args: Args, kwargs: Kwargs) -> Val:
    """A function of torch that the table lacks: it may pass the gradient on, and may write."""
    values = [*args, *kwargs.values()]
    target = tracked(kwargs.get("out") or (args[0] if args and name.endswith("_") else None))
    if target is None:
        callee = state(vm).notes.get(name)
        if not isinstance(callee, Unknown):
            callee = state(vm).notes[name] = Unknown(name.rpartition(".")[2])
        callee.path = name if name.startswith("torch.") else f"torch.{name}"
        return vm.domain.call_unknown(vm, callee, args, kwargs)
    parents = [node for tensor in tensors_in(values) if (node := tensor.node)]
    if parents and tape(vm).mode and target.leaf is None:
        (target.base or target).own_node = unknown_tensor(vm.site(), name, parents).node
    return target


def operand_tensors(vm: Machine, value: Val) -> list[TensorValue]:
    if type(value) is TensorValue:
        return [value]
    if isinstance(value, Pieces) or (isinstance(value, Seq) and not is_tangled(value)):
        items, exact = vm.collect(value)
        found = [tensor for item in items for tensor in operand_tensors(vm, item)]
        return found if found or exact else [unknown_tensor(vm.site(), "input")]
    tensor = as_tensor(vm, value)
    if tensor is None and isinstance(value, Value) and not isinstance(value, Unknown | Slice):
        tensor = unknown_tensor(vm.site(), "input")
    return [tensor] if tensor else []


def apply(vm: Machine, name: str, op: Op, given: Kwargs) -> Val:
    if op.result == "python":
        return Plain()
    vm.steps += 1
    site = vm.site()
    operands: dict[str, list[TensorValue]] = {}
    inputs: list[TensorValue] = []
    parents: list[Node] = []
    cuts: tuple[Cut, ...] = ()
    for key, operand in op.operands.items():
        value = given.get(key)
        if type(value) is TensorValue:
            tensors = [value]
        elif isinstance(value, Value):
            tensors = operand_tensors(vm, value)
        else:
            continue
        operands[key] = tensors
        inputs += tensors
        for tensor in tensors:
            if tensor.cuts:
                cuts += tensor.cuts
            if operand.flows:
                if (parent := tensor.node if tensor.base else tensor.own_node) is not None:
                    parents.append(parent)
            elif name in _LOOKUPS and tensor.requires_grad == CERTAIN and tensor.node:
                # Indices have no graph, so a test of their shape or type was guessed wrongly.
                parents.append(Node(site, "index", [tensor.node], MAYBE))
    output = op.outputs[0]
    if op.result == "tensor" and not op.inplace and inputs:
        if output.alias == "self" or (name == "contiguous" and inputs[0].dense and len(given) == 1):
            return inputs[0]
    differentiable = output.gradient != "no" or any(o.gradient != "no" for o in op.outputs)
    node = tape(vm).record(site, name, parents) if differentiable else None
    applied = tape(vm).emit(Applied(site, name, given, node))
    if op.inplace:
        return _in_place(vm, applied, op, operands) if inputs else Unknown()
    for value in given.values():
        if type(value) is Severed:
            cuts += value.cuts
    if len(cuts) > 1:
        cuts = latest(cuts)
    if op.result == "many":
        count = _piece_count(name, given)
        pieces = Pieces(partial(_result, vm, applied, output, inputs, cuts))
        return pieces if count is None else Seq("tuple", [pieces.make() for _ in range(count)])
    results = [_result(vm, applied, output, inputs, cuts)]
    for each in op.outputs[1:]:
        results.append(_result(vm, applied, each, inputs, cuts))
    if node is not None:
        node.blocks = output.gradient != "yes" and all(o.gradient != "yes" for o in op.outputs)
        saving.save(vm, node, op, applied, operands, results)
    if op.result == "tuple":
        packed = Seq("tuple", list(results), born=vm.clock)
        packed.fields = op.fields
        return packed
    result = results[0]
    result.scalar = summands.is_scalar(name, given, inputs)
    if name in summands.KEEPING_TERMS:
        result.terms = summands.terms(site, name, [*map(given.get, op.parameters[:2])])
    return result


def _result(
    vm: Machine, applied: Applied, output: Output, inputs: list[TensorValue], cuts: tuple[Cut, ...]
) -> TensorValue:
    site, name, node = applied.site, applied.op, applied.node
    result = TensorValue(site, name, None, None if output.gradient == "no" else node, False, cuts)
    result.made_by = applied
    if output.integral:
        result.integral = True
    dense, has_graph, is_fresh = True, False, output.alias == "fresh"
    for tensor in inputs:
        dense = dense and tensor.dense
        has_graph = has_graph or tensor.own_node is not None
        if tensor.from_grads:
            result.from_grads |= tensor.from_grads
    result.strided = layout.is_strided(name, applied.arguments, inputs, is_fresh=is_fresh)
    result.dense = not result.strided and (dense or name in layout.MAKING_DENSE)
    if has_graph and (result.own_node is None or output.gradient == "zero"):
        result.cuts = cut_from(site, name if tape(vm).mode else "no_grad", inputs) or cuts
    if inputs:
        result.source = inputs[0]
        if not is_fresh:
            _relate(vm, result, inputs[0], name, output)
    return result


def _relate(
    vm: Machine, result: TensorValue, first: TensorValue, name: str, output: Output
) -> None:
    alias = output.alias
    if alias == "maybe" and name in layout.RESHAPES and first.dense and not result.strided:
        alias = "view"
    if alias == "maybe":
        result.twin = first
    elif alias != "fresh":
        result.dense = first.dense and name in layout.KEEPING
        make_view(vm, result, first, split=alias == "split")
    if not output.integral and output.gradient != "no":
        result.integral = first.integral and alias != "fresh"


def make_view(vm: Machine, result: TensorValue, of: TensorValue, split: bool = False) -> None:
    result.storage, result.untracked, result.grad_of = of.storage, of.untracked, of.grad_of
    result.base = base = of.base or of
    result.base_node = base.node
    result.integral, result.dtype, result.device = of.integral, of.dtype, of.device
    result.view = "split" if split else of.view or "plain"
    if not tape(vm).mode and of.node is not None:
        # Such a view still requires grad, though no gradient passes through it.
        result.view = "no_grad"
        result.own_node = Node(result.site, "view", [], of.requires_grad)


def _in_place(vm: Machine, applied: Applied, op: Op, operands: Operands) -> TensorValue:
    site, name, node = applied.site, applied.op, applied.node
    target, *sources = (tensor for tensors in operands.values() for tensor in tensors)
    before = len(target.storage.writes)
    if node is not None:
        node.blocks = op.outputs[0].gradient == "zero"
        saving.save(vm, node, op, applied, operands, [target])
    plain = name.removesuffix("_")
    keeps = plain in summands.KEEPING_TERMS
    numbers = [each for each in applied.arguments.values() if type(each) is Severed and each.cuts]
    terms = summands.terms(site, plain, [target, *(sources or numbers)[:1]]) if keeps else ()
    write(vm, site, target, name, node, sources)
    if numbers and target.base is None:
        target.cuts = cuts_of([target, *numbers])
    for saved in node.saved if node else ():
        if saved.is_output:
            saved.version += len(target.storage.writes) - before
    target.terms = terms
    for made in target.storage.writes[before:]:
        made.by = applied
    return target


def note_new_data(vm: Machine, target: TensorValue, sources: list[TensorValue]) -> None:
    """Weights that a `forward` computes lose their graph on the way into a layer's `.data`."""
    weights = target.storage.leaf.tensor if target.storage.leaf else None
    computed = [each for each in sources if each.node and each.node.is_computed]
    if not (weights and weights.is_parameter and computed and state(vm).module_depth):
        return
    # To fold other weights into a layer's own `.data` prepares it for inference.
    if all(cut.source is not weights.leaf for cut in cuts_of(computed)):
        weights.cuts = cut_from(vm.site(), NEW_DATA, computed)[-1:]


def write(
    vm: Machine,
    site: Site,
    target: TensorValue,
    name: str,
    node: Node | None,
    sources: list[TensorValue],
    in_part: bool = False,
) -> None:
    """Change the target in place, and make the node its history."""
    vm.note_effect(target.site.clock)
    if target.grad_of is not None and name in ("zero_", "fill_"):
        tape(vm).clear(site, [target.grad_of], to_zeros=True)
    elif target.grad_of is not None and name == "sub_" and any(each.grad_of for each in sources):
        tape(vm).havoc_gradients(site, [target.grad_of])
    elif target.grad_of is not None and name not in _KEEPING_A_GRADIENT:
        # A mask keeps the gradient of each weight that is not pruned.
        is_masked = name == "mul_" and any(e.scalar is False and e.filled is None for e in sources)
        if not (is_masked or any(target.grad_of in source.from_grads for source in sources)):
            tape(vm).havoc_gradients(site, [target.grad_of])
    if layout.is_piece_by_heads(target) and min(tape(vm).mode, target.requires_grad) >= ASSUMED:
        tape(vm).emit(ForbiddenWrite(site, target, name, "split", ASSUMED))
    if name == "copy_" and target.untracked:
        note_new_data(vm, target, sources)
    allowed = tape(vm).write(site, target, name, sources)
    base = target.base or target
    if node is None or target.integral:
        base.cuts = cut_from(site, "no_grad", [base, *sources]) if base.node is None else base.cuts
        return
    base.cuts = cuts_of([base, *sources])
    if not allowed or target.view == "no_grad":
        return
    if base.untracked and base.op == "input":
        return  # The `.data` of an opaque value is a new tensor each time, and keeps no history.
    if in_part or base is not target:
        if base.own_node is not None and base.own_node not in node.parents:
            node.parents.append(base.own_node)
        node.holds_for += (node,)
    if name in _OVERWRITING and (earlier := base.own_node) and earlier.site.node is site.node:
        # The old values are gone, but the new history still leads to theirs.
        if node.exists >= LIKELY and site.loop_since(earlier.site):
            is_scalar = all(each.scalar for each in sources)
            tape(vm).emit(Grew(site, node, None, earlier, is_scalar, is_statistic=True))
    base.own_node = node
    if (twin := base.twin) is not None and twin.leaf is None:
        twin.own_node = Node(site, "alias", [node], MAYBE) if not twin.node else twin.node


def _piece_count(name: str, given: Kwargs) -> int | None:
    sizes = next((value for value in given.values() if isinstance(value, Seq)), None)
    if name == "split" and sizes is not None and sizes.exact:
        return len(sizes.items)
    chunks = given.get("chunks")
    return chunks if isinstance(chunks, int) and chunks <= 16 else None
