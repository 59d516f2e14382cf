"""Clear once for each step, at a point that keeps accumulation intact."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.autograd.events import Contribution, Step, Uncalled
from autolint.fixes.edits.clearing import after_step, before_own_backward, cycles, is_foreign
from autolint.fixes.edits.expressions import is_place, surround, text_of
from autolint.fixes.edits.reaching import mentions, name_for
from autolint.fixes.edits.statements import following, insert_after, insert_before, is_docstring
from autolint.fixes.patched_run import Candidate, PatchedRun
from autolint.syntax import ir


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    step, old = report.fact(Step), report.fact(Contribution)
    for node in dict.fromkeys(each.site.node for each in run.trace.events(Uncalled)):
        if getattr(node, "name", "") == "zero_grad":
            yield Candidate("call `zero_grad()`", "unsafe", surround(node, "", "()"))
    if step.optimizer is None:
        yield from _by_hand(step, old, run)
        return
    name = name_for(step.optimizer.value, step.site, run)
    title = f"call `{name or 'optimizer'}.zero_grad()`"
    if (closure := _closure(step, old)) is not None:
        first = next((each for each in closure.body if not is_docstring(each)), None)
        if name and first is not None and closure.name != "<lambda>":
            changes = insert_before(first, f"{name}.zero_grad()")
            yield Candidate(f"{title} in the closure", "unsafe", changes)
        return
    shared = any(
        is_foreign(w, backwards, step) for _, backwards in cycles(step, run) for w in backwards
    )
    if name and not shared:
        changes = after_step(step, run, [f"{name}.zero_grad()"])
        yield Candidate(f"{title} after the step", "unsafe", changes)
    yield Candidate(f"{title} before its backward", "unsafe", before_own_backward(step, run))


def _closure(step: Step, old: Contribution) -> ir.Function | None:
    for site in old.backward.site.stack() if old.backward else ():
        caller = site.activation.caller
        if caller is not None and caller.node is step.site.node:
            return site.activation.function
    return None


def _by_hand(step: Step, old: Contribution, run: PatchedRun) -> Iterator[Candidate]:
    reads = [
        read
        for read in run.reads
        if read.site.activation is step.site.activation and read.site.clock <= step.site.clock
        if getattr(read.site.node, "name", "") == "grad" and is_place(read.site.node)
        if any(tensor.grad_of is old.leaf for tensor in read.tensors)
    ]
    if not reads:
        return
    grad, last = text_of(reads[-1].site.node), step.site.statement
    for each in following(last):
        if "backward" in run.trace.effects.mentions.of(each):
            break
        last = each if mentions(each, grad) else last
    # Unlike None, zeros suit any later code that reads the gradient.
    yield Candidate(
        f"zero `{grad}` after the update", "unsafe", insert_after(last, f"{grad}.zero_()")
    )
