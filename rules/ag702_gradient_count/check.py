from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.cuts import is_detached_at_once
from autolint.analysis.guesses import has_guessed_within
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.autograd.function_events import FunctionApplied
from autolint.autograd.graph import ASSUMED, LIKELY
from autolint.diagnostics.torch_errors import GRADIENT_COUNT, GRADIENT_FOR_OPTION

_ONE_EACH = "return one value for each argument of `apply`, in order"


def check(trace: Trace) -> Iterator[Report]:
    for call in trace.events(FunctionApplied):
        if is_detached_at_once(call.site):
            continue
        if _is_differentiable(call) and (mismatch := _mismatch(trace, call)):
            yield _report(call, *mismatch)


def _is_differentiable(call: FunctionApplied) -> bool:
    """A function that finds indices has a `backward` of `None`s, which never runs."""
    gradients = call.gradients
    if gradients.open or not gradients.has_return or set(gradients.slots) - {"none"}:
        return True
    return call.has_float_result and any(not each.implied for each in call.node.walked_by)


def _counted(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"


def _mismatch(trace: Trace, call: FunctionApplied) -> tuple[str, str, str] | None:
    """What the `backward` does wrong, the repair, and torch's error."""
    given, returned = call.arguments, call.gradients.slots
    arguments = _counted(len(given), "argument")
    if not call.gradients.has_return:
        return "returns nothing", _ONE_EACH, GRADIENT_COUNT if len(given) > 1 else ""
    if call.gradients.open:
        options = given[len(returned) : len(call.parameters)]
        if not (returned and options) or set(options) != {"plain"}:
            return None
        problem = f"returns {_counted(len(returned), 'value')} before its starred gradients"
        fixed = _counted(len(call.parameters), "fixed argument")
        return f"{problem}, for {fixed}", "add a `None` for each fixed argument", GRADIENT_COUNT
    # A harness passes only the arguments that it must, and so may a call that is never trained.
    is_trained = not call.implied and bool(call.node.walked_by)
    is_too_many = is_trained and "tensor" in returned[len(given) :]
    if len(returned) < len(given) or is_too_many:
        advice = f"{_ONE_EACH}, with `None` for those that need no gradient"
        return f"returns {_counted(len(returned), 'value')} for {arguments}", advice, GRADIENT_COUNT
    # The gradients of starred arguments come from a loop, whose slots are only guessed.
    for name, *pair in zip(call.parameters, given, returned, strict=False):
        is_left_out = pair[0] == "none" and (
            not call.node.walked_by or has_guessed_within(trace, call.gradients.site)
        )
        if pair in (["plain", "tensor"], ["none", "tensor"]) and not (call.implied or is_left_out):
            problem = f"returns a gradient for `{name}`, which is not a tensor"
            return problem, "return `None` in its place", GRADIENT_FOR_OPTION
    return None


def _report(call: FunctionApplied, problem: str, advice: str, error: str) -> Report:
    backward = next(iter(call.node.walked_by), None)
    sure = backward.reached[call.node] if backward else 0
    takes = "`forward` takes" if call.implied else "`apply` is given"
    count = len(call.parameters if call.implied else call.arguments)
    story = [(call.site, f"{takes} {_counted(count, 'argument')}")]
    if backward and not backward.implied:
        story.append((backward.site, "this runs that `backward`"))
    return Report(
        call.gradients.site,
        f"the `backward` of `{call.name}` {problem}",
        advice,
        label="torch pairs what this returns with the arguments of `apply`",
        failure=backward.site if backward and not backward.implied else call.site,
        story=story,
        torch_error=error,
        sure=max(sure, ASSUMED),
        assumption="" if sure >= LIKELY else f"a result of `{call.name}` is differentiated",
        evidence=(call,),
    )
