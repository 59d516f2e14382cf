"""Call `train()` once the evaluation is over."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.autograd.modes import EvalCall, ModeSet
from autolint.fixes.edits.naming import common_sites, name_for, seen_from
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import scope, stmt
from autolint.interpreter.context import Site
from autolint.models.conventions import is_forward
from autolint.syntax import ir


def propose(report: Report, run: PatchedRun) -> Candidates:
    switch, call = report.fact(ModeSet), report.fact(EvalCall)
    parts = (
        each
        for each in run.trace.events(ModeSet)
        if each.training is False and each.module is not switch.module
    )
    # `train()` would wake a part that is kept in eval mode on purpose.
    if any(each.is_layer or set() < set(each.leaves) < set(switch.leaves) for each in parts):
        return
    for site, anchor, insert in _places(switch.site, call.site):
        if name := name_for(switch.module, site, run):
            yield Candidate(
                f"call `{name}.train()`", insert(anchor, f"{name}.train()"), [_evaluates_as_before]
            )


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


def _evaluates_as_before(before: PatchedRun, after: PatchedRun) -> bool:
    """No call whose result trains nothing leaves eval mode."""
    calls = (
        each
        for each in before.trace.events(EvalCall)
        if not any(it.walked_by for it in each.outputs)
    )
    return {before.path(each.site) for each in calls} <= {
        after.path(each.site) for each in after.trace.events(EvalCall)
    }
