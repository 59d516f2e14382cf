"""Move the clearing to just after the step, or remove it if another does its work."""

from __future__ import annotations

from autolint.analysis import places
from autolint.analysis.rule import Report
from autolint.autograd.events import Applied, Backward, Clear, Step
from autolint.fixes.edits import cycle, naming
from autolint.fixes.edits.naming import seen_from
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import scope, stmt
from autolint.fixes.text.expr import method_call, text_of
from autolint.syntax import ir
from autolint.syntax.blocks import statements_of


def propose(report: Report, run: PatchedRun) -> Candidates:
    clear, backward, step = report.fact(Clear), report.fact(Backward), report.fact(Step)
    calls = [each for each in clear.site.stack() if _only_clears(each.statement, run)]
    if not calls:
        return
    site, clears = calls[-1], run.trace.events(Clear)
    # Several optimizers may share the loss, each with a `zero_grad()` of its own.
    erasing = (e for e in clears if any(it.backward is backward and not it.used for it in e.erased))
    statements = {it.statement for each in erasing for it in each.site.stack()}
    whole = scope.with_its_holders(site.statement, step.site.statement, ifs=False)
    row = scope.run_around(whole, lambda each: each in statements and _only_clears(each, run))
    moved = set(statements_of(row))
    kept = (each for each in clears if moved.isdisjoint(it.statement for it in each.site.stack()))
    others = [each.site.node for each in kept if set(each.leaves) & set(clear.leaves)]
    # A helper with a step of its own is a whole update, and the earlier backward lacks one.
    helper = None if seen_from(site.activation, step.site) else site.activation.function
    is_an_update = helper and "step" in run.words(helper)
    if len(set(others)) < len(others) and not is_an_update:
        yield Candidate("remove this `zero_grad()`", stmt.remove(row))
    title = "move the clearing to just after the step"
    steps = (each for each in step.site.stack() if each.iteration is step.site.iteration)
    # Within a wrapper's `step`, it changes what all of its callers get, so that is the last resort.
    for target in dict.fromkeys((places.outside_wrappers(step.site, "step"), *steps)):
        end = cycle.end_of_step(target, run)
        if naming.shares_names(site, target):
            end = end if whole is site.statement else scope.with_its_holders(end, whole, ifs=False)
            yield Candidate(title, stmt.move(row, end, always=True))
        elif not is_an_update and (name := naming.receiver_of(site, target, run)):
            if row == (site.statement,) and (method := method_call(site.node, "zero_grad")):
                line = text_of(site.node).replace(text_of(method.owner), name, 1)
                yield Candidate(title, [*stmt.remove(row), *stmt.insert_after(end, line)])


def _only_clears(statement: ir.Stmt, run: PatchedRun) -> bool:
    """Whether it is a call that clears gradients, and in which nothing else is seen to happen."""
    events = (*run.trace.events(Backward), *run.trace.events(Step), *run.trace.events(Applied))
    is_call = isinstance(statement, ir.Evaluate) and run.speaks_of(statement, "zero_grad", "grad")
    others = (it.statement for each in events for it in each.site.stack())
    return bool(method_call(statement, "zero_grad")) or (is_call and statement not in others)
