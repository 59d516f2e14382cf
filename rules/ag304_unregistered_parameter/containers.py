"""Which of torch's containers takes the place of a plain one."""

from __future__ import annotations

from autolint.autograd.graph import Tensor
from autolint.interpreter.values.base import Val
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.sequences import Seq


def items(container: Val) -> list[Val]:
    if isinstance(container, Map):
        return container.values()
    return container.items if isinstance(container, Seq) else []


def counterpart(container: Val) -> str:
    held = items(container)
    are_tensors = bool(held) and all(isinstance(e, Tensor) and e.is_parameter for e in held)
    shape = "Dict" if isinstance(container, Map) else "List"
    return ("Parameter" if are_tensors else "Module") + shape
