"""Add the scaler's missing call, or move the one that is out of order."""

from __future__ import annotations

from itertools import takewhile

from autolint.analysis.rule import Report
from autolint.autograd.conditioning import ScalerCall
from autolint.autograd.events import Backward, Step
from autolint.fixes.edits import cycle, naming
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import Change, method_call, text_of
from autolint.interpreter.context import Site
from autolint.syntax import ir
from autolint.syntax.blocks import following, statements_of
from autolint.syntax.walk import walk


def propose(report: Report, run: PatchedRun) -> Candidates:
    first, second = report.evidence[0], report.facts(ScalerCall)[-1]
    if isinstance(first, ScalerCall):
        yield from _unscale_once(first, second, run)
        yield from _update_last(first, second, run)
    elif isinstance(first, Backward | Step) and isinstance(call := first.site.node, ir.Call):
        scaler, method = naming.receiver_of(second.site, first.site, run), method_call(call)
        if not (scaler and method) or call.args:
            return
        given = text_of(method.owner)
        if method.name == "backward":
            changes = expr.rewrite(method.owner, f"{scaler}.scale({given})")
            yield Candidate("scale the loss", changes)
        elif method.name == "step" and not call.keywords:
            changes = expr.replace(call, line := f"{scaler}.step({given})")
            if not _calls(second, "update", run):
                changes += stmt.insert_after(_last_step(first.site, run), f"{scaler}.update()")
            yield Candidate(f"call `{line}`", changes)


def _calls(like: ScalerCall, method: str, run: PatchedRun) -> list[ScalerCall]:
    calls = run.trace.events(ScalerCall)
    return [each for each in calls if each.scaler is like.scaler and each.method == method]


def _last_step(step: Site, run: PatchedRun) -> ir.Stmt:
    """One update serves all the optimizers, whether they step in a row or in a loop."""
    steps = {it.statement for each in run.trace.events(Step) for it in each.site.stack()}
    last = scope.run_from(step.statement, steps.__contains__)[-1]
    while isinstance(last.parent, ir.For) and not run.speaks_of(last.parent, "backward"):
        last = last.parent
    return last


def _unscale_once(first: ScalerCall, second: ScalerCall, run: PatchedRun) -> Candidates:
    statement, other = first.site.statement, second.site.statement
    step = next((each.site for each in _calls(first, "step", run)), None)
    if (first.method, second.method) == ("unscale_", "update"):
        yield Candidate("update the scaler in every iteration", _on_every_path(other, statement))
    elif first.method == "unscale_" and first.site.node is not second.site.node:
        yield Candidate("unscale only once", stmt.remove([other]))
    elif first.method == "unscale_" and step and scope.siblings(step.node, statement):
        # What follows it at once works on the unscaled gradients.
        shaping = {e for e in following(statement) if run.words(e) & cycle.ON_GRADIENTS}
        row = scope.run_from(statement, lambda e: e in shaping and step.statement not in walk(e))
        words = cycle.ON_GRADIENTS - {"backward"}
        start = scope.run_around(step.statement, lambda each: run.words(each) & words)[0]
        yield Candidate("unscale only before a step", stmt.move(row, start, before=True))
    elif _unscales_too_late(first, second):
        yield Candidate("unscale before the step", stmt.move([other], statement, before=True))


def _update_last(first: ScalerCall, second: ScalerCall, run: PatchedRun) -> Candidates:
    steps = _calls(first, "step", run)
    if first.method not in ("step", "update") or not steps or _unscales_too_late(first, second):
        return
    others = (each for each in steps if each.given is not steps[0].given)
    last = [steps[0], *(e for e in others if e.site.iteration is steps[0].site.iteration)][-1].site
    updates = (each.site for each in _calls(first, "update", run))
    for each in [each for each in updates if scope.siblings(each.node, last.node)][:1]:
        changes = stmt.move([each.statement], _last_step(last, run), always=True)
        yield Candidate("update the scaler just after its step", changes)
    if name := naming.receiver_of(first.site, last, run):
        changes = stmt.insert_after(_last_step(last, run), f"{name}.update()")
        yield Candidate(f"call `{name}.update()` after the step", changes)


def _unscales_too_late(first: ScalerCall, second: ScalerCall) -> bool:
    is_after = (first.method, second.method) == ("step", "unscale_")
    return is_after and not second.site.loop_since(first.site)


def _on_every_path(update: ir.Stmt, unscale: ir.Stmt) -> list[Change]:
    """Either it leaves its branch, or each jump over it gets one too."""
    pair = scope.siblings(update, unscale)
    if pair and pair[0] is not update:
        return stmt.move([update], pair[0])
    between = takewhile(lambda each: each is not update, following(pair[1]) if pair else ())
    jumps = (each for each in statements_of((*between,)) if isinstance(each, ir.Jump))
    return [change for each in jumps for change in stmt.insert_before(each, stmt.copy_of(update))]
