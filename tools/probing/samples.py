"""The vocabulary of the catalogues: recipes for arguments, and families of calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

Pools = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Sample:
    """A recipe for a tensor. Every probe makes its own."""

    shape: tuple[int, ...]
    content: str | torch.dtype = "real"

    def make(self) -> torch.Tensor:
        values = torch.rand(self.shape) * 0.9 + 0.05
        count = torch.arange(values.numel()).view(self.shape)
        match self.content:
            case "index":
                return count % 2
            case "mask":
                return count % 2 == 1
            case "signs":
                return (count % 2) * 2.0 - 1
            case "lengths":
                return torch.full(self.shape, 2)
            case "strided":
                return values.mT.contiguous().mT
            case "batch last":
                return values.transpose(0, 1).contiguous().transpose(0, 1)
            case "channels last":
                return values.movedim(1, -1).contiguous().movedim(-1, 1)
            case "definite":
                return values @ values.mT + torch.eye(self.shape[-1])
            case torch.dtype() as dtype:
                return values.to(dtype)
            case "complex":
                return torch.complex(values, values.flip(0))
        return values


def real(*shape: int) -> Sample:
    return Sample(shape)


def index(*shape: int) -> Sample:
    return Sample(shape, "index")


def mask(*shape: int) -> Sample:
    return Sample(shape, "mask")


def image(dimensions: int, size: int = 4) -> Sample:
    """A batch of two, with two channels."""
    return real(2, 2, *[size] * dimensions)


SCALAR, VECTOR, MATRIX, BATCH = real(), real(3), real(3, 3), real(2, 3, 3)
STRIDED = Sample((2, 3, 3), "strided")
DOUBLE = Sample((3, 3), torch.float64)
COMPLEX = Sample((3, 3), "complex")
DEFINITE = Sample((3, 3), "definite")
BOTH = (False, True)

# The values that a parameter takes unless its family says otherwise. A list of samples is one
# argument. A parameter with no values anywhere is never passed, and is taken to change nothing.
COMMON: Pools = {
    "input": [MATRIX],
    "other": [MATRIX],
    "target": [MATRIX],
    "dim": [0, -1],
    "keepdim": [True],
    "dtype": [torch.float64],
    "reduction": ["none", "sum"],
    "training": BOTH,
    "return_indices": BOTH,
}


@dataclass(frozen=True)
class Family:
    """Functions or layers that take the same arguments.

    In `signature`, `name?` is optional, `name...` may be spread over further arguments, `*name`
    takes any number of tensors, and a lone `*` starts the keywords. Without one, Python's own
    signature is read. Each of `cases` gives values to be tried in every combination.
    """

    names: tuple[str, ...]
    signature: str
    cases: tuple[Pools, ...]
    many: bool = False


def family(
    names: str, signature: str = "", *cases: Pools, many: bool = False, **pools: Any
) -> Family:
    merged = tuple({**COMMON, **pools, **case} for case in cases or ({},))
    return Family(tuple(names.split()), signature, merged, many)
