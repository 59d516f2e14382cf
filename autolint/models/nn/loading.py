"""The class methods by which a library builds one of the project's networks from a checkpoint."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.values.base import UNKNOWN_REST, Args, Kwargs, Native, Unknown, Val
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.objects import Class, Descriptor
from autolint.models.nn.modules import MODULE

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

# With one of these options, the weights do not require grad.
QUANTISING = ("quantization_config", "load_in_8bit", "load_in_4bit")


def _load(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """The checkpoint supplies the arguments that the call does not."""
    cls, node = args[0] if args else None, vm.node
    constructor = cls.find("__init__") if isinstance(cls, Class) else None
    if not isinstance(constructor, Function) or not kwargs.keys().isdisjoint(QUANTISING):
        return vm.call(Unknown("from_pretrained"), args[1:], kwargs)
    names = {each.name for each in constructor.node.parameters}
    given = {name: value for name, value in kwargs.items() if name in names}
    network = vm.call(cls, [], {**given, UNKNOWN_REST: "**"})
    vm.node = node
    vm.call_method(network, "load_state_dict", Unknown("checkpoint"))
    return network


LOADER = Descriptor("classmethod", Native(_load))
# What a class with a `forward` inherits from an opaque base, as from those of transformers.
OPAQUE_BASE = Class("torch.nn.Module", [MODULE], {"from_pretrained": LOADER})
