from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.formulas import tensors_given
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import quoted
from autolint.autograd.events import Applied, Backward, NumpyConversion
from autolint.autograd.function_events import FunctionBypassed
from autolint.autograd.graph import LIKELY
from autolint.diagnostics.torch_errors import LEGACY_FUNCTION, NO_GRAPH, NUMPY
from autolint.interpreter.context import Site


def check(trace: Trace) -> Iterator[Report]:
    seen = set()
    for call in trace.events(FunctionBypassed):
        if call.site.node in seen:
            continue
        if report := _instance_called(call) if call.how == "instance" else _direct(trace, call):
            seen.add(call.site.node)
            yield report


def _instance_called(call: FunctionBypassed) -> Report:
    name = quoted(call.definition.node)
    advice = "call `apply` on the class"
    if call.legacy:
        advice = f"make `forward` and `backward` static, pass them any options, and {advice}"
    return Report(
        call.site,
        f"an instance of the autograd function {name} is called, which torch refuses",
        advice,
        label="only `apply` runs an autograd function",
        failure=call.site,
        story=[(call.definition, "the function is defined here")],
        torch_error=LEGACY_FUNCTION,
        evidence=(call,),
    )


def _is_within(site: Site, call: FunctionBypassed) -> bool:
    return site.clock > call.site.clock and any(
        each.node is call.site.node and each.activation is call.site.activation
        for each in site.stack()
    )


def _direct(trace: Trace, call: FunctionBypassed) -> Report | None:
    """Only a result that is differentiated misses the function's `backward`."""
    if call.sure < LIKELY:
        return None
    for conversion in trace.events(NumpyConversion):
        if _is_within(conversion.site, call):
            return _report(call, conversion.site, "so this gets a tensor with a graph", NUMPY)
    results = set(call.results)
    later = (each for each in trace.events(Applied) if each.site.clock > call.site.clock)
    users = {each.node for each in later if not results.isdisjoint(tensors_given(each))}
    users |= {each.node for each in results}
    for backward in trace.events(Backward):
        sites = [cut.site for root in backward.roots for cut in root.cuts]
        sites += [node.site for node in backward.fed]
        is_passed_on = backward.site.clock > call.site.clock and not backward.fed.isdisjoint(users)
        if is_passed_on or any(_is_within(site, call) for site in sites):
            error = NO_GRAPH if backward.rootless and not backward.implied else ""
            return _report(call, backward.site, "this differentiates the ops inside instead", error)
    return None


def _report(call: FunctionBypassed, failure: Site, note: str, error: str) -> Report:
    return Report(
        call.site,
        f"the `forward` of {quoted(call.definition.node)} is called directly, "
        "so its `backward` never runs",
        "call `apply` on the class, without the `ctx` argument",
        label="this runs as a plain function",
        failure=failure,
        story=[(failure, note)],
        torch_error=error,
        sure=call.sure,
        evidence=(call,),
    )
