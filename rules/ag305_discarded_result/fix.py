"""Give the statement its effect."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.analysis.wording import quoted
from autolint.autograd.events import Discarded
from autolint.fixes.edits.expressions import is_place, method_call, surround, text_of
from autolint.fixes.edits.postconditions import keeps_training, same_own_graphs
from autolint.fixes.edits.statements import without_grad
from autolint.fixes.patched_run import Candidate, PatchedRun
from autolint.models.tensor import optable
from autolint.syntax import ir

# What else was meant by a dropped `sum` or `mean`, nobody can tell.
_ADJUSTING = frozenset(
    "detach clamp clip clamp_min clamp_max masked_fill add sub mul div squeeze unsqueeze "
    "nan_to_num relu".split()
)


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    event = report.fact(Discarded)
    method, statement = method_call(event.site.node), event.site.statement
    if method is None or event.op not in _ADJUSTING:
        return
    if not any(read.tensors for read in run.reads_of(method.owner)):
        return
    source = event.source
    if source.grad_of or source.storage.leaf:
        if (
            optable.has(f"Tensor.{event.op}_")
            and "squeeze" not in event.op
            and event.op != "detach"
        ):
            wrapping = without_grad([statement]) if source.node is not None else []
            changes = [*wrapping, *surround(method, "", "_")]
            yield Candidate(f"use `{event.op}_`", "unsafe", changes)
    elif is_place(method.owner) and not _is_loop_variable(text_of(method.owner), event):
        changes = surround(statement, f"{text_of(method.owner)} = ", "")
        postconditions = (same_own_graphs, keeps_training)
        yield Candidate(
            f"assign the result to {quoted(method.owner)}", "unsafe", changes, postconditions
        )


def _is_loop_variable(name: str, event: Discarded) -> bool:
    """Assigning to it would leave the container as it is."""
    loops = (each.loop.node for each in event.site.iterations())
    return any(text_of(each.target) == name for each in loops if isinstance(each, ir.For))
