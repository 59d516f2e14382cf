"""The reports of one execution that would give the error, at the place where it came."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass

from autolint.analysis.failures import Failure
from autolint.analysis.rule import Report
from autolint.analysis.suspicions import reports
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward, BackwardError
from autolint.autograd.graph import CERTAIN, Cut, ancestors
from autolint.interpreter.context import Site
from autolint.syntax import ir
from autolint.why.evidence import Evidence
from autolint.why.known_errors import FREED, MODIFIED, NO_GRAPH
from autolint.why.last_resorts import unknown_saves, unsure_paths

_MOST_ROUNDS = 4


class Fit(enum.IntEnum):
    """How a report stands to the traceback's frames."""

    ELSEWHERE = 0
    # Its rule can cause the error, and its story passes through the failing line.
    NEAR = 1
    # It foretells this error, at this line.
    EXACT = 2


@dataclass(frozen=True, eq=False)
class Explanation:
    """`failure` is set if a backward pass fails on a node of its graph.

    It is `forced` if only the error shows that the loss is cut, or that the failure is there.
    """

    report: Report
    trace: Trace
    fit: Fit
    agreement: int = 0
    failure: Failure | None = None
    forced: bool = False


def explanations(
    trace: Trace, evidence: Evidence, last_resort: bool = False
) -> Iterator[Explanation]:
    """Changes the trace's backward passes to what the evidence says of them.

    A rule reports one cause for each. So what it has explained is taken out, and it is asked again.
    """
    failing = [each for each in trace.events(Backward) if _may_have_failed(each, evidence)]
    for backward in trace.events(Backward):
        errors = [e for e in backward.errors if backward in failing and _raises(e, evidence)]
        if last_resort and backward in failing:
            errors = _last_resorts(trace, backward, evidence)
        backward.errors = sorted(errors, key=lambda error: -evidence.agreement(backward, error))
    forced = [each for each in failing if evidence.error is NO_GRAPH and _may_be_cut(each)]
    for backward in forced:
        backward.rootless, backward.root_nodes = True, []
        backward.reached, backward.fed = {}, set()
    codes = [rule.code for rule in evidence.error.rules]
    for _ in range(_MOST_ROUNDS):
        found = list(reports(trace, codes))
        explained = False
        for report in found:
            if explanation := _explanation(
                report, found, trace, evidence, bool(forced) or last_resort
            ):
                yield explanation
                explained |= _take_out(report, failing)
        if not explained:
            return


def _is_unplaced(site: Site) -> bool:
    """A harness's backward pass stands for one that is anywhere."""
    return isinstance(site.node, ir.Function)


def _may_have_failed(backward: Backward, evidence: Evidence) -> bool:
    return evidence.shows(backward.site) or _is_unplaced(backward.site)


def _raises(error: BackwardError, evidence: Evidence) -> bool:
    if error.write is None:
        return evidence.error is FREED
    return evidence.error is MODIFIED and not error.write.hidden


def _last_resorts(trace: Trace, backward: Backward, evidence: Evidence) -> list[BackwardError]:
    if evidence.error is FREED:
        return list(unsure_paths(backward))
    return [e for e in unknown_saves(trace, backward) if evidence.agreement(backward, e) > 0]


def _may_be_cut(backward: Backward) -> bool:
    """A loss that surely has a graph belongs to another path."""
    is_open = not backward.rootless and all(each.exists < CERTAIN for each in backward.root_nodes)
    return is_open and any(root.cuts for root in backward.roots)


def _explanation(
    report: Report, found: list[Report], trace: Trace, evidence: Evidence, forced: bool
) -> Explanation | None:
    error = evidence.error
    if report.torch_error and not error.is_worded(report.torch_error):
        return None
    fit = _fit(report, evidence)
    if error is NO_GRAPH and _only_restates(report, trace):
        return None
    if error is NO_GRAPH and fit is Fit.EXACT and _is_one_of_several_ways(report, trace):
        fit = Fit.NEAR
    failure = next(iter(report.facts(Failure)), None)
    if fit is None or (failure is not None and not report.torch_error):
        return None
    agreement = evidence.agreement(failure.backward, failure.error) if failure else 0
    if failure is None and evidence.forward.places:
        agreement = 1 if any(map(evidence.pinpoints, _sites(report))) else -1
    deeper = next((each for each in found if each.supersedes(report)), report)
    return Explanation(deeper, trace, fit, agreement, failure, forced)


def _is_one_of_several_ways(report: Report, trace: Trace) -> bool:
    """A loss has no graph only if every way to it is cut or frozen, and some are on purpose."""
    return bool(report.facts(Cut)) and any(leaf.tensor.node is None for leaf in trace.tape.leaves)


def _only_restates(report: Report, trace: Trace) -> bool:
    """Whether it says no more than the error does, though opaque code may hide the reason."""
    is_at_backward = any(each.site is report.cause for each in trace.events(Backward))
    return is_at_backward and not report.story and any(node.call for node in trace.tape.nodes)


def _sites(report: Report) -> list[Site]:
    return [report.cause, *filter(None, [report.failure]), *(site for site, _ in report.story)]


def _fit(report: Report, evidence: Evidence) -> Fit | None:
    error, shows_at = evidence.error, report.failure or report.cause
    is_placed = bool(evidence.stack.places)
    if error.symptom is not None:
        if any(map(evidence.pinpoints, _sites(report))):
            return Fit.EXACT
        # A gradient that is None fails where it is read, but NaN is only found in a backward.
        is_read_here = is_placed and not evidence.crash.failed_in and evidence.shows(shows_at)
        return Fit.EXACT if is_read_here else Fit.ELSEWHERE
    if not report.torch_error:
        is_near = is_placed and any(map(evidence.shows, _sites(report)))
        return Fit.NEAR if is_near else None
    if evidence.shows(shows_at):
        return Fit.EXACT
    if any(evidence.shows(site) for site in _sites(report)) and not report.facts(Failure):
        return Fit.NEAR
    is_late = error.immediate and not evidence.is_immediate
    return Fit.ELSEWHERE if is_late or _is_unplaced(shows_at) else None


def _take_out(report: Report, failing: list[Backward]) -> bool:
    """Remove the errors and the cuts that the report accounts for. Returns whether there were."""
    failure = next(iter(report.facts(Failure)), None)
    write = failure.error.write if failure else None
    sources = (*failure.bridges, failure.error.node) if failure and not write else ()
    behind = {node.site.node for node in ancestors(sources)}

    def is_explained(error: BackwardError) -> bool:
        if write is not None:
            return error.write is not None and error.write.site.node is write.site.node
        return error.node.site.node in behind

    changed = False
    for backward in failing:
        errors = [each for each in backward.errors if not is_explained(each)]
        changed |= len(errors) < len(backward.errors)
        backward.errors = errors
        for root in backward.roots if backward.rootless else ():
            cuts = tuple(each for each in root.cuts if each.site.node is not report.cause.node)
            if cuts and len(cuts) < len(root.cuts):
                root.cuts, changed = cuts, True
    return changed
