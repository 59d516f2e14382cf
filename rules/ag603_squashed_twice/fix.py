"""Hand the loss the logits, or for `nll_loss` their `log_softmax`."""

from __future__ import annotations

from autolint.analysis.formulas import ARRANGING, SELECTING, built_at
from autolint.analysis.rule import Report
from autolint.autograd.events import Applied
from autolint.autograd.graph import Tensor
from autolint.autograd.op_names import canonical
from autolint.fixes.edits import naming
from autolint.fixes.edits.naming import name_for
from autolint.fixes.edits.postconditions import same_leaves
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, stmt
from autolint.fixes.text.expr import Change
from autolint.fixes.text.imports import imported
from autolint.interpreter.values.base import Val
from autolint.models.tensor.values import tensors_in
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, identifier

from .check import Squashed

_KEEPING = (
    ARRANGING | SELECTING | {"cat", "stack", "clone", "contiguous", "detach", "data", "to", "cast"}
)
# These rank the classes alike, with or without a softmax.
_RANKING = frozenset({"argmax", "argsort", "max", "topk"})
_SHOWING = frozenset({"item", "numpy", "tolist", "print"})
_LOGARITHMIC = {"softmax": "log_softmax", "Softmax": "LogSoftmax"}


def propose(report: Report, run: PatchedRun) -> Candidates:
    found = report.fact(Squashed)
    first, taker = found.first, found.second or found.loss
    maker, scores = (built_at(first) or first.site).node, taker.arguments.get("input")
    if canonical(taker.op) == "nll_loss" and canonical(first.op) != "exp":
        name = _LOGARITHMIC.get(called_name(maker))
        if name and isinstance(maker, ir.Call) and _has_no_other_use(found, run):
            yield Candidate(f"use `{name}`", expr.rename(maker.function, name), [same_leaves])
        return
    given = naming.expression_of(taker, "input", run)
    logits = name_for(first.arguments.get("input"), taker.site, run)
    if given and logits and isinstance(scores, Tensor) and scores.made_by is first:
        yield Candidate(f"hand the loss `{logits}`", expr.replace(given, logits), [same_leaves])
    if _has_no_other_use(found, run):
        yield Candidate("hand the loss the logits", _dropped(first, run), [same_leaves])


def _dropped(squashing: Applied, run: PatchedRun) -> list[Change]:
    call, layer = squashing.site.node, built_at(squashing)
    is_its_own_call = (
        not layer
        or all(read.value is squashing.arguments["self"] for read in run.reads_of(call.function))
        if isinstance(call, ir.Call)
        else False
    )
    if is_its_own_call and (logits := naming.expression_of(squashing, "input", run)):
        return stmt.without(call, logits)
    if layer is None:
        return []
    holder = layer.node.parent
    if isinstance(holder, ir.Call) and called_name(holder) == "Sequential":
        return expr.remove_argument(holder, layer.node)
    nn, imports = imported("torch.nn", layer.node)
    return [*imports, *expr.replace(layer.node, f"{nn}.Identity()")]


def _has_no_other_use(found: Squashed, run: PatchedRun) -> bool:
    """Whether nothing but the loss counts on getting probabilities."""
    place = (built_at(found.first) or found.first.site).node
    alike = {
        each for each in run.trace.events(Applied) if (built_at(each) or each.site).node is place
    }
    loss = canonical((found.second or found.loss).op)
    allowed = {loss} if canonical(found.first.op) == "sigmoid" else {loss, *_RANKING}
    held: set[Val] = set()
    for read in run.reads:
        for tensor in read.tensors:
            operands = (
                tensors_in(tensor.made_by.arguments.values()) if tensor.made_by else [tensor.source]
            )
            op = canonical(tensor.op)
            is_derived = not held.isdisjoint(operands)
            if is_derived and op not in _KEEPING | allowed:
                return False
            if tensor.made_by in alike or (is_derived and op != loss and not tensor.integral):
                held.add(tensor)
        user = read.site.node.parent
        if read.value in held and (identifier(user) or called_name(user)) in _SHOWING:
            return False
    return True
