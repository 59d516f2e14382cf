"""Set the flag that torch reads, on the parameters themselves."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.events import Step
from autolint.autograd.graph import Tensor
from autolint.autograd.weights import FlagStored
from autolint.fixes.edits import keeping
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope
from autolint.fixes.text.expr import IMPOSSIBLE, Change, spelling, text_of
from autolint.syntax import ir
from autolint.syntax.blocks import identifier


def propose(report: Report, run: PatchedRun) -> Candidates:
    event, target = report.fact(FlagStored), report.cause.node
    title, changes = _made_to_work(target, event)
    for each in _thaws(target, run) if changes else ():
        changes += _made_to_work(each, event)[1] or IMPOSSIBLE
    yield Candidate(title, changes, aims=[_leaves_a_graph], intends=["freezes weights"])


def _made_to_work(target: ir.Node, event: FlagStored) -> tuple[str, list[Change]]:
    store = target.module.statement(target)
    if not (isinstance(target, ir.Attribute) and isinstance(store, ir.Assign) and store.value):
        return "", []
    owner, flag = target.owner, text_of(store.value)
    if not isinstance(event.owner, Tensor) or target.name == "requires_grad_":
        call = f"{text_of(owner)}.requires_grad_({flag})"
        changes = expr.replace(store, call) if store.targets == (target,) else []
        return "call `requires_grad_()`", changes
    if target.name != "requires_grad":
        return "spell it `requires_grad`", expr.rename(target, "requires_grad")
    if isinstance(owner, ir.Attribute) and owner.name == "data":
        return "drop `.data`", expr.unwrap(owner, owner.owner)
    if target is not event.site.node:
        return "", []
    return "go through the parameters", keeping.parameters_for(event.owner.site.node)


def _thaws(freeze: ir.Node, run: PatchedRun) -> list[ir.Node]:
    """The stores that are meant to undo it, and are as idle. Left so, they would never do that."""
    owners = {each.owner for each in run.events_at(freeze, FlagStored)}
    seen = {each.site.node for each in run.trace.events(FlagStored) if each.owner in owners}
    # One that did not run is known by its spelling, unless that is right for any tensor.
    is_of_tensors = any(isinstance(each, Tensor) for each in owners)
    is_telling = not (is_of_tensors and identifier(freeze) == "requires_grad")
    return [
        each
        for each in scope.targets_in(freeze.module.body)
        if each is not freeze and any(map(expr.is_true, expr.stored_values(each)))
        if each in seen or (spelling(each) == spelling(freeze) and is_telling)
    ]


def _leaves_a_graph(before: PatchedRun, after: PatchedRun) -> bool:
    """A freeze that now works may be one that nothing undoes, which ends all training."""
    pairs = zip(before.trace.events(Step), after.trace.events(Step), strict=False)
    had = [(old, new) for old, new in pairs if old.applied]
    return all(any(new.applied for _, new in had if new.site.node is it.site.node) for _, it in had)
