from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis import places
from autolint.analysis.failures import failures
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import callee
from autolint.autograd.events import Step
from autolint.interpreter.context import Site

_AGAIN = "run that forward pass again after the update"
_DETACH = "detach its result if the later loss must train nothing through it"


def check(trace: Trace) -> Iterator[Report]:
    seen = set()
    for failure in failures(trace, "step"):
        error, backward = failure.error, failure.backward
        if error.write is None or backward.site.node in seen:
            continue
        seen.add(backward.site.node)
        step = error.write.site
        outcome = "finds them changed" if failure.torch_error else "silently uses the new values"
        saves = "this forward pass saves the weights for its backward"
        ending = (backward.site, f"this backward {outcome}")
        # A step that is moved behind another optimizer's backward applies that loss too.
        several = len({each.optimizer for each in trace.events(Step)}) > 1
        ways = [_AGAIN, _DETACH] if several else ["update after that backward", _AGAIN, _DETACH]
        yield Report(
            step,
            f"{callee(step)} changes weights between a forward pass and its backward",
            f"either {', or '.join(ways)}",
            label="updates the weights in place",
            failure=backward.site,
            story=[(error.node.site, saves), ending],
            told=[(_forward_call(error.node.site, backward.site), saves), ending],
            torch_error=failure.torch_error,
            sure=error.sure,
            assumption=failure.assumption,
            evidence=(failure,),
        )


def _forward_call(site: Site, backward: Site) -> Site:
    """The call of the whole network, and not the layer inside it that saved a weight."""
    running = {each.activation for each in backward.stack()}
    finished = {each.activation.caller for each in site.stack() if each.activation not in running}
    calls = [each for each in places.forward_calls(site) if each in finished]
    return next(filter(places.is_call, reversed(calls)), site)
