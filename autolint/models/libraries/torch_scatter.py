"""torch_scatter: the reductions that give one tensor, and pass the gradient on to their source."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from autolint.interpreter.values.base import MISSING, Args, Kwargs, Model, Val, argument
from autolint.models.libraries._stand_ins import differentiable
from autolint.models.tensor.ops import unmodelled

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_REDUCTION = re.compile(
    r"scatter(_(sum|add|mul|mean|std|softmax|log_softmax|logsumexp))?"
    r"|segment(_(sum|add|mean))?_(csr|coo)"
)


def resolve(path: str) -> Model:
    name = path.rpartition(".")[2]
    if not (path.startswith("torch_scatter.") and _REDUCTION.fullmatch(name)):
        return MISSING

    def reduce(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        if "out" in kwargs:
            return unmodelled(vm, name, args, kwargs)
        return differentiable(name)(vm, [argument(args, kwargs, 0, "src")], {})

    return reduce
