"""Whether a call of a module may leave something for the next, and so must be repeated."""

from __future__ import annotations

from autolint.interpreter.machine import Machine
from autolint.interpreter.mentions import STORES_ATTRIBUTE, STORES_ITEM
from autolint.interpreter.values.base import Bound, Val
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.conventions import CACHING, SETTING_UP
from autolint.models.nn.modules import BUFFER_NAMES, is_module
from autolint.models.tensor.values import TensorValue, tensors_in
from autolint.syntax import ir


def keeps_state(vm: Machine, function: ir.Function, module: Instance) -> bool:
    words = _words_with_helpers(vm, function, module)
    if STORES_ITEM in words and module.notes.get(BUFFER_NAMES):
        return True  # It may get at a buffer by a computed name.
    if not words.isdisjoint((STORES_ATTRIBUTE, "register_buffer", *CACHING)):
        return True
    used = (value for name, value in module.attrs.items() if name in words)
    return any(_may_be_state(each) or _stores(vm, each, words) for each in used)


def _words_with_helpers(vm: Machine, function: ir.Function, module: Instance) -> frozenset[str]:
    """What it mentions, and the functions of its file and methods of its object that it calls."""
    program = vm.program
    words = program.mentions.of(function)
    users = (each for name in words for each in program.users_of(function.module, name))
    words |= program.mentions.of_block(each for each in users if each and each.name in words)
    waiting = set(words)
    while waiting:
        member = module.attrs.get(name := waiting.pop()) or module.cls.find(name)
        if isinstance(method := member.function if type(member) is Bound else member, Function):
            if method.node.name not in SETTING_UP:
                waiting |= program.mentions.of(method.node) - words
                words |= waiting
    return words


def _stores(vm: Machine, helper: Val, words: frozenset[str]) -> bool:
    """Whether one of the object's methods that are named sets an attribute."""
    if not isinstance(helper, Instance):
        return False
    methods = (helper.cls.find(each) for each in words | {"__call__"} if each not in SETTING_UP)
    bodies = (each.node for each in methods if isinstance(each, Function))
    return STORES_ATTRIBUTE in vm.program.mentions.of_block(bodies)


def _may_be_state(value: Val) -> bool:
    if isinstance(value, Instance) and not is_module(value):  # As a distribution is.
        return any(each.node and each.node.parents for each in tensors_in([value], objects=True))
    return isinstance(value, Seq | Map) or (
        isinstance(value, TensorValue) and not _is_trained(value)
    )


def _is_trained(tensor: TensorValue) -> bool:
    """A frozen parameter often serves as a buffer."""
    return tensor.is_parameter and tensor.node is not None
