"""What `torch.distributed` says of the other processes, and what it fetches from them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.builtins import plain
from autolint.interpreter.values.base import Args, Kwargs, Model, Plain, Val, argument
from autolint.interpreter.values.sequences import Seq
from autolint.models.state import tape
from autolint.models.tensor import ops
from autolint.models.tensor.values import TensorValue, cut_from, tracked

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def _all_gather(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """It fills the list with copies that have no graph, this process's own among them."""
    copies, own = (
        argument(args, kwargs, 0, "tensor_list"),
        tracked(argument(args, kwargs, 1, "tensor")),
    )
    items = copies.items if isinstance(copies, Seq) else []
    blanks = [each for each in items if isinstance(each, TensorValue) and each.node is None]
    if own is None or not blanks or len(blanks) < len(items):
        return ops.unmodelled(vm, "torch.distributed.all_gather", args, kwargs)
    vm.note_effect()
    for each in blanks:
        each.filled = None
        each.cuts = cut_from(vm.site(), "all_gather" if tape(vm).mode else "no_grad", [own])
    return Plain()


MODELS: dict[str, Model] = {
    "torch.distributed.all_gather": _all_gather,
    **{
        f"torch.distributed.{name}": plain
        for name in ("is_available", "is_initialized", "get_world_size")
    },
}
