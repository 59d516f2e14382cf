"""Detach what is only looked at; what feeds a loss stays in torch."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.autograd.events import Backward, NumpyConversion
from autolint.autograd.graph import Tensor, Term
from autolint.fixes.edits import cutting
from autolint.fixes.edits.detaching import detach, detach_operands
from autolint.fixes.edits.postconditions import same_graphs
from autolint.fixes.edits.torch_twins import in_torch
from autolint.fixes.patched_run import Candidate, Candidates, Edits, PatchedRun
from autolint.fixes.regressions import OF_ARRAYS, is_stored_in_an_array
from autolint.fixes.text import expr
from autolint.fixes.text.expr import method_call, spelling, stored_values
from autolint.fixes.watching import Read, is_tensor
from autolint.interpreter.values.base import Val, Value
from autolint.models.conventions import is_forward
from autolint.models.opaque.names import Hint, hints
from autolint.models.tensor.values import Severed, cuts_of
from autolint.syntax import ir
from autolint.syntax.blocks import identifier
from autolint.syntax.walk import children, walk


def propose(report: Report, run: PatchedRun) -> Candidates:
    event = report.fact(NumpyConversion)
    derived = _derived(run)[event.site.node]
    feeds_a_loss = _may_feed_a_loss(event, derived, run)
    if not feeds_a_loss and (stores := _stores_of_an_array(event, run)):
        changes = expr.for_each(lambda each: expr.append(each, ".detach().cpu().numpy()"), stores)
        yield Candidate("store it as an array", changes, [same_graphs])
        return
    if not feeds_a_loss:
        yield from cutting.whole_evaluation(event.node, run)
    # An array that outlasts the step, such as a table of priorities, can keep no graph.
    if not feeds_a_loss or any(is_stored_in_an_array(each, run) for each in derived):
        for title, changes in _cuts(event, run):
            yield Candidate(title, changes, [same_graphs], safe=not feeds_a_loss, cuts=True)
    elif not _meets_an_array(derived, run):
        changes, safe = in_torch(event.site.node, run), not _may_be_a_weight(event, run)
        yield Candidate("use torch's own function", changes, [same_graphs], safe=safe, cuts=True)


def _stores_of_an_array(event: NumpyConversion, run: PatchedRun) -> list[ir.Expr]:
    """The value that a name was given, if its readers go on to call an array's methods."""
    names = {spelling(each.site.node) for each in run.holders_of(event.tensor)} - {""}
    later = run.reads_between(event.site.clock, run.machine.clock)
    users = (each.site.node.parent for each in later if is_tensor(each.value))
    arrays = [each for each in users if each and identifier(each) in OF_ARRAYS]
    taken = names & {spelling(each) for each in walk(arrays)}
    bindings = event.node.bindings if event.node else ()
    stores = [each.site.node for each in bindings if spelling(each.site.node) in taken]
    return stored_values(stores[-1]) if stores else []


def _may_be_a_weight(event: NumpyConversion, run: PatchedRun) -> bool:
    """In a term that has a graph without it, the value may be meant as a constant."""
    roots = (root for each in run.after(event.site, Backward) for root in each.roots)
    terms: Iterator[Term | Tensor] = (term for root in roots for term in root.terms or [root])
    return any(e.node and any(it.site.node is event.site.node for it in e.cuts) for e in terms)


def _cuts(event: NumpyConversion, run: PatchedRun) -> Edits:
    node = event.site.node
    given: list[ir.Node] = [*(children(node) if type(node) is ir.Binary else stored_values(node))]
    if (method := method_call(node, "numpy")) and not any(map(run.graphs_of, given)):
        while step := method_call(method.owner, "cpu", "to", "clone"):
            method = step
        given = [method.owner]
        yield "detach it first", expr.append(method.owner, ".detach()")
    for binding in event.node.bindings if event.node and event.within else ():
        if binding.whole is event.within and method_call(binding.site.node, "append"):
            stored = stored_values(binding.site.node)[0]
            yield "store the value detached", detach_operands(stored, run)
    yield "detach it first", [it for e in given if run.graphs_of(e) for it in detach(e, run)]
    for changes in cutting.on_the_way_to(event.site, given, run):
        yield "pass it detached", changes


def _may_feed_a_loss(event: NumpyConversion, derived: list[Read], run: PatchedRun) -> bool:
    # A function that has made its own update returns a record of it, and no loss.
    own = (e.site for e in run.trace.events(Backward) if e.is_written)
    is_done = any(e.activation is event.site.activation and e.clock < event.site.clock for e in own)
    entry = run.trace.entry.function
    is_model = is_forward(entry) or Hint.CRITERION in hints(identifier(entry))
    is_trained = is_model or any(each.implied for each in run.trace.events(Backward))
    roots: set[Val] = {root for each in run.trace.events(Backward) for root in each.roots}
    for read in derived:
        user = read.site.node.parent
        is_result = isinstance(user, ir.Return) and read.site.activation.function is entry
        is_root = identifier(user) == "backward" or read.value in roots
        if is_root or (is_result and not is_done and (read.tensors or is_trained)):
            return True
    return False


def _meets_an_array(derived: list[Read], run: PatchedRun) -> bool:
    """Whether arithmetic joins the result to a numpy array, as it could not join a tensor."""
    values = {read.value for read in derived}
    joins = (read.site.node for read in derived if isinstance(read.site.node, ir.Binary))
    operands = (read.value for e in joins for each in children(e) for read in run.reads_of(each))
    return any(isinstance(e, Severed) and e.is_whole and e not in values for e in operands)


@functools.lru_cache(maxsize=1)
def _derived(run: PatchedRun) -> dict[ir.Node, list[Read]]:
    """For each conversion, the reads whose values are computed from it, even by opaque code."""
    found: dict[ir.Node, list[Read]] = defaultdict(list)
    origins: dict[Val | ir.Node, set[ir.Node]] = {}
    # Another call may convert a tensor without a graph at the same place, and rightly so.
    failing = {(each.site.node, each.site.activation) for each in run.trace.events(NumpyConversion)}
    for read in run.reads:
        node, value = read.site.node, read.value
        sites = (read.site, *(cut.site for cut in cuts_of([value])))
        own = {each.node for each in sites if (each.node, each.activation) in failing}
        own = own.union(*(origins.get(each, ()) for each in (value, *_ingredients(node))))
        origins[node] = origins[value] = own if isinstance(value, Value) else set()
        for conversion in origins[node]:
            found[conversion].append(read)
    return found


def _ingredients(node: ir.Node) -> list[ir.Node]:
    """No gradient is lost in an index, a size, or the step of an environment."""
    if isinstance(node, ir.Subscript):
        return [node.owner]
    if method_call(node, "step") or identifier(node) in ("shape", "size"):
        return []
    return [each.value if isinstance(each, ir.Keyword) else each for each in children(node)]
