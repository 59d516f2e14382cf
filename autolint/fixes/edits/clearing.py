"""Where in a training cycle a `zero_grad()` belongs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from autolint.autograd.events import Backward, Step
from autolint.autograd.graph import LIKELY
from autolint.fixes.edits.expressions import method_call, text_of
from autolint.fixes.edits.reaching import common_sites, name_for
from autolint.fixes.edits.statements import following, insert_after, insert_before, outward
from autolint.fixes.patched_run import Change, PatchedRun
from autolint.syntax import ir

_SKIPS_BAD_STEPS = re.compile(r"(?i)finite|isnan|isinf|overflow|\bnan\b")


def cycles(step: Step, run: PatchedRun) -> Iterator[tuple[Step, list[Backward]]]:
    """Each run of the step, with the walks that have fed its parameters since the last."""
    since = 0
    for each in run.trace.events(Step):
        if each.optimizer is step.optimizer:
            fed = (c.backward for c in each.applied if c.backward and c.sure >= LIKELY)
            backwards = sorted({w for w in fed if w.site.clock > since}, key=lambda w: w.site.clock)
            since = each.site.clock
            if each.site.node is step.site.node:
                yield each, backwards


def is_foreign(walk: Backward, backwards: list[Backward], step: Step) -> bool:
    """Whether another optimizer has applied this loss before this one's own backward runs."""
    others = (by for each in walk.contributions for by in each.applied_by)
    return any(
        by.optimizer is not step.optimizer and by.site.clock < backwards[-1].site.clock
        for by in others
    )


def before_own_backward(step: Step, run: PatchedRun) -> list[Change]:
    """Nothing, if the gradients of several passes may be meant to add up."""
    firsts = []
    for each, backwards in cycles(step, run):
        own = [walk for walk in backwards if not is_foreign(walk, backwards, step)]
        if len({run.path(walk.site) for walk in own}) < len(own):
            return []
        firsts += [common_sites(walk.site, each.site) for walk in own[:1]]
    if not firsts or not firsts[0] or len({pair and pair[0].node for pair in firsts}) > 1:
        return []
    backward, stepping = firsts[0]
    if backward.iteration is not stepping.iteration:
        return []
    guards = set(outward(_past_guard(stepping.statement))) - set(outward(backward.statement))
    if any(isinstance(each, ir.If) for each in guards - {_past_guard(stepping.statement)}):
        return []
    name = name_for(step.optimizer and step.optimizer.value, backward, run)
    return insert_before(backward.statement, f"{name}.zero_grad()") if name else []


def _past_guard(statement: ir.Stmt) -> ir.Stmt:
    """A step that is skipped for bad gradients needs them cleared all the more."""
    guard = statement.parent
    if isinstance(guard, ir.If) and _SKIPS_BAD_STEPS.search(text_of(guard.test)):
        return guard
    return statement


def end_of_step(step: Step, run: PatchedRun) -> ir.Stmt:
    """The step's statement, or the last one after it that still needs the gradients."""
    last = _past_guard(step.site.statement)
    in_a_row = True
    for each in following(last):
        words = run.trace.effects.mentions.of(each)
        if "backward" in words or isinstance(each, ir.Return | ir.Jump):
            break
        in_a_row = in_a_row and bool(method_call(each, "step", "update"))
        if in_a_row or "grad" in words:
            last = each
    return last


def after_step(step: Step, run: PatchedRun, lines: list[str]) -> list[Change]:
    anchor = end_of_step(step, run)
    return [change for line in lines for change in insert_after(anchor, line)]


# mypy: disable-error-code="arg-type"
