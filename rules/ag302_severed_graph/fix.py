"""Keep the graph where there is one plain way to. An op without a gradient gets words."""

from __future__ import annotations

from itertools import chain

from autolint.analysis.rule import Report
from autolint.analysis.wording import quoted
from autolint.autograd.events import Applied, Backward
from autolint.autograd.graph import Cut, Tensor, leaves_behind
from autolint.fixes.edits import calling, keeping
from autolint.fixes.edits.grad_mode import only_for_this_call, switched_on
from autolint.fixes.edits.torch_twins import in_torch
from autolint.fixes.patched_run import Candidate, Candidates, Edits, PatchedRun, Postcondition
from autolint.fixes.regressions import fed_leaves
from autolint.fixes.text import expr, stmt
from autolint.fixes.text.expr import method_call, spelling, text_of
from autolint.fixes.watching import Read
from autolint.interpreter.values.objects import Instance
from autolint.models.conventions import WITHOUT_GRAD
from autolint.models.tensor.values import cuts_of
from autolint.syntax import ir
from autolint.syntax.blocks import called_name

_PATCHES = (".requires_grad = True", ".requires_grad_()", ".requires_grad_(True)")
_CONTINUOUS = "Normal MultivariateNormal LogNormal Laplace Beta Gamma Dirichlet Uniform".split()


def propose(report: Report, run: PatchedRun) -> Candidates:
    if not (cuts := report.facts(Cut) and _meant(report.fact(Cut), report.fact(Backward), run)):
        return
    backward, (cut, *others) = report.fact(Backward), cuts
    patches, aims = _patches(cut, run), [_reaches(cut, backward)]
    edits = _undone(cut, backward, bool(patches), run)
    if cut.how in WITHOUT_GRAD:
        aims, edits = [*aims, only_for_this_call(cut.site)], switched_on(cut, others, run)
    if call := calling.suspect_call(cut, run):
        edits = calling.swapped(call, run)
    for title, changes in calling.option_off(cut.site, run):
        yield Candidate(title, changes, aims=aims, intends=["unsets a value"])
    for title, changes in chain(calling.scores_for_labels(cut, run), edits):
        yield Candidate(title, changes and [*changes, *stmt.remove(patches)], aims=aims)


def _meant(cut: Cut, backward: Backward, run: PatchedRun) -> list[Cut]:
    """The cut to undo, if it is plain which, then the loss's others. A target keeps its cut."""
    for loss in run.trace.events(Applied):
        guess, target = (cuts_of([loss.arguments.get(each)]) for each in ("input", "target"))
        if guess and target and cut in guess + target and _are_alike(cut, guess[-1]):
            return [cut if cut in guess else guess[-1], *guess]
    cuts = cuts_of(backward.roots)
    rivals = [
        e for e in cuts if _are_alike(cut, e) and not e.of_scalar and e.how not in WITHOUT_GRAD
    ]
    behind = {e: run.meant_to_train.intersection(leaves_behind(e.source)) for e in (cut, *rivals)}
    shared = [e for e in rivals if e.site.node is not cut.site.node and behind[e] & behind[cut]]
    shared.append(cut)
    # Of two results of the same weights, the guess has gone through further layers.
    firsts = (e for e in shared if all(it is e or behind[it] < behind[e] for it in shared))
    return [each for first in firsts for each in (first, *cuts)]


def _are_alike(one: Cut, other: Cut) -> bool:
    return one.site.activation is other.site.activation or {one.how, other.how} <= WITHOUT_GRAD


def _reaches(cut: Cut, backward: Backward) -> Postcondition:
    """The loss feeds something behind the cut, and those gradients are not just cleared."""

    def postcondition(before: PatchedRun, after: PatchedRun) -> bool:
        behind = {before.leaf_names.get(leaf) for leaf in leaves_behind(cut.source)}
        path = before.path(backward.site)
        own = [each for each in after.trace.events(Backward) if after.path(each.site) == path]
        if not backward.accumulates or not behind:
            return any(each.root_nodes for each in own)
        wasted = {it.leaf for e in own for it in e.contributions if it.erased_by and not it.used}
        return any(behind & set(map(after.leaf_names.get, fed_leaves(e) - wasted)) for e in own)

    return postcondition


def _patches(cut: Cut, run: PatchedRun) -> list[ir.Stmt]:
    """`loss.requires_grad = True` only hid the cut, and raises on a loss that has a graph."""
    losses = (each for each in run.reads if isinstance(each.value, Tensor) and each.value.scalar)
    own = (e.site for e in losses if cut.site.node in (it.site.node for it in cuts_of([e.value])))
    found = (e for e in own if text_of(e.statement).removeprefix(spelling(e.node)) in _PATCHES)
    return [*dict.fromkeys(each.statement for each in found)]


def _undone(cut: Cut, backward: Backward, patched: bool, run: PatchedRun) -> Edits:
    node, name = cut.site.node, called_name(cut.site.node)
    if isinstance(node, ir.Attribute) and node.name == "data":
        yield "drop `.data`", stmt.without(node, node.owner)
    if not isinstance(node, ir.Call):
        return
    method, tensor = method_call(node), next(filter(run.is_tensor, expr.operands(node)), None)
    if cut.how == "autograd.grad" and len(node.args) <= 3:
        yield "pass `create_graph=True`", expr.set_keyword(node, "create_graph", "True")
    elif name == "checkpoint":
        yield "pass `use_reentrant=False`", expr.set_keyword(node, "use_reentrant", "False")
    elif method and name == "sample" and all(map(_has_rsample, run.reads_of(method.owner))):
        yield "draw with `rsample()`", expr.rename(method, "rsample")
    elif method and name in ("detach", "detach_"):
        if name == "detach_" and expr.result_is_used(node):
            yield "detach a copy, not the tensor itself", expr.rename(method, "detach")
        yield "join them with `torch.stack`", keeping.without_numpy(node, method.owner)
        yield f"drop `.{name}()`", stmt.without(node, tensor or method.owner)
    elif name == "state_dict":
        yield "use the parameters themselves", keeping.parameters_for(node)
    elif (method and name == "item") or (tensor and name == "float"):
        kept = method.owner if method else node.args[0]
        yield "keep the tensor for the loss", keeping.as_a_tensor(node, kept, run)
    elif name in keeping.COPYING and len(node.args) == 1:
        if not run.is_tensor(given := node.args[0]):
            changes = keeping.stacked(node, not backward.rootless, patched, run)
            yield "join them with `torch.stack`", changes
        elif dtype := expr.keyword(node, "dtype"):
            cast = f"{expr.operand(given)}.to({text_of(dtype.value)})"
            yield f"cast {quoted(given)} with `.to()`", expr.replace(node, cast)
        elif any(it.storage.writes for each in run.reads_of(node) for it in each.tensors):
            yield "copy it with `.clone()`", expr.replace(node, f"{expr.operand(given)}.clone()")
        else:
            yield f"use {quoted(given)} itself", stmt.without(node, given)
    else:
        yield "use torch's own function", in_torch(node, run)


def _has_rsample(distribution: Read) -> bool:
    return isinstance(it := distribution.value, Instance) and it.cls.name in _CONTINUOUS
