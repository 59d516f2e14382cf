"""The main command: check, fix or diff, then report."""

from __future__ import annotations

import contextlib
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from autolint.cli import streams
from autolint.cli.arguments import settings_flags
from autolint.cli.progress import ProgressBar
from autolint.config.settings import SettingsFinder
from autolint.diagnostics.baseline import Baseline
from autolint.diagnostics.findings import Safety
from autolint.diagnostics.outcome import FileReport, RunReport
from autolint.project.discovery import absolute
from autolint.report import write_report, write_statistics, write_summary
from autolint.report.plain import counted, emit, printable
from autolint.runner.planning import is_forced_out, plan
from autolint.runner.rewriting import fix_files
from autolint.runner.run import Runner, summarise
from autolint.runner.tasks import Task, reports_of

_FORMATS_FOR_PEOPLE = ("full", "flake8", "concise")


def check(options: Namespace) -> int:
    return _Check(options).run()


class _Check:
    def __init__(self, options: Namespace) -> None:
        self._options = options
        self._finder = SettingsFinder(
            settings_flags(options), config=options.config, isolated=options.isolated
        )
        # Read before any work is done, so that a bad baseline stops the run at once.
        self._baseline = options.baseline and Baseline.read(options.baseline)
        self._new_baseline = options.write_baseline and _baseline_at(options.write_baseline)
        self._stdin = sys.stdin.buffer.read() if options.paths == ["-"] else None
        tasks, self._failures = self._plan()
        self._tasks = [self._briefed(task) for task in tasks]

    def run(self) -> int:
        if not self._tasks and not self._failures and not self._options.quiet:
            streams.complain(
                "found no Python files or notebooks to check, or only excluded ones", "warning"
            )
        if self._options.diff:
            return self._diff()
        with self._runner() as runner:
            reports, fixed = self._check_or_fix(runner)
        if self._new_baseline:
            self._accept(reports)
        report = summarise(self._tasks, reports, self._failures, fixed=fixed)
        self._write(report)
        return self._status(report, bool(report.findings))

    def _plan(self) -> tuple[list[Task], list[FileReport]]:
        if self._stdin is None:
            return plan(self._options.paths or [os.curdir], self._finder)
        path = absolute(self._options.stdin_filename or "stdin")
        if is_forced_out(path, self._finder):
            return [], []
        return [Task(path, self._finder.for_folder(path.parent), data=self._stdin)], []

    def _briefed(self, task: Task) -> Task:
        fixes: set[Safety] = set()
        if self._options.fix or self._options.diff:
            fixes = {"safe", "unsafe"} if self._options.unsafe_fixes else {"safe"}
        accepted = self._baseline.accepted(task.path) if self._baseline else {}
        return replace(task, fixes=frozenset(fixes), accepted=accepted)

    @contextlib.contextmanager
    def _runner(self) -> Iterator[Runner]:
        options = self._options
        bar = ProgressBar(
            enabled=not options.quiet and streams.is_terminal(sys.stderr),
            color=streams.wants_color(options.color, sys.stderr),
        )
        with contextlib.closing(bar):
            yield Runner(options.jobs, self._cache_folder(), bar.update)

    def _cache_folder(self) -> Path | None:
        if self._options.no_cache or self._stdin is not None:
            return None
        here = Path.cwd()
        chosen: Path | None = self._options.cache_dir
        return chosen or (self._finder.for_folder(here).root or here) / ".autolint_cache"

    def _check_or_fix(self, runner: Runner) -> tuple[dict[Path, FileReport], int]:
        if not self._options.fix:
            return reports_of(runner.run(self._tasks)), 0
        source = self._stdin
        try:
            done = fix_files(runner, self._tasks, write=source is None)
            if source is not None:
                source = next((after for _, after in done.contents.values()), source)
        finally:
            # An editor replaces its buffer with what comes back, so the source always does.
            if source is not None:
                streams.write_bytes(sys.stdout, source)
        return done.reports, done.fixed

    def _accept(self, reports: dict[Path, FileReport]) -> None:
        baseline = self._new_baseline
        baseline.record(reports.get(task.path, FileReport(str(task.path))) for task in self._tasks)
        baseline.write()
        self._tasks = [replace(task, accepted=baseline.accepted(task.path)) for task in self._tasks]

    def _diff(self) -> int:
        from autolint.runner.patch import unified_diff

        with self._runner() as runner:
            done = fix_files(runner, self._tasks, write=False)
        with streams.output(self._options.output_file, sys.stdout) as stream:
            for path in (task.path for task in self._tasks if task.path in done.contents):
                streams.write_bytes(stream, unified_diff(path, *done.contents[path]))
        report = summarise(self._tasks, done.reports, self._failures)
        self._write_errors(report)
        if not self._options.quiet:
            count, files = counted(done.fixed, "finding"), counted(len(done.contents), "file")
            unsafe = sum(finding.fix.safety == "unsafe" for finding in report.findings)
            hint = f", and {unsafe:,} more with --unsafe-fixes"
            more = hint if unsafe and not self._options.unsafe_fixes else ""
            print(f"Would repair {count} in {files}{more}.", file=sys.stderr)
        return self._status(report, bool(done.contents))

    def _write(self, report: RunReport) -> None:
        options = self._options
        usual = sys.stderr if options.fix and self._stdin is not None else sys.stdout
        for_people = options.output_format in _FORMATS_FOR_PEOPLE
        with streams.output(options.output_file, usual) as stream:
            if options.statistics and for_people:
                write_statistics(report, stream)
            else:
                write_report(report, options.output_format, stream, color=self._color(stream))
        if options.statistics and not for_people:
            write_statistics(report, sys.stderr)
        self._write_errors(report)
        if not options.quiet and (self._tasks or self._failures):
            # Only the full format shares its stream; the others are read by programs.
            shares = options.output_format == "full" and options.output_file is None
            self._write_summary(report, usual if shares else sys.stderr)

    def _write_summary(self, report: RunReport, stream: TextIO) -> None:
        options = self._options
        write_summary(report, stream, verbose=options.verbose, color=self._color(stream))
        if report.skipped and (options.verbose or not report.files):
            emit(stream, f"Skipped {counted(report.skipped, 'file')} with no sign of PyTorch.\n")
        if self._new_baseline:
            emit(stream, f"Wrote the baseline to {printable(str(options.write_baseline))}.\n")

    def _write_errors(self, report: RunReport) -> None:
        for error in report.errors:
            streams.complain(error)

    def _color(self, stream: TextIO) -> bool:
        return streams.wants_color(self._options.color, stream)

    def _status(self, report: RunReport, found: bool) -> int:
        if report.errors:
            return streams.TROUBLE
        return streams.FINDINGS if found and not self._options.exit_zero else streams.CLEAN


def _baseline_at(file: Path) -> Baseline:
    """The baseline to update. A file that holds anything else is an error, not overwritten."""
    return Baseline.read(file) if file.exists() and file.stat().st_size else Baseline(file)
