"""Runs one program: parse, explore, validate, and on demand verify fixes."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

from autolint.analysis import placing
from autolint.analysis.acquittals import Acquittals, presumed_trained
from autolint.analysis.coverage import Coverage
from autolint.analysis.exploration import Explorer
from autolint.analysis.grad_mode_of_calls import called_without_grad, presumed_recording
from autolint.analysis.needed_options import configurations
from autolint.analysis.routes import Routes
from autolint.analysis.rule import Report
from autolint.analysis.scope import uses_torch
from autolint.analysis.trace import Trace
from autolint.analysis.validation import validate
from autolint.config.options import Options
from autolint.diagnostics.findings import Fix
from autolint.diagnostics.outcome import reading_order
from autolint.diagnostics.results import Analysis, Cause, Detection
from autolint.project.workspace import Workspace
from autolint.runner.unreadable import unreadable_detections
from autolint.runtime import deep_stack
from autolint.source.text import Source, Unreadable


def analyse(source: Source, workspace: Workspace, options: Options) -> Analysis:
    """Both steps at once, with no filter between them: every finding has its verified fix."""
    inspection = Inspection(source, workspace, options)
    return inspection.with_fixes({each.cause for each in inspection.analysis.detections}, options)


class Inspection:
    """In its `analysis`, each fix is only advice in words, since verifying an edit is dear."""

    def __init__(self, source: Source, workspace: Workspace, options: Options) -> None:
        self._source = source
        self._workspace = workspace
        self._confirmed: list[tuple[Report, Trace]] = []
        self._problems: tuple[Detection, ...] = ()
        with workspace.running(source):
            self.analysis = deep_stack.run(self._inspect, options)

    @property
    def steps_kept(self) -> int:
        """The length of the traces that it holds on to, for the sake of their fixes."""
        return sum(trace.steps for trace in {trace for _, trace in self._confirmed})

    def with_fixes(self, wanted: Container[Cause], options: Options) -> Analysis:
        """The analysis with only the `wanted` findings, each with its verified fix."""
        with self._workspace.running(self._source):
            return replace(self.analysis, detections=deep_stack.run(self._fixed, wanted, options))

    def _inspect(self, options: Options) -> Analysis:
        try:
            module = self._workspace.parse(self._source)
        except Unreadable as problem:
            self._problems = unreadable_detections([problem])
            return Analysis(self._problems)
        self._problems = unreadable_detections(module.problems)
        explorer = self._explorer = Explorer(module, self._workspace, options.wrappers)
        if not module.body or not uses_torch(explorer.program):
            return Analysis(self._problems)
        coverage = Coverage(explorer)
        traces = map(coverage.observe, self._until_cancelled(explorer.all(summarised=True)))
        acquittals = Acquittals(options.codes)
        self._routes = Routes(explorer)
        traces = map(self._routes.observe, map(acquittals.observe, traces))
        self._confirmed = [
            (report, trace)
            for report, trace in validate(explorer, traces, options.codes, options.strict)
            if not (report.code in options.only_in_training and trace.is_library_code)
        ]
        self._needed = configurations(explorer, self._confirmed)
        advice = [Fix(report.advice, sketch=report.sketch) for report, _ in self._confirmed]
        return Analysis(
            self._detections(self._confirmed, advice),
            len(coverage.calls),
            coverage.followed,
            coverage.blind_spots(),
            coverage.sights(),
            coverage.untried(),
            coverage.skipped_files(),
            tuple(acquittals.causes),
            (*acquittals.untrained, *called_without_grad(explorer.program)),
            self._routes.files(),
        )

    def _fixed(self, wanted: Container[Cause], options: Options) -> tuple[Detection, ...]:
        from autolint.fixes.choosing import fixes_for

        chosen = [each for each in self._confirmed if placing.cause_of(each[0]) in wanted]
        if not chosen:
            return self._detections([], [])
        fixes = fixes_for(chosen, self._explorer, self._workspace, options, None, self._routes)
        return self._detections(chosen, fixes)

    def _detections(
        self, confirmed: list[tuple[Report, Trace]], fixes: list[Fix]
    ) -> tuple[Detection, ...]:
        found = [*self._problems]
        for (report, trace), fix in zip(confirmed, fixes, strict=True):
            main = self._explorer.program.main  # A file that did not parse has no explorer.
            if placed := placing.detection(report, main, fix, self._needed[report.key]):
                presumed = presumed_trained(trace) or presumed_recording(trace)
                found.append(replace(placed, presumes=presumed))
        return tuple(sorted(found, key=lambda each: reading_order(each.finding)))

    def _until_cancelled(self, traces: Iterable[Trace]) -> Iterator[Trace]:
        for trace in traces:
            self._workspace.checkpoint()
            yield trace
