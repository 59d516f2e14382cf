"""Measure the range of each op of one operand, and the points where its gradient is not finite."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn import functional

Function = Callable[[Tensor], Tensor]
Row = tuple[list[float], list[list[float]], bool]

_NAMES = """abs square sqrt rsqrt reciprocal exp exp2 expm1 log log2 log10 log1p logit sin cos asin
acos atan sinh cosh tanh acosh atanh erf erfinv sigmoid relu"""
_FUNCTIONAL = "relu6 softplus logsigmoid elu hardsigmoid"
# Over pairs, so that these reach their extremes.
_OF_ROWS: dict[str, Function] = {
    "softmax": lambda rows: rows.softmax(-1),
    "log_softmax": lambda rows: rows.log_softmax(-1),
    "normalize": lambda rows: functional.normalize(rows, dim=-1),
    "cosine_similarity": lambda rows: functional.cosine_similarity(rows, torch.eye(2)[:1]),
    "norm": lambda rows: rows.norm(dim=-1),
    "vector_norm": lambda rows: torch.linalg.vector_norm(rows, dim=-1),
    "var": lambda rows: rows.var(-1),
    "std": lambda rows: rows.std(-1),
    "cdist": lambda rows: torch.cdist(rows, rows),
    "mse_loss": lambda rows: functional.mse_loss(rows[:, 0], rows[:, 1], reduction="none"),
}
_STEP = 2.0**-20
_MODERATE = 30.0
_TINY = 1e-13
_SIZES = (0.0, _STEP, 0.5, 1 - _STEP, 1.0, 1 + _STEP, math.pi / 2, math.pi, _MODERATE)
# Beyond these, the exponentials overflow.
_LARGE = (88.0, 90.0, 127.0, 129.0, 1e4)


def _grid(sizes: tuple[float, ...]) -> list[float]:
    return sorted({*sizes, *(-size for size in sizes)})


def _gradient(function: Function, operand: Tensor, incoming: float) -> Tensor:
    leaf = operand.clone().requires_grad_()
    result = function(leaf)
    return torch.autograd.grad(result, leaf, torch.full_like(result, incoming))[0]


def _extremes(function: Function, sizes: tuple[float, ...], rows: bool) -> tuple[float, float]:
    points = torch.tensor(_grid(sizes))
    results = function(torch.cartesian_prod(points, points) if rows else points)
    results = results[~results.isnan()]
    return results.min().item(), results.max().item()


def _values(function: Function, rows: bool) -> list[float]:
    """An end that grows with the operands, or as they near a pole, is unbounded."""
    low, high = _extremes(function, _SIZES, rows)
    lower, higher = _extremes(function, (*_SIZES, *_LARGE), rows)
    ends = [
        -math.inf if lower < max(low - 0.5, -_MODERATE) else lower,
        math.inf if higher > min(high + 0.5, _MODERATE) else higher,
    ]
    if 0 <= lower < low:  # It only tends to 0.
        ends[0] = _TINY
    return [float(f"{end:.5g}") + 0.0 for end in ends]


def _singular(function: Function) -> list[list[float]]:
    grid = _grid((*_SIZES, *_LARGE))
    fails = (~_gradient(function, torch.tensor(grid), 0.0).isfinite()).tolist()
    ends = [-math.inf, *grid[1:-1], math.inf]
    runs = itertools.groupby(zip(ends, fails, strict=True), key=lambda each: each[1])
    failing = ([point + 0.0 for point, _ in run] for failed, run in runs if failed)
    return [[run[0], run[-1]] for run in failing]


def _absorbs(function: Function, rows: bool) -> bool:
    operand = torch.zeros(1, 2) if rows else torch.zeros(1)
    return bool(_gradient(function, operand, math.inf).isfinite().all())


def probe_edges() -> dict[str, Row]:
    functions: dict[str, Function] = {name: getattr(torch, name) for name in _NAMES.split()}
    functions |= {name: getattr(functional, name) for name in _FUNCTIONAL.split()}
    rows = {n: (_values(f, False), _singular(f), _absorbs(f, False)) for n, f in functions.items()}
    return rows | {n: (_values(f, True), [], _absorbs(f, True)) for n, f in _OF_ROWS.items()}


def render_edges(rows: Mapping[str, Row]) -> str:
    """JSON has no infinity, but a number too large for a float reads as one."""
    lines = (f'"{name}":{json.dumps(rows[name], separators=(",", ":"))}' for name in sorted(rows))
    return "{\n" + ",\n".join(lines).replace("Infinity", "1e999") + "\n}\n"
