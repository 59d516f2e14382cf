"""One check from end to end: choose the programs, run them, filter what they find."""

from __future__ import annotations

import functools
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from operator import methodcaller
from pathlib import Path

from autolint.diagnostics.baseline import Baseline
from autolint.diagnostics.filtering import Filter, Filtered
from autolint.diagnostics.findings import Finding
from autolint.diagnostics.merging import Bug, merged_coverage, upheld
from autolint.diagnostics.noqa import Suppressions
from autolint.diagnostics.outcome import FileReport, RunReport, StaleEntry
from autolint.diagnostics.results import Detection
from autolint.project.snapshot import Snapshot
from autolint.runner.planning import Request
from autolint.runner.programs import Programs
from autolint.runner.projects import Projects
from autolint.runner.run import Runner
from autolint.runner.tasks import Result
from autolint.runner.unreadable import is_unreadable
from autolint.runner.unused_noqa import unused_comments
from autolint.source.text import Unreadable


class Session:
    """Remembers from one check to the next whatever has not changed."""

    def __init__(self, runner: Runner | None = None) -> None:
        self.runner = runner or Runner()
        self.projects = Projects(self.runner.cache or None)

    def check(self, request: Request) -> Outcome:
        """No fix is verified yet. Raises SettingsError and BaselineError, before any analysis."""
        files = Snapshot(request.unsaved)
        baselines = _baselines(request)
        programs = Programs(request, files, self.projects)
        run = Run(request, files, programs, self.runner.run(programs.tasks(), files))
        filtered = run.filtered(baselines)
        return Outcome(run, filtered, filtered.bugs)


class Run:
    """The `results` of the programs, and what else the filter needs to know."""

    def __init__(
        self, request: Request, files: Snapshot, programs: Programs, results: dict[Path, Result]
    ) -> None:
        self.request = request
        self.files = files
        self.programs = programs
        self.results = results
        self.checked = {str(path): path for path in request.files}
        self.codes = functools.cache(self._codes)
        self._is_settled = functools.cache(self._settled)
        self.comments = functools.cache(self._comments)
        self._broken = {
            path
            for path, result in results.items()
            if result.error or any(is_unreadable(it.finding) for it in result.analysis.detections)
        }
        self._broken_outside = self._broken - request.files.keys()

    def filtered(self, baselines: dict[Path, Baseline]) -> Filtered:
        def baseline_of(path: str) -> Baseline | None:
            file = self.request.settings(Path(path)).baseline
            return self.request.baseline or (baselines.get(file) if file else None)

        heeds_noqa = self.request.heeds_noqa
        sieve = Filter(
            self.checked, self.codes, self.comments, baseline_of, self._is_settled, heeds_noqa
        )
        found = upheld([result.analysis for result in self.results.values()])
        return sieve.apply(found, self._unused_comments)

    def sound_results(self) -> dict[Path, Result]:
        """Without those of the users that could not be run."""
        return {path: it for path, it in self.results.items() if path not in self._broken_outside}

    def unchecked_users(self, path: Path) -> list[Path]:
        """Those outside the checked files that could not be run, or were beyond the budget."""
        broken = self._users_among(self._broken_outside, path)
        return [*broken, *self.programs.passed_over.get(path, ())]

    def _users_among(self, programs: set[Path], path: Path) -> list[Path]:
        return [each for each in self.programs.users(path) if each in programs] if programs else []

    def _settled(self, name: str) -> bool:
        path = Path(name)
        if path in self._broken or path in self.programs.passed_over or name in self._beside_broken:
            return False
        return not self._users_among(self._broken, path)

    @functools.cached_property
    def _beside_broken(self) -> set[str]:
        """A module that does not parse is opaque, and may hide a bug anywhere in its program."""
        seen = (result.seen for result in self.results.values())
        return {path for each in seen if each.has_unreadable for path in each.read}

    def _unused_comments(self) -> Iterator[Detection]:
        for name in self.checked:
            yield from unused_comments(name, self.codes, self.comments, self._is_settled)

    def _codes(self, name: str) -> frozenset[str]:
        path = Path(name)
        return self.request.settings(path).options_for(path).codes

    def _comments(self, name: str) -> Suppressions:
        try:
            return Suppressions(self.files.source(Path(name)))
        except (OSError, Unreadable):
            return Suppressions(None)


@dataclass(frozen=True)
class Outcome:
    """The `bugs` to show.

    `verified` has the results that gave them their fixes, and `errors` why a file was not edited.
    """

    run: Run
    filtered: Filtered
    bugs: tuple[Bug, ...]
    verified: dict[Path, Result] = field(default_factory=dict)
    errors: dict[Path, str] = field(default_factory=dict)
    fixed: int = 0

    @property
    def has_errors(self) -> bool:
        results = self.run.results.items()
        failed = any(result.error for path, result in results if path in self.run.request.files)
        return bool(failed or self.errors or self.run.request.failures)

    def rests_on(self, program: Path) -> set[Path]:
        """The files that were read for a program, and for its fixes."""
        results = (each[program] for each in (self.run.results, self.verified) if program in each)
        return {program, *(Path(path) for each in results for path in each.seen.read)}

    def file_reports(self) -> list[FileReport]:
        """With absolute paths, and without the files in which there was nothing to look at."""
        findings: dict[str, list[Finding]] = defaultdict(list)
        for bug in self.bugs:
            findings[bug.finding.span.path].append(bug.finding)
        return [
            self._file_report(path, tuple(findings[name]))
            for name, path in self.run.checked.items()
            if path in self.run.results or path in self.errors or name in findings
        ]

    def report(self) -> RunReport:
        """The run as the user sees it, with short paths."""
        short = methodcaller("removeprefix", os.path.join(os.getcwd(), ""))
        analyses = {str(path): each.analysis for path, each in self.run.sound_results().items()}
        checked = self.file_reports()
        files = sorted([*self.run.request.failures, *checked], key=lambda it: it.path.split(os.sep))
        stale = tuple(
            StaleEntry(short(each.baseline.path_of(entry)), *entry[1:], count)
            for each in self.filtered.comparisons
            for entry, count in sorted(each.stale.items())
        )
        return RunReport(
            tuple(report.renamed(short) for report in files),
            self.fixed,
            self.filtered.accepted,
            len(self.run.checked) - len(checked),
            stale,
            merged_coverage(analyses, self.run.checked).renamed(short),
        )

    def _file_report(self, path: Path, findings: tuple[Finding, ...]) -> FileReport:
        result = self.run.results.get(path, Result())
        analysis = result.analysis
        report = FileReport(
            str(path),
            findings,
            analysis.backward_calls,
            analysis.backward_followed,
            analysis.blind_spots,
            result.error or self.errors.get(path, ""),
        )
        if self.run.programs.is_searched(path):
            return report
        return replace(report, unchecked_users=tuple(map(str, self.run.unchecked_users(path))))


def _baselines(request: Request) -> dict[Path, Baseline]:
    folders = {*request.folders, *(path.parent for path in request.files)}
    named = {request.finder.for_folder(folder).baseline for folder in folders}
    return {file: Baseline.read(file) for file in named if file and not request.baseline}
