"""Hand the loss the logits, or for `nll_loss` their `log_softmax`."""

from __future__ import annotations

from collections.abc import Collection

from autolint.analysis.formulas import ARRANGING, SELECTING, built_at
from autolint.analysis.rule import Report
from autolint.autograd.events import Applied
from autolint.autograd.graph import Tensor
from autolint.autograd.op_names import canonical
from autolint.fixes.edits import cutting, naming
from autolint.fixes.edits.naming import name_for
from autolint.fixes.edits.postconditions import same_leaves
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun, Postcondition
from autolint.fixes.text import expr, stmt
from autolint.fixes.text.expr import IMPOSSIBLE, Change, for_each, method_call
from autolint.fixes.text.imports import imported
from autolint.fixes.watching import operands_of
from autolint.interpreter.values.base import Val, likely
from autolint.interpreter.values.objects import Instance
from autolint.models.conventions import is_forward
from autolint.syntax import ir
from autolint.syntax.blocks import called_name

from .check import Squashed

_COPYING = frozenset({"clone", "contiguous", "detach", "data", "to", "cast"})
_KEEPING = ARRANGING | SELECTING | _COPYING | {"cat", "stack"}
# These rank the classes alike, with or without a softmax.
_RANKING = frozenset({"argmax", "argsort", "max", "topk"})
_BLIND = cutting.LAYOUT | {"len", "append", "extend", "zip", "enumerate", "isinstance", "type_as"}
_LOGARITHMIC = {"softmax": "log_softmax", "Softmax": "LogSoftmax"}


def propose(report: Report, run: PatchedRun) -> Candidates:
    found = report.fact(Squashed)
    first, taker = found.first, found.second or found.loss
    maker, scores, op = _maker(first), taker.arguments.get("input"), canonical(first.op)
    readers = _readers(found, run)
    # No other execution may have a further reader, or give these anything but probabilities.
    kept: list[Postcondition] = [same_leaves, lambda it, _: _are_all(readers, found, it)]
    if canonical(taker.op) == "nll_loss" and op != "exp":
        name = _LOGARITHMIC.get(called_name(maker))
        if name and isinstance(maker, ir.Call):
            changes = expr.rename(maker.function, name) + _restored(readers, "exp()", run)
            yield Candidate(f"use `{name}`", changes, kept)
        return
    given = naming.expression_of(taker, "input", run)
    logits = name_for(first.arguments.get("input"), taker.site, run)
    if given and logits and isinstance(scores, Tensor) and scores.made_by is first:
        yield Candidate(f"hand the loss `{logits}`", expr.replace(given, logits), [same_leaves])
    layer = first.arguments.get("self")
    axis = likely(layer.attrs.get("dim") if type(layer) is Instance else first.arguments.get("dim"))
    has_axes = isinstance(axis, int) and all(readers.values())
    again = f"{op}()" if op in ("sigmoid", "exp") else f"softmax({axis!r})" if has_axes else ""
    if changes := _dropped(first, run):
        yield Candidate("hand the loss the logits", changes + _restored(readers, again, run), kept)


def _maker(applied: Applied) -> ir.Node:
    return (built_at(applied) or applied.site).node


def _dropped(squashing: Applied, run: PatchedRun) -> list[Change]:
    call, layer = squashing.site.node, built_at(squashing)
    callees = {read.value for read in run.reads_of(call.function)} if type(call) is ir.Call else ()
    if type(call) is ir.Call and (not layer or callees == {squashing.arguments["self"]}):
        if logits := naming.expression_of(squashing, "input", run):
            return stmt.without(call, logits)
    if layer is None:
        return []
    holder = layer.node.parent
    if isinstance(holder, ir.Call) and called_name(holder) == "Sequential":
        return expr.remove_argument(holder, layer.node)
    nn, imports = imported("torch.nn", layer.node)
    return [*imports, *expr.replace(layer.node, f"{nn}.Identity()")]


def _restored(readers: Collection[ir.Node], call: str, run: PatchedRun) -> list[Change]:
    """The other readers compute their probabilities for themselves."""
    if not all(call and run.is_tensor(each) for each in readers):
        return IMPOSSIBLE
    return for_each(lambda each: expr.append(each, f".{call}"), readers)


def _are_all(readers: Collection[ir.Node], found: Squashed, run: PatchedRun) -> bool:
    held, reads = _probabilities(found, run), (it for e in readers for it in run.reads_of(e))
    return _readers(found, run).keys() <= {*readers} and all(e.value in held for e in reads)


def _probabilities(found: Squashed, run: PatchedRun) -> dict[Val, bool]:
    """The tensors that hold them, and whether each still has the axes that they were made with."""
    held: dict[Val, bool] = {}
    for tensor in (each for read in run.reads for each in read.tensors if not each.integral):
        op, sources = canonical(tensor.op), [held[e] for e in operands_of(tensor) if e in held]
        if tensor.made_by and _maker(tensor.made_by) is _maker(found.first):
            held[tensor] = True
        elif sources and op in _KEEPING | _RANKING:
            held[tensor] = op in _COPYING and all(sources)
    return held


def _readers(found: Squashed, run: PatchedRun) -> dict[ir.Node, bool]:
    """What gives probabilities to anything but the loss, such as a threshold or opaque code."""
    held, entry, readers = _probabilities(found, run), run.trace.entry.function, {}
    allowed = _KEEPING | _RANKING | {canonical((found.second or found.loss).op)}
    for read in (each for each in run.reads if any(it in held for it in each.tensors)):
        node, user = read.site.node, expr.user_of(read.site.node)
        if isinstance(user, ir.Attribute) and method_call(user.parent) is user:
            user = user.parent
        results = (each for it in run.reads_of(user) for each in it.tensors)
        ops = {canonical(each.op) for each in results}
        if isinstance(user, ir.Return):
            counts = read.site.activation.function is entry and not is_forward(entry)
        else:
            is_op = isinstance(user, ir.Call | ir.Binary | ir.Unary | ir.Augment | ir.Template)
            is_blind = called_name(user) in _BLIND or (user and run.is_followed(user))
            counts = is_op and not is_blind and ops.isdisjoint(allowed)
        if counts and not isinstance(node, ir.Display | ir.DictDisplay):
            readers[node] = held.get(read.value, False)
    return readers
