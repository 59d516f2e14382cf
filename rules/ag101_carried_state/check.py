from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis import places
from autolint.analysis.cuts import passes_a_network
from autolint.analysis.failures import Failure, failures
from autolint.analysis.gradient_cycle import written_backwards
from autolint.analysis.guesses import is_under_a_guess
from autolint.analysis.networks import normalises_data
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import holder, name_of, quoted, spelled
from autolint.autograd.events import Discarded
from autolint.autograd.graph import (
    ASSUMED,
    CERTAIN,
    Binding,
    Node,
    Tensor,
    ancestors,
)
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect


def check(trace: Trace) -> Iterator[Report]:
    for failure in failures(trace, "carried"):
        backward, loop = failure.backward, failure.loop
        if any(trace.unseen.may_have(Effect.CUT, each) for each in failure.bridges):
            continue
        keeper = _dropped_cut(trace, failure) or _keeper(failure, trace)
        cause = keeper or (_threaded_first(failure).site if backward.implied else backward.site)
        if keeper and _may_be_a_cache(trace, failure, keeper):
            continue
        assumption = ""
        if loop is not None and loop.repeats and loop.node is trace.entry.function:
            if trace.unseen.may_have(Effect.CUT, None, failure.error.node.site.clock):
                continue
            if keeper and _is_renewed_on_request(trace, keeper):
                continue
            assumption = "nothing cuts or resets this state between two calls"
        name = quoted(holder(keeper.node)) if keeper else name_of(_threaded_first(failure))
        if failure.error.freed_by:
            outcome = "one iteration frees that graph, and the next needs it again"
        elif (write := failure.error.write) is None or write.is_step:
            outcome = "the next iteration uses that graph again, though the weights have changed"
        else:
            outcome = "the next iteration uses that graph again, though what it saved has changed"
        kept = "keeps this iteration's graph for the next one"
        if keeper is None:
            kept = "computed in one iteration, and used again in a later one"
        advice, sketch = _repair(name, keeper, _threaded_first(failure))
        at_backward = cause is backward.site
        yield Report(
            cause,
            f"{name} carries its graph into the next backward()",
            advice,
            label=outcome if at_backward else kept,
            failure=backward.site,
            story=[
                (_threaded_first(failure).site, kept) if at_backward else (backward.site, outcome)
            ],
            torch_error=failure.torch_error,
            sure=failure.error.sure,
            assumption=assumption,
            sketch=sketch,
            evidence=(failure,),
            origin=_next_state(trace, failure, keeper) if keeper else None,
            strict=bool(assumption)
            and (
                _is_run_by_caller(trace, failure, cause)
                or normalises_data(trace, cause, failure.bridges)
            ),
        )


def acquit(trace: Trace) -> Iterator[Site]:
    """The program trains on what a `forward` stores, again and again, and so must cut it too."""
    backwards = written_backwards(trace)
    if not trace.complete or len(backwards) < 3 or any(each.errors for each in backwards):
        return
    walked = (node for node in backwards[-1].reached if node.exists >= ASSUMED)
    stores = {each.site.node: each.site for node in walked for each in node.bindings}
    for site in stores.values():
        if not places.is_variable(site) and places.forward_calls(site):
            yield site


def _next_state(trace: Trace, failure: Failure, keeper: Site) -> tuple[Site, str] | None:
    """Where the state that is kept next is computed from the old one."""
    bridge = _threaded_first(failure)
    for node in trace.tape.nodes:
        is_kept = any(each.site.node is keeper.node for each in node.bindings)
        if is_kept and node.site.clock >= failure.boundary:
            if bridge in ancestors(node.parents, bridge.serial):
                return node.site, "computes the next state from the old one, whose graph it extends"
    return None


def _is_run_by_caller(trace: Trace, failure: Failure, keeper: Site) -> bool:
    """Whether a network's input is kept in a list, or only in a mode that its caller chooses."""
    if trace.is_in_a_pass and places.writes_at_a_given_offset(keeper):
        return True
    if not (trace.is_in_a_pass and (places.is_call(keeper) or is_under_a_guess(trace, keeper))):
        return False
    backward = failure.backward
    users = (node for node in backward.reached if node.site.clock >= failure.boundary)
    entries = (node for node in users if not set(failure.bridges).isdisjoint(node.parents))
    return any(passes_a_network(backward, node) for node in entries)


def _may_be_a_cache(trace: Trace, failure: Failure, keeper: Site) -> bool:
    """Whether a layer keeps an opaque result, and only under a setting that was guessed."""
    is_opaque = failure.error.sure < CERTAIN
    return is_opaque and bool(places.forward_calls(keeper)) and is_under_a_guess(trace, keeper)


def _is_renewed_on_request(trace: Trace, keeper: Site) -> bool:
    """Whether a public method made it, once: the caller may call that too, as to draw new noise."""
    method = keeper.activation.function
    if method is None or method is trace.entry.function or method.name.startswith("_"):
        return False
    takes_nothing = len(method.parameters) == 1 and keeper.activation.receiver is not None
    return takes_nothing and trace.visits[keeper.statement] == 1


def _repair(name: str, keeper: Site | None, bridge: Node) -> tuple[str, str]:
    """The advice, and a sketch if the state is one tensor in a variable."""
    if keeper is None:
        return f"compute {name} anew in each iteration, or `.detach()` it if it must not train", ""
    value = next((each.whole for each in bridge.bindings if each.site is keeper), None)
    if isinstance(value, Tensor) and (places.is_variable(keeper) or places.is_attribute(keeper)):
        state = spelled(keeper.node)
        advice = f"after each backward, either reset {name}, or keep its value without its graph"
        return advice, f"{state} = {state}.detach()"
    return f"either reset {name} after each backward, or `.detach()` the tensors that it keeps", ""


def _dropped_cut(trace: Trace, failure: Failure) -> Site | None:
    dropped = (each for each in trace.events(Discarded) if each.op == "detach")
    return next((each.site for each in dropped if each.node in failure.bridges), None)


def _keeper(failure: Failure, trace: Trace) -> Site | None:
    """The assignment through which the old graph outlives its iteration."""
    bridge = _threaded_first(failure)
    used = min(
        (
            node.site.clock
            for node in failure.backward.reached
            if bridge in node.parents and node.site.clock >= failure.boundary
        ),
        default=failure.boundary,
    )
    # A variable that is assigned anew before the old graph is used did not carry it there.
    renewed = {
        binding.site.node
        for node in trace.tape.nodes
        for binding in node.bindings
        if failure.boundary <= binding.site.clock < used and places.is_variable(binding.site)
    }
    sites = [each.site for each in _bindings(bridge) if each.site.clock < failure.boundary]
    sites = [site for site in sites if site.node not in renewed] or sites
    on_objects = [site for site in sites if places.is_attribute(site)]
    lasting = [site for site in sites if _outlives_iteration(site, failure)]
    if on_objects or not lasting:
        return on_objects[-1] if on_objects else None
    return min(reversed(lasting), key=lambda site: site.activation.depth)


def _bindings(node: Node) -> Iterator[Binding]:
    """A part of an opaque result is also kept by an attribute that holds the whole."""
    if node.op == "part":
        yield from (each for each in _bindings(node.parents[0]) if places.is_attribute(each.site))
    yield from node.bindings


def _outlives_iteration(site: Site, failure: Failure) -> bool:
    running = (each.activation for each in failure.backward.site.stack())
    return not places.is_local_variable(site) or site.activation in running


def _threaded_first(failure: Failure) -> Node:
    """Of several bridges, one that has a name and that feeds no other."""
    named = [each for each in failure.bridges if each.bindings] or list(failure.bridges)
    behind = set(ancestors(parent for each in named for parent in each.parents))
    return next((each for each in named if each not in behind), named[0])
