"""Call `train()` once the evaluation is over."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.autograd.modes import EvalCall, ModeSet
from autolint.fixes.edits.naming import common_sites, name_for, seen_from
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun, Postcondition
from autolint.fixes.text import scope, stmt
from autolint.interpreter.context import Site
from autolint.models.conventions import is_forward
from autolint.syntax import ir
from autolint.syntax.blocks import identifier


def propose(report: Report, run: PatchedRun) -> Candidates:
    switch, call = report.fact(ModeSet), report.fact(EvalCall)
    others = (each for each in run.trace.events(ModeSet) if each.module is not switch.module)
    parts = (each for each in others if each.training is False)
    # `train()` would wake a part that is kept in eval mode on purpose.
    if any(each.is_layer or set() < set(each.leaves) < set(switch.leaves) for each in parts):
        return
    flags = (each for each in scope.targets_in(run.code) if identifier(each) == "training")
    if any(isinstance(each, ir.Attribute) and identifier(each.owner) != "self" for each in flags):
        return
    for site, anchor, insert in _places(switch.site, call.site):
        if name := name_for(switch.module, site, run):
            changes = insert(anchor, line := f"{name}.train()")
            yield Candidate(f"call `{line}`", changes, [_evaluates_as_before(call, run)])


def _places(switch: Site, training: Site) -> Iterator[tuple[Site, ir.Stmt, stmt.Insert]]:
    """At the end of an occasional evaluation; before the training loop or call; in the call."""
    sites = common_sites(switch, training)
    pair = sites and scope.siblings(sites[0].node, sites[1].node)
    if sites and pair:
        if isinstance(pair[0], ir.If) and not pair[0].otherwise and pair[0] is not pair[1]:
            yield sites[0], pair[0].then[-1], stmt.insert_after
        yield sites[1], pair[1], stmt.insert_before
    for site in reversed(list(training.stack())):
        if not is_forward(site.activation.function) and not seen_from(site.activation, switch):
            yield site, scope.outward(site.node)[-1], stmt.insert_before


def _evaluates_as_before(training: EvalCall, run: PatchedRun) -> Postcondition:
    """No other call whose result trains nothing leaves eval mode."""
    own = {run.place(each.node) for each in training.site.stack()}

    def postcondition(before: PatchedRun, after: PatchedRun) -> bool:
        calls = before.trace.events(EvalCall)
        idle = (each.site for each in calls if not any(it.walked_by for it in each.outputs))
        others = (e for e in idle if not own <= {before.place(it.node) for it in e.stack()})
        kept = {after.path(each.site) for each in after.trace.events(EvalCall)}
        return kept.issuperset(map(before.path, others))

    return postcondition
