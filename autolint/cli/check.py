"""The main command: check, edit if asked to, then report."""

from __future__ import annotations

import contextlib
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from autolint.cli import streams
from autolint.cli.arguments import settings_finder
from autolint.cli.progress import ProgressBar
from autolint.diagnostics.baseline import Baseline
from autolint.diagnostics.findings import Finding
from autolint.diagnostics.outcome import RunReport
from autolint.project.discovery import absolute
from autolint.report import shows_edits, write_report, write_statistics, write_summary
from autolint.report.plain import counted, emit, printable
from autolint.runner.draft import Draft
from autolint.runner.planning import Request, is_forced_out, plan, plan_for_content
from autolint.runner.rewriting import fix_files
from autolint.runner.run import Runner
from autolint.runner.session import Outcome, Session
from autolint.runner.silencing import add_noqa
from autolint.runner.verifying import with_fixes

_FORMATS_FOR_PEOPLE = ("full", "flake8", "concise")

# Adds to the summary of a run, on the stream that the summary goes to.
Afterword = Callable[[RunReport, TextIO], None]


def check(
    options: Namespace, afterword: Afterword | None = None, *, session: Session | None = None
) -> int:
    return _Check(options, session or new_session(options), afterword).run()


def new_session(options: Namespace) -> Session:
    folder = None
    if not options.no_cache and options.paths != ["-"]:
        here = Path.cwd()
        root = settings_finder(options).for_folder(here).root or here
        folder = options.cache_dir or root / ".autolint_cache"
    return Session(Runner(options.jobs, folder, will_edit=options.fix or options.diff))


class _Check:
    def __init__(self, options: Namespace, session: Session, afterword: Afterword | None) -> None:
        self._options = options
        self._afterword = afterword
        self._session = session
        self._draft = Draft()
        self._closing_lines: list[str] = []
        # Read before any work is done, so that a bad baseline stops the run at once.
        self._new_baseline = options.write_baseline and _baseline_at(options.write_baseline)
        self._stdin = sys.stdin.buffer.read() if options.paths == ["-"] else None
        self._request = replace(self._plan(), heeds_noqa=not options.ignore_noqa)

    def run(self) -> int:
        options, request = self._options, self._request
        if not request.files and not request.failures and not options.quiet:
            streams.complain(
                "found no Python files or notebooks to check, or only excluded ones", "warning"
            )
        try:
            with self._session.runner.keeping_workers():
                if options.diff:
                    return self._diff()
                outcome = self._outcome()
            self._write(outcome.report())
        except KeyboardInterrupt:
            if options.fix or options.add_noqa:
                edited = ", ".join(map(streams.short, self._draft.saved()))
                streams.complain(f"edited {edited}" if edited else "edited no file", "interrupted")
            raise
        return self._status(outcome, any(map(self._fails, (bug.finding for bug in outcome.bugs))))

    def _plan(self) -> Request:
        finder = settings_finder(self._options)
        if self._stdin is None:
            return plan(self._options.paths or [os.curdir], finder)
        path = absolute(self._options.stdin_filename or "stdin")
        if is_forced_out(path, finder):
            return Request(finder)
        return plan_for_content(path, self._stdin, finder)

    def _outcome(self) -> Outcome:
        options = self._options
        if options.interactive:
            from autolint.cli.interactive import review

            return review(self._session, self._request, self._draft, self._color(sys.stdout))
        with self._progress():
            if options.fix:
                outcome = self._fixed()
            elif options.add_noqa:
                outcome, count = add_noqa(self._session, self._request, self._draft)
                self._closing_lines.append(f"Silenced {counted(count, 'finding')} with # noqa.")
            else:
                outcome = self._session.check(self._request)
            if self._new_baseline:
                outcome = self._accepted(outcome)
            if options.prune_baseline:
                outcome = self._pruned(outcome)
            is_counted = options.statistics and options.output_format in _FORMATS_FOR_PEOPLE
            if options.fix or is_counted or not shows_edits(options.output_format):
                return outcome
            return with_fixes(self._session.runner, outcome)

    @contextlib.contextmanager
    def _progress(self) -> Iterator[None]:
        bar = ProgressBar(
            enabled=not self._options.quiet and streams.is_terminal(sys.stderr),
            color=self._color(sys.stderr),
        )
        self._session.runner.progress = bar.update
        with contextlib.closing(bar):
            yield

    def _is_wanted(self, finding: Finding) -> bool:
        return finding.fix.safety == "safe" or bool(self._options.unsafe_fixes)

    def _fixed(self) -> Outcome:
        source, draft = self._stdin, self._draft
        try:
            outcome = fix_files(
                self._session, self._request, draft, self._is_wanted, save=source is None
            )
            source = source and next(iter(draft.after.values()), source)
        finally:
            # An editor replaces its buffer with what comes back, so the source always does.
            if source is not None:
                streams.write_bytes(sys.stdout, source)
        return outcome

    def _accepted(self, outcome: Outcome) -> Outcome:
        baseline: Baseline = self._new_baseline
        request = replace(outcome.run.request, baseline=baseline)
        for comparison in self._session.check(request).filtered.comparisons:
            baseline.entries = comparison.renewed
        baseline.write(baseline.entries)
        self._closing_lines.append(f"Wrote the baseline to {printable(str(baseline.file))}.")
        return replace(self._session.check(request), fixed=outcome.fixed, errors=outcome.errors)

    def _pruned(self, outcome: Outcome) -> Outcome:
        comparisons = outcome.filtered.comparisons
        if not comparisons and self._request.files:
            raise streams.UsageError("--prune-baseline needs --baseline, or the `baseline` setting")
        for each in comparisons:
            if each.stale:
                each.baseline.write(each.baseline.entries - each.stale)
            count, name = each.stale.total(), printable(streams.short(each.baseline.file))
            self._closing_lines.append(f"Removed {counted(count, 'stale finding')} from {name}.")
        return replace(outcome, filtered=outcome.filtered._replace(comparisons=()))

    def _diff(self) -> int:
        from autolint.runner.patch import unified_diff

        options, draft = self._options, self._draft
        with self._progress():
            outcome = fix_files(self._session, self._request, draft, self._is_wanted, save=False)
        with streams.output(options.output_file, sys.stdout) as stream:
            for path in filter(draft.after.__contains__, self._request.files):
                patch = unified_diff(path, draft.before[path], draft.after[path])
                streams.write_bytes(stream, patch)
        report = outcome.report()
        self._write_errors(report)
        if not options.quiet:
            count, files = counted(outcome.fixed, "finding"), counted(len(draft.after), "file")
            unsafe = sum(finding.fix.safety == "unsafe" for finding in report.findings)
            hint = f", and {unsafe:,} more with --unsafe-fixes"
            more = hint if unsafe and not options.unsafe_fixes else ""
            print(f"Would repair {count} in {files}{more}.", file=sys.stderr)
        fails = any(self._request.settings(path).fails_on("error") for path in draft.after)
        return self._status(outcome, fails)

    def _write(self, report: RunReport) -> None:
        options = self._options
        usual = sys.stderr if options.fix and self._stdin is not None else sys.stdout
        for_people = options.output_format in _FORMATS_FOR_PEOPLE
        with streams.output(options.output_file, usual) as stream:
            if options.statistics and for_people:
                write_statistics(report, stream)
            elif not options.interactive:
                write_report(report, options.output_format, stream, color=self._color(stream))
        if options.statistics and not for_people:
            write_statistics(report, sys.stderr)
        self._write_errors(report)
        if not options.quiet and (self._request.files or self._request.failures):
            # Only the full format shares its stream; the others are read by programs.
            shares = options.output_format == "full" and options.output_file is None
            stream = usual if shares else sys.stderr
            write_summary(report, stream, verbose=options.verbose, color=self._color(stream))
            emit(stream, "".join(f"{line}\n" for line in self._closing_lines))
            if self._afterword:
                self._afterword(report, stream)

    def _write_errors(self, report: RunReport) -> None:
        for error in report.errors:
            streams.complain(error)

    def _color(self, stream: TextIO) -> bool:
        return streams.wants_color(self._options.color, stream)

    def _fails(self, finding: Finding) -> bool:
        return self._request.settings(Path(finding.span.path)).fails_on(finding.severity)

    def _status(self, outcome: Outcome, fails: bool) -> int:
        if outcome.has_errors:
            return streams.TROUBLE
        return streams.FINDINGS if fails and not self._options.exit_zero else streams.CLEAN


def _baseline_at(file: Path) -> Baseline:
    """The baseline to update. A file that holds anything else is an error, not overwritten."""
    return Baseline.read(file) if file.exists() and file.stat().st_size else Baseline(file)
