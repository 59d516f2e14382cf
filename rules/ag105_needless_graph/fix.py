"""Run the loop without grad."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.events import ModuleCall
from autolint.fixes.edits import cutting
from autolint.fixes.patched_run import Candidates, PatchedRun


def propose(report: Report, run: PatchedRun) -> Candidates:
    return cutting.whole_evaluation(report.fact(ModuleCall).outputs[0], run)
