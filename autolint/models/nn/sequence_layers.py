"""What recurrent and attention layers save under some options, beyond their rows of the table."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.autograd.assumptions import FUSED_RECURRENCE, Differentiated
from autolint.autograd.graph import ASSUMED, Node
from autolint.interpreter.values.base import Val, likely
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.state import state, tape
from autolint.models.tensor.values import TensorValue, tracked

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

RECURRENT = ("LSTM", "GRU", "RNN")
# The weight that each applies to its input first.
FIRST_WEIGHTS = {
    **dict.fromkeys(RECURRENT, "weight_ih_l0"),
    **dict.fromkeys(
        ("MultiheadAttention", "TransformerEncoderLayer", "TransformerDecoderLayer"),
        "in_proj_weight",
    ),
}


def save(vm: Machine, name: str, module: Instance, given: Val, result: Val) -> None:
    output = result.items[0] if isinstance(result, Seq) and result.items else result
    if not isinstance(output, TensorValue) or not (node := output.node):
        return
    if state(vm).unchecked_depth or state(vm).autocast_depth:
        return
    weight = tracked(module.attrs.get(FIRST_WEIGHTS[name]))
    # A batch that comes first, or any other transposed input, is copied.
    is_used_as_it_is = likely(module.attrs.get("batch_first")) is False
    if isinstance(given, TensorValue) and given.dense and is_used_as_it_is:
        if weight and weight.node:
            node.save(given, weight.node)
    if name in RECURRENT and (_is_fused_on_a_cpu(name, module) or _may_use_a_gpu(vm)):
        kernel = Node(node.site, FUSED_RECURRENCE, [], min(node.exists, ASSUMED))
        node.save(output, kernel, is_output=True)


def _is_fused_on_a_cpu(name: str, module: Instance) -> bool:
    options = (likely(module.attrs.get(each)) for each in ("bidirectional", "proj_size"))
    return name == "LSTM" and all(each in (False, 0) for each in options)


def _may_use_a_gpu(vm: Machine) -> bool:
    """A script says so. A layer with no script around it is written for any device."""
    source, workspace = vm.program.main.source, vm.program.workspace
    if "cuda" in source.text:
        return True
    return bool(tape(vm).events(Differentiated)) and (
        workspace.is_in_application(source.path) or workspace.is_in_library(source.path)
    )
