"""Detaches the fields that were forgotten where a record is rebuilt with others detached."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.failures import Failure
from autolint.fixes.edits.detaching import detach
from autolint.fixes.edits.expressions import (
    add_argument,
    arguments,
    is_place,
    keyword,
    method_call,
    text_of,
)
from autolint.fixes.edits.postconditions import keeps_training, same_own_graphs
from autolint.fixes.patched_run import Candidate, Change, PatchedRun
from autolint.fixes.titles import joined
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.tensor.values import tracked
from autolint.syntax import ir


def finish_the_cut(failure: Failure, run: PatchedRun) -> Iterator[Candidate]:
    cuts: dict[str, list[Change]] = {}
    for read in run.reads:
        call, trace = read.site.node, read.value
        if not isinstance(call, ir.Call) or not isinstance(trace, Instance | Seq | Map):
            continue
        if not any(method_call(each, "detach") for each in arguments(call)):
            continue
        for field in arguments(call):
            graphs = {each for seen in run.reads_of(field) for each in seen.graphs}
            if not graphs.isdisjoint(failure.bridges):
                cuts[text_of(field)] = detach(run, field)
        for name in _copied_over(call, trace, failure) if isinstance(trace, Instance) else ():
            place = f"{text_of(call.args[0])}.{name}"
            cuts[place] = add_argument(call, f"{name}={place}.detach()")
    if cuts:
        title = joined([f"detach `{each}` too" for each in cuts])
        changes = [change for each in cuts.values() for change in each]
        yield Candidate(title, "unsafe", changes, (same_own_graphs, keeps_training))


def _copied_over(call: ir.Call, trace: Instance, failure: Failure) -> list[str]:
    """The fields in which `dataclasses.replace` hands the old graph on."""
    if getattr(call.function, "name", "") != "replace" or [*map(is_place, call.args)] != [True]:
        return []
    return [
        name
        for name, value in trace.attrs.items()
        if (tensor := tracked(value)) and tensor.node in failure.bridges and not keyword(call, name)
    ]
