"""Set the flag that torch reads, on the parameters themselves."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.events import Step
from autolint.autograd.graph import Tensor
from autolint.autograd.weights import FlagStored
from autolint.fixes.edits import keeping
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr
from autolint.fixes.text.expr import text_of
from autolint.syntax import ir


def propose(report: Report, run: PatchedRun) -> Candidates:
    event, target, store = report.fact(FlagStored), report.cause.node, report.cause.statement
    if not (isinstance(target, ir.Attribute) and isinstance(store, ir.Assign) and store.value):
        return
    owner, flag = target.owner, text_of(store.value)
    if not isinstance(event.owner, Tensor) or target.name == "requires_grad_":
        title, call = "call `requires_grad_()`", f"{text_of(owner)}.requires_grad_({flag})"
        changes = expr.replace(store, call) if store.targets == (target,) else []
    elif target.name != "requires_grad":
        title, changes = "spell it `requires_grad`", expr.rename(target, "requires_grad")
    elif isinstance(owner, ir.Attribute) and owner.name == "data":
        title, changes = "drop `.data`", expr.unwrap(owner, owner.owner)
    else:
        title, changes = "go through the parameters", keeping.parameters_for(event.owner.site.node)
    yield Candidate(title, changes, aims=[_leaves_a_graph], intends=["freezes weights"])


def _leaves_a_graph(before: PatchedRun, after: PatchedRun) -> bool:
    """A freeze that now works may be one that nothing undoes, which ends all training."""
    pairs = zip(before.trace.events(Step), after.trace.events(Step), strict=False)
    had = [(old, new) for old, new in pairs if old.applied]
    return all(any(new.applied for _, new in had if new.site.node is it.site.node) for _, it in had)
