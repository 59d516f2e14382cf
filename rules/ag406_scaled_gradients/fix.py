"""Unscale before the clipping, once for each step."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.conditioning import Clip, ScalerCall
from autolint.fixes.edits import naming
from autolint.fixes.edits.naming import common_sites, name_for
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import text_of
from autolint.syntax import ir
from autolint.syntax.walk import walk


def propose(report: Report, run: PatchedRun) -> Candidates:
    clip, scaler = report.fact(Clip), report.fact(ScalerCall).scaler
    later = (each for each in run.trace.events(ScalerCall) if each.site.clock > clip.site.clock)
    own = (each for each in later if each.scaler is scaler and each.method in ("unscale_", "step"))
    call = next(
        (
            e
            for e in own
            if not e.optimizer
            or not clip.leaves
            or set(clip.leaves) & set(e.optimizer.leaves)
            or not e.optimizer.complete
        ),
        None,
    )
    sites = call and common_sites(clip.site, call.site)
    if scaler.managed or not call or not sites:
        return
    clipping, anchor = (
        scope.with_its_holders(sites[0].statement, sites[1].statement),
        sites[1].statement,
    )
    if call.method == "unscale_" and sites[1] is call.site:
        yield Candidate("unscale before clipping", stmt.move([anchor], clipping, before=True))
        return
    names = naming.receiver_of(call.site, sites[0], run), name_for(call.given, sites[0], run)
    line = f"{names[0]}.unscale_({names[1]})" if all(names) else ""
    title, guards = (
        f"call `{line}` before clipping",
        [e for e in scope.outward(anchor)[1:] if e not in scope.outward(clipping)],
    )
    branch = next((each for each in guards if isinstance(each, ir.If)), None)
    if line and branch and (branch.otherwise or scope.mentions(branch.test, names[0])):
        # The scaler may be there in one mode only.
        is_then = anchor in walk(branch.then)
        guard = text_of(branch.test) if is_then else _negated(branch.test)
        yield Candidate(
            title, stmt.insert_before(clipping, f"if {guard}:\n{stmt.indent_unit(branch)}{line}")
        )
    elif line and branch and not clip.measures:
        # Under accumulation, only the last micro-batch of a window may unscale.
        changes = [*stmt.insert_before(anchor, line), *stmt.move([clipping], anchor, before=True)]
        yield Candidate(f"{title}, just before the step", changes)
    elif line:
        yield Candidate(title, stmt.insert_before(clipping, line))


def _negated(test: ir.Expr) -> str:
    match test:
        case ir.Unary(op="not", value=value):
            return text_of(value)
        case ir.Binary(op="is", left=left, right=right):
            return f"{expr.operand(left)} is not {expr.operand(right)}"
    return f"not {expr.operand(test)}"
