"""Orders the candidates, tells a proved cause from suspects, and names the test between those."""

from __future__ import annotations

import os
from collections.abc import Hashable, Sequence

from autolint.analysis.wording import quoted
from autolint.autograd.graph import ASSUMED, CERTAIN, Cut
from autolint.interpreter.context import Site
from autolint.syntax import ir
from autolint.why.candidates import Candidate
from autolint.why.evidence import Evidence
from autolint.why.explanations import Fit
from autolint.why.known_errors import NO_GRAPH

MOST_SUSPECTS = 3
_MOST_TOLD = 3
_ANOMALY_MODE = (
    "call `torch.autograd.set_detect_anomaly(True)` at the start, and give the new output to "
    "`autolint --why`: its second traceback shows the op that failed"
)


def ranked(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The likeliest first, without those that the evidence speaks against while others remain."""

    def unlikeliness(candidate: Candidate) -> tuple[int, ...]:
        found = candidate.explanation
        return (
            found.agreement < 0,
            -found.fit,
            -found.agreement,
            bool(candidate.presumed),
            not candidate.usual,
            bool(candidate.conditions),
            -found.report.sure,
        )

    # Several presumptions may each lead to one finding.
    distinct: dict[Hashable, Candidate] = {}
    for each in sorted(candidates, key=unlikeliness):
        distinct.setdefault((each.key, each.explanation.report.message), each)
    ordered = list(distinct.values())
    return [each for each in ordered if each.explanation.agreement >= 0] or ordered


def is_proved(ordered: Sequence[Candidate], evidence: Evidence, sees_all: bool) -> bool:
    """Whether the first is the cause. With `sees_all`, no other can hide in what was not run."""
    first = ordered[0]
    found, report = first.explanation, first.explanation.report
    has_frames = bool(evidence.crash.frames)
    if found.fit is not Fit.EXACT or found.agreement < 0 or (has_frames and not evidence.is_exact):
        return False
    if has_frames and evidence.is_immediate and report.cause.statement in evidence.statements:
        is_handed_over = isinstance(node := report.cause.node, ir.Call) and bool(node.args)
        is_seen = report.sure == CERTAIN and not first.presumed
        return is_seen or is_handed_over or not evidence.ends_in_a_library
    if first.presumed or found.forced or report.assumption or report.sure < ASSUMED:
        return False
    rivals = [each for each in ordered[1:] if each.explanation.fit is Fit.EXACT]
    rivals = [each for each in rivals if each.explanation.agreement >= found.agreement]
    if first.conditions:
        is_pinpointed = bool(found.failure) and bool(evidence.forward.places)
        is_alone = not rivals and (sees_all or is_pinpointed)
        return report.sure == CERTAIN and has_frames and is_alone
    if report.sure < CERTAIN:
        # An opaque module frees its graph like any other, but what it saves is unknown.
        error = found.failure.error if found.failure else None
        is_seen = error is not None and (error.write is None or error.node.call is None)
        return is_seen and has_frames and not rivals
    # Of two bugs that each raise it, either is a cause; of two cuts, one may be meant.
    return not rivals or (has_frames and evidence.error is not NO_GRAPH)


def condition_of(candidate: Candidate) -> str:
    return " and ".join(map(str, candidate.conditions[:_MOST_TOLD]))


def assumption_of(candidate: Candidate, otherwise: str) -> str:
    """What must be true for it to be the cause."""
    found, presumed = candidate.explanation, candidate.presumed
    error = found.failure.error if found.failure else None
    parts = list(map(str, presumed))
    if len(presumed) > _MOST_TOLD:
        parts = ["the opaque calls on the way return tensors that require grad"]
    if error and error.saved and error.node.call is not None and error.saved.is_output:
        parts.append(f"{quoted(error.node.site.node)} saves its result for the backward pass")
    if found.forced and error:
        op = quoted(error.node.site.node)
        saves = f"{op} saves this tensor, which it is not known to do"
        parts = [saves if error.write else f"the second backward pass goes through {op}"]
    elif found.report.facts(Cut) and not parts:
        parts = ["this cut, and not a frozen or opaque model, leaves the loss with no graph"]
    parts = [*(parts or filter(None, [otherwise])), *filter(None, [condition_of(candidate)])]
    return ", and ".join(parts)


def experiment(suspects: Sequence[Candidate], evidence: Evidence) -> str:
    """The one thing to try that says most about which it is."""
    first = suspects[0]
    asked = [set(suspect.conditions) for suspect in suspects]
    is_shared = len(asked) > 1 and all(each == asked[0] for each in asked)
    if first.conditions and not is_shared:
        condition = first.conditions[0]
        return (
            f"check {condition.subject} ({line_of(condition.node)}): "
            f"unless it is {condition.value}, suspect 1 is cleared"
        )
    failures = [each.explanation.failure for each in suspects]
    ops = [failure.error.node.site for failure in failures if failure]
    is_write = failures[0] is not None and failures[0].error.write is not None
    are_apart = len({site.statement for site in ops}) == len(suspects)
    if (
        are_apart
        and not evidence.crash.forward
        and (len(ops) > 1 or is_write or not first.presumed)
    ):
        told = (f"{line_of(site.node)} for suspect {n}" for n, site in enumerate(ops, 1))
        return f"{_ANOMALY_MODE} ({', '.join(told)})"
    if evidence.error is NO_GRAPH and first.explanation.fit is Fit.EXACT:
        return (
            f"print `.requires_grad` of what goes into {_named(first.explanation.report.cause)}: "
            "if that is already false, the graph was lost earlier"
        )
    presumed = first.presumed[0] if len(first.presumed) == 1 else None
    if presumed and presumed.kind == "graph" and not is_write:
        return (
            f"print `.requires_grad` of what `{presumed.text}` returns: "
            "if it is false, suspect 1 is cleared"
        )
    return "make the repair of suspect 1 alone, and run again: if the error stays, undo it"


def general_experiment(evidence: Evidence, is_in_backward: bool) -> str:
    """What to try when there is no suspect."""
    return _ANOMALY_MODE if is_in_backward and not evidence.crash.forward else ""


def _named(site: Site) -> str:
    return f"{quoted(site.node)} ({line_of(site.node)})"


def line_of(node: ir.Node) -> str:
    span = node.module.header_span(node)
    cell = "" if span.cell is None else f"cell {span.cell}:"
    return f"{os.path.basename(span.path)}:{cell}{span.line}"
