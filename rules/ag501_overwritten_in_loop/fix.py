"""Add the results up, where the variable starts as a sum does."""

from __future__ import annotations

import re
from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.fixes.edits.expressions import surround, text_of
from autolint.fixes.edits.postconditions import same_leaves
from autolint.fixes.edits.reaching import mentions
from autolint.fixes.edits.statements import block_of
from autolint.fixes.patched_run import Candidate, PatchedRun
from autolint.interpreter.context import Loop
from autolint.syntax import ir

_ZERO = re.compile(r"0(\.0*)?|\w+\.tensor\(0(\.0*)?(, device=[\w.]+)?\)")
_ARITHMETIC = ("add", "sub", "mul", "truediv", "pow", "matmul")


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    target, statement, loop = report.cause.node, report.cause.statement, report.fact(Loop).node
    if not isinstance(statement, ir.Assign) or statement.targets != (target,):
        return
    name, value = text_of(target), statement.value
    if not isinstance(target, ir.Name) or value is None or mentions(loop, name) != [target]:
        return
    # Anything larger than a number may be a state that is meant to be handed on.
    reads = run.reads_of(value)
    if not all(getattr(read.value, "scalar", False) for read in reads):
        return
    if _starts_at_zero(name, loop):
        bare = isinstance(value, ir.Name | ir.Attribute | ir.Subscript | ir.Call) or (
            isinstance(value, ir.Binary) and value.op in _ARITHMETIC
        )
        changes = surround(value, f"{name} + " if bare else f"{name} + (", "" if bare else ")")
        yield Candidate(f"add each result to `{name}`", "unsafe", changes, [same_leaves])


def _starts_at_zero(name: str, loop: ir.Stmt) -> bool:
    block = block_of(loop)
    earlier = (each for each in reversed(block[: block.index(loop)]) if mentions(each, name))
    start = next(earlier, None)
    if not isinstance(start, ir.Assign) or start.value is None:
        return False
    return name in map(text_of, start.targets) and bool(_ZERO.fullmatch(text_of(start.value)))


# mypy: disable-error-code="arg-type"
