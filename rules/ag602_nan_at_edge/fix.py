"""Move the code's own epsilon inside the root. Only its author knows how large a new one may be."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.fixes.edits import naming
from autolint.fixes.edits.postconditions import same_leaves
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr
from autolint.fixes.text.expr import text_of
from autolint.syntax import ir

from .check import Edge


def propose(report: Report, run: PatchedRun) -> Candidates:
    edge = report.fact(Edge)
    root, given = edge.op.site.node, naming.expression_of(edge.op, "input", run)
    if edge.epsilon is None or given is None:
        return
    padding = edge.epsilon.site.node
    if isinstance(padding, ir.Binary) and padding.op == "add":
        kept, epsilon = (padding.left, padding.right)[:: 1 if run.graphs_of(padding.left) else -1]
        if kept is root or edge.op.site.activation is edge.epsilon.site.activation:
            padded = f"{text_of(given)} + {expr.operand(epsilon)}"
            is_argument = given in expr.arguments(root)
            inner = expr.rewrite(given, padded if is_argument else f"({padded})")
            changes = [*expr.unwrap(padding, kept), *inner]
            yield Candidate("move the epsilon inside the root", changes, [same_leaves])
