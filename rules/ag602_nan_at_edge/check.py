from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from autolint.analysis.bounds import LARGEST_EPSILON, Bounds, hazard, point
from autolint.analysis.formulas import Formula, differentiated, formula_of, may_use_doubles
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import quoted
from autolint.autograd.events import Applied, Backward
from autolint.autograd.graph import Tensor

from .landings import Landing, Landings

_SINGULAR = frozenset(
    "sqrt rsqrt pow log log2 log10 log1p logit acos asin acosh atanh erfinv div __rtruediv__ "
    "reciprocal".split()
)
_PADDING = frozenset({"add", "clamp", "maximum", "max"})
# What a root is taken of, when nothing in it can be an epsilon.
_BARE = frozenset({"input", "sum", "mean", "abs", "mul"})
_SIZING = frozenset({"sum", "mean", "abs", "mul", "pow", "square"})


class Edge(NamedTuple):
    """The `op` whose operand gets to a singular point, and the `epsilon` added after it, if any."""

    op: Applied
    landing: Landing | None
    epsilon: Applied | None = None


def check(trace: Trace) -> Iterator[Report]:
    passes = dict(differentiated(trace, _SINGULAR))
    roots = {applied for applied in passes if _is_root(formula_of(applied))}
    for epsilon, backward in differentiated(trace, _PADDING) if roots else ():
        root = _padded(formula_of(epsilon))
        if root and root.applied in roots and root.applied and _may_be_zero(root["input"]):
            report = _report(Edge(root.applied, None, epsilon), backward)
            # With no training in sight, this form is as often in a metric as in a loss.
            yield replace(report, strict=trace.is_library_code)
    for applied, backward in passes.items():
        landing = _singular_landing(formula_of(applied))
        if landing is None or _divides_by_a_hull(applied, landing):
            continue
        if not (landing.lost and may_use_doubles(trace, applied.site)):
            report = _report(Edge(applied, landing), backward)
            is_for_data = trace.may_only_measure or _is_front_end(trace, landing, backward)
            yield replace(report, strict=report.strict or is_for_data)


def _divides_by_a_hull(applied: Applied, landing: Landing) -> bool:
    """The width of a hull, a maximum less a minimum, is clamped only against degenerate input."""
    width = formula_of(landing.by)["input"]
    ops = formula_of(applied).op, width["input"].op, width.op, width["other"].op
    return ops == ("div", "maximum", "sub", "minimum")


def _is_front_end(trace: Trace, landing: Landing, backward: Backward) -> bool:
    """A spectrogram that goes into no loss is likelier of the data than of a prediction."""
    is_loss = any(each.scalar for each in backward.roots)
    return landing.by.op == "stft" and trace.is_library_code and not is_loss


def _is_root(formula: Formula) -> bool:
    exponent = formula["exponent"].number if formula.op == "pow" else None
    return formula.op == "sqrt" or (exponent is not None and 0 < exponent < 1)


def _padded(formula: Formula) -> Formula | None:
    """The value that the op keeps away from 0 by a small constant."""
    for name, constant in (("input", "other"), ("other", "input"), ("input", "min")):
        if 0 < (formula[constant].number or 0) <= LARGEST_EPSILON:
            return formula[name].plain
    return None


def _may_be_zero(operand: Formula) -> bool:
    bounds = Bounds()
    if _is_of_random_weights(operand):
        return False
    if any(each.value == 0 for each in Landings().of(operand)):
        return True
    if operand.op in ("sum", "mean", "mul"):
        return all(_may_be_zero(each) for each in operand.operands.values() if each.has_graph)
    return operand.op in _BARE and bounds.of(operand).has(0) and bounds.passes_nan(operand)


def _is_of_random_weights(size: Formula) -> bool:
    """Such as the squared norm of a layer's weight, which no input can make 0."""
    if isinstance(weight := size.plain.value, Tensor) and weight.is_parameter:
        return weight.source is None or weight.source.filled != 0
    parts = [e for e in size.plain.operands.values() if e.applied or isinstance(e.value, Tensor)]
    return size.plain.op in _SIZING and bool(parts) and all(map(_is_of_random_weights, parts))


def _singular_landing(formula: Formula) -> Landing | None:
    if (found := hazard(formula)) is None:
        return None
    edges, operand = found
    ends = {end for interval in edges.singular for end in interval}
    for landing in Landings().of(operand):
        if landing.value not in ends or not edges.must_fail(point(landing.value)):
            continue
        if landing.is_forced or landing.cause == "squares":
            if not landing.pooled or _is_root(formula):
                return landing
    return None


def _explained(edge: Edge) -> tuple[str, str, str]:
    """What is wrong, a note on the op that does it, and the repair."""
    op, landing = quoted(edge.op.site.node), edge.landing
    if landing is None:
        return (
            f"the epsilon is outside {op}, whose gradient at 0 is still infinite",
            "this protects the value, but not the gradient",
            "move the epsilon inside the root",
        )
    at = f"{landing.value:g}"
    if landing.lost is not None:
        return (
            f"{landing.lost!r} is {round(landing.lost)} in float32, so {op} can still get {at}",
            "the epsilon is too small to change this constant",
            "use a margin of at least 1e-6",
        )
    if landing.cause in ("flat", "squares"):
        is_flat = landing.cause == "flat"
        return (
            f"{op} is the root of a sum of squares, whose gradient is NaN where they are all 0",
            "this is exactly 0 wherever its input is flat" if is_flat else "this can be 0",
            "add an epsilon inside the root, or use `norm`",
        )
    if landing.cause == "diagonal":
        return (
            f"{op} gets each point's zero distance to itself, where its gradient is not finite",
            "this pairs each point with itself too",
            "add an epsilon to the squared distance, or use `torch.cdist` or `norm`",
        )
    return (
        f"a clamp lets {op} get exactly {at}, where its gradient is not finite",
        "this limit lies on the singular point itself",
        "keep the limit an epsilon away from that point",
    )


def _report(edge: Edge, backward: Backward) -> Report:
    message, note, advice = _explained(edge)
    culprit = edge.landing.by if edge.landing else edge.epsilon
    story = [(culprit.site, note)] if culprit else []
    return Report(
        edge.op.site,
        message,
        advice,
        label="its gradient is infinite or NaN there",
        failure=backward.site,
        story=[*story, (backward.site, "that gradient goes on to the weights")],
        sure=edge.op.node.exists if edge.op.node else 0,
        evidence=(edge, backward),
        strict=edge.landing is not None and not edge.landing.is_forced,
    )
