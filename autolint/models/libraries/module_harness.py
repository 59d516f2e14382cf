"""The harness of an `nn.Module`: its `forward` is trained, and its result goes to a backward."""

from __future__ import annotations

from autolint.autograd.graph import CERTAIN
from autolint.interpreter import loops
from autolint.interpreter.effects import Effect
from autolint.interpreter.machine import Machine
from autolint.interpreter.mentions import STORES_ATTRIBUTE
from autolint.interpreter.values.base import Args
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.sequences import Seq
from autolint.models.conventions import is_forward
from autolint.models.harness import Harness, Subject
from autolint.models.nn.modules import MODULE, note_overlooked, tree
from autolint.models.state import state, tape
from autolint.models.tensor import gradients
from autolint.models.tensor.values import TensorValue, tensors_in

# State that starts without a graph fails in the third call.
_CALLS_WITH_STATE = 3


def _is_trained(vm: Machine, subject: Subject) -> bool:
    function, cls, effects = subject.function, subject.receiver.cls.node, vm.program.effects
    if not is_forward(function) or cls is None or effects.may_train((function,)):
        return False
    # A class that trains itself shows what for: its `forward` may only sample.
    if Effect.BACKWARD in effects.own(cls):
        return False
    parameters = tree(vm, subject.receiver).parameters.values()
    return any(tensor.requires_grad == CERTAIN for tensor in parameters)


def _drive(vm: Machine, subject: Subject) -> bool:
    if not _is_trained(vm, subject):
        return False
    function, module = subject.function, subject.receiver
    if not state(vm).mode_is_off:
        tape(vm).ambient_mode = CERTAIN
    words = vm.program.mentions.of(function)
    keeps_state = STORES_ATTRIBUTE in words or any(
        isinstance(value, Seq | Map) or (isinstance(value, TensorValue) and not value.is_parameter)
        for name, value in module.attrs.items()
        if name in words
    )
    note_overlooked(vm, module)

    def one_iteration() -> None:
        state(vm).module_depth += 1
        try:
            result = vm.call(subject.call, [], {})
        finally:
            state(vm).module_depth -= 1
        vm.node = function
        outputs: Args = [each for each in tensors_in([result]) if each.node is not None]
        gradients.backward(vm, Seq("tuple", outputs), implied=True)

    loops.repeat(vm, function, _CALLS_WITH_STATE if keeps_state else 1, one_iteration)
    return True


HARNESSES = [Harness(MODULE, _drive)]
