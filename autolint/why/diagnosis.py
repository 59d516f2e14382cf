"""From the errors in a log to the answer."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from autolint.analysis import placing
from autolint.diagnostics.findings import Finding
from autolint.runtime import deep_stack
from autolint.why import ranking
from autolint.why.answer import Answer, Verdict
from autolint.why.candidates import Candidate
from autolint.why.crash import Crash
from autolint.why.direct import direct_finding
from autolint.why.evidence import Evidence, reads_a_gradient
from autolint.why.frames import Stack, locate
from autolint.why.known_errors import FREED, GRAD_IS_NONE, MODIFIED, NO_GRAPH
from autolint.why.logs import LastErrors
from autolint.why.project import Project
from autolint.why.repairs import fix_of
from autolint.why.search import Search

_OUT_OF_MEMORY = re.compile(r"(?i)out ?of ?memory|can't allocate memory|MemoryError")
_TRY_MEMORY = "If memory grows as training goes on, try `autolint --why memory`."
_CHECK_ARGUMENTS = "print `.requires_grad` of the call's arguments: if none does, look inside it"
_MOST_NAMED = 3


def diagnose(errors: LastErrors, project: Project) -> Answer:
    return deep_stack.run(_diagnose, errors, project)


def _diagnose(errors: LastErrors, project: Project) -> Answer:
    evidence = _evidence(errors, project)
    if evidence is None:
        return _no_autograd_error(errors.any, project)
    search = Search(evidence, project)
    ordered = ranking.ranked(search.run())
    remarks = tuple(_remarks(evidence))
    answer = Answer("unexplained", evidence.crash.headline, evidence.stack.span, (), remarks)
    sees_all = not (search.is_blind or search.is_partial or evidence.ends_in_a_library)
    if ordered and ranking.is_proved(ordered, evidence, sees_all):
        cause = replace(_finding(ordered[0], project), severity="error", assumption="")
        if condition := ranking.condition_of(ordered[0]):
            remarks += (f"It happens when {condition}.",)
        return replace(answer, verdict="cause", findings=(cause,), remarks=remarks)
    if not ordered and (direct := direct_finding(evidence, project)):
        if direct.assumption:
            answer = replace(answer, experiment=_CHECK_ARGUMENTS)
        verdict: Verdict = "suspects" if direct.assumption else "cause"
        return replace(answer, verdict=verdict, findings=(direct,))
    if not ordered:
        return _unexplained(answer, evidence, search)
    suspects = ordered[: ranking.MOST_SUSPECTS]
    return replace(
        answer,
        verdict="suspects",
        findings=tuple(_suspect(each, project) for each in suspects),
        remarks=(*remarks, *_limits(search)),
        experiment=ranking.experiment(suspects, evidence),
    )


def _evidence(errors: LastErrors, project: Project) -> Evidence | None:
    """An error about None is autograd's if that None is a gradient."""
    if (crash := errors.about_none) and (crash is errors.any or errors.autograd is None):
        stack = locate(crash.frames, project)
        place = stack.innermost
        if place and not stack.beyond and (reads := reads_a_gradient(place)):
            place = replace(place, statements=tuple(dict.fromkeys((*place.statements, *reads))))
            stack = replace(stack, places=(*stack.places[:-1], place))
            return Evidence(crash, GRAD_IS_NONE, stack, Stack())
    crash = errors.autograd or (None if errors.any else errors.grad_warning)
    if crash is None or crash.error is None:
        return None
    stack, forward = (locate(frames, project) for frames in (crash.frames, crash.forward))
    return Evidence(crash, crash.error, stack, forward)


def _no_autograd_error(crash: Crash | None, project: Project) -> Answer:
    if crash is None:
        return Answer("no-error")
    remarks = (_TRY_MEMORY,) if _OUT_OF_MEMORY.search(crash.headline) else ()
    return Answer("not-autograd", crash.headline, locate(crash.frames, project).span, (), remarks)


def _finding(candidate: Candidate, project: Project) -> Finding:
    report = candidate.explanation.report
    placed = placing.detection(report, report.cause.node.module, fix_of(candidate, project))
    assert placed is not None
    return placed.finding


def _suspect(candidate: Candidate, project: Project) -> Finding:
    finding = _finding(candidate, project)
    assumption = ranking.assumption_of(candidate, finding.assumption)
    return replace(finding, severity="warning", assumption=assumption)


def _remarks(evidence: Evidence) -> Iterator[str]:
    stack = evidence.stack
    changed = [*(each.frame for each in stack.places if each.has_moved), *stack.lost]
    names = ("A cell" if e.is_cell else re.split(r"[\\/]", e.path)[-1] for e in changed)
    for name in dict.fromkeys(names):
        yield f"{name} has changed since this traceback was made."
    if evidence.crash.frames and not stack.places and not stack.lost:
        yield "No frame of the traceback is in the files here; name their folder after the log."


def _limits(search: Search) -> Iterator[str]:
    if search.opaque:
        names = ", ".join(f"`{name}`" for name in list(search.opaque)[:_MOST_NAMED])
        yield f"The cause may be in opaque code, through which the graph runs: {names}."
    if search.is_partial:
        yield "The search ran out of steps before it had tried every path."


def _unexplained(answer: Answer, evidence: Evidence, search: Search) -> Answer:
    error = evidence.error
    remarks = [f"The error means that {error.meaning}."] if error.meaning else []
    if error.remedy:
        remarks.append(f"The usual repair: {error.remedy}.")
    experiment = ranking.general_experiment(evidence, error in (FREED, MODIFIED))
    if forward := evidence.forward.innermost:
        line = ranking.line_of(forward.statements[0])
        remarks.append(f"Anomaly mode puts the op that failed at {line}.")
    if error is NO_GRAPH and search.frozen:
        remarks.append(f"Weights may be frozen at {ranking.line_of(search.frozen[-1].node)}.")
    return replace(
        answer, remarks=(*remarks, *answer.remarks, *_limits(search)), experiment=experiment
    )
