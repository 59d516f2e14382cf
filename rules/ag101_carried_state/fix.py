"""Cut the state's history, at a point that leaves this pass's gradient as it is."""

from __future__ import annotations

import re
from collections.abc import Iterator

from autolint.analysis.failures import Failure
from autolint.analysis.rule import Report
from autolint.analysis.wording import quoted, spelled
from autolint.autograd.events import Backward, Optimizer
from autolint.autograd.graph import Binding
from autolint.fixes.edits.detaching import (
    always_tensor,
    detach,
    detach_parts,
    of_any_recurrent_layer,
    rebind_detached,
    stored_values,
)
from autolint.fixes.edits.emptying import empty_lists
from autolint.fixes.edits.expressions import (
    is_place,
    method_call,
    replace,
    scope_of,
    surround,
    text_of,
)
from autolint.fixes.edits.postconditions import keeps_training, same_leaves, same_own_graphs
from autolint.fixes.edits.reaching import is_bound_before, mentions, name_for, seen_from
from autolint.fixes.edits.records import finish_the_cut
from autolint.fixes.edits.refreshing import uncache
from autolint.fixes.edits.statements import block_of, following, outward, start_of
from autolint.fixes.patched_run import Candidate, Change, PatchedRun
from autolint.fixes.watching import Read, packed
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Val
from autolint.interpreter.values.sequences import Seq
from autolint.models.tensor.values import tracked
from autolint.syntax import ir
from autolint.syntax.blocks import flat_targets

_RECURRENT = re.compile(r"(?i)lstm|gru|rnn")
_KINDS_OF_LAYER = (r"""[.'"]LSTM(Cell)?\b""", r"""[.'"](GRU|RNN)(Cell|_TANH)?\b|getattr\(""")
_INERT = ("detach", "data", "shape", "size", "device", "dtype", "item", "is", "is not")
_CYCLE = ("step", "zero_grad", "update", "clip_grad_norm_", "clip_grad_value_", "unscale_")


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    failure = report.fact(Failure)
    yield from uncache(failure.backward, run)
    yield from finish_the_cut(failure, run)
    cause = report.cause if method_call(report.cause.node) else _carrier(failure, run)
    # A write to a part of a tensor keeps a graph without giving it a name.
    writes = [each.site for each in failure.bridges if _is_item_assignment(each.site)]
    for each in dict.fromkeys((cause or report.cause, *writes[:1])):
        yield from _for_cause(each, failure, run)


def _is_item_assignment(site: Site) -> bool:
    return isinstance(site.node, ir.Subscript) and site.node in getattr(
        site.statement, "targets", ()
    )


def _for_cause(cause: Site, failure: Failure, run: PatchedRun) -> Iterator[Candidate]:
    state = _state(cause.node, run)
    if _overwrites_a_parameter(cause.node, run):
        yield from _keep_the_parameter(cause.node, run)
        return
    bindings = [b for node in failure.bridges for b in node.bindings if b.site.node is cause.node]
    postconditions = (same_own_graphs, keeps_training)
    title = f"detach {quoted(state) if state else 'what is kept'} for the next iteration"
    tried = []
    for changes in _cuts(cause, state, bindings, failure, run):
        if changes not in tried:
            tried.append(changes)
            yield Candidate(title, "unsafe", changes, postconditions)
    kept = bindings[0].whole if bindings else None
    if isinstance(kept, Seq) and failure.loop and method_call(cause.node, "append"):
        anchor = _end_of_cycle(failure.backward.site.statement)
        changes = empty_lists(kept, failure.backward, failure.loop, anchor, run)
        postconditions = (same_leaves, keeps_training)
        yield Candidate("empty the lists after each backward", "unsafe", changes, postconditions)


def _old_reads(failure: Failure, run: PatchedRun) -> Iterator[Read]:
    """Where the failing pass reads a variable that holds the graph of an earlier one."""
    now = failure.backward.site.iteration_of(failure.loop) if failure.loop else None
    for read in run.reads:
        if now and now.started <= read.site.clock <= failure.backward.site.clock:
            if not set(read.graphs).isdisjoint(failure.bridges) and is_place(read.site.node):
                if not any(name in _INERT for name in _uses(read.site.node)):
                    yield read


def _uses(node: ir.Node) -> Iterator[str]:
    """What is done to the value at once, or to an item of it."""
    user = node.parent
    if isinstance(user, ir.Subscript) and user.owner is node:
        yield from _uses(user)
    elif isinstance(user, ir.Attribute | ir.Binary):
        yield user.name if isinstance(user, ir.Attribute) else user.op


def _carrier(failure: Failure, run: PatchedRun) -> Site | None:
    """Of the names that one graph has, as an LSTM's two states do, one that is still read."""
    for read in _old_reads(failure, run):
        name = getattr(read.site.node, "name", None)
        sites = [
            binding.site
            for node in failure.bridges
            for binding in node.bindings
            if binding.site.clock <= read.site.clock and binding.whole is read.value
            if type(binding.site.node) is type(read.site.node)
            if name and getattr(binding.site.node, "name", "") == name
        ]
        if sites:
            return max(sites, key=lambda site: site.clock)
        if read.site.node.module is run.module:
            break
    return None


def _state(node: ir.Node, run: PatchedRun) -> ir.Node | None:
    """The variable that holds the state; for a write to a part of a tensor, that tensor."""
    if isinstance(node, ir.Augment):
        node = node.target
    elif method := method_call(node):
        node = method.owner
    while isinstance(node, ir.Subscript) and always_tensor(run, node.owner):
        node = node.owner
    return node if is_place(node) else None


def _cuts(
    cause: Site, state: ir.Node | None, bindings: list[Binding], failure: Failure, run: PatchedRun
) -> Iterator[list[Change]]:
    name = text_of(state) if state else ""
    if method_call(cause.node, "detach") and state:
        yield surround(cause.statement, f"{name} = ", "")
    either = _layer_is_a_choice(failure, run)
    stored = [] if either else stored_values(cause.node)
    yield [change for each in stored for change in detach_parts(run, each, name)]
    if state is not None and not method_call(cause.node, "append", "extend", "add"):
        seen = [
            read.held for each in mentions(scope_of(state), name) for read in run.reads_of(each)
        ]
        kept = [packed(each.whole) for each in bindings if each.site.node is state] or seen
        if either:
            seen = [form for each in seen for form in of_any_recurrent_layer(each)]
            kept = [form for each in kept for form in of_any_recurrent_layer(each)]
        yield from _after_the_backward(cause, state, kept, seen, failure, run)
        first = min(mentions(scope_of(state), name), key=start_of)
        if cause.activation.function is not None and not isinstance(state, ir.Name):
            yield rebind_detached(name, seen, first.module.statement(first), before=True)
        elif either and len(mentions(cause.statement, name)) > 1:
            yield rebind_detached(name, seen, cause.statement, before=True)
    if not either:
        yield _on_the_way_in(failure, run)


def _layer_is_a_choice(failure: Failure, run: PatchedRun) -> bool:
    """Whether a setting may swap an LSTM, whose state is a pair, for a layer with one tensor."""
    layers = {each.site.node.module for each in failure.bridges if _RECURRENT.match(each.op)}
    text = "".join(each.source.text for each in layers)
    settable = bool(run.trace.path_condition.decisions) or "getattr(" in text
    return settable and all(re.search(kind, text) for kind in _KINDS_OF_LAYER)


def _after_the_backward(
    cause: Site, state: ir.Node, kept: list[Val], seen: list[Val], failure: Failure, run: PatchedRun
) -> Iterator[list[Change]]:
    """`kept` is what the cause stores, and `seen` all else that the variable has held."""
    backwards = [each.site for each in run.trace.events(Backward) if not each.implied]
    earlier = [each for each in backwards if each.node is failure.backward.site.node]
    backward = next((each for each in earlier if each.clock > cause.clock), None)
    backward = next((e for e in earlier if seen_from(cause.activation, e)), backward)
    for site in backward.stack() if backward else ():
        name = _spelled_at(site, state, cause, run)
        if not name or site.node.module is not run.module:
            continue
        stored = seen_from(site.activation, cause)
        anchors = [_end_of_cycle(site.statement)]
        if stored is not None and start_of(stored.statement) > start_of(anchors[0]):
            anchors = [stored.statement]
        loop = failure.loop.node if failure.loop else None
        last = [each for each in outward(site.statement) if each.parent is loop]
        for anchor in dict.fromkeys([*anchors, *(block_of(each)[-1] for each in last)]):
            if _needs_its_loop(state, anchor):
                continue
            sure = _always_before(cause, anchor, site)
            if sure or not isinstance(state, ir.Name) or is_bound_before(name, anchor):
                yield rebind_detached(name, kept if sure else [*kept, *seen], anchor)


def _needs_its_loop(state: ir.Node, anchor: ir.Stmt) -> bool:
    """After its loop, `states[depth]` is only the last of the states."""
    left = set(outward(state.module.statement(state))) - set(outward(anchor)[1:])
    counters = flat_targets(each.target for each in left if isinstance(each, ir.For))
    return isinstance(state, ir.Subscript) and any(mentions(state, text_of(e)) for e in counters)


def _spelled_at(site: Site, state: ir.Node, cause: Site, run: PatchedRun) -> str:
    if site.activation is cause.activation:
        return text_of(state)
    if isinstance(state, ir.Name):
        function = cause.activation.function
        is_global = function is not None and state.name in function.global_names
        return state.name if is_global and site.activation.function is None else ""
    holder = state.owner if isinstance(state, ir.Attribute) else None
    owners = {id(read.value): read.value for read in run.reads_of(holder)} if holder else {}
    name = name_for(next(iter(owners.values())), site, run) if len(owners) == 1 else ""
    return name and f"{name}.{getattr(state, 'name', '')}"


def _always_before(cause: Site, anchor: ir.Stmt, here: Site) -> bool:
    """Whether no condition lets the anchor run without the assignment."""
    around = outward(anchor)
    for site in cause.stack():
        guards = [each for each in outward(site.statement)[1:] if isinstance(each, ir.If | ir.Try)]
        for guard in guards:
            inner = outward(site.statement)[outward(site.statement).index(guard) - 1]
            if not any(each in block_of(inner) for each in around):
                return False
        if site.activation is here.activation:
            break
    return True


def _end_of_cycle(statement: ir.Stmt) -> ir.Stmt:
    for each in following(statement):
        call = each.value if isinstance(each, ir.Evaluate) else None
        if not isinstance(call, ir.Call) or getattr(call.function, "name", "") not in _CYCLE:
            break
        statement = each
    return statement


def _on_the_way_in(failure: Failure, run: PatchedRun) -> list[Change]:
    """Detach the old state where the failing pass first reads it."""
    for read in _old_reads(failure, run):
        node = read.site.node
        user = node.parent
        if node.module is run.module and not isinstance(user, ir.Subscript | ir.Attribute):
            return [] if _also_reads_new(read, failure, run) else detach(run, node)
    return []


def _also_reads_new(old: Read, failure: Failure, run: PatchedRun) -> bool:
    """Whether the same expression goes on to hand the state from step to step within the pass."""
    return any(
        each.site.clock >= old.site.clock and each in failure.backward.reached
        for read in run.reads_of(old.site.node)
        if read.site.clock <= failure.backward.site.clock
        for each in read.graphs
    )


def _overwrites_a_parameter(target: ir.Node, run: PatchedRun) -> bool:
    optimised = {leaf for each in run.trace.events(Optimizer) for leaf in each.leaves}
    return any(
        (old := tracked(binding.previous)) is not None and old.leaf in optimised
        for node in run.trace.tape.nodes
        for binding in node.bindings
        if binding.site.node is target
    )


def _keep_the_parameter(target: ir.Node, run: PatchedRun) -> Iterator[Candidate]:
    """A learned initial state is meant to start every pass, so the final state is dropped."""
    whole, statement = target.parent, target.module.statement(target)
    if not isinstance(whole, ir.Display):
        return
    later = [each for each in following(statement) if mentions(each, text_of(target))]
    if not later and not any(map(run.reads_of, mentions(scope_of(target), "_"))):
        title = f"stop overwriting the learned `{spelled(target)}`"
        yield Candidate(title, "unsafe", replace(target, "_"), [same_own_graphs])
