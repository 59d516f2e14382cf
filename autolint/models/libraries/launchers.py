"""Training in several processes, of which the first is followed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.values.base import (
    UNKNOWN_REST,
    Args,
    Kwargs,
    Model,
    Val,
    argument,
    defaulted,
)
from autolint.interpreter.values.sequences import tuple_of
from autolint.models.state import state

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def _rank(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """Whatever the options, there is a first process."""
    return state(vm).notes.setdefault("rank", defaulted(0))


def _start(vm: Machine, worker: Val, first: Args, rest: Val) -> None:
    node = vm.node
    items, exact = vm.collect(rest)
    vm.node = node
    vm.call(worker, [*first, *items] if exact else first, {} if exact else {UNKNOWN_REST: "*"})


def _spawn(vm: Machine, args: Args, kwargs: Kwargs) -> None:
    """Each process gets its rank first."""
    worker, rest = argument(args, kwargs, 0, "fn"), argument(args, kwargs, 1, "args", tuple_of())
    _start(vm, worker, [_rank(vm, [], {})], rest)


def _notebook_launcher(vm: Machine, args: Args, kwargs: Kwargs) -> None:
    worker = argument(args, kwargs, 0, "function")
    _start(vm, worker, [], argument(args, kwargs, 1, "args", tuple_of()))


MODELS: dict[str, Model] = {
    "torch.multiprocessing.spawn": _spawn,
    "torch.multiprocessing.start_processes": _spawn,
    "torch.distributed.get_rank": _rank,
    "accelerate.notebook_launcher": _notebook_launcher,
}
