"""Gives the bugs that passed the filter their verified fixes. Only checked files get edits."""

from __future__ import annotations

import functools
import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from autolint.config.catalogue import all_rules
from autolint.config.options import MOST_USERS_OF_AN_EDIT, CrossFileFix
from autolint.diagnostics.findings import Finding, Fix
from autolint.diagnostics.merging import Bug
from autolint.diagnostics.results import Cause
from autolint.runner.run import Runner
from autolint.runner.session import Outcome
from autolint.runner.tasks import Result, Stage
from autolint.source.writing import CHANGED

_Wanted = dict[Path, dict[Cause, list[CrossFileFix]]]


def may_have_edit(finding: Finding) -> bool:
    return bool(finding.fix.edits) or all_rules()[finding.code].can_edit


def with_fixes(runner: Runner, outcome: Outcome) -> Outcome:
    return _Verification(runner, outcome).of(outcome.bugs)


def with_fix(runner: Runner, outcome: Outcome, bug: Bug) -> Bug:
    """One bug's edit may have to wait for the repair of a related bug, so those go with it."""
    rule = all_rules()[bug.finding.code]

    def is_related(other: Bug) -> bool:
        its = all_rules()[other.finding.code]
        if other.program != bug.program or its is rule or not its.families:
            return False
        return rule.tidies or not set(its.families).isdisjoint(rule.families)

    chosen = [each for each in outcome.bugs if each is bug or is_related(each)]
    return _Verification(runner, outcome).of(chosen).bugs[outcome.bugs.index(bug)]


class _Verification:
    def __init__(self, runner: Runner, outcome: Outcome) -> None:
        self._runner = runner
        self._outcome = outcome
        self._run = outcome.run
        self._errors = dict(outcome.errors)
        self._users = functools.cache(self._find_users)
        self._results: dict[Path, Result] = {}

    def of(self, chosen: Collection[Bug]) -> Outcome:
        bugs = [bug for bug in chosen if all_rules()[bug.finding.code].can_edit]
        at_home: _Wanted = defaultdict(dict)
        for bug in filter(_is_also_found_at_home, bugs):
            at_home[Path(bug.cause.statement.path)][bug.cause] = []
        own = self._verified(at_home, "own fixes")
        wanted: _Wanted = defaultdict(dict)
        for bug in bugs:
            alone = own.get((bug.cause.statement.path, bug.cause))
            wanted[Path(bug.program)][bug.cause] = list(self._cross_file_fixes(bug, alone))
        fixes = self._verified(wanted, "fixes")

        def fixed(bug: Bug) -> Bug:
            if (fix := fixes.get((bug.program, bug.cause))) is None:
                return bug
            return bug._replace(finding=replace(bug.finding, fix=self._confined(fix, bug)))

        all_bugs = tuple(map(fixed, self._outcome.bugs))
        return replace(self._outcome, bugs=all_bugs, verified=self._results, errors=self._errors)

    def _verified(self, wanted: _Wanted, stage: Stage) -> dict[tuple[str, Cause], Fix]:
        tasks = []
        for program, causes in wanted.items():
            task = self._run.programs.task(program)
            allowed = tuple(each for several in causes.values() for each in several)
            users = self._users(program)[:MOST_USERS_OF_AN_EDIT]
            edited = [(program, users), *((each.path, each.users) for each in allowed)]
            pairs = ((user, module) for module, its_users in edited for user in its_users)
            bystanders = frozenset(pair for pair in pairs if self._never_calls(*pair))
            options = replace(
                task.options, cross_file_fixes=allowed, users=users, bystanders=bystanders
            )
            tasks.append(task._replace(options=options, stage=stage, wanted=tuple(causes)))
        fixes: dict[tuple[str, Cause], Fix] = {}
        self._results = self._runner.run(tasks, self._run.files)
        for program, result in self._results.items():
            if result.error:  # The findings stand, with their advice.
                homes = (Path(bug.finding.span.path) for bug in self._bugs_of(program))
                self._errors |= dict.fromkeys(homes, f"no fix was verified: {result.error}")
            first = self._run.results[program].seen.read
            changed = [
                path for path, now in result.seen.read.items() if first.get(path, now) != now
            ]
            asked = filter(None, map(self._run.checked.get, changed))
            self._errors |= dict.fromkeys(asked, f"no fix was verified: {CHANGED}")
            found = () if changed else result.analysis.detections
            fixes |= {(str(program), each.cause): each.finding.fix for each in found}
        return fixes

    def _never_calls(self, user: Path, module: Path) -> bool:
        result = self._run.results.get(user)
        files = result.analysis.files_run if result else ()
        return bool(files) and str(module) not in files

    def _bugs_of(self, program: Path) -> Iterator[Bug]:
        return (bug for bug in self._outcome.bugs if bug.program == str(program))

    def _cross_file_fixes(self, bug: Bug, alone: Fix | None) -> Iterator[CrossFileFix]:
        """The other files that its story leads through, where they may be edited."""
        cause, code = bug.detections[0].at_cause or bug.detections[0].finding, bug.finding.code
        spans = (cause.span, *(note.span for note in cause.notes))
        for name in dict.fromkeys(span.path for span in spans):
            if name != bug.program and self._may_edit(name, code):
                users = [each for each in self._users(Path(name)) if str(each) != bug.program]
                own = alone if alone and alone.edits and name == cause.span.path else None
                if len(users) <= MOST_USERS_OF_AN_EDIT:
                    yield CrossFileFix(code, cause.span, Path(name), tuple(users), own)

    def _find_users(self, module: Path) -> tuple[Path, ...]:
        """Checked or not, and with or without a sign of PyTorch, an edit must suit them all."""
        if module.suffix != ".py":
            return ()
        programs = self._run.programs
        nearest = takewhile(lambda user: user.distance == 1, programs.index(module).users(module))
        users = {*(user.path for user in nearest), *self._readers[str(module)]} - {module}
        ranks = {path: rank for rank, path in enumerate(programs.users(module))}
        return tuple(sorted(users, key=lambda path: (ranks.get(path, len(ranks)), path)))

    @functools.cached_property
    def _readers(self) -> dict[str, list[Path]]:
        readers = defaultdict(list)
        for program, result in self._run.results.items():
            for name in result.seen.read:
                readers[name].append(program)
        return readers

    def _may_edit(self, name: str, code: str) -> bool:
        path, run = Path(name), self._run
        has_failed = path in self._outcome.errors or (
            path in run.results and run.results[path].error
        )
        if name not in run.checked or has_failed:
            return False
        opts_out = run.request.heeds_noqa and run.comments(name).whole_file(code)
        return code in run.codes(name) and not opts_out

    def _confined(self, fix: Fix, bug: Bug) -> Fix:
        """A repair in a file that is not to be edited is left as advice."""
        spans = (edit.span for edit in fix.edits)
        barred = next((it for it in spans if not self._may_edit(it.path, bug.finding.code)), None)
        if barred is None:
            return fix
        title = f"{fix.title} ({os.path.basename(barred.path)}, line {barred.line})"
        return Fix(title, sketch=fix.sketch)


def _is_also_found_at_home(bug: Bug) -> bool:
    """Whether the module of its cause shows it too, but a caller tells its story."""
    return bug.detections[0].at_cause is not None and any(
        each.at_cause is None for each in bug.detections
    )
