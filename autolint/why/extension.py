"""`%load_ext autolint`. It reads the cells' text and the exception, and touches no variable."""

from __future__ import annotations

import ast
import linecache
import os
import re
import sys
import traceback
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from autolint.config.settings import SettingsFinder
from autolint.diagnostics.errors import describe_internal_error
from autolint.diagnostics.outcome import RunReport
from autolint.report import write_report
from autolint.runner.checking import check_document
from autolint.why import output
from autolint.why.crash import Crash, Frame
from autolint.why.diagnosis import diagnose
from autolint.why.logs import LastErrors
from autolint.why.project import Project
from autolint.why.session import Run, Session
from autolint.why.symptoms import SYMPTOMS, found_nothing, rules_causing, symptom_named

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

_NAME = "session"
_MOST_CHAINED = 8


def load_ipython_extension(shell: InteractiveShell) -> None:
    """Loading it again replaces the first."""
    for callback in list(shell.events.callbacks["post_run_cell"]):
        if getattr(callback, "__module__", "") == __name__:
            shell.events.unregister("post_run_cell", callback)
    extension = _Extension(shell)
    shell.events.register("post_run_cell", extension.after_cell)
    shell.register_magic_function(extension.autolint, "line", "autolint")


class _Extension:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._session = Session()
        # The history does not say how far a cell got, so one that raised is left out.
        history = shell.history_manager
        failed = getattr(history, "exceptions", {})
        for count, code in enumerate(history.input_hist_raw if history else ()):
            if count and count not in failed:
                self._session.runs.append(Run(count, code, code, code))

    def after_cell(self, result: ExecutionResult | None) -> None:
        if result is None or result.error_before_exec is not None:
            return
        try:
            self._after_cell(result)
        except Exception as error:  # The user's own error must stay the last traceback.
            print(f"autolint: {describe_internal_error(error)}", file=sys.stderr)

    def _after_cell(self, result: ExecutionResult) -> None:
        runs, error = self._session.runs, result.error_in_exec
        info, count = result.info, result.execution_count
        if info is None or count is None or (runs and runs[-1].count >= count):
            return
        code = info.raw_cell or ""
        run = Run(count, code, code, code, info.cell_id)
        if error is None:
            runs.append(run)
            return
        crash = self._crash(error)
        ran, reached = self._as_far_as(code, crash)
        # An interrupted loop has done its work many times over.
        ran = reached if isinstance(error, KeyboardInterrupt) else ran
        runs.append(replace(run, ran=ran, reached=reached, is_autograd_error=bool(crash.error)))
        if crash.error or crash.is_about_none:
            self._explain(crash)

    def _crash(self, error: BaseException) -> Crash:
        """The autograd error, even if another was raised on top of it."""
        outermost = Crash(type(error).__name__, str(error), self._frames(error))
        found, cause = outermost, error.__cause__ or error.__context__
        for _ in range(_MOST_CHAINED):
            if cause is not None:
                inner = Crash(type(cause).__name__, str(cause), self._frames(cause))
                found = found.caused_by(inner) if inner.error else found
                cause = cause.__cause__ or cause.__context__
        return found

    def _frames(self, error: BaseException) -> tuple[Frame, ...]:
        frames = []
        for frame, line in traceback.walk_tb(error.__traceback__):
            path, function = frame.f_code.co_filename, frame.f_code.co_name
            source = linecache.getline(path, line).strip()
            label = self._shell.compile.format_code_name(path)
            count = re.search(r"\d+", label[1]) if label else None
            name = f"Cell In[{count[0]}]" if count else path
            function = "<module>" if function.startswith("<cell") else function
            frames.append(Frame(name, line, function, source, int(count[0]) if count else None))
        return tuple(frames)

    def _as_far_as(self, code: str, crash: Crash) -> tuple[str, str]:
        """The cell's code before the statement that raised, and with it."""
        top = next((each for each in crash.frames if each.count is not None), None)
        python = self._shell.input_transformer_manager.transform_cell(code)
        lines = code.splitlines(keepends=True)
        # IPython drops blank lines at the start, and makes one statement of a cell magic.
        skipped = next((index for index, line in enumerate(lines) if line.strip()), 0)
        if top is None or code.lstrip().startswith("%%"):
            return "", code
        try:
            body = ast.parse(python).body
        except (SyntaxError, ValueError):
            return "", code
        failing = [each for each in body if each.lineno <= top.line <= (each.end_lineno or 0)]
        if not failing:
            return "", code
        first, last = failing[0].lineno, failing[-1].end_lineno or top.line
        return "".join(lines[: skipped + first - 1]), "".join(lines[: skipped + last])

    def _explain(self, crash: Crash) -> None:
        path = _path()
        project = Project([path.parent], SettingsFinder({}), self._session.failing(path))
        autograd, about_none = (crash, None) if crash.error else (None, crash)
        errors = LastErrors(autograd, about_none, crash, None)
        answer = diagnose(errors, project)
        if answer.findings and (earlier := self._session.repeated_in(answer.findings[0])):
            remark = f"This cell has run before, as In [{earlier}]; first rerun those that feed it."
            answer = replace(answer, remarks=(*answer.remarks, remark))
        if answer.verdict != "not-autograd":
            sys.stdout.write("autolint: ")
            output.write_answer(
                output.with_short_paths(answer, _shown), sys.stdout, color=self._color
            )

    def autolint(self, line: str) -> None:
        """Check the cells that have run, in that order. A symptom, as `memory`, narrows that."""
        symptom, path = symptom_named(line.strip()), _path()
        if line.strip() and symptom is None:
            print(f"%autolint takes nothing, or one of {', '.join(SYMPTOMS)}", file=sys.stderr)
            return
        flags = {"select": [rule.code for rule in rules_causing(symptom)]} if symptom else {}
        source = self._session.so_far(path)
        project = Project([path.parent], SettingsFinder(flags), source)
        checked = check_document(source, project.settings(path), project.workspace)
        # A cell that ran twice has its bug twice.
        current = {
            (each.code, each.span.lines): each
            for each in checked.findings
            if self._session.is_current(each, path)
        }
        report = RunReport((replace(checked, findings=tuple(current.values())).renamed(_shown),))
        write_report(report, "full", sys.stdout, color=self._color)
        for error in report.errors:
            print(f"autolint: {error}", file=sys.stderr)
        output.write_session_summary(report, len(self._session.runs), sys.stdout)
        if symptom:
            fine = found_nothing(symptom, report, project.options(path).codes)
            output.write_checked(symptom, report, fine, sys.stdout)

    @property
    def _color(self) -> bool:
        return str(self._shell.colors).lower() != "nocolor"


def _path() -> Path:
    """No such file is read or written: it says where settings and imports are found."""
    return Path.cwd() / f"{_NAME}.ipynb"


def _shown(path: str) -> str:
    return _NAME if path == str(_path()) else path.removeprefix(os.path.join(os.getcwd(), ""))
