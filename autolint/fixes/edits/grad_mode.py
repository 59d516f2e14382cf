"""Finds what has turned grad mode off at a site: a block, a decorator, or a switch left on."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from autolint.analysis.wording import quoted
from autolint.autograd.events import ModuleCall
from autolint.autograd.graph import Cut, leaves_behind
from autolint.fixes.edits.naming import seen_from
from autolint.fixes.patched_run import Edits, PatchedRun, Postcondition
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import Change, text_of
from autolint.fixes.text.imports import without_grad
from autolint.interpreter.context import Site
from autolint.models.conventions import WITHOUT_GRAD, is_forward
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, following, identifier, preceding
from autolint.syntax.walk import walk


def switched_on(cut: Cut, others: Sequence[Cut], run: PatchedRun) -> Edits:
    """`others` are the further cuts of the same loss."""
    for site in cut.site.stack():
        for inner, block in pairwise(scope.outward(site.node)):
            manager = block.manager if isinstance(block, ir.With) else None
            if isinstance(manager, ir.Call) and called_name(manager) in WITHOUT_GRAD:
                if run.speaks_of(block, "enable_grad"):
                    yield "use `no_grad` instead", expr.rename(manager.function, "no_grad")
                elif not _has_a_rival(cut, inner, others, run):
                    yield f"compute {quoted(inner)} outside `no_grad`", _taken_out(inner, block)
                return
        if (function := site.activation.function) and not is_forward(function):
            for each in function.decorators:
                if called_name(each) == "no_grad" and _is_pure_and_seen(function, run):
                    yield "drop the `no_grad` decorator", stmt.remove_decorator(each)
    calls = (each.site for each in reversed(run.reads_between(0, cut.site.clock)))
    last = next((each for each in calls if called_name(each.node) == "set_grad_enabled"), None)
    if last and (owner := last.activation.function) and not seen_from(last.activation, cut.site):
        rest, is_off = following(last.statement), text_of(last.statement).endswith("(False)")
        if is_off and rest and last.statement in owner.body and not owner.is_generator:
            changes = [*stmt.remove([last.statement]), *without_grad(rest)]
            yield "switch gradients off for that function only", changes


def _has_a_rival(cut: Cut, statement: ir.Stmt, others: Sequence[Cut], run: PatchedRun) -> bool:
    """Whether the same weights run again nearby, so that this result may be a target."""
    calls = run.trace.events(ModuleCall)
    idle = {(e.module, e.site.activation) for e in calls if statement in scope.outward(e.site.node)}
    if any(each.outputs and (each.module, each.site.activation) in idle for each in calls):
        return True
    own, behind = scope.with_its_readers(statement), set(leaves_behind(cut.source))
    rest = set(scope.block_of(statement)) - set(own)
    rivals = (e for e in others if any(rest & {*scope.outward(it.node)} for it in e.site.stack()))
    return not all(behind.isdisjoint(leaves_behind(each.source)) for each in rivals)


def _taken_out(statement: ir.Stmt, block: ir.Stmt) -> list[Change]:
    """What is computed from it leaves the block too, and all else stays without grad."""
    own, later = scope.with_its_readers(statement), following(statement)
    is_pure = all(map(_only_computes, own))
    if is_pure and own[1:] == [*later]:
        return stmt.move_out(statement)
    if not preceding(statement):
        return stmt.move([statement], block, before=True)
    changed = scope.assigned_in([each for each in later if each not in own])
    is_read = any(scope.mentions(own[0], name) for name in changed)
    return stmt.move(own, block) if is_pure and not is_read else []


def _only_computes(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.Assign | ir.Return) or scope.is_docstring(statement)


def _is_pure_and_seen(function: ir.Function, run: PatchedRun) -> bool:
    """Whether it only computes a result, and every call of it has been executed."""
    uses = (e for e in walk(run.code) if identifier(e) == function.name and e is not function)
    is_seen = all(called_name(e.parent) == function.name and run.reads_of(e.parent) for e in uses)
    is_local = all(name.isidentifier() for name in scope.assigned_in(function))
    return is_seen and is_local and all(map(_only_computes, function.body))


def only_for_this_call(cut: Site) -> Postcondition:
    """No other call of an undecorated function gets a graph: it may have been there for that."""
    runs = ((inner.activation.function, call) for inner, call in pairwise(cut.stack()))
    calls = {function.name: call for function, call in runs if function and function.decorators}

    def postcondition(before: PatchedRun, after: PatchedRun) -> bool:
        results = (e for e in after.reads if called_name(e.site.node) in calls and e.graphs)
        return {after.path(each.site) for each in results} <= set(map(before.path, calls.values()))

    return postcondition
