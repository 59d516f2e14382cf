"""Clear once for each step, at a point that keeps accumulation intact."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.events import Backward, Contribution, Step, Uncalled
from autolint.fixes.edits import cycle
from autolint.fixes.edits.naming import name_for
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import spelling
from autolint.syntax import ir
from autolint.syntax.blocks import identifier, statements_of


def propose(report: Report, run: PatchedRun) -> Candidates:
    step, old = report.fact(Step), report.fact(Contribution)
    for each in run.trace.events(Uncalled):
        if each.method == "zero_grad":
            yield Candidate("call `zero_grad()`", expr.surround(each.site.node, "", "()"))
    if step.optimizer is None:
        yield from _by_hand(step, old, run)
        return
    runs = (each.activation for each in old.backward.site.stack()) if old.backward else ()
    closure = next((e.function for e in runs if e.caller and e.caller.node is step.site.node), None)
    shared = any(cycle.foreign(backwards, step) for _, backwards in cycle.cycles(step, run))
    # A helper that steps may know the optimizer by a name of its own, or by none.
    site = next((e for e in step.site.stack() if name_for(step.optimizer.value, e, run)), None)
    line = site and f"{name_for(step.optimizer.value, site, run)}.zero_grad()"
    if line and closure:
        first = scope.first_statement(closure)
        yield Candidate(f"call `{line}` in the closure", stmt.insert_before(first, line))
    elif line and site and not shared:
        changes = stmt.insert_after(cycle.end_of_step(site, run), line)
        yield Candidate(f"call `{line}` after the step", changes)
    yield from () if closure else cycle.clear_before_own_backward(step, run)


def _by_hand(step: Step, old: Contribution, run: PatchedRun) -> Candidates:
    reads = (e for e in run.reads_in(step.site.activation) if e.site.clock <= step.site.clock)
    nodes = (it.site.node for it in reads if any(each.grad_of is old.leaf for each in it.tensors))
    grads = [spelling(each) for each in nodes if identifier(each) == "grad" and spelling(each)]
    for grad in grads[-1:]:
        row = scope.run_from(step.site.statement, lambda each: not run.speaks_of(each, "backward"))
        last = [row[0], *(each for each in row if scope.mentions(each, grad))][-1]
        if _is_read_beyond(row, step, old, run):
            return
        # Unlike None, zeros suit any later code that reads the gradient.
        changes = stmt.insert_after(last, f"{grad}.zero_()")
        yield Candidate(f"zero `{grad}` after the update", changes)


def _is_read_beyond(row: ir.Block, step: Step, old: Contribution, run: PatchedRun) -> bool:
    """Whether other statements look at the gradient before the next backward."""
    until = next((each.site.clock for each in run.after(step.site, Backward)), run.machine.clock)
    reads = run.reads_between(step.site.clock, until)
    sites = (e.site for e in reads if any(it.grad_of is old.leaf for it in e.tensors))
    return any({it.statement for it in e.stack()}.isdisjoint(statements_of(row)) for e in sites)
