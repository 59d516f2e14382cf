"""Keep a copy."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.graph import Tensor
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr
from autolint.fixes.text.expr import Change, end_of
from autolint.fixes.text.imports import imported
from autolint.syntax.blocks import identifier


def propose(report: Report, run: PatchedRun) -> Candidates:
    alias = report.cause.node
    if report.fact(Tensor).op != "state_dict":
        yield Candidate("keep a clone", expr.append(alias, ".clone()"))
        return
    deepcopy, imports = imported("copy.deepcopy", alias)
    shallow = alias.parent.parent if alias.parent and identifier(alias.parent) == "copy" else None
    opening, closing = expr.surround(alias, f"{deepcopy}(", ")")
    closing = Change(alias, end_of(alias), end_of(shallow), ")") if shallow else closing
    yield Candidate("keep a deep copy", [*imports, opening, closing])
