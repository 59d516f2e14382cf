"""Where a missing `step()` belongs: after all that shapes the gradients, and before the rest."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from autolint.fixes.edits.expressions import IMPOSSIBLE, method_call, text_of
from autolint.fixes.edits.statements import (
    block_of,
    following,
    insert_after,
    insert_before,
    outward,
    start_of,
)
from autolint.fixes.patched_run import Change, PatchedRun
from autolint.syntax import ir

_ON_GRADIENTS = re.compile(r"clip_grad|\.grad\b|\.backward\(")
# Schedulers, averages and constraints count on a step that has been made.
_AFTER_A_STEP = re.compile(r"(?i)\.step\(|sched|\bema|_ema\b|update_parameters|lerp_|clamp_|copy_")
# A rate that is set by hand may be meant for this step or for the next.
_SETS_THE_RATE = re.compile(r"""\[["']lr["']\]\s*[-+*/]?=(?!=)""")


def _all_that_runs(statement: ir.Stmt, run: PatchedRun) -> str:
    """Its text, with that of the statements that it was seen to call."""
    called = {
        read.site.statement
        for read in run.reads
        if read.site.activation.caller is not None
        if any(statement in outward(each.statement) for each in read.site.stack())
    }
    return "\n".join(map(text_of, {statement, *called}))


def _needed_first(row: Sequence[ir.Stmt], run: PatchedRun) -> int | None:
    """How many of the statements must run before the step. None if no place suits them all."""
    texts = [_all_that_runs(each, run) for each in row]
    count = max((i + 1 for i, text in enumerate(texts) if _ON_GRADIENTS.search(text)), default=0)
    if any(map(_AFTER_A_STEP.search, texts[:count])) or any(map(_SETS_THE_RATE.search, texts)):
        return None
    return count


def step_after(backward: ir.Stmt, line: str, run: PatchedRun) -> list[Change]:
    """For a loop that does not clear the gradients further down."""
    # The next clearing begins another network's turn.
    turn = takewhile(lambda each: "zero_grad" not in _all_that_runs(each, run), following(backward))
    row = (backward, *turn)
    apart = list(dropwhile(lambda each: method_call(each, "backward"), row[1:]))
    rest = "\n".join(_all_that_runs(each, run) for each in apart)
    if ".backward(" in rest and ".step(" in rest:  # That loss may be the other optimizer's alone.
        return IMPOSSIBLE
    count = _needed_first(row, run)
    if count is None or any(_may_leave(each) for each in row[:count]):
        return IMPOSSIBLE
    return insert_after(row[max(count - 1, 0)], line)


def step_between(backward: ir.Stmt, clear: ir.Stmt, line: str, run: PatchedRun) -> list[Change]:
    """Under the clearing's condition, so that accumulation survives."""
    block = block_of(clear)
    row = [each for each in block[: block.index(clear) + 1] if start_of(each) > start_of(backward)]
    outside = [each for each in following(backward) if each not in (*row, *outward(clear))]
    if any(
        start_of(each) < start_of(clear) and _AFTER_A_STEP.search(_all_that_runs(each, run))
        for each in outside
    ):
        return IMPOSSIBLE
    count = _needed_first(row[:-1] if method_call(clear, "zero_grad") else row, run)
    if count is None or count == len(row):
        return IMPOSSIBLE
    return insert_before(row[count], line)


def _may_leave(statement: ir.Stmt) -> bool:
    return bool(re.search(r"\b(continue|break|return)\b", text_of(statement)))
