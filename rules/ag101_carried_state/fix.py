"""Cut the state's history, at a point that leaves this iteration's gradient as it is."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.failures import Failure
from autolint.analysis.rule import Report
from autolint.analysis.wording import callee, quoted
from autolint.autograd.events import Grew, Optimizer
from autolint.autograd.graph import leaves_behind
from autolint.fixes.edits import carrying, copying, refreshing
from autolint.fixes.edits.carrying import Spot, after_the_backward, carriers, end_of_cycle
from autolint.fixes.edits.detaching import detach, detach_operands, detached
from autolint.fixes.edits.naming import common_block, name_for
from autolint.fixes.edits.postconditions import same_own_graphs
from autolint.fixes.patched_run import Candidate, Candidates, Edits, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import IMPOSSIBLE, Change, arguments, for_each, method_call, spelling
from autolint.fixes.text.imports import without_grad
from autolint.fixes.titles import joined
from autolint.fixes.watching import Held, Packed, Read, is_tensor, packed
from autolint.interpreter.context import Site
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.tensor.values import tracked
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, following, identifier

_SAMPLING = ("sample", "choice", "choices")


def propose(report: Report, run: PatchedRun) -> Candidates:
    failure = report.fact(Failure)
    backward, bridges = failure.backward, failure.bridges
    is_call = method_call(report.cause.node) and report.cause is not backward.site
    stores = (not is_call and carriers(failure, run)) or [report.cause]
    yield from refreshing.uncache(backward, run)
    # A total that is itself the loss starts again.
    if any(node in each.root_nodes for node in bridges for each in node.walked_by):
        yield from _reset(stores[0], 0, failure, run)
    yield from _restarted(stores[0], failure, run)
    target = stores[0].node
    olds = {it.leaf for each in run.bindings_at(target) if (it := tracked(each.previous))}
    if any(olds.intersection(each.leaves) for each in run.trace.events(Optimizer)):
        title = f"stop overwriting the learned {quoted(target)}"
        yield Candidate(title, _dropped(target, run), [same_own_graphs])
        yield Candidate(f"constrain {quoted(target)} in place", _constrained(target))
    else:
        yield from (Candidate(*each, [same_own_graphs]) for each in _cuts(stores, failure, run))
    yield from _emptied(report.cause, failure, run)
    # So does a state, if a cut would end the training of what it starts from.
    new = (each for each in backward.reached if each.site.clock >= failure.boundary)
    behind = run.meant_to_train.intersection(leaves_behind(*bridges))
    if behind.difference(*(each.parents for each in new)):
        yield from _reset(stores[0], None, failure, run)


def _cuts(stores: list[Site], failure: Failure, run: PatchedRun) -> Edits:
    target, states = stores[0].node, [_state(each.node, run) for each in stores]
    title = joined([_title(*each) for each in zip(stores, states, strict=True)])
    if method_call(target, "detach"):
        yield title, expr.surround(stores[0].statement, f"{spelling(states[0])} = ", "")
    yield "detach the rest of it too", _beside_other_cuts(failure, run)
    ways = (_ways(*each, failure, run) for each in zip(stores, states, strict=True))
    yield title, for_each(lambda each: next(each, IMPOSSIBLE), ways)
    containers = (each.owner for each in states[:1] if isinstance(each, ir.Subscript))
    for state in (states[0], *containers):
        for changes in _ways(stores[0], state, failure, run):
            yield _title(stores[0], state), changes
    yield from carrying.fields_of_a_record(failure, run)
    for read in [] if _layer_is_a_choice(failure, run) else carrying.ways_in(failure, run)[:1]:
        yield f"detach {quoted(read)} where the next iteration takes it up", detach(read, run)


def _title(store: Site, state: ir.Node) -> str:
    """A call such as `register_buffer` or `append` stores a value, and is not the state itself."""
    if expr.arguments(store.node):
        return f"detach what {callee(store)} is given"
    return f"detach {quoted(state)} for the next iteration"


def _state(node: ir.Node, run: PatchedRun) -> ir.Node:
    """The variable that holds the state; for a write to a part of a tensor, that tensor."""
    method = method_call(node)
    node = node.target if isinstance(node, ir.Augment) else method.owner if method else node
    while isinstance(node, ir.Subscript) and run.is_tensor(node.owner):
        node = node.owner
    return node


def _dropped(target: ir.Node, run: PatchedRun) -> list[Change]:
    """A learned initial state is meant to start every iteration, so the final one is dropped."""
    is_read = scope.mentions(following(scope.outward(target)[0]), spelling(target))
    is_free = not any(map(run.reads_of, scope.mentions(scope.scope_of(target), "_")))
    is_a_part = type(target.parent) is ir.Display
    return expr.replace(target, "_") if is_a_part and is_free and not is_read else []


def _constrained(target: ir.Node) -> list[Change]:
    """After `x = x.clamp(0, 1)`, the optimizer still holds the old `x`."""
    store, values = scope.outward(target)[0], expr.stored_values(target)
    if target.parent is not store or {*map(called_name, values)} - copying.CONSTRAINING:
        return []
    lines = (f"{spelling(target)}.copy_({expr.text_of(each)})" for each in values)
    return [*without_grad([store]), *for_each(lambda each: expr.replace(store, each), lines)]


def _ways(store: Site, state: ir.Node, failure: Failure, run: PatchedRun) -> Iterator[list[Change]]:
    """As it is stored; or, if its own iteration's loss still needs it, once that is done."""
    name, either = spelling(state), _layer_is_a_choice(failure, run)

    def rebound(spot: Spot, values: list[Held], *, before: bool = False) -> list[Change]:
        forms = [form for each in values for form in _of_any_layer(each)] if either else values
        cut, imports = detached(spot.name, forms, spot.anchor)
        line = f"{spot.name} = {cut}"
        return [*imports, *(stmt.insert_before(spot.anchor, line) if before else spot.assign(cut))]

    given = [] if either else expr.stored_values(store.node)
    ways = [for_each(lambda each: detach_operands(each, run, name), given)]
    if name and not method_call(store.node, "append", "extend", "add"):
        uses = scope.mentions(scope.scope_of(state), name)
        reads = [read for each in uses for read in run.reads_of(each)]
        seen = [each.held for each in reads]
        kept = [packed(e.whole) for e in run.bindings_at(state) if e.site.clock == store.clock]
        later = [
            rebound(spot, _held_at(spot, store, kept, seen))
            for spot in after_the_backward(store, state, failure, run)
        ]
        ways = later + ways if _is_still_needed(store, reads, failure) else ways + later
        is_kept = store.activation.function and not isinstance(state, ir.Name)
        takers = [scope.outward(uses[0])[0]] if is_kept else []
        if (is_kept or either) and scope.mentions(store.statement, name)[1:]:
            takers.append(store.statement)
        ways += [rebound(Spot(name, each, False), seen, before=True) for each in takers]
    return (each for each in ways if each and IMPOSSIBLE[0] not in each)


def _held_at(spot: Spot, store: Site, stored: list[Held], seen: list[Held]) -> list[Held]:
    """What was just stored, unless the store may be skipped, or the state be reset after it."""
    since, until = expr.end_of(store.statement), expr.end_of(spot.anchor)
    uses = scope.mentions(scope.scope_of(spot.anchor), spot.name)
    values = (it for e in uses if since < expr.start_of(e) < until for it in expr.stored_values(e))
    resets: list[Held] = [
        None if each.value is None else 0 for each in values if isinstance(each, ir.Const)
    ]
    return resets + (stored if spot.is_set and stored and not spot.headers else stored + seen)


def _is_still_needed(store: Site, reads: list[Read], failure: Failure) -> bool:
    """Whether a backward that was yet to come went through what is read from the variable."""
    return any(
        store.clock <= read.site.clock < each.site.clock < failure.boundary
        for read in reads
        for node in set(read.graphs) & set(failure.bridges)
        for each in node.walked_by
    )


def _layer_is_a_choice(failure: Failure, run: PatchedRun) -> bool:
    """Whether a setting may swap an LSTM, whose state is a pair, for a layer with one tensor."""
    layers = (e for e in failure.bridges if e.op.upper().startswith(("LSTM", "GRU", "RNN")))
    text = "".join({each.site.node.module.source.text for each in layers})
    is_named = "getattr(" in text or ("GRU" in text and bool(run.trace.path_condition.decisions))
    return is_named and "LSTM" in text


def _of_any_layer(held: Held) -> list[Held]:
    """The value, with each state in it both as a GRU has it and as an LSTM does."""
    if not isinstance(held, Packed):
        return [held, Packed("tuple", (held, held))] if is_tensor(held) else [held]
    if held.kind == "tuple" and held.items and all(map(is_tensor, held.items)):
        return [held, held.items[0]]
    return [Packed(held.kind, tuple(form for item in held.items for form in _of_any_layer(item)))]


def _beside_other_cuts(failure: Failure, run: PatchedRun) -> list[Change]:
    """Where a record is rebuilt with some fields detached, the others were forgotten."""
    changes: list[Change] = []
    for read in run.reads_between(failure.error.node.site.clock, failure.backward.site.clock):
        call, record, fields = read.site.node, read.value, arguments(read.site.node)
        if not isinstance(record, Instance | Seq | Map) or "detach" not in map(called_name, fields):
            continue
        old = (each for each in fields if not run.graphs_of(each).isdisjoint(failure.bridges))
        changes += for_each(lambda each: detach(each, run), old)
        copied = record.attrs if type(record) is Instance and called_name(call) == "replace" else {}
        for name, value in copied.items():
            is_old = (tensor := tracked(value)) and tensor.node in failure.bridges
            if is_old and isinstance(call, ir.Call) and not expr.keyword(call, name):
                cut = f"{expr.operand(fields[0])}.{name}.detach()"
                changes += expr.set_keyword(call, name, cut)
    return changes


def _reset(store: Site, start: int | None, failure: Failure, run: PatchedRun) -> Candidates:
    """If that is what the variable first held."""
    stores = scope.mentions(scope.scope_of(store.node), spelling(store.node))
    bindings = [each for target in stores for each in run.bindings_at(target)]
    if bindings and min(bindings, key=lambda each: each.site.clock).previous == start:
        for spot in after_the_backward(store, store.node, failure, run):
            yield Candidate(f"reset `{spot.name}` after each backward", spot.assign(str(start)))


def _restarted(store: Site, failure: Failure, run: PatchedRun) -> Candidates:
    """A sum that an inner loop gathers for each loss, such as a penalty, starts with that loop."""
    total, pair = store.statement, common_block(store, failure.backward.site)
    if not (pair and isinstance(total, ir.Augment) and total.op == "add"):
        return
    loop, first = pair[0], scope.uses_of(spelling(total.target), total)[:1]
    is_one = all(it.scalar for each in run.reads_of(total.value) for it in each.tensors)
    starts = [it for each in first for it in expr.stored_values(each) if expr.is_zero(it)]
    if is_one and starts and isinstance(loop, ir.For) and loop is total.parent:
        changes = stmt.insert_before(loop, f"{spelling(total.target)} = {expr.text_of(starts[0])}")
        yield Candidate(f"start {quoted(total.target)} afresh for each loss", changes)


def _emptied(store: Site, failure: Failure, run: PatchedRun) -> Candidates:
    """Empty the lists that gather one loss's ingredients, and those that are filled in step."""
    site, loop = failure.backward.site, failure.loop
    now = loop and site.iteration_of(loop)
    piled = [e for e in run.events_at(store.node, Grew) if e.site.clock < site.clock]
    if not (loop and now and piled) or not all(e.node in failure.backward.reached for e in piled):
        return
    early, lists = run.reads_between(now.started, site.clock), dict[Seq, list[Read]]()
    for value in dict.fromkeys(each.value for each in early if _use(each) == "append"):
        uses = (each for each in run.holders_of(value) if _use(each) != "append")
        reads = (each for each in uses if each.site.clock > loop.started)
        if isinstance(value, Seq) and value.born < loop.started and not value.shrinks:
            own = [each for each in reads if each.site.iteration_of(loop) in (now, None)]
            lists |= {value: own} if any(each in early for each in own) else {}
    # A replay memory is sampled, and a history is shown afterwards.
    is_done = all(e in early and _use(e) not in _SAMPLING for own in lists.values() for e in own)
    names = [name_for(each, site, run) for each in lists]
    starts = (run.holders_of(each)[0].held for each in lists)
    start_empty = not any(isinstance(each, Packed) and each.items for each in starts)
    if is_done and start_empty and piled[0].container in lists and all(names):
        lines = "\n".join(f"{name}.clear()" for name in names)
        changes = stmt.insert_after(end_of_cycle(site.statement), lines)
        yield Candidate("empty the lists after each backward", changes)


def _use(read: Read) -> str:
    """The method that is called on the list, or the function that it is given to."""
    return called_name(read.site.node.parent) or identifier(read.site.node.parent)
