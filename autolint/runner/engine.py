"""Checks one file: parse, rehearse, judge, repair."""

from __future__ import annotations

from autolint.analysis import placing
from autolint.analysis.coverage import Coverage
from autolint.analysis.exploration import Explorer
from autolint.analysis.scope import uses_torch
from autolint.analysis.validation import validate
from autolint.config.options import Options
from autolint.diagnostics.results import Analysis, Detection
from autolint.fixes.choosing import fixes_for
from autolint.project.workspace import Workspace
from autolint.runner.unreadable import unreadable_finding
from autolint.runtime import deep_stack
from autolint.source.text import Source, Unreadable


def analyse(source: Source, workspace: Workspace, options: Options) -> Analysis:
    return deep_stack.run(_analyse, source, workspace, options)


def _analyse(source: Source, workspace: Workspace, options: Options) -> Analysis:
    try:
        module = workspace.parse(source)
    except Unreadable as problem:
        return Analysis(_unreadable((problem,), options))
    problems = _unreadable(module.problems, options)
    explorer = Explorer(module, workspace, options.wrappers)
    if not module.body or not uses_torch(explorer.program):
        return Analysis(problems)
    coverage = Coverage(module)
    confirmed = validate(
        explorer, map(coverage.observe, explorer.all(summarised=True)), options.codes
    )
    fixes = fixes_for(confirmed, explorer, workspace, options)
    placed = (
        placing.detection(report, module, fix)
        for (report, _), fix in zip(confirmed, fixes, strict=True)
    )
    unique = {(each.finding.span, each.finding.code): each for each in placed if each}
    detections = sorted((*problems, *unique.values()), key=_order)
    return Analysis(
        tuple(detections), len(coverage.calls), coverage.followed, coverage.blind_spots()
    )


def _unreadable(problems: tuple[Unreadable, ...], options: Options) -> tuple[Detection, ...]:
    findings = map(unreadable_finding, problems)
    return tuple(Detection(each) for each in findings if each.code in options.codes)


def _order(detection: Detection) -> tuple[int, int, int, str]:
    span = detection.finding.span
    return span.cell or 0, span.line, span.column, detection.finding.code
