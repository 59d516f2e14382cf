from __future__ import annotations

import re
from collections.abc import Iterator

from autolint.analysis.failures import Failure, failures
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import holder, name_of, quoted
from autolint.autograd.events import Discarded
from autolint.autograd.graph import ASSUMED, Node, Tensor, ancestors
from autolint.interpreter.context import Site
from autolint.syntax import ir

_RESETS = re.compile(r"(?i)reset|detach|clear|repackage|init_?(hid|state)|zero_?state")

# By custom, a model cuts what it returns under these names.
_CUT_INSIDE = re.compile(r"(?i)mem|past|cache|stat(s|istic)|metric|log|info")


def check(trace: Trace) -> Iterator[Report]:
    for failure in failures(trace, "carried"):
        backward, loop = failure.backward, failure.loop
        keeper = _dropped_cut(trace, failure) or _keeper(failure, trace)
        cause = keeper or (_threaded_first(failure).site if backward.implied else backward.site)
        assumption = ""
        if loop is not None and loop.repeats and loop.node is trace.entry.function:
            if _may_be_reset_by_caller(trace):
                continue
            assumption = "nothing cuts or resets this state between two calls"
        name = quoted(holder(keeper.node)) if keeper else name_of(_threaded_first(failure))
        if failure.error.sure < ASSUMED and _CUT_INSIDE.search(" ".join(_names(failure))):
            continue
        if failure.error.freed_by:
            outcome = "one iteration frees that graph, and the next needs it again"
        else:
            outcome = "the next iteration uses that graph again, though the weights have changed"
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
            evidence=failure,
        )


def _repair(name: str, keeper: Site | None, bridge: Node) -> tuple[str, str]:
    """The advice, and a sketch if the state is one tensor in a variable."""
    if keeper is None:
        return f"compute {name} anew in each iteration, or `.detach()` it if it must not train", ""
    value = next((each.whole for each in bridge.bindings if each.site is keeper), None)
    if isinstance(value, Tensor) and isinstance(keeper.node, ir.Name | ir.Attribute):
        state = keeper.node.module.text(keeper.node)
        advice = f"after each backward, either reset {name}, or keep its value without its graph"
        return advice, f"{state} = {state}.detach()"
    return f"either reset {name} after each backward, or `.detach()` the tensors that it keeps", ""


def _may_be_reset_by_caller(trace: Trace) -> bool:
    cls = trace.entry.cls
    if cls is None or not trace.entry.is_forward:
        return False
    methods = (each.value.name for each in cls.body if isinstance(each, ir.Define))
    return any(_RESETS.search(name) and "param" not in name for name in methods)


def _dropped_cut(trace: Trace, failure: Failure) -> Site | None:
    dropped = (each for each in trace.events(Discarded) if each.op == "detach")
    return next((each.site for each in dropped if each.node in failure.bridges), None)


def _keeper(failure: Failure, trace: Trace) -> Site | None:
    """The assignment through which the old graph outlives its pass."""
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
        if failure.boundary <= binding.site.clock < used and isinstance(binding.site.node, ir.Name)
    }
    sites = [each.site for each in bridge.bindings if each.site.clock < failure.boundary]
    sites = [site for site in sites if site.node not in renewed] or sites
    on_objects = [site for site in sites if isinstance(site.node, ir.Attribute)]
    lasting = [site for site in sites if _outlives_iteration(site, failure)]
    if on_objects or not lasting:
        return on_objects[-1] if on_objects else None
    return min(reversed(lasting), key=lambda site: site.activation.depth)


def _outlives_iteration(site: Site, failure: Failure) -> bool:
    function = site.activation.function
    if function is None or not isinstance(site.node, ir.Name):
        return True
    running = (each.activation for each in failure.backward.site.stack())
    return site.node.name not in function.local_names or site.activation in running


def _threaded_first(failure: Failure) -> Node:
    """Of several bridges, one that has a name and that feeds no other."""
    named = [each for each in failure.bridges if each.bindings] or list(failure.bridges)
    behind = set(ancestors(parent for each in named for parent in each.parents))
    return next((each for each in named if each not in behind), named[0])


def _names(failure: Failure) -> Iterator[str]:
    for bridge in failure.bridges:
        yield from (quoted(binding.site.node) for binding in bridge.bindings)
