from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.conditioning import caller_intervenes
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import quoted
from autolint.autograd.events import Optimizer
from autolint.autograd.weights import SpentRead, Thawed

from .errors import NO_PARAMETERS


def check(trace: Trace) -> Iterator[Report]:
    for read in trace.events(SpentRead):
        if caller_intervenes(read.spent_at, read.site):
            continue
        fails = any(
            each.given is read.iterator and each.site.clock > read.spent_at.clock
            for each in trace.events(Optimizer)
        )
        if not fails and _would_not_be_trained(trace, read):
            continue
        is_same_reader = read.site.same_place(read.spent_at)
        outcome = "the optimizer gets no parameters" if fails else "this finds it empty"
        yield Report(
            read.made,
            f"{quoted(read.made.node)} is an iterator, and is empty when it is read a second time",
            "keep the parameters in a `list(...)`",
            label="gives each parameter only once",
            failure=read.site,
            story=(
                [(read.site, "takes every parameter the first time, and none after that")]
                if is_same_reader
                else [(read.spent_at, "takes every parameter"), (read.site, f"so {outcome}")]
            ),
            torch_error=NO_PARAMETERS if fails else "",
            evidence=(read,),
        )


def _would_not_be_trained(trace: Trace, read: SpentRead) -> bool:
    """Whether an optimizer misses only weights that are frozen, and stay so."""
    if not read.are_frozen or any(e.site.clock > read.site.clock for e in trace.events(Thawed)):
        return False
    return any(each.site.statement is read.site.statement for each in trace.events(Optimizer))
