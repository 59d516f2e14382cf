"""Add the missing parentheses, step or backward."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import dropwhile, takewhile

from autolint.analysis.gradient_cycle import written_backwards
from autolint.analysis.rule import Report
from autolint.autograd.events import Backward, Clear, Grew, Optimizer, Step, Uncalled
from autolint.autograd.graph import Tensor, ancestors
from autolint.fixes.edits import cycle
from autolint.fixes.edits.naming import common_sites, name_for
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import IMPOSSIBLE, Change, method_call, spelling, start_of
from autolint.interpreter.context import Site
from autolint.interpreter.mentions import STORES_ITEM
from autolint.models.opaque.names import Hint, hints
from autolint.syntax import ir
from autolint.syntax.blocks import identifier
from autolint.syntax.walk import walk

# Averages and constraints count on a step that has been made, as schedulers do.
_AFTER_A_STEP = frozenset(("step", "update_parameters", "lerp_", "clamp_", "copy_"))


def propose(report: Report, run: PatchedRun) -> Candidates:
    evidence = report.evidence[0]
    if isinstance(evidence, Uncalled):
        yield Candidate(f"call `{evidence.method}()`", expr.surround(evidence.site.node, "", "()"))
    elif not _is_wrapped(report.cause, run):
        if isinstance(evidence, Step):
            yield from _add_backward(evidence.site, run)
        else:
            yield from _add_step(report.fact(Backward), report.fact(Optimizer), run)


def _is_wrapped(site: Site, run: PatchedRun) -> bool:
    """With these, a plain `backward()` or `step()` would be the wrong call."""
    words = (word for each in scope.block_of(site.statement) for word in run.words(each))
    is_named = any(hints(each) & {Hint.SCALER, Hint.ACCELERATOR} for each in words)
    return is_named or "LBFGS" in site.node.module.source.text


def _add_backward(step: Site, run: PatchedRun) -> Candidates:
    """Only where one loss sums up all the others, and each iteration has one of it and one step."""
    piles = {each.site.node for each in run.trace.events(Grew)}
    stores = [
        (node, it.site)
        for node in run.trace.tape.nodes
        for it in node.bindings
        if not (isinstance(it.whole, Tensor) and it.whole.scalar is False)
    ]
    totals = {node for node, site in stores if site.node in piles}
    losses = {
        node: spelling(site.node)
        for node, site in stores
        if site.activation is step.activation
        and site.iteration is step.iteration
        and site.clock < step.clock
        if Hint.CRITERION in hints(identifier(site.node)) and totals.isdisjoint(ancestors([node]))
    }
    parts = set(ancestors(parent for node in losses for parent in node.parents))
    names = [name for node, name in losses.items() if node not in parts]
    # Under a condition, the step may end a window of accumulation.
    guard = step.statement.parent
    if len(names) == 1 and not (isinstance(guard, ir.If) and not guard.otherwise):
        first = scope.run_around(step.statement, lambda each: run.words(each) & cycle.ON_GRADIENTS)[
            0
        ]
        yield Candidate(
            f"call `{names[0]}.backward()`", stmt.insert_before(first, f"{names[0]}.backward()")
        )


def _add_step(backward: Backward, optimizer: Optimizer, run: PatchedRun) -> Candidates:
    clears = (each.site for each in run.trace.events(Clear) if each.optimizer is optimizer)
    clear = next((each for each in clears if each.clock > backward.site.clock), None)
    here, there = (clear and common_sites(backward.site, clear)) or (backward.site, None)
    name = name_for(optimizer.value, here, run)
    line, written = f"{name}.step()", scope.mentions(scope.scope_of(here.node), f"{name}.step")
    if not name or written:
        for call, branch, *_ in (
            scope.outward(each) for each in written if len(scope.outward(each)) > 1
        ):
            if (
                isinstance(branch, ir.If)
                and branch.otherwise == (call,)
                and branch in scope.following(here.statement)
            ):
                yield Candidate(
                    "step whichever branch runs", stmt.move([call], branch, before=True)
                )
    elif there and start_of(there.statement) > start_of(here.statement):
        # The gradients are cleared further down, perhaps only at the end of a window.
        others = (
            e.site for e in written_backwards(run.trace) if e.site.node is not backward.site.node
        )
        if not any(backward.site.clock < each.clock < there.clock for each in others):
            yield Candidate(f"call `{line}`", _between(here.statement, there.statement, line, run))
    elif not there or not there.iteration or there.statement in scope.block_of(here.statement):
        yield Candidate(f"call `{line}`", _after(here.statement, line, run))


def _needs_the_step(statement: ir.Stmt, run: PatchedRun) -> bool:
    words = run.words(statement)
    return bool(words & _AFTER_A_STEP) or any(
        Hint.STEPPER in hints(each) for each in words - {"lr"}
    )


def _last_before_the_step(row: Sequence[ir.Stmt], run: PatchedRun) -> int | None:
    """The index of the last statement that shapes the gradients. None if no place suits all."""
    last = max(
        (i for i, each in enumerate(row) if run.words(each) & cycle.ON_GRADIENTS), default=-1
    )
    # A rate that is set by hand may be meant for this step or for the next.
    sets_the_rate = any({"param_groups", STORES_ITEM} <= run.words(each) for each in row)
    leaves = any(isinstance(each, ir.Jump | ir.Return) for each in walk(row[: last + 1]))
    return (
        None
        if sets_the_rate or leaves or any(_needs_the_step(e, run) for e in row[: last + 1])
        else last
    )


def _after(backward: ir.Stmt, line: str, run: PatchedRun) -> list[Change]:
    """The next clearing begins another network's turn."""
    row = (
        backward,
        *takewhile(lambda each: "zero_grad" not in run.words(each), scope.following(backward)),
    )
    rest = {
        word
        for each in dropwhile(lambda each: method_call(each, "backward"), row[1:])
        for word in run.words(each)
    }
    last = _last_before_the_step(row, run)
    # A further loss with a step may be the other optimizer's alone.
    return (
        IMPOSSIBLE
        if last is None or {"backward", "step"} <= rest
        else stmt.insert_after(row[max(last, 0)], line)
    )


def _between(backward: ir.Stmt, clear: ir.Stmt, line: str, run: PatchedRun) -> list[Change]:
    """Under the clearing's condition, so that accumulation survives."""
    row = [
        each
        for each in (*scope.preceding(clear)[::-1], clear)
        if start_of(each) > start_of(backward)
    ]
    outside = takewhile(
        lambda each: each not in (*row, *scope.outward(clear)), scope.following(backward)
    )
    last = _last_before_the_step(row[:-1] if method_call(clear, "zero_grad") else row, run)
    if last is None or last == len(row) - 1 or any(_needs_the_step(each, run) for each in outside):
        return IMPOSSIBLE
    return stmt.insert_before(row[last + 1], line)
