"""Empties the lists that gather one loss's ingredients, once that loss has been walked."""

from __future__ import annotations

from autolint.autograd.events import Backward, Grew
from autolint.fixes.edits.reaching import name_for
from autolint.fixes.edits.statements import insert_after
from autolint.fixes.patched_run import Change, PatchedRun
from autolint.fixes.watching import Read
from autolint.interpreter.context import Loop
from autolint.interpreter.values.sequences import Seq
from autolint.syntax import ir


def empty_lists(
    kept: Seq, backward: Backward, loop: Loop, anchor: ir.Stmt, run: PatchedRun
) -> list[Change]:
    """Lists that are filled in step, as rewards are with log-probabilities, go together."""
    now = backward.site.iteration_of(loop)
    piled = [each.node for each in run.trace.events(Grew) if each.container is kept]
    earlier = [each for each in piled if each.site.clock < backward.site.clock]
    if now is None or not all(each in backward.reached for each in earlier):
        return []
    reads = [
        read
        for read in run.reads
        if isinstance(read.value, Seq) and read.value.kind == "list" and not read.value.shrinks
        if read.value.born < loop.started
    ]
    in_iteration = [read for read in reads if now.started <= read.site.clock <= backward.site.clock]
    filled = {read.value: None for read in in_iteration if _use(read) == "append"}
    lists = [
        each
        for each in filled
        if any(r.value is each and _use(r) != "append" for r in in_iteration)
    ]
    for read in reads:
        # A replay memory is sampled, and a history is shown afterwards.
        if read.value in lists and _use(read) != "append" and read.site.clock > loop.started:
            if read.site.iteration_of(loop) is None or _use(read) in (
                "sample",
                "choice",
                "choices",
            ):
                return []
            own = read.site.iteration_of(loop)
            if own is now and read.site.clock > backward.site.clock:
                return []
    names = [name_for(each, backward.site, run) for each in lists]
    if kept not in lists or not all(names):
        return []
    return [change for name in names for change in insert_after(anchor, f"{name}.clear()")]


def _use(read: Read) -> str:
    """The method that is called on the list, or the function that it is given to."""
    user = read.site.node.parent
    return getattr(user.function if isinstance(user, ir.Call) else user, "name", "")
