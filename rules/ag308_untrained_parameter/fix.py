"""Undo the freeze once its step is done, or hand the weights to the optimizer."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.events import Optimizer, Step
from autolint.autograd.graph import Leaf
from autolint.autograd.weights import Frozen, Thawed
from autolint.fixes.edits import cycle, naming
from autolint.fixes.edits.naming import common_sites, name_for
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import text_of
from autolint.fixes.watching import Held, Packed
from autolint.interpreter.context import Site
from autolint.interpreter.values.objects import Instance
from autolint.models.nn.modules import leaves_of
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, identifier
from autolint.syntax.walk import walk


def propose(report: Report, run: PatchedRun) -> Candidates:
    cause = report.evidence[0]
    if isinstance(cause, Frozen):
        yield from _thaw(cause.site, report.fact(Step).site, run)
        return
    optimizer = report.fact(Optimizer)
    if isinstance(cause, Thawed):
        yield from _unfiltered(optimizer, run)
        thaws = run.events_at(cause.site.node, Thawed)
        leaves = [each.leaf for each in thaws if each.leaf not in optimizer.leaves]
        yield from _as_a_group(leaves, optimizer, cause.site, run)
    elif isinstance(cause, Leaf | Instance):
        leaves = [cause] if isinstance(cause, Leaf) else leaves_of(run.machine, cause)
        if cause.site.clock < optimizer.site.clock:
            yield from _among_the_others(leaves, optimizer, run)
        else:
            yield from _as_a_group(leaves, optimizer, cause.site, run)


def _thaw(freeze: Site, step: Site, run: PatchedRun) -> Candidates:
    """Repeat the freezing statement, with its loop, for True."""
    sites = common_sites(freeze, step)
    statement = sites and scope.with_its_holders(sites[0].statement, sites[1].statement)
    flags = [e for e in walk(statement or ()) if isinstance(e, ir.Const) and e.value is False]
    if sites and statement and len(flags) == 1:
        lines = stmt.copy_of(statement).replace("False", "True")
        changes = stmt.insert_after(cycle.end_of_step(sites[1], run), lines)
        yield Candidate("make them require grad again after that step", changes)


def _unfiltered(optimizer: Optimizer, run: PatchedRun) -> Candidates:
    """An optimizer skips the frozen weights by itself."""
    for node in dict.fromkeys(each.site.node for each in run.holders_of(optimizer.given)):
        match node:
            case ir.Call(args=[ir.Function(body=[ir.Return(value=test)]), source]):
                changes = expr.unwrap(node, source) if called_name(node) == "filter" else []
            case ir.Comprehension(clauses=[ir.Clause(tests=[test], iterable=source) as clause]):
                is_plain = identifier(node.element) == identifier(clause.target) != ""
                changes = expr.replace(node, f"list({text_of(source)})") if is_plain else []
            case _:
                continue
        if identifier(test) == "requires_grad":
            yield Candidate("give the optimizer the frozen weights too", changes)


def _among_the_others(leaves: list[Leaf], optimizer: Optimizer, run: PatchedRun) -> Candidates:
    call, items = optimizer.site.node, naming.parameters_at(optimizer.site, leaves, run)
    # A helper that makes several optimizers would give the weights to each.
    if len({run.path(each.site) for each in run.events_at(call, Optimizer)}) > 1:
        return
    named = expr.keyword(call, "params")
    for given in ([named.value] if named else expr.arguments(call)[:1]) if items else ():
        held = [read.held for read in run.reads_of(given)]
        has_groups = any(isinstance(e, Packed) and Packed in map(type, e.items) for e in held)
        if has_groups and _has_rates_by_group(optimizer, held[0], run):
            return
        added = f'{{"params": {naming.as_list(items)}}}' if has_groups else ", ".join(items)
        if isinstance(given, ir.Display) and given.items:
            changes = expr.add_items(given, [added])
        else:
            changes = expr.replace(given, f"[*{expr.operand(given)}, {added}]")
        yield Candidate("give them to the optimizer too", changes)


def _has_rates_by_group(optimizer: Optimizer, groups: Held, run: PatchedRun) -> bool:
    """Whether a scheduler is given a list with an item for each group."""
    calls = (expr.user_of(each.site.node) for each in run.holders_of(optimizer.value))
    given = (read.held for e in calls for it in expr.arguments(e) for read in run.reads_of(it))
    sizes = {len(each.items) for each in given if isinstance(each, Packed)}
    return isinstance(groups, Packed) and len(groups.items) in sizes


def _as_a_group(leaves: list[Leaf], optimizer: Optimizer, at: Site, run: PatchedRun) -> Candidates:
    """Only at a statement that runs once: torch refuses a parameter that it has already."""
    # A scheduler keeps a rate for each group that it was made with.
    users = (e.site.node for e in run.holders_of(optimizer.value) if e.site.clock < at.clock)
    if any(type(call := expr.user_of(e)) is ir.Call and not run.is_followed(call) for e in users):
        return
    for site in at.stack():
        name, items = name_for(optimizer.value, site, run), naming.parameters_at(site, leaves, run)
        around = (each for call in site.stack() for each in scope.outward(call.node))
        tests = (each.test for each in around if isinstance(each, ir.If))
        equalities = (each for each in tests if isinstance(each, ir.Binary) and each.op == "eq")
        is_picked = any(not isinstance(each.left, ir.Binary) for each in equalities)
        anchor = site.statement
        while isinstance(anchor.parent, ir.For) and anchor.parent.body == (anchor,):
            anchor = anchor.parent
        loops = [each for each in site.iterations() if each.loop.node not in walk(anchor)]
        if name and items and (not loops or (is_picked and len(loops) == 1)):
            line = f'{name}.add_param_group({{"params": {naming.as_list(items)}}})'
            yield Candidate(f"hand them to `{name}`", stmt.insert_after(anchor, line))
