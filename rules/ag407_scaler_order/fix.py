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
from autolint.syntax import ir
from autolint.syntax.blocks import statements_of
from autolint.syntax.walk import walk


def propose(report: Report, run: PatchedRun) -> Candidates:
    first, second = report.evidence[0], report.facts(ScalerCall)[-1]
    if isinstance(first, Backward):
        scaler, method = (
            naming.receiver_of(second.site, first.site, run),
            method_call(first.site.node, "backward"),
        )
        if scaler and method and isinstance(first.site.node, ir.Call) and not first.site.node.args:
            scaled = f"{scaler}.scale({text_of(method.owner)})"
            yield Candidate("scale the loss", [Change(method, *expr.extent(method.owner), scaled)])
    elif isinstance(first, Step):
        scaler, method = (
            naming.receiver_of(second.site, first.site, run),
            method_call(first.site.node, "step"),
        )
        if scaler and method and not expr.arguments(first.site.node):
            line = f"{scaler}.step({text_of(method.owner)})"
            changes = expr.replace(first.site.node, line)
            yield Candidate(
                f"call `{line}`",
                changes
                if _updates(second, run)
                else [*changes, *stmt.insert_after(first.site.statement, f"{scaler}.update()")],
            )
    elif isinstance(first, ScalerCall):
        yield from _reorder(first, second, run)


def _updates(call: ScalerCall, run: PatchedRun) -> list[ScalerCall]:
    return [
        each
        for each in run.trace.events(ScalerCall)
        if each.scaler is call.scaler and each.method == "update"
    ]


def _reorder(first: ScalerCall, second: ScalerCall, run: PatchedRun) -> Candidates:
    calls = [each for each in run.trace.events(ScalerCall) if each.scaler is first.scaler]
    steps = [each for each in calls if each.method == "step"]
    statement = first.site.statement
    if (first.method, second.method) == ("unscale_", "update"):
        yield Candidate(
            "update the scaler in every iteration", _on_every_path(second.site.statement, statement)
        )
    elif first.method == "unscale_" and first.site.node is not second.site.node:
        yield Candidate("unscale only once", stmt.remove([second.site.statement]))
    elif first.method == "unscale_":
        if steps and steps[0].site.activation.function is first.site.activation.function:
            anchor = steps[0].site.statement
            # What follows it at once works on the unscaled gradients.
            row = [
                statement,
                *takewhile(
                    lambda e: run.words(e) & cycle.ON_GRADIENTS and anchor not in walk(e),
                    scope.following(statement),
                ),
            ]
            start = scope.run_around(
                anchor, lambda each: run.words(each) & cycle.ON_GRADIENTS - {"backward"}
            )[0]
            yield Candidate("unscale only before a step", stmt.move(row, start, before=True))
    if (
        first.method == "step"
        and second.method == "unscale_"
        and not second.site.loop_since(first.site)
    ):
        yield Candidate(
            "unscale before the step", stmt.move([second.site.statement], statement, before=True)
        )
    elif first.method in ("step", "update") and steps:
        # One update serves all the optimizers of an iteration.
        last = [
            each
            for each in steps
            if each.site.iteration is steps[0].site.iteration
            and (each is steps[0] or each.given is not steps[0].given)
        ][-1].site
        updates = [
            each.site
            for each in _updates(first, run)
            if each.site.activation.function is last.activation.function
        ]
        for each in updates[:1]:
            yield Candidate(
                "update the scaler just after its step", stmt.move([each.statement], last.statement)
            )
        if name := naming.receiver_of(first.site, last, run):
            yield Candidate(
                f"call `{name}.update()` after the step",
                stmt.insert_after(last.statement, f"{name}.update()"),
            )


def _on_every_path(update: ir.Stmt, unscale: ir.Stmt) -> list[Change]:
    """Either it leaves its branch, or each jump over it gets one too."""
    pair = scope.siblings(update, unscale)
    if pair and pair[0] is not update:
        return stmt.move([update], pair[0])
    between = takewhile(lambda each: each is not update, scope.following(pair[1]) if pair else ())
    jumps = (each for each in statements_of((*between,)) if isinstance(each, ir.Jump))
    return [change for each in jumps for change in stmt.insert_before(each, stmt.copy_of(update))]
