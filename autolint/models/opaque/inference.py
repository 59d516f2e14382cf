"""Inference by use: an unknown value is a tensor, a module or an optimizer if it is used as one."""

from __future__ import annotations

from collections.abc import Callable
from types import EllipsisType
from typing import TYPE_CHECKING

from autolint.autograd.events import Backward, Clear, Optimizer, Step
from autolint.autograd.graph import ASSUMED, LIKELY, MAYBE
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.base import (
    ITERATED,
    MISSING,
    Args,
    Bound,
    Condition,
    Kwargs,
    Plain,
    Slice,
    Unknown,
    Val,
    Value,
    argument,
)
from autolint.interpreter.values.counts import COMPARISONS
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.one_shot import OneShot
from autolint.interpreter.values.sequences import Seq, tuple_of
from autolint.models.conventions import FORWARD
from autolint.models.nn import optimizers
from autolint.models.nn.modules import leaves_of, set_training
from autolint.models.nn.opaque_methods import OPAQUE_METHODS
from autolint.models.opaque import calls, worst_case
from autolint.models.opaque.graph_inference import home, optimizers_of_the_judged, parameter_of
from autolint.models.opaque.names import Hint, head_word, hints
from autolint.models.state import state, tape
from autolint.models.tensor import boundary, gradients, protocol
from autolint.models.tensor.values import (
    TensorValue,
    as_tensor,
    known_usage,
    tensors_in,
    tracked,
    unknown_tensor,
    usage,
)
from autolint.syntax import ir
from autolint.syntax.blocks import identifier

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

Method = Callable[["Machine", Unknown, Args, Kwargs], Val]

_ANY_KEY = "<any key>"
_NAME_OF_PARAMETER = ("name of a parameter",)
# The methods by which a distribution, such as a policy gives, passes a gradient on.
_OF_DISTRIBUTIONS = ("log_prob", "entropy", "rsample")
_LATEST_NODES = 50
_MOVES = frozenset({"to", "cuda", "cpu", "float", "double", "half", "bfloat16", "type", "type_as"})
# Tensor methods that other objects have too: on their own they do not show a tensor.
_SHARED_NAMES = frozenset(
    "add split sort index_add put take select round resize clip all any max min size "
    "dim numel item tolist equal log get_device new unique histogram flip det svd dist "
    "sub mul div reshape transpose sum mean std var argmax squeeze flatten repeat dot".split()
)
_SELDOM_OF_TENSORS = ("add", "split", "sort", "put", "log", "select")


def call(vm: Machine, callee: Unknown, args: Args, kwargs: Kwargs) -> Val:
    owner, name = callee.owner, callee.name
    if type(owner) is Unknown and not callee.path and callee.key == name:
        if (method := _METHODS.get(name)) and (
            result := method(vm, owner, args, kwargs)
        ) is not MISSING:
            return result
        if (result := _as_tensor_method(vm, owner, name, args, kwargs)) is not MISSING:
            return result
        if name in _OF_DISTRIBUTIONS and (drawn := tracked(owner)) and _is_a_result(drawn):
            usage(callee).differentiable = True
            return calls.call(vm, callee, [owner, *args], kwargs)
        if name == "update" and are_detached([*args, *kwargs.values()]):
            forget_graph_of_whole(vm, owner)
        if (optimizer := optimizers.optimizer_of(owner)) and not calls.is_pure(callee):
            tape(vm).havoc_gradients(vm.site(), optimizer.all_leaves)
            tape(vm).havoc(vm.site(), Effect.STEP, [optimizer])
    return calls.call(vm, callee, args, kwargs)


def _is_a_result(tensor: TensorValue) -> bool:
    return tensor.op == "call" and tensor.requires_grad >= ASSUMED


def is_module_like(value: Unknown) -> bool:
    known = known_usage(value)
    return known is not None and known.is_module


def is_tensor_like(value: Unknown) -> bool:
    """Whether it is surely a tensor, or the direct result of a module or a criterion."""
    known = known_usage(value)
    if known is None or known.tensor is None or is_module_like(value):
        return False
    return bool(known.is_tensor or known.tensor.requires_grad >= ASSUMED)


def sure_tensor(value: Unknown) -> TensorValue | None:
    return usage(value).tensor if is_tensor_like(value) else None


def is_dict_like(value: Unknown) -> bool:
    """A batch that goes to a network may be a dict, and a tensor has no keys."""
    return "keys" in value.parts or "items" in value.parts


def is_of_arrays(index: Val) -> bool:
    """Whether it is a mask or slices several axes, as the index of no list or dict does."""
    if isinstance(index, Seq):
        return any(type(each) in (Slice, EllipsisType) for each in index.items)
    return isinstance(index, Condition) or (
        isinstance(index, TensorValue) and index.op in COMPARISONS
    )


def are_detached(values: Args) -> bool:
    tensors = tensors_in(values)
    return bool(tensors) and all(each.op == "detach" for each in tensors)


def forget_graph_of_whole(vm: Machine, whole: Unknown) -> None:
    """It is a record or a list whose parts are replaced, and need not hand any graph on."""
    if tracked(whole):
        usage(whole).tensor, usage(whole).is_tensor = unknown_tensor(vm.site(), "input"), False


def has_fed_a_network(vm: Machine, value: Unknown) -> bool:
    """Whether it was just now the only opaque argument of an opaque module."""
    latest = tape(vm).nodes[-_LATEST_NODES:] if known_usage(value) else ()
    opaque = (node.call for node in latest if node.call)
    return any(call.arguments == [value] and usage(call.callee).trainable for call in opaque)


def _as_tensor_method(vm: Machine, owner: Unknown, name: str, args: Args, kwargs: Kwargs) -> Val:
    if name in _MOVES and not is_tensor_like(owner):
        # A module can be moved too, but not cast to integers.
        if "integer" not in map(boundary.dtype_of, (*args, kwargs.get("dtype"))):
            return owner
    if not protocol.has_method(name) or is_module_like(owner):
        return MISSING
    if owner.name == "grad" and owner.key == "grad" and name in ("zero_", "fill_"):
        gradients.clear_opaque(vm)
        return owner
    if name == "detach_" and type(owner.owner) is Unknown:
        forget_graph_of_whole(vm, owner.owner)
    if name == "detach" and _may_detach_itself(vm, owner):
        forget_graph_of_whole(vm, owner)
        return Unknown()
    shared = name in _SHARED_NAMES
    if shared and name in ("size", "dim", "numel"):
        return protocol.call_method(vm, unknown_tensor(vm.site(), name), name, args, kwargs)
    # A set's `add` gives nothing.
    is_a_sum = name == "add" and isinstance(vm.node.parent, ir.Assign) and _ends_in_a_tensor(args)
    if name in _SELDOM_OF_TENSORS and not (is_a_sum or is_tensor_like(owner)):
        return MISSING
    tensor = as_tensor(vm, owner)
    if tensor is None:
        return MISSING
    usage(owner).is_tensor |= not shared and name not in ("detach", "backward")
    result = protocol.call_method(vm, tensor, name, args, kwargs)
    if shared and isinstance(result, TensorValue) and not is_tensor_like(owner):
        return wrap(result)
    return owner if result is tensor else result


def _ends_in_a_tensor(args: Args) -> bool:
    """Old code gives a factor first, as in `total.add(0.5, term)`."""
    return len(args) in (1, 2) and tracked(args[-1]) is not None


def _may_detach_itself(vm: Machine, owner: Unknown) -> bool:
    """One of the project's records, as for a decoder's state, may do so in place."""
    is_dropped = isinstance(vm.node.parent, ir.Evaluate) and not usage(owner).is_tensor
    return is_dropped and vm.program.defines_a_method("detach")


def wrap(tensor: TensorValue) -> Unknown:
    """A value that is this tensor if it is a tensor at all."""
    value = Unknown()
    usage(value).tensor = tensor
    return value


def _backward(vm: Machine, owner: Unknown, args: Args, kwargs: Kwargs) -> Val:
    if len(args) > 1 and isinstance(args[1], TensorValue):
        # There a tensor's `backward` takes a flag, so this is likelier to invert a transform.
        return calls.call(vm, Unknown(), args, kwargs)
    first = tracked(args[0]) if args else None
    receiver = tracked(owner)
    is_loss = is_tensor_like(owner) or bool(receiver and receiver.requires_grad >= LIKELY)
    own = list(filter(None, map(optimizers.optimizer_of, owner.parts.values())))
    is_named_a_loss = Hint.LOSS in hints(head_word(owner.name))
    named = (Hint.ENGINE in hints(owner.name) and not is_named_a_loss) or bool(own)
    if args and not is_loss and (named or (first and first.requires_grad >= LIKELY)):
        # An engine's `backward(loss)`. Some engines also step and clear.
        gradients.backward(vm, args[0], retain=kwargs.get("retain_graph"))
        usage(owner).called = True
        if own := [*own, *filter(None, map(optimizers.optimizer_of, (*args, *kwargs.values())))]:
            tape(vm).havoc(vm.site(), Effect.STEP, own)
        return None
    if named or is_module_like(owner):
        worst_case.havoc_all_gradients(vm)
        return Unknown()
    usage(owner).is_tensor = True
    gradients.tensor_backward(vm, owner, args, kwargs)
    return None


def _cycle_is_over(vm: Machine) -> bool:
    """Whether the latest backward has been applied and cleared, so no optimizer has work left."""
    backwards, steps, clears = (tape(vm).events(kind) for kind in (Backward, Step, Clear))
    if not (backwards and steps and clears):
        return False
    return backwards[-1].site.clock < steps[-1].site.clock < clears[-1].site.clock


def _step(vm: Machine, owner: Unknown, args: Args, kwargs: Kwargs) -> Val:
    first = args[0] if args else kwargs.get("optimizer")
    if Hint.SCALER in hints(owner.name) and first is not None and not usage(owner).cleared:
        return vm.call_method(first, "step")
    is_new = usage(owner).optimizer is None and not usage(owner).cleared
    if is_new and not usage(owner).given and _cycle_is_over(vm):
        if Hint.STEPPER not in hints(owner.name):
            gradients.clear_opaque(vm)
    elif optimizers.looks_like_one(owner, _receiver_as_written(vm)) or usage(owner).cleared:
        closure = argument(args, kwargs, 0, "closure", None)
        if isinstance(closure, Function | Bound) or not (args or kwargs):
            return optimizers.step(vm, optimizers.adopt(vm, owner), closure) or Unknown()
        tape(vm).havoc(vm.site(), Effect.STEP, [optimizers.adopt(vm, owner)])
    elif is_module_like(owner) and not args:
        worst_case.havoc_all_gradients(vm)
    elif not args and Hint.STEPPER not in hints(owner.name) | hints(_collection_of(owner)):
        gradients.clear_opaque(vm)
    return MISSING


def _collection_of(item: Unknown) -> str:
    return item.owner.name if item.key is ITERATED and isinstance(item.owner, Unknown) else ""


def _receiver_as_written(vm: Machine) -> str:
    """After `c_opt = opts["C"]`, the variable says more than the key does."""
    match vm.node:
        case ir.Call(function=ir.Attribute(owner=receiver)):
            return identifier(receiver)
    return ""


def _zero_grad(vm: Machine, owner: Unknown, args: Args, kwargs: Kwargs) -> Val:
    if isinstance(vm.node, ir.Call) and vm.node.function in vm.reads_of_none:
        _clear_unclaimed(vm)
    if optimizers.looks_like_one(owner) and (usage(owner).optimizer or usage(owner).cleared):
        optimizers.zero_grad(vm, optimizers.adopt(vm, owner), args, kwargs)
        # A wrapper and the optimizer in it have the same weights.
        related = (owner.owner, *owner.parts.values())
        for other in filter(None, map(optimizers.optimizer_of, related)):
            tape(vm).havoc_gradients(vm.site(), other.all_leaves)
    elif others := optimizers_of_the_judged(vm, owner):
        gradients.clear_opaque(vm, sparing=others)
    else:
        gradients.clear_opaque(vm)
        gradients.clear(vm, leaves_of(vm, home(owner)), args, kwargs)
    usage(owner).cleared = not is_module_like(owner)
    return None


def _clear_unclaimed(vm: Machine) -> None:
    """This path has built no optimizer. The real one may have any weights that no other has."""
    claimed = {leaf for each in tape(vm).events(Optimizer) for leaf in each.leaves}
    tape(vm).havoc_gradients(vm.site(), [e for e in tape(vm).leaves if e not in claimed])


def _prepare(vm: Machine, owner: Unknown, args: Args, kwargs: Kwargs) -> Val:
    if Hint.ACCELERATOR not in hints(owner.name) or not args:
        return MISSING
    return args[0] if len(args) == 1 else tuple_of(*args)


def become_module(vm: Machine, owner: Unknown, trainable: bool) -> TensorValue:
    usage(owner).trainable |= trainable
    return parameter_of(vm, owner if usage(owner).parameter else home(owner))


def _parameters(vm: Machine, owner: Unknown, args: Args, kwargs: Kwargs) -> Val:
    parameter = become_module(vm, owner, trainable=False)
    state(vm).listed[owner] = [parameter.leaf] if parameter.leaf else []
    return OneShot(vm, [parameter], exact=False)


def _named_parameters(vm: Machine, owner: Unknown, args: Args, kwargs: Kwargs) -> Val:
    name = owner.parts.setdefault(_NAME_OF_PARAMETER, Plain())
    pair = tuple_of(name, become_module(vm, owner, trainable=False))
    return OneShot(vm, [pair], exact=False)


def _mode(training: bool) -> Method:
    def method(vm: Machine, owner: Unknown, args: Args, kwargs: Kwargs) -> Val:
        if kwargs or len(args) > training or (args and not isinstance(args[0], bool)):
            return MISSING
        if optimizers.optimizer_of(owner) or Hint.OPTIMIZER in hints(owner.name):
            return owner
        is_doubtful = any(leaf.exists == MAYBE for leaf in leaves_of(vm, owner))
        become_module(vm, owner, trainable=not (is_doubtful or Hint.FROZEN in hints(owner.name)))
        return set_training(vm, owner, args[0] if args else training)

    return method


def _requires_grad_(vm: Machine, owner: Unknown, args: Args, kwargs: Kwargs) -> Val:
    flag = argument(args, kwargs, 0, "requires_grad", True)
    if is_tensor_like(owner) or (
        flag is True and not is_module_like(owner) and Hint.NETWORK not in hints(owner.name)
    ):
        return MISSING
    gradients.set_requires_grad(vm, become_module(vm, owner, trainable=False), flag)
    return owner


def _entries(with_keys: bool) -> Method:
    """Of a call's result, such as a dict of losses, one entry stands for all."""

    def method(vm: Machine, owner: Unknown, args: Args, kwargs: Kwargs) -> Val:
        whole = tracked(owner)
        if args or kwargs or whole is None or whole.op != "call" or usage(owner).is_tensor:
            return MISSING
        entry = owner.item(_ANY_KEY)
        item = (
            tuple_of(state(vm).notes.setdefault(_ANY_KEY, Plain("key")), entry)
            if with_keys
            else entry
        )
        return Seq("list", [item], exact=False, born=vm.clock)

    return method


def _get(vm: Machine, owner: Unknown, args: Args, kwargs: Kwargs) -> Val:
    """A setting is the same each time that it is read, so a test of it does not vary."""
    key, *default = args or [None]
    is_a_setting = isinstance(key, str) and not any(isinstance(e, Value) for e in default)
    return owner.get_item(vm, key) if is_a_setting and not (kwargs or tracked(owner)) else MISSING


def _forward(vm: Machine, owner: Unknown, args: Args, kwargs: Kwargs) -> Val:
    return calls.call(vm, owner, args, kwargs)


_METHODS: dict[str, Method] = {
    "backward": _backward,
    "manual_backward": lambda vm, owner, args, kwargs: gradients.tensor_backward(
        vm, argument(args, kwargs, 0, "loss"), args[1:], kwargs
    ),
    "step": _step,
    "zero_grad": _zero_grad,
    **OPAQUE_METHODS,
    "prepare": _prepare,
    "parameters": _parameters,
    "named_parameters": _named_parameters,
    "get": _get,
    "values": _entries(with_keys=False),
    "items": _entries(with_keys=True),
    "train": _mode(True),
    "eval": _mode(False),
    "requires_grad_": _requires_grad_,
    FORWARD: _forward,
}
