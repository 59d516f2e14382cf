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
    call, layer = first.site.node, built_at(first)
    needs_a_log = canonical(taker.op) == "nll_loss" and canonical(first.op) != "exp"
    if _has_no_other_use(found, run):
        maker = layer.node if layer else call
        if (
            needs_a_log
            and isinstance(maker, ir.Call)
            and (name := _LOGARITHMIC.get(called_name(maker)))
        ):
            yield Candidate(f"use `{name}`", expr.rename(maker.function, name), [same_leaves])
        elif not needs_a_log:
            yield Candidate("hand the loss the logits", _dropped(first, run), [same_leaves])
    given, logits = (
        naming.expression_of(taker, "input", run),
        name_for(first.arguments.get("input"), taker.site, run),
    )
    is_direct = isinstance(it := taker.arguments.get("input"), Tensor) and it.made_by is first
    if given and logits and is_direct and not needs_a_log:
        yield Candidate(f"hand the loss `{logits}`", expr.replace(given, logits), [same_leaves])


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
    allowed = {
        canonical((found.second or found.loss).op),
        *(_RANKING if canonical(found.first.op) != "sigmoid" else ()),
    }
    held: set[Val] = set()
    for read in run.reads:
        for tensor in read.tensors:
            operands = (
                tensors_in(tensor.made_by.arguments.values()) if tensor.made_by else [tensor.source]
            )
            op = canonical(tensor.op)
            if tensor.made_by in alike or (op in _KEEPING and not held.isdisjoint(operands)):
                held.add(tensor)
            elif not held.isdisjoint(operands) and op not in allowed:
                return False
        user = read.site.node.parent
        if read.value in held and (identifier(user) or called_name(user)) in _SHOWING:
            return False
    return True
