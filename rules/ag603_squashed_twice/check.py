from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from autolint.analysis.formulas import (
    ARRANGING,
    DEEPEST,
    SELECTING,
    Formula,
    built_at,
    differentiated,
    formula_of,
)
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import callee, quoted
from autolint.autograd.events import Applied, Backward
from autolint.autograd.graph import Tensor
from autolint.interpreter.values.base import likely

# For each loss: the squashing that it must not be given, and what it expects.
_LOSSES = {
    "cross_entropy": ("softmax", "logits"),
    "nll_loss": ("softmax", "log-probabilities"),
    "binary_cross_entropy_with_logits": ("sigmoid", "logits"),
    "multi_label_soft_margin_loss": ("sigmoid", "logits"),
    "multilabel_soft_margin_loss": ("sigmoid", "logits"),
    "binary_cross_entropy": ("sigmoid", "logits"),
}
# With these in front, a loss is the one that takes logits.
_SPELLED_OUT = {"nll_loss": "log_softmax", "binary_cross_entropy": "sigmoid"}
# After these, probabilities are no nearer to being logits.
_KEEPING = ARRANGING | SELECTING | {"interpolate", "upsample", "clamp", "dropout", "max", "amax"}


class Squashed(NamedTuple):
    """The op that makes probabilities, and the loss that gets them. `second` is in between."""

    first: Applied
    loss: Applied
    second: Applied | None = None


def check(trace: Trace) -> Iterator[Report]:
    for applied, backward in differentiated(trace, _LOSSES):
        loss = formula_of(applied)
        (squashing, expected), given, second = _LOSSES[loss.op], loss["input"], None
        if loss.op in _SPELLED_OUT and (own := _origin(given, _SPELLED_OUT[loss.op])):
            given, second, expected = own["input"], own.applied, "logits"
        elif loss.op == "binary_cross_entropy" or _only_picks(applied, loss):
            continue
        if (first := _origin(given, squashing)) and first.applied and first.has_graph:
            yield _report(Squashed(first.applied, applied, second), squashing, expected, backward)


def _only_picks(applied: Applied, loss: Formula) -> bool:
    """Unreduced, `nll_loss` is a way to gather the probability of each target."""
    return loss.op == "nll_loss" and likely(applied.arguments.get("reduction")) == "none"


def _origin(formula: Formula, op: str, depth: int = DEEPEST) -> Formula | None:
    """The op from which every element comes unchanged."""
    if formula.op == op or _by_hand(formula) == op:
        return formula
    if not depth:
        return None
    if formula.op == "exp" and _origin(formula["input"], _logarithmic(op), depth - 1):
        return formula
    if parts := _parts(formula):
        origins = [_origin(each, op, depth // 2) for each in parts]
        return origins[0] if all(origins) else None
    return _origin(formula["input"], op, depth - 1) if formula.op in _KEEPING else None


def _parts(formula: Formula) -> list[Formula]:
    """What is joined, or written piece by piece into a tensor that had no graph."""
    if formula.op in ("cat", "stack"):
        return [each for name, each in formula.operands.items() if name.startswith("tensors")]
    whole = formula.applied.arguments.get("input") if formula.applied else formula.value
    if formula.op not in ("input", "where") or not isinstance(whole, Tensor) or whole.made_by:
        return []
    writes = [each.by for each in whole.storage.writes]
    pieces = [formula_of(each)["input"] for each in writes if each and each.op == "setitem"]
    return pieces if len(pieces) == len(writes) else []


def _by_hand(formula: Formula) -> str | None:
    """The squashing that `1 / (1 + exp(x))` or `exp(x) / exp(x).sum()` spells out."""
    if formula.op != "div":
        return None
    top, bottom = formula["input"], formula["other"].plain
    if top.op == "exp" and bottom.op == "sum" and bottom["input"].same(top):
        return "softmax"
    terms = {each.number or each.op for each in bottom.operands.values()}
    return "sigmoid" if top.number == 1 and bottom.op == "add" and terms == {1, "exp"} else None


def _logarithmic(op: str) -> str:
    return "logsigmoid" if op == "sigmoid" else f"log_{op}"


def _report(found: Squashed, squashing: str, expected: str, backward: Backward) -> Report:
    first, taker = found.first.site, (found.second or found.loss).site
    layer, is_twice = built_at(found.first), expected == "logits"
    again = f"this applies {squashing} again" if is_twice else "this takes no logarithm itself"
    advice = f"hand the loss the logits, and apply {squashing} only where probabilities are needed"
    return Report(
        first,
        f"{callee(taker)} expects {expected}, and gets probabilities from {quoted(first.node)}",
        advice if is_twice else "use `log_softmax` instead",
        label=f"this ends in {squashing}",
        failure=found.loss.site,
        story=[*([(layer, "the layer is made here")] if layer else []), (taker, again)],
        sure=found.first.node.exists if found.first.node else 0,
        evidence=(found, backward),
    )
