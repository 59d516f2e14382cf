"""Add the missing parentheses, step or backward."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import dropwhile

from autolint.analysis.rule import Report
from autolint.autograd.events import Backward, Clear, Grew, Optimizer, Step, Uncalled
from autolint.autograd.graph import ancestors
from autolint.fixes.edits import cycle
from autolint.fixes.edits.naming import common_sites, name_for
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import Change, method_call, spelling, start_of
from autolint.interpreter.context import Site
from autolint.interpreter.mentions import STORES_ITEM
from autolint.models.opaque.names import Hint, hints
from autolint.models.tensor.values import tracked
from autolint.syntax import ir
from autolint.syntax.blocks import following, identifier, preceding
from autolint.syntax.walk import walk

# Averages and constraints count on a step that has been made, as schedulers do.
_AFTER_A_STEP = ("step", "update_parameters", "lerp_", "clamp_", "copy_")


def propose(report: Report, run: PatchedRun) -> Candidates:
    evidence, block = report.evidence[0], scope.block_of(report.cause.statement)
    # With these, a plain `backward()` or `step()` would be the wrong call.
    is_wrapped = any(_hints(each, run) & {Hint.SCALER, Hint.ACCELERATOR} for each in block)
    if isinstance(evidence, Uncalled):
        yield Candidate(f"call `{evidence.method}()`", expr.surround(evidence.site.node, "", "()"))
    elif is_wrapped or any(each.repeats_closure for each in run.trace.events(Optimizer)):
        return
    elif isinstance(evidence, Step):
        yield from _add_backward(evidence.site, run)
    elif report.facts(Backward):
        yield from _add_step(report.fact(Backward).site, report.fact(Optimizer), run)


def _hints(statement: ir.Stmt, run: PatchedRun) -> set[Hint]:
    return {hint for word in run.words(statement) - {"lr"} for hint in hints(word)}


def _add_backward(step: Site, run: PatchedRun) -> Candidates:
    """Only where one loss sums up all the others, and each iteration has one of it and one step."""
    piles = {each.site.node for each in run.trace.events(Grew)}
    stores = [(node, each) for node in run.trace.tape.nodes for each in node.bindings]
    totals, losses = {node for node, each in stores if each.site.node in piles}, {}
    for node, site, value in ((node, each.site, tracked(each.whole)) for node, each in stores):
        is_near = (site.activation, site.iteration) == (step.activation, step.iteration)
        if is_near and site.clock < step.clock and value and value.scalar is not False:
            is_a_loss = Hint.CRITERION in hints(identifier(site.node)) | hints(node.op)
            if is_a_loss and totals.isdisjoint(ancestors([node])):
                losses[node] = f"{spelling(site.node)}.backward()"
    # A helper that updates is handed its loss.
    function, own = step.activation.function, run.machine.frames[step.activation].scope
    for name in map(identifier, function.parameters if function else ()):
        given = tracked(own.variables.get(name)) if own else None
        if given and given.node and given.scalar and Hint.CRITERION in hints(name):
            losses.setdefault(given.node, f"{name}.backward()")
    parts = set(ancestors(parent for node in losses for parent in node.parents))
    lines = [line for node, line in losses.items() if node not in parts]
    # Under a condition, the step may end a window of accumulation.
    guard = step.statement.parent
    if len(lines) == 1 and not (isinstance(guard, ir.If) and not guard.otherwise):
        row = scope.run_around(step.statement, lambda e: run.speaks_of(e, *cycle.ON_GRADIENTS))
        yield Candidate(f"call `{lines[0]}`", stmt.insert_before(row[0], lines[0]))


def _add_step(backward: Site, optimizer: Optimizer, run: PatchedRun) -> Candidates:
    clears, own = run.after(backward, Clear), set(optimizer.leaves)
    clear = next((e.site for e in clears if e.optimizer is optimizer or own & {*e.leaves}), None)
    sites = clear and common_sites(backward, clear)
    # The next clearing may come only with a harness's next call.
    here, there = sites if sites and type(sites[0].node) is not ir.Function else (backward, None)
    name, start = name_for(optimizer.value, here, run), here.statement
    line, written = f"{name}.step()", scope.mentions(scope.scope_of(start), f"{name}.step")
    for call in (scope.outward(each)[0] for each in written):
        branch = next((each for each in following(start) if each is call.parent), None)
        if isinstance(branch, ir.If) and branch.otherwise == (call,):
            yield Candidate("step whichever branch runs", stmt.move([call], branch, before=True))
    if written or not name:
        return
    if there and start_of(there.statement) > start_of(start):
        # The gradients are cleared further down, perhaps only at the end of a window.
        others = (e.site for e in run.after(backward, Backward) if e.site.node is not backward.node)
        if all(each.clock > there.clock for each in others):
            yield Candidate(f"call `{line}`", _before_clearing(start, there.statement, line, run))
    elif not there or not there.iteration or there.statement in scope.block_of(start):
        yield Candidate(f"call `{line}`", _after(start, line, run))


def _needs_the_step(statement: ir.Stmt, run: PatchedRun) -> bool:
    return run.speaks_of(statement, *_AFTER_A_STEP) or Hint.STEPPER in _hints(statement, run)


def _count_before_the_step(row: Sequence[ir.Stmt], run: PatchedRun) -> int | None:
    """Up to the last statement that shapes the gradients. None if no place suits them all."""
    count = max([0, *(i + 1 for i, e in enumerate(row) if run.speaks_of(e, *cycle.ON_GRADIENTS))])
    # A rate that is set by hand may be meant for this step or for the next.
    sets_the_rate = any({"param_groups", STORES_ITEM} <= run.words(each) for each in row)
    may_leave = any(isinstance(each, ir.Jump | ir.Return) for each in walk(row[:count]))
    is_too_late = any(_needs_the_step(each, run) for each in row[:count])
    return None if sets_the_rate or may_leave or is_too_late else count


def _after(backward: ir.Stmt, line: str, run: PatchedRun) -> list[Change]:
    """The next clearing begins another network's turn."""
    turn = scope.run_from(backward, lambda each: not run.speaks_of(each, "zero_grad"))[1:]
    rest = dropwhile(lambda each: method_call(each, "backward"), turn)
    # A further loss with a step may be the other optimizer's alone.
    is_shared = {"backward", "step"} <= {word for each in rest for word in run.words(each)}
    count = None if is_shared else _count_before_the_step(turn, run)
    return [] if count is None else stmt.insert_after([backward, *turn][count], line)


def _before_clearing(backward: ir.Stmt, clear: ir.Stmt, line: str, run: PatchedRun) -> list[Change]:
    """Under the clearing's condition, so that accumulation survives."""
    row = [each for each in preceding(clear)[::-1] if start_of(each) > start_of(backward)]
    outside = set(scope.between(backward, clear)) - set(row)
    count = _count_before_the_step(row if method_call(clear, "zero_grad") else [*row, clear], run)
    if count is None or count > len(row) or any(_needs_the_step(each, run) for each in outside):
        return []
    return stmt.insert_before([*row, clear][count], line)
