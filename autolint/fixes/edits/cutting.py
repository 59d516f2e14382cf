"""Cuts a graph: where a value is stored, where it is made, or where a loss takes it up."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from autolint.autograd.events import Backward, ModuleCall, Step
from autolint.autograd.graph import LIKELY, Leaf, Node, ancestors, leaves_behind
from autolint.fixes.edits.detaching import detach
from autolint.fixes.edits.leaves import LEAF_LAST, leaf_last
from autolint.fixes.edits.postconditions import same_graphs, same_graphs_but_for, same_updates
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope
from autolint.fixes.text.expr import IMPOSSIBLE, Change, for_each, spelling
from autolint.fixes.text.imports import without_grad
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing, identifier
from autolint.syntax.walk import walk

LAYOUT = frozenset("shape size dim ndim numel device dtype".split())
# No gradient goes through these attributes.
INERT = LAYOUT | {"detach", "data", "item"}

Edge = dict[Node, list[Node]]
"""The nodes to be cut off, each with those that take it up."""


def on_the_way_to(site: Site, values: Sequence[ir.Node], run: PatchedRun) -> Iterator[list[Change]]:
    """Where a helper cannot cut what it is given, the calls that led to it can."""
    graphs = {each for node in walk(values) for each in run.graphs_of(node)}
    for call in list(site.stack())[1:] if site.node.module is run.module else ():
        given = (each for each in expr.arguments(call.node) if graphs & run.graphs_of(each))
        yield [change for each in given for change in detach(each, run)]


def at_the_source(nodes: Iterable[Node], run: PatchedRun) -> list[Change]:
    """Cut each where the outermost function first gives it a name."""
    changes: list[Change] = []
    for node in nodes:
        sites = [each.site for each in node.bindings if each.site.node.module is run.module]
        targets = [each.node for each in sorted(sites, key=lambda each: each.activation.depth)[:1]]
        values = [it for each in targets for e in enclosing(each) for it in expr.stored_values(e)]
        changes += detach(values[0], run) if values else IMPOSSIBLE
    return changes


def frontier(backward: Backward, shared: Collection[Node]) -> Edge:
    found: Edge = {}
    for node in backward.reached:
        for parent in node.parents if node not in shared else ():
            if parent in shared and parent.exists >= LIKELY and not isinstance(parent, Leaf):
                found.setdefault(parent, []).append(node)
    return found


def _entrances(edge: Edge, run: PatchedRun) -> list[ir.Node]:
    """The variables through which the users read each node, in the outermost function that does."""
    found: dict[ir.Node, None] = {}
    for old, user in ((old, user) for old, users in edge.items() for user in users):
        parts = (scope.own_parts(each.statement) for each in reversed(list(user.site.stack())))
        places = ([e for e in each if _is_entrance(e, old, run)] for each in parts)
        found |= dict.fromkeys(next(filter(None, places), ()))
    return [*found]


def _is_entrance(node: ir.Node, old: Node, run: PatchedRun) -> bool:
    holds_it = any(read.graphs == [old] for read in run.reads_of(node))
    return holds_it and bool(spelling(node)) and identifier(node.parent) not in INERT


def keep_out(backward: Backward, edge: Edge, run: PatchedRun) -> Candidate:
    """Cut the edge for this backward alone."""
    changes = for_each(lambda each: detach(each, run), _entrances(edge, run))
    title = "detach it in the loss that does not train it"
    return Candidate(title, changes, aims=[same_graphs_but_for(run.path(backward.site))])


def where_wasted(backward: Backward, edge: Edge, run: PatchedRun) -> Candidates:
    """If all that the backward sends past the edge is cleared unused, nothing is lost by a cut."""
    behind, places = set(leaves_behind(*edge)), _entrances(edge, run)
    sent = [each for each in backward.contributions if each.leaf in behind and each.sure >= LIKELY]
    # With no update in sight, the gradients are for someone else.
    is_known = any(each.erased_by for each in sent) or bool(run.trace.events(Step))
    if sent and is_known and not any(each.used for each in sent):
        cut = keep_out(backward, edge, run)
        yield replace(cut, postconditions=[same_updates])
        # A gradient penalty asks about what is computed from it.
        if not all(each.accumulates for each in run.trace.events(Backward)):
            changes = for_each(lambda each: expr.append(each, ".detach().requires_grad_()"), places)
            yield replace(cut, changes=changes, postconditions=[same_updates])


def as_constants(backward: Backward, edge: Edge, run: PatchedRun) -> Candidates:
    """Cut a value that is computed once, if it leads to nothing that trains, or is a snapshot."""
    trained = run.meant_to_train.intersection(leaves_behind(*edge))
    if edge and (not trained or _is_snapshot(backward, edge)):
        yield Candidate("detach what is computed once", at_the_source(edge, run))
        if not trained:
            yield Candidate(LEAF_LAST, [change for node in edge for change in leaf_last(node)])


def _is_snapshot(backward: Backward, edge: Edge) -> bool:
    """Whether the loss also runs the same layers afresh, as a value loss does beside an advantage.

    A term that is added as it stands, such as a penalty, is meant to train them.
    """
    old = set(ancestors(edge))
    uses = [(node, it) for node in backward.reached for it in node.parents if isinstance(it, Leaf)]
    fresh = {(node.op, leaf) for node, leaf in uses if node not in old}
    is_a_term = any(each.node in edge for root in backward.roots for each in root.terms)
    return not is_a_term and {(node.op, leaf) for node, leaf in uses} == fresh


def whole_evaluation(graph: Node | None, run: PatchedRun) -> Candidates:
    """If the graph comes from a loop that only evaluates a model, that loop needs none at all."""
    behind, trace = set(ancestors([graph])), run.trace
    calls = [each for each in trace.events(ModuleCall) if not behind.isdisjoint(each.outputs)]
    loops = {each.site.iteration.loop.node if each.site.iteration else None for each in calls}
    loop = loops.pop() if len(loops) == 1 else None
    # A generator would hand its grad mode to its caller.
    if not isinstance(loop, ir.For | ir.While) or ir.Yield in map(type, walk(loop)):
        return
    if trace.effects.of(loop) & (Effect.BACKWARD | Effect.GRADIENT):
        return
    made = (e for e in trace.tape.nodes if any(it.loop.node is loop for it in e.site.iterations()))
    if not any(each.walked_by or trace.unseen.may_yet(Effect.BACKWARD, each) for each in made):
        title = "run the loop under `torch.no_grad()`"
        yield Candidate(title, without_grad([loop]), [same_graphs], safe=True, cuts=True)
