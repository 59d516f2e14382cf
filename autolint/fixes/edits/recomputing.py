"""Runs a forward computation again, just before the backward that needs it fresh."""

from __future__ import annotations

from collections.abc import Iterator
from textwrap import shorten

from autolint.autograd.events import Backward
from autolint.fixes.edits.detaching import has_graph
from autolint.fixes.edits.expressions import enclosing, is_place, scope_of, text_of
from autolint.fixes.edits.reaching import mentions, uses_of
from autolint.fixes.edits.statements import following, insert_before, remove, start_of
from autolint.fixes.patched_run import Candidate, PatchedRun
from autolint.interpreter.context import Site
from autolint.syntax import ir
from autolint.syntax.blocks import flat_targets
from autolint.syntax.walk import walk

_LONGEST_QUOTE = 60


def recompute(backward: Backward, run: PatchedRun) -> Iterator[Candidate]:
    """Only if one assignment has made all of the stale graph."""
    stale = {error.node for error in backward.errors}
    first = min(stale, key=lambda node: node.serial, default=None)
    for site in first.site.stack() if first else ():
        statement = site.statement
        if not isinstance(statement, ir.Assign) or len(statement.targets) > 1:
            continue
        target, value = statement.targets[0], statement.value
        parts = list(flat_targets([target]))
        names = [each.name for each in parts if isinstance(each, ir.Name)]
        if len(names) < len(parts) or value is None or "\n" in text_of(statement):
            continue
        is_separate = len(names) > 1 and isinstance(value, ir.Display)
        if is_separate or any(mentions(value, name) for name in names):
            continue
        if not all(_made_by(site, each.site) for each in stale) or _draws_data(site, run):
            continue
        use = _first_use(site, names, backward, run)
        if use is None or not _means_the_same(statement, use):
            continue
        others = [
            each
            for name in names
            for each in uses_of(name, statement)
            if each not in parts and not _comes_after(each, use)
            if use not in following(statement) or start_of(each) < start_of(use)
        ]
        # What comes along without a graph, as a sample does, may not come out the same twice.
        if len(names) > 1 and any(run.reads_of(e) and not has_graph(run, e) for e in others):
            continue
        changes = [
            *insert_before(use, text_of(statement)),
            *([] if others else remove([statement])),
        ]
        name, place = f"`{', '.join(names)}`", f"just before {_heading(use)}"
        title = f"compute {name} again {place}" if others else f"move {name} to {place}"
        yield Candidate(title, "unsafe", changes)


def _heading(statement: ir.Stmt) -> str:
    """How it begins; a line number would not outlast the other edits of a fix."""
    line = text_of(statement).partition("\n")[0]
    return f"`{shorten(line, _LONGEST_QUOTE, placeholder=' ...')}`"


def _made_by(assignment: Site, site: Site) -> bool:
    return any(
        each.statement is assignment.statement and each.activation is assignment.activation
        for each in site.stack()
    )


def _draws_data(assignment: Site, run: PatchedRun) -> bool:
    """Run again, it would get another batch, or find none left."""
    return any(
        text_of(read.site.node.function) == "next" and _made_by(assignment, read.site)
        for read in run.reads
        if isinstance(read.site.node, ir.Call)
    )


def _first_use(made: Site, names: list[str], backward: Backward, run: PatchedRun) -> ir.Stmt | None:
    """The statement by which the failing backward takes a variable up, after it went stale."""
    spoilers = (
        error.write.site if error.write else error.freed_by and error.freed_by.site
        for error in backward.errors
    )
    since = max(each.clock for each in spoilers if each)
    uses = (
        read.site.node
        for read in run.reads
        if since <= read.site.clock <= backward.site.clock
        if isinstance(read.site.node, ir.Name) and read.site.node.name in names
        if any(node in backward.reached for node in read.graphs)
    )
    own = {each for name in names for each in uses_of(name, made.statement)}
    use = next((each for each in uses if each in own), None)
    return use.module.statement(use) if use else None


def _means_the_same(old: ir.Stmt, new: ir.Stmt) -> bool:
    """Whether it stays in its `with` blocks, and none of its variables is assigned or hidden."""
    if not {each for each in enclosing(old) if isinstance(each, ir.With)} <= set(enclosing(new)):
        return False
    places = {text_of(each) for each in walk(old) if is_place(each)}
    loops = [each for each in enclosing(new) if isinstance(each, ir.For | ir.While | ir.Function)]
    inner = [each for each in loops if start_of(each) > start_of(old)]
    end = max(old.module.offsets(each)[1] for each in (new, *inner))
    for node in walk(scope_of(old)):
        if start_of(old) < start_of(node) < end:
            if isinstance(node, ir.Parameter) and node.name in places:
                return False
            targets = getattr(node, "targets", None) or [getattr(node, "target", None)]
            if any(text_of(part) in places for part in flat_targets(filter(None, targets))):
                return False
    return True


def _comes_after(node: ir.Node, statement: ir.Stmt) -> bool:
    """Whether it is in the statement, or later in the same block."""
    later = (statement, *following(statement))
    return any(each in later for each in enclosing(node))
