"""Move the clearing to just after the step."""

from __future__ import annotations

import re
from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.autograd.events import Backward, Clear, Step
from autolint.fixes.edits.clearing import after_step
from autolint.fixes.edits.expressions import method_call, text_of
from autolint.fixes.edits.reaching import common_sites
from autolint.fixes.edits.statements import remove, run_around
from autolint.fixes.patched_run import Candidate, PatchedRun, Postcondition
from autolint.interpreter.context import Site
from autolint.syntax import ir
from autolint.syntax.blocks import statements_of
from autolint.syntax.walk import walk

_MOVED = "move the clearing to just after the step"
_DROPS_A_GRADIENT = re.compile(r"\w+\.grad(\s*=\s*None|(\.data)?\.zero_\(\))")


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    clear, backward, step = report.fact(Clear), report.fact(Backward), report.fact(Step)
    sites = common_sites(clear.site, step.site)
    if sites is None:
        return
    if not _only_clears(sites[0].statement):
        yield from _in_a_helper(clear, sites, step, run)
        return
    clears = run.trace.events(Clear)
    # Several optimizers may share the loss, each with a `zero_grad()` of its own.
    erasing = {
        site.statement
        for each in clears
        if any(lost.backward is backward and not lost.used for lost in each.erased)
        for site in each.site.stack()
    }
    statements = run_around(sites[0].statement, lambda each: each in erasing and _only_clears(each))
    others = [
        each
        for each in clears
        if all(site.statement not in statements for site in each.site.stack())
        and not set(each.leaves).isdisjoint(clear.leaves)
    ]
    if len({each.site.node for each in others}) < len(others):
        yield Candidate(
            "remove this `zero_grad()`", "unsafe", remove(statements), [_clears_each_step(step)]
        )
    moved = after_step(Step(sites[1], step.optimizer), run, [text_of(each) for each in statements])
    yield Candidate(_MOVED, "unsafe", [*remove(statements), *moved])


def _in_a_helper(
    clear: Clear, sites: tuple[Site, Site], step: Step, run: PatchedRun
) -> Iterator[Candidate]:
    function, call = clear.site.activation.function, sites[0].statement
    if function is None or clear.site.activation.caller is None:
        return
    if clear.site.activation.caller.statement is not call:
        return
    work = [each for each in statements_of(function.body) if not isinstance(each, ir.For | ir.If)]
    if all(_only_clears(each) or _DROPS_A_GRADIENT.fullmatch(text_of(each)) for each in work):
        if isinstance(call, ir.Evaluate) and "\n" not in text_of(call):
            moved = after_step(Step(sites[1], step.optimizer), run, [text_of(call)])
            changes = [*remove([call]), *moved]
            yield Candidate(_MOVED, "unsafe", changes)
        return
    # Any other caller may count on the helper's clearing.
    named = (e for e in walk(run.code) if isinstance(e, ir.Name | ir.Attribute))
    if _only_clears(clear.site.statement) and sum(e.name == function.name for e in named) == 1:
        # A helper with a step of its own is a whole update, and the earlier backward lacks one.
        if "step" not in run.trace.effects.mentions.of(function):
            changes = remove([clear.site.statement])
            yield Candidate(
                "remove this `zero_grad()`", "unsafe", changes, [_clears_each_step(step)]
            )


def _only_clears(statement: ir.Stmt) -> bool:
    return bool(method_call(statement, "zero_grad")) and "\n" not in text_of(statement)


def _clears_each_step(step: Step) -> Postcondition:
    def postcondition(before: PatchedRun, after: PatchedRun) -> bool:
        place = before.path(step.site)
        steps = (each for each in after.trace.events(Step) if after.path(each.site) == place)
        return not any(each.repeated for each in steps)

    return postcondition
