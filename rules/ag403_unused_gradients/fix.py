"""Add the missing parentheses, step or backward."""

from __future__ import annotations

import re
from collections.abc import Iterator

from autolint.analysis.gradient_cycle import written_backwards
from autolint.analysis.rule import Report
from autolint.autograd.events import Backward, Clear, Optimizer, Step, Uncalled
from autolint.autograd.graph import ancestors
from autolint.fixes.edits.expressions import scope_of, surround, text_of
from autolint.fixes.edits.reaching import common_sites, mentions, name_for
from autolint.fixes.edits.statements import block_of, insert_before, run_around, start_of
from autolint.fixes.edits.stepping import step_after, step_between
from autolint.fixes.patched_run import Candidate, PatchedRun
from autolint.interpreter.context import Site
from autolint.syntax import ir

# With these, a plain `backward()` or `step()` would be the wrong call.
_WRAPPED = re.compile(r"(?i)scaler|\bamp\b|accelerator|fabric|LBFGS")
_ON_GRADIENTS = re.compile(r"clip_grad|\.grad\b")


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    evidence = report.evidence[0]
    if isinstance(evidence, Uncalled):
        changes = surround(evidence.site.node, "", "()")
        yield Candidate(f"call `{evidence.method}()`", "unsafe", changes)
    elif not any(_WRAPPED.search(each.source.text) for each in (run.module, *run.users)):
        if isinstance(evidence, Step):
            yield from _add_backward(evidence, run)
        else:
            yield from _add_step(report.fact(Backward), report.fact(Optimizer), run)


def _uses_gradients(statement: ir.Stmt) -> bool:
    return bool(_ON_GRADIENTS.search(text_of(statement)))


def _add_backward(step: Step, run: PatchedRun) -> Iterator[Candidate]:
    """Only where one loss sums up all the others, and each pass has one of it and one step."""
    site = step.site
    if isinstance(site.statement.parent, ir.If):
        return
    losses = {
        node: binding.site.node.name
        for node in run.trace.tape.nodes
        for binding in node.bindings
        if isinstance(binding.site.node, ir.Name) and binding.site.activation is site.activation
        if binding.site.iteration is site.iteration and binding.site.clock < site.clock
        if re.search(r"(?i)loss|cost|objective", binding.site.node.name)
        if getattr(binding.whole, "scalar", None) is not False
        if not re.search(r"(?i)running|epoch|avg|sum", binding.site.node.name)
    }
    parts = set(ancestors(parent for node in losses for parent in node.parents))
    totals = [name for node, name in losses.items() if node not in parts]
    if len(totals) == 1:
        first = run_around(site.statement, _uses_gradients)[0]
        line = f"{totals[0]}.backward()"
        yield Candidate(f"call `{line}`", "unsafe", insert_before(first, line))


def _add_step(backward: Backward, optimizer: Optimizer, run: PatchedRun) -> Iterator[Candidate]:
    clears = [each for each in run.trace.events(Clear) if each.optimizer is optimizer]
    clear = next((each for each in clears if each.site.clock > backward.site.clock), None)
    sites = common_sites(backward.site, clear.site) if clear else None
    here = sites[0] if sites else backward.site
    name = name_for(optimizer.value, here, run) or _global_name(optimizer)
    if not name or mentions(scope_of(here.node), f"{name}.step"):
        return
    line = f"{name}.step()"
    if sites and start_of(sites[1].statement) > start_of(here.statement):
        # The gradients are cleared further down, perhaps only at the end of a window.
        later = [w for w in written_backwards(run.trace) if w.site.node is not backward.site.node]
        if not any(backward.site.clock < w.site.clock < sites[1].clock for w in later):
            changes = step_between(here.statement, sites[1].statement, line, run)
            yield Candidate(f"call `{line}`", "unsafe", changes)
    elif not sites or sites[1].iteration is None or _same_loop(*sites):
        yield Candidate(f"call `{line}`", "unsafe", step_after(here.statement, line, run))


def _same_loop(one: Site, other: Site) -> bool:
    loops = [site.iteration.loop.node if site.iteration else None for site in (one, other)]
    return loops[0] is loops[1] and block_of(one.statement) == block_of(other.statement)


def _global_name(optimizer: Optimizer) -> str:
    statement = optimizer.site.statement
    if optimizer.site.activation.function is None and isinstance(statement, ir.Assign):
        return text_of(statement.targets[0]) if statement.value is optimizer.site.node else ""
    return ""
