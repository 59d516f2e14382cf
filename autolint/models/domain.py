"""The interpreter's `Domain` for programs that use torch."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from autolint.autograd.graph import ASSUMED, MAYBE
from autolint.config.options import Wrappers
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.base import (
    MISSING,
    UNSUPPORTED,
    Args,
    Kwargs,
    Native,
    Plain,
    Slice,
    Unknown,
    Val,
    Value,
    integer,
    likely,
)
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.objects import Class
from autolint.interpreter.values.sequences import Seq
from autolint.models import bindings, wrappers
from autolint.models.conventions import COMPILERS, FORWARD, imports_a_look_alike
from autolint.models.nn import late_layers, optimizers
from autolint.models.nn.loading import OPAQUE_BASE
from autolint.models.opaque import given_up, inference, records, worst_case
from autolint.models.opaque.names import Hint, hints
from autolint.models.registry import model_of, opaque_kind, opaque_scope, usual_path
from autolint.models.state import State
from autolint.models.tensor import (
    boundary,
    custom_functions,
    grad_mode,
    gradients,
    layout,
    protocol,
    summands,
)
from autolint.models.tensor.values import (
    Severed,
    TensorValue,
    as_tensor,
    known_usage,
    may_be_tensor,
    node_of_opaque,
    tracked,
    unknown_tensor,
    usage,
)
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


# Where an opaque context manager keeps the model that stands for it. No attribute has this key.
_ENTERED = ("entered",)
# What a fragment means by the names that it never imports.
_CUSTOMARY = {
    "torch": "torch",
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "optim": "torch.optim",
    "autograd": "torch.autograd",
    "Variable": "torch.autograd.Variable",
    "DataLoader": "torch.utils.data.DataLoader",
    "np": "numpy",
    "plt": "matplotlib.pyplot",
    "pd": "pandas",
    "tqdm": "tqdm.tqdm",
    "math": "math",
}
_MODELLED = frozenset(
    "torch numpy scipy sklearn pandas matplotlib tqdm accelerate lightning "
    "pytorch_lightning lightning_fabric deepspeed apex transformers torchvision".split()
)


class Torch(State):
    tensors = protocol

    def __init__(self, described: Wrappers) -> None:
        super().__init__()
        self._wrappers = described
        self.described = wrappers.last_names(described)
        self._libraries: dict[str, Val] = {}

    def library(self, vm: Machine, path: str) -> Val:
        path = usual_path(path)
        value = model_of(path)
        if value is MISSING and (value := self._libraries.get(path)) is None:
            value = self._libraries[path] = opaque_kind(path)(path.rpartition(".")[2])
            value.path = path
        return value

    def models(self, package: str) -> bool:
        return package in _MODELLED or package in sys.builtin_module_names

    def undefined(self, vm: Machine, name: str) -> Val:
        return self.library(vm, _CUSTOMARY[name]) if name in _CUSTOMARY else Unknown(name)

    def call_described(self, vm: Machine, call: ir.Call, args: Args, kwargs: Kwargs) -> Val:
        return wrappers.call(vm, self._wrappers, call, args, kwargs)

    call_unknown = staticmethod(inference.call)
    escape = staticmethod(worst_case.escape)
    prepare_to_give_up = staticmethod(given_up.prepare)
    assume_effects = staticmethod(given_up.assume_effects)
    assigned = staticmethod(bindings.assigned)
    collected = staticmethod(bindings.collected)
    discarded = staticmethod(bindings.discarded)

    def forget(self, vm: Machine, owner: Val) -> None:
        worst_case.forget_graphs(owner)

    def combine_unknown(self, vm: Machine, op: str, operands: Args) -> Val:
        tensors = [tracked(each) for each in operands]
        if op == "one of":
            return self._one_of(vm, operands, [each for each in tensors if each])
        if op in ("mul", "truediv") and Severed in map(type, operands):
            if term := summands.weighted_constant(vm.site(), operands):
                product = unknown_tensor(term.site, "input")
                product.terms, product.cuts = (term,), term.cuts
                return inference.wrap(product)
        if not any(tensors) or _works_on_a_sequence(vm, op, operands):
            keeper = next((each for each in operands if isinstance(each, Unknown)), Unknown())
            return keeper.parts.setdefault((op, *operands), Unknown())
        first, reflected = next(filter(None, tensors)), tensors[0] is None
        if len(operands) == 1:
            result = protocol.unary(vm, first, op)
        else:
            result = protocol.binary(vm, first, op, operands[not reflected], reflected)
        if not isinstance(result, TensorValue):
            return Unknown() if result is UNSUPPORTED else result
        sure = any(may_be_tensor(each) and inference.is_tensor_like(each) for each in operands)
        return result if sure else inference.wrap(result)

    def _one_of(self, vm: Machine, operands: Args, tensors: list[TensorValue]) -> Val:
        """The builtin `max` or `min`: one of the operands, though not known which."""
        if len(operands) == 1:
            return operands[0]
        if not tensors:
            return Unknown()
        parents = [node for tensor in tensors if (node := tensor.node)]
        result = unknown_tensor(vm.site(), "max", parents)
        if result.own_node is not None and len(parents) == len(operands):
            result.own_node.exists = min(node.exists for node in parents)
        return (
            result
            if all(isinstance(each, TensorValue) for each in operands)
            else inference.wrap(result)
        )

    def augment_unknown(self, vm: Machine, target: Unknown, op: str, other: Val) -> Val:
        if isinstance(other, int | float | TensorValue) and inference.has_fed_a_network(vm, target):
            usage(target).is_tensor = True
        if (tensor := inference.sure_tensor(target)) is None:
            return UNSUPPORTED
        result = protocol.augment(vm, tensor, op, other)
        return target if result is tensor else result

    def attribute_of_unknown(self, vm: Machine, owner: Unknown, name: str) -> Val:
        if name == "shape" and (known := known_usage(owner)):
            layout.note_rank(known.tensor, vm.node)
        if name in ("shape", "ndim", "device", "dtype"):
            return owner.parts.setdefault(name, integer(name) if name == "shape" else Plain(name))
        if name == "data" and owner.key == "grad":
            return owner
        if name == "data" and (tensor := tracked(owner)) and not inference.is_module_like(owner):
            return inference.wrap(boundary.alias(vm, tensor, "data"))
        is_of_tensors = name in ("T", "grad", "requires_grad", "grad_fn", "is_leaf")
        if is_of_tensors and (tensor := inference.sure_tensor(owner)):
            return protocol.get_attr(vm, tensor, name)
        if name == "grad":
            gradients.read_opaque(vm)
            return owner.part(".grad", name, name)  # Under another slot, each read comes here.
        if name == "module" and inference.is_module_like(owner):
            return owner
        return MISSING

    def item_of_unknown(self, vm: Machine, owner: Unknown, index: Val) -> Val:
        tensor = None if inference.is_dict_like(owner) else tracked(owner)
        by_axes = isinstance(index, TensorValue) or (isinstance(index, Seq) and tensor is not None)
        if tensor is None or isinstance(index, str):
            return MISSING
        if usage(owner).is_tensor or (by_axes and inference.is_tensor_like(owner)):
            return tensor.get_item(vm, index)
        return MISSING

    def lasting_item(self, owner: Unknown) -> Val:
        return optimizers.one_of(owner)

    def store_in_unknown(self, vm: Machine, owner: Unknown, name: str, value: Val) -> bool:
        if name == "grad" and not inference.is_tensor_like(owner):
            gradients.clear_opaque(vm)
            return True
        if name == "requires_grad" and not inference.is_module_like(owner):
            if not inference.is_tensor_like(owner) and imports_a_look_alike(vm.node.module.source):
                return True
            if (tensor := as_tensor(vm, owner)) is not None and likely(value) is True:
                gradients.set_requires_grad(vm, tensor, value)
                usage(owner).is_tensor = True
            return True
        if name in ("grad", "data") and (tensor := inference.sure_tensor(owner)):
            protocol.set_attr(vm, tensor, name, value)
            return True
        vm.note_effect()
        records.store(vm, owner, value)
        if isinstance(value, TensorValue | Unknown):
            inference.forget_graph_of_whole(vm, owner)
        if owner.name != "self" and not late_layers.note_late_head(vm, owner, value):
            worst_case.escape(vm, [value])
        return False

    def write_to_unknown(self, vm: Machine, owner: Unknown, index: Val, value: Val) -> bool:
        by_axes = isinstance(index, Seq | Slice | TensorValue)
        is_detached = inference.are_detached([value]) and (not by_axes or isinstance(value, Seq))
        # By an unknown key, a number may take the place of each entry.
        is_a_number = type(value) is Severed and not (by_axes or isinstance(index, str | int))
        if is_detached or (is_a_number and not usage(owner).is_tensor):
            inference.forget_graph_of_whole(vm, owner)
        elif inference.is_dict_like(owner):
            usage(owner).is_tensor = False
        elif (tensor := inference.sure_tensor(owner)) and (by_axes or usage(owner).is_tensor):
            if not isinstance(index, str):
                tensor.set_item(vm, index, value)
                return True
        elif (tensor := tracked(owner)) and tensor.op == "input" and inference.is_of_arrays(index):
            tensor.set_item(vm, index, value)
            return True
        vm.note_effect()
        records.store(vm, owner, value)
        if not late_layers.note_late_head(vm, owner, value):
            worst_case.escape(vm, [value])
        return False

    def names_a_library_class(self, key: Unknown) -> bool:
        """As `cfg.optimizer` and `cfg.optimizer.name` do."""
        names = (each.name for each in (key, key.owner) if isinstance(each, Unknown))
        return any(Hint.OPTIMIZER in e and Hint.SETTINGS not in e for e in map(hints, names))

    def is_surely_something(self, value: Unknown) -> bool:
        tensor = inference.sure_tensor(value)
        return bool(tensor and tensor.node and tensor.node.walked_by)

    def is_surely_no_instance(self, value: Unknown, cls: Val) -> bool:
        """What has a graph is no array."""
        is_array = isinstance(cls, Unknown) and cls.path == "numpy.ndarray"
        return (
            is_array and (tensor := tracked(value)) is not None and tensor.requires_grad >= ASSUMED
        )

    def enter_unknown(self, vm: Machine, manager: Unknown) -> Val:
        if Hint.SETS_MODE in hints(_maker_name(manager)):
            mode = manager.parts[_ENTERED] = grad_mode.Mode(MAYBE)
            mode.enter(vm)
        elif scope := opaque_scope(vm):
            manager.parts[_ENTERED] = scope
        return Unknown()

    def exit_unknown(self, vm: Machine, manager: Unknown) -> None:
        if isinstance(entered := manager.parts.get(_ENTERED), Value):
            entered.exit(vm)

    def decorate_unknown(self, vm: Machine, decorator: Val, function: Val) -> Val:
        """An opaque decorator is taken to call the function, perhaps with grad mode off."""
        name = _maker_name(decorator) if isinstance(decorator, Unknown) else ""
        if "property" in name or _compiles(decorator):
            return Unknown()
        if Hint.SETS_MODE in hints(name) and not isinstance(function, Class):
            return grad_mode.Mode(MAYBE).call(vm, [function], {})
        return function

    def define_class(self, vm: Machine, node: ir.Class, bases: Args) -> Args:
        """A class with a `forward` and an opaque ancestor is taken for a module."""
        if not any(isinstance(e, ir.Define) and e.value.name == FORWARD for e in node.body):
            return bases
        known = [each for base in bases if isinstance(base, Class) for each in base.mro]
        if any(each.node is None and each.path.startswith("torch.") for each in known):
            return bases
        is_opaque = any(isinstance(base, Unknown | Native) for base in bases) or any(
            each.unknown_bases for each in known if each.node
        )
        return [*bases, OPAQUE_BASE] if is_opaque else bases

    def class_defined(self, vm: Machine, cls: Val) -> None:
        """An optimizer's own `step` is taken for a plain step, unless it does more than that."""
        if not isinstance(cls, Class):
            return
        custom_functions.class_defined(cls)
        step = cls.attrs.get("step")
        function = step.function if isinstance(step, grad_mode.Decorated) else step
        if optimizers.OPTIMIZER in cls.mro and isinstance(function, Function):
            if not vm.program.effects.own(function.node) & (Effect.TRAIN | Effect.STEP):
                del cls.attrs["step"]
                words = vm.program.mentions.of(function.node)
                cls.attrs[optimizers.WRITES_DATA] = "data" in words and "no_grad" not in words

    def convert(self, vm: Machine, value: Val, how: str) -> Val:
        if isinstance(value, Plain) and how != "round":
            return Plain() if isinstance(value.hint, str) else value
        tensor = tracked(value)
        return boundary.number(vm, tensor, how) if tensor else Plain()


def _compiles(decorator: Val) -> bool:
    """Whether it turns a function into a kernel, whose body torch never sees."""
    tensor = tracked(decorator)
    maker = tensor.node.call.callee if tensor and tensor.node and tensor.node.call else decorator
    return isinstance(maker, Unknown) and maker.path.partition(".")[0] in COMPILERS


def _maker_name(value: Unknown) -> str:
    """The name of the value, or of the call that it came from."""
    node = node_of_opaque(value)
    return value.name or (node.op if node else "")


def _works_on_a_sequence(vm: Machine, op: str, operands: Args) -> bool:
    if any(isinstance(each, Seq | str) for each in operands):
        return True
    match vm.node:
        # In `loss, indices = criterion(x) * 1`, what is unpacked is a tuple and no tensor.
        case ir.Binary(left=ir.Call(), parent=ir.Assign(targets=[ir.Display()])):
            return op == "mul" and type(operands[0]) is Unknown
    return False
