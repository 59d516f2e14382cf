"""An opaque result may be a record or a list, whose tensors can be replaced by detached ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.autograd.graph import LIKELY
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.base import Args, Unknown, Val
from autolint.models.state import tape
from autolint.models.tensor.values import known_usage, tensors_in

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def may_alter(vm: Machine, values: Args) -> None:
    """That also alters whatever they are parts of."""
    nodes = []
    for value in values:
        while type(value) is Unknown:
            known = known_usage(value)
            if known and known.tensor and not known.is_tensor and known.tensor.node:
                nodes.append(known.tensor.node)
            value = value.owner
    if nodes:
        tape(vm).havoc(vm.site(), Effect.CUT, nodes)


def store(vm: Machine, owner: Unknown, value: Val) -> None:
    """What has no graph of its own may take the place of a part that had one."""
    if all(each.requires_grad < LIKELY for each in tensors_in([value])):
        may_alter(vm, [owner])
