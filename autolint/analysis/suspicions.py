"""Asks the rules about one execution, and notes what their reports assume."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator

from autolint.analysis.branches import is_named_for_inference, is_without_labels
from autolint.analysis.guesses import (
    calls_an_unbound_variable,
    is_for_a_guessed_type,
    took_a_function_for_a_network,
    updates_an_unbound_variable,
)
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.autograd.graph import ASSUMED, CERTAIN
from autolint.config.catalogue import all_rules

Check = Callable[[Trace], Iterator[Report]]


@functools.cache
def _check_of(code: str) -> Check | None:
    rule = all_rules()[code]
    module = rule.load("check") if rule.about == "trace" else None
    return module.check if module else None


def reports(trace: Trace, codes: Iterable[str], strict: bool = False) -> Iterator[Report]:
    found = suspicions(trace, codes)
    return (each for each in found if not each.is_moot and (strict or not each.strict))


def suspicions(trace: Trace, codes: Iterable[str]) -> Iterator[Report]:
    for code in sorted(codes):
        for report in check(trace) if (check := _check_of(code)) else ():
            report.code = code
            report.strict |= _needs_another_mode(trace, report)
            report.is_moot |= is_for_a_guessed_type(trace, report.cause)
            report.is_moot |= _refuses_to_train(trace)
            report.is_moot |= took_a_function_for_a_network(trace)
            report.is_moot |= _rests_on_an_unbound_variable(trace, report)
            assumed = trace.differentiated
            if assumed is None or assumed.holds or report.sure == CERTAIN:
                report.assumption = report.assumption or _assumption_of_harness(trace, report)
                yield report


def _refuses_to_train(trace: Trace) -> bool:
    """Whether a layer asserts that it is not in the mode which its harness has assumed."""
    failed = trace.machine.failed_assertions if trace.is_library_code else ()
    return not trace.effects.mentions.of_block(failed).isdisjoint(("training", "is_grad_enabled"))


def _rests_on_an_unbound_variable(trace: Trace, report: Report) -> bool:
    """As after a chain of options of which none was taken: Python raises, so nobody runs that."""
    if updates_an_unbound_variable(trace, report.cause):
        return True
    is_assumed_error = bool(report.torch_error) and report.sure < CERTAIN
    return is_assumed_error and any(calls_an_unbound_variable(trace, e) for e, _ in report.story)


def _needs_another_mode(trace: Trace, report: Report) -> bool:
    """A mode that a layer takes only on request, such as one that caches, may be for inference."""
    fails_in_training = not {"lifetime", "write"}.isdisjoint(report.rule.families)
    if not (fails_in_training and trace.is_library_code):
        return False
    if trace.path_condition.leaves_default_mode or is_without_labels(trace, report.cause):
        return True
    return is_named_for_inference(trace, report.cause)


def _assumption_of_harness(trace: Trace, report: Report) -> str:
    assumed, function = trace.differentiated, trace.entry.function
    if assumed and assumed.predictions and function and report.sure < CERTAIN:
        names = " and ".join(f"`{name}`" for name in assumed.predictions)
        verb = "require" if len(assumed.predictions) > 1 else "requires"
        return f"{names} {verb} grad, and the result of `{function.name}` goes to a backward"
    if trace.is_library_code and trace.entry.is_forward:
        shows = report.failure or report.cause
        if assumed and report.torch_error and shows.clock < assumed.site.clock:
            return "the module is built with grad mode on"
        return "this `forward` is trained, with grad mode on"
    if function and report.sure < CERTAIN and trace.tape.ambient_mode == ASSUMED:
        return f"`{function.name}` is called with grad mode on"
    if function and assumed and trace.is_library_code and not report.torch_error:
        return f"the result of `{function.name}` goes to a backward"
    return ""
