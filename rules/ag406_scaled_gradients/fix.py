"""Unscale before the clipping, once for each step."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.conditioning import Clip, Scaler, ScalerCall
from autolint.fixes.edits import naming
from autolint.fixes.edits.naming import common_sites, name_for
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import scope, stmt
from autolint.fixes.text.expr import text_of
from autolint.interpreter.context import Site
from autolint.syntax import ir


def propose(report: Report, run: PatchedRun) -> Candidates:
    clip, scaler = report.fact(Clip), report.fact(ScalerCall).scaler
    calls = _next_calls(clip, scaler, run)
    pairs = [pair for each in calls if (pair := common_sites(clip.site, each.site))]
    if scaler.managed or not pairs or len(pairs) < len(calls):
        return
    site, later = pairs[0]
    clipping = scope.with_its_holders(site.statement, later.statement)
    anchors = [*dict.fromkeys(_own_loop(each, clipping) or each.statement for _, each in pairs)]
    if [each.site for each in calls if each.method == "unscale_"] == [it for _, it in pairs]:
        yield Candidate("unscale before clipping", stmt.move(anchors, clipping, before=True))
        return
    name, anchor = naming.receiver_of(calls[0].site, site, run), anchors[0]
    lines = [_unscaling(name, each, site, clipping, run) for each in calls]
    line = "\n".join(dict.fromkeys(lines)) if name and all(lines) else ""
    title = ("unscale each optimizer" if "\n" in line else f"call `{line}`") + " before clipping"
    guards = [each for each in scope.outward(anchor)[1:] if each not in scope.outward(clipping)]
    branch = next((each for each in guards if isinstance(each, ir.If)), None)
    if line and branch and (branch.otherwise or scope.mentions(branch.test, name)):
        # The scaler may be there in one mode only.
        yield Candidate(title, stmt.insert_before(clipping, stmt.guarded(line, anchor, clipping)))
    elif line and branch and not clip.measures:
        # Under accumulation, only the last micro-batch of a window may unscale.
        moved = stmt.move(scope.with_its_inputs(clipping, anchor), anchor, before=True)
        changes = [*stmt.insert_before(anchor, line), *moved]
        yield Candidate(f"{title}, just before the step", changes)
    elif line:
        yield Candidate(title, stmt.insert_before(clipping, line))


def _next_calls(clip: Clip, scaler: Scaler, run: PatchedRun) -> list[ScalerCall]:
    """For each optimizer that may have clipped gradients, the call that unscales them too late."""
    found: dict[object, ScalerCall] = {}
    for each in (each for each in run.after(clip.site, ScalerCall) if each.scaler is scaler):
        known = each.optimizer if each.optimizer and each.optimizer.complete else None
        if found and each.method in ("scale", "update"):
            break
        if each.method in ("unscale_", "step"):
            if not (known and clip.leaves and set(known.leaves).isdisjoint(clip.leaves)):
                found.setdefault(each.optimizer or each.site.node, each)
    return [*found.values()]


def _own_loop(call: Site, clipping: ir.Stmt) -> ir.For | None:
    """One that goes through several optimizers, after the clipping."""
    loop = call.statement.parent
    return loop if isinstance(loop, ir.For) and loop not in scope.outward(clipping) else None


def _unscaling(scaler: str, call: ScalerCall, site: Site, clip: ir.Stmt, run: PatchedRun) -> str:
    loop = _own_loop(call.site, clip) if call.site.activation is site.activation else None
    name = name_for(call.given, call.site if loop else site, run)
    line = name and f"{scaler}.unscale_({name})"
    if line and loop:
        return stmt.nested(loop, f"for {text_of(loop.target)} in {text_of(loop.iterable)}:", line)
    return line
