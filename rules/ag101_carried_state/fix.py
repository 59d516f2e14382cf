"""Cut the state's history, at a point that leaves this iteration's gradient as it is."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from autolint.analysis.failures import Failure
from autolint.analysis.gradient_cycle import written_backwards
from autolint.analysis.rule import Report
from autolint.analysis.wording import quoted
from autolint.autograd.events import Grew, Optimizer
from autolint.autograd.graph import leaves_behind
from autolint.fixes.edits import cutting, cycle, refreshing
from autolint.fixes.edits.detaching import detach, detach_operands, detached
from autolint.fixes.edits.naming import name_for, seen_from
from autolint.fixes.edits.postconditions import same_own_graphs
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import IMPOSSIBLE, Change, method_call, spelling, start_of
from autolint.fixes.titles import joined
from autolint.fixes.watching import Held, Packed, Read, is_tensor, packed
from autolint.interpreter.context import Site
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.tensor.values import tracked
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, flat_targets, identifier

_CYCLE = cycle.ON_GRADIENTS - {"grad", "backward"} | {"step", "zero_grad", "update"}
_SAMPLING = ("sample", "choice", "choices")


def propose(report: Report, run: PatchedRun) -> Candidates:
    failure = report.fact(Failure)
    yield from refreshing.uncache(failure.backward, run)
    is_call = method_call(report.cause.node) and report.cause is not failure.backward.site
    # A write to a part of a tensor keeps a graph without giving it a name.
    writes = {
        it.site.node: it.site
        for it in failure.bridges
        if it.site.node in scope.targets_in(it.site.statement)
    }
    stores = [] if is_call else _carriers(failure, run) or [*writes.values()]
    stores = stores or [report.cause]
    # A total that is itself the loss starts again; a state does so only if a cut would end the
    # training of what it starts from.
    is_loss = any(node in each.root_nodes for node in failure.bridges for each in node.walked_by)
    yield from _reset(stores[0], 0, failure, run) if is_loss else ()
    for title, changes in _cuts(stores, failure, run):
        yield Candidate(title, changes, [same_own_graphs])
    yield from _emptied(report.cause, failure, run)
    fresh = (
        it
        for node in failure.backward.reached
        if node.site.clock >= failure.boundary
        for it in node.parents
    )
    if run.meant_to_train.intersection(leaves_behind(*failure.bridges)).difference(fresh):
        yield from _reset(stores[0], None, failure, run)


def _old_reads(failure: Failure, run: PatchedRun) -> Iterator[Read]:
    """Where the failing iteration reads a variable that holds the graph of an earlier one."""
    now = failure.backward.site.iteration_of(failure.loop) if failure.loop else None
    for read in run.reads_between(now.started, failure.backward.site.clock) if now else ():
        if (
            set(read.graphs) & set(failure.bridges)
            and spelling(read.site.node)
            and not _is_inert(read.site.node)
        ):
            yield read


def _is_inert(node: ir.Node) -> bool:
    """Whether what is done to the value at once, or to an item of it, passes no gradient."""
    user = node.parent
    if isinstance(user, ir.Subscript) and user.owner is node:
        return _is_inert(user)
    return identifier(user) in cutting.INERT or (
        isinstance(user, ir.Binary) and user.op.startswith("is")
    )


def _carriers(failure: Failure, run: PatchedRun) -> list[Site]:
    """The last store to each variable through which the failing iteration gets the old graph."""
    found: dict[ir.Node, Site] = {}
    bindings = [each for node in failure.bridges for each in node.bindings]
    for read in _old_reads(failure, run):
        node = read.site.node
        sites = [
            each.site
            for each in bindings
            if each.site.clock <= read.site.clock and each.whole is read.value
            if type(each.site.node) is type(node)
            and identifier(each.site.node) == identifier(node) != ""
        ]
        if sites and (last := max(sites, key=lambda site: site.clock)).clock < failure.boundary:
            found.setdefault(last.node, last)
    return [*found.values()]


def _cuts(
    stores: list[Site], failure: Failure, run: PatchedRun
) -> Iterator[tuple[str, list[Change]]]:
    states = [_state(each.node, run) for each in stores]
    title = joined([f"detach {quoted(each)} for the next iteration" for each in states])
    if _overwrites_a_parameter(target := stores[0].node, run):
        # A learned initial state is meant to start every iteration, so the final one is dropped.
        dropped = not scope.mentions(scope.following(stores[0].statement), spelling(target))
        if dropped and isinstance(target.parent, ir.Display):
            if not any(map(run.reads_of, scope.mentions(scope.scope_of(target), "_"))):
                yield f"stop overwriting the learned {quoted(target)}", expr.replace(target, "_")
        return
    if method_call(target, "detach"):
        yield title, expr.surround(stores[0].statement, f"{spelling(states[0])} = ", "")
    yield "detach the rest of it too", _beside_other_cuts(failure, run)
    best = (
        next(_ways(*pair, failure, run), IMPOSSIBLE) for pair in zip(stores, states, strict=True)
    )
    yield title, [change for each in best for change in each]
    for state in (
        states[0],
        *(each.owner for each in states[:1] if isinstance(each, ir.Subscript)),
    ):
        for changes in _ways(stores[0], state, failure, run):
            yield f"detach {quoted(state)} for the next iteration", changes
    if not _layer_is_a_choice(failure, run):
        yield title, _on_the_way_in(failure, run)


def _state(node: ir.Node, run: PatchedRun) -> ir.Node:
    """The variable that holds the state; for a write to a part of a tensor, that tensor."""
    method = method_call(node)
    node = node.target if isinstance(node, ir.Augment) else method.owner if method else node
    while isinstance(node, ir.Subscript) and run.is_tensor(node.owner):
        node = node.owner
    return node


def _ways(store: Site, state: ir.Node, failure: Failure, run: PatchedRun) -> Iterator[list[Change]]:
    """As it is stored; or, if its own iteration's loss still needs it, once that is done."""
    name, either = spelling(state), _layer_is_a_choice(failure, run)
    given = [] if either else expr.stored_values(store.node)
    ways = [[change for each in given for change in detach_operands(each, run, name)]]
    if name and not method_call(store.node, "append", "extend", "add"):
        uses = scope.mentions(scope.scope_of(state), name)
        seen = [read.held for each in uses for read in run.reads_of(each)]
        kept = [
            packed(it.whole) for e in failure.bridges for it in e.bindings if it.site.node is state
        ]
        later = [
            _rebinding(text, [*kept, *(() if is_sure and kept else seen)], anchor, either)
            for text, anchor, is_sure in _after_the_backward(store, state, failure, run)
        ]
        ways = [*later, *ways] if _is_still_needed(store, uses, failure, run) else [*ways, *later]
        if store.activation.function and not isinstance(state, ir.Name):
            ways.append(_rebinding(name, seen, scope.outward(uses[0])[0], either, before=True))
        elif either and len(scope.mentions(store.statement, name)) > 1:
            ways.append(_rebinding(name, seen, store.statement, either, before=True))
    return (each for each in ways if each and IMPOSSIBLE[0] not in each)


def _is_still_needed(store: Site, uses: list[ir.Node], failure: Failure, run: PatchedRun) -> bool:
    """Whether a backward that was yet to come went through what is read from the variable."""
    reads = (read for each in uses for read in run.reads_of(each) if read.site.clock >= store.clock)
    return any(
        read.site.clock < each.site.clock < failure.boundary
        for read in reads
        for node in set(read.graphs) & set(failure.bridges)
        for each in node.walked_by
    )


def _rebinding(
    name: str, values: list[Held], anchor: ir.Stmt, either: bool, *, before: bool = False
) -> list[Change]:
    forms = [form for each in values for form in _of_any_layer(each)] if either else values
    cut, imports = detached(name, forms, anchor)
    return [
        *imports,
        *(stmt.insert_before if before else stmt.insert_after)(anchor, f"{name} = {cut}"),
    ]


def _layer_is_a_choice(failure: Failure, run: PatchedRun) -> bool:
    """Whether a setting may swap an LSTM, whose state is a pair, for a layer with one tensor."""
    layers = [
        e.site.node for e in failure.bridges if e.op.upper().startswith(("LSTM", "GRU", "RNN"))
    ]
    text = "".join(each.module.source.text for each in layers)
    is_named = "getattr(" in text or ("GRU" in text and bool(run.trace.path_condition.decisions))
    return is_named and "LSTM" in text


def _of_any_layer(held: Held) -> list[Held]:
    """The value, with each state in it both as a GRU has it and as an LSTM does."""
    if not isinstance(held, Packed):
        return [held, Packed("tuple", (held, held))] if is_tensor(held) else [held]
    if held.kind == "tuple" and held.items and all(map(is_tensor, held.items)):
        return [held, held.items[0]]
    return [Packed(held.kind, tuple(form for item in held.items for form in _of_any_layer(item)))]


def _after_the_backward(
    store: Site, state: ir.Node, failure: Failure, run: PatchedRun
) -> Iterator[tuple[str, ir.Stmt, bool]]:
    """The state's name, a statement to follow, and whether the store has surely run by then."""
    sites = [
        e.site for e in written_backwards(run.trace) if e.site.node is failure.backward.site.node
    ]
    within = (each for each in sites if seen_from(store.activation, each))
    backward = next(within, None) or next(
        (each for each in sites if each.clock > store.clock), None
    )
    for site in backward.stack() if backward else ():
        name, stored = _spelled_at(site, state, store, run), seen_from(site.activation, store)
        if not name or site.node.module is not run.module:
            continue
        first = _end_of_cycle(site.statement)
        first = max(first, stored.statement, key=start_of) if stored else first
        last = (
            scope.block_of(e)[-1]
            for e in scope.outward(site.node)
            if failure.loop and e.parent is failure.loop.node
        )
        for anchor in dict.fromkeys([first, *last]):
            calls = takewhile(lambda each: each is not stored, store.stack())  # noqa: B023
            pair = stored and scope.siblings(stored.node, anchor)
            left = (
                scope.outward(stored.node)[: scope.outward(stored.node).index(pair[0]) + 1]
                if stored and pair
                else []
            )
            left += [it for each in calls for it in scope.outward(each.node)]
            # After its loop, `states[depth]` is only the last of the states.
            counters = flat_targets(each.target for each in left if isinstance(each, ir.For))
            if isinstance(state, ir.Subscript) and any(
                scope.mentions(state, spelling(e)) for e in counters
            ):
                continue
            is_sure = not any(isinstance(each, ir.If | ir.Try) for each in left)
            if is_sure or not isinstance(state, ir.Name) or scope.is_bound_before(name, anchor):
                yield name, anchor, is_sure


def _spelled_at(site: Site, state: ir.Node, store: Site, run: PatchedRun) -> str:
    function = store.activation.function
    is_global = (
        function and not site.activation.function and spelling(state) in function.global_names
    )
    if site.activation is store.activation or is_global:
        return spelling(state)
    owners = (
        {read.value for read in run.reads_of(state.owner)}
        if isinstance(state, ir.Attribute)
        else set()
    )
    name = name_for(owners.pop(), site, run) if len(owners) == 1 else ""
    return name and f"{name}.{identifier(state)}"


def _end_of_cycle(backward: ir.Stmt) -> ir.Stmt:
    def belongs(each: ir.Stmt) -> bool:
        return isinstance(each, ir.Evaluate) and called_name(each.value) in _CYCLE

    return [backward, *takewhile(belongs, scope.following(backward))][-1]


def _beside_other_cuts(failure: Failure, run: PatchedRun) -> list[Change]:
    """Where a record is rebuilt with some fields detached, the others were forgotten."""
    changes: list[Change] = []
    for read in run.reads_between(failure.error.node.site.clock, failure.backward.site.clock):
        call, record, fields = read.site.node, read.value, expr.arguments(read.site.node)
        if isinstance(record, Instance | Seq | Map) and any(
            method_call(e, "detach") for e in fields
        ):
            old = (each for each in fields if not run.graphs_of(each).isdisjoint(failure.bridges))
            changes += [change for each in old for change in detach(each, run)]
            if (
                isinstance(record, Instance)
                and isinstance(call, ir.Call)
                and called_name(call) == "replace"
            ):
                for name, value in record.attrs.items():
                    if (
                        (it := tracked(value))
                        and it.node in failure.bridges
                        and not expr.keyword(call, name)
                    ):
                        changes += expr.add_argument(
                            call, f"{name}={expr.operand(fields[0])}.{name}.detach()"
                        )
    return changes


def _on_the_way_in(failure: Failure, run: PatchedRun) -> list[Change]:
    """Detach the old state where the failing iteration first reads it."""
    for node in (read.site.node for read in _old_reads(failure, run)):
        if node.module is run.module and not isinstance(node.parent, ir.Subscript | ir.Attribute):
            return detach(node, run)
    return []


def _overwrites_a_parameter(target: ir.Node, run: PatchedRun) -> bool:
    olds = [
        it.leaf for each in run.bindings_at(target) if (it := tracked(each.previous)) and it.leaf
    ]
    return any(leaf in each.leaves for leaf in olds for each in run.trace.events(Optimizer))


def _reset(store: Site, start: int | None, failure: Failure, run: PatchedRun) -> Candidates:
    """If that is what the variable first held."""
    bindings = (it for node in run.trace.tape.nodes for it in node.bindings)
    first = next(
        (it for it in bindings if spelling(it.site.node) == spelling(store.node) != ""), None
    )
    for name, anchor, _ in _after_the_backward(store, store.node, failure, run):
        if first and first.previous == start:
            yield Candidate(
                f"reset `{name}` after each backward",
                stmt.insert_after(anchor, f"{name} = {start}"),
            )


def _emptied(store: Site, failure: Failure, run: PatchedRun) -> Candidates:
    """Empty the lists that gather one loss's ingredients, and those that are filled in step."""
    backward, loop = failure.backward, failure.loop
    now = loop and backward.site.iteration_of(loop)
    piled = [
        each
        for each in run.trace.events(Grew)
        if each.site.node is store.node and each.site.clock < backward.site.clock
    ]
    if not (loop and now and piled) or not all(each.node in backward.reached for each in piled):
        return
    uses: dict[Seq, list[tuple[str, bool]]] = {}
    for read in run.reads:
        value, site, user = read.value, read.site, read.site.node.parent
        if (
            isinstance(value, Seq)
            and value.kind == "list"
            and value.born < loop.started < site.clock
        ):
            iteration = site.iteration_of(loop)
            if iteration is None or iteration is now:
                is_early = iteration is now and site.clock <= backward.site.clock
                uses.setdefault(value, []).append((called_name(user) or identifier(user), is_early))
    lists = [each for each, own in uses.items() if ("append", True) in own and not each.shrinks]
    lists = [each for each in lists if any(how != "append" and early for how, early in uses[each])]
    # A replay memory is sampled, and a history is shown afterwards.
    if all(
        how == "append" or (early and how not in _SAMPLING)
        for each in lists
        for how, early in uses[each]
    ):
        names = [name_for(each, backward.site, run) for each in lists]
        if piled[0].container in lists and all(names):
            anchor = _end_of_cycle(backward.site.statement)
            changes = [it for name in names for it in stmt.insert_after(anchor, f"{name}.clear()")]
            yield Candidate("empty the lists after each backward", changes)
