"""Makes fixes in a draft, and checks again whatever they bear on, until none is left."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autolint.diagnostics.errors import describe_os_error
from autolint.diagnostics.findings import Finding
from autolint.diagnostics.merging import Bug
from autolint.runner.draft import Draft
from autolint.runner.planning import Request
from autolint.runner.session import Outcome, Session
from autolint.runner.unreadable import is_unreadable
from autolint.runner.verifying import with_fixes
from autolint.source.spans import Edit, Span

_SPARE_ROUNDS = 20


def fix_files(
    session: Session,
    request: Request,
    draft: Draft,
    wanted: Callable[[Finding], bool],
    *,
    save: bool,
) -> Outcome:
    """Make the `wanted` fixes, and give the outcome for the files as they are left.

    Nothing is written until all are made, so the result is the same for any number of jobs.
    """
    errors: dict[Path, str] = {}
    saved = 0
    while True:
        rewriter = _Rewriter(session, request, draft, wanted, errors)
        outcome = rewriter.run()
        if not save:
            return outcome
        if not (obstacles := draft.obstacles()):
            if not (obstacles := draft.save()):
                return replace(outcome, fixed=outcome.fixed + saved)
            saved += sum(count for path, count in rewriter.applied.items() if path not in obstacles)
        # Other edits may rest on those that cannot be saved, so all are worked out anew.
        errors |= {path: f"not fixed: {cause}" for path, cause in obstacles.items()}
        for path in list(draft.after):
            draft.restore(path, None)


@dataclass(frozen=True)
class _Batch:
    """Fixes that one program bore out, and that keep clear of each other."""

    program: Path
    bugs: tuple[Bug, ...]

    @property
    def edits(self) -> tuple[Edit, ...]:
        return tuple(edit for bug in self.bugs for edit in bug.finding.fix.edits)

    @property
    def paths(self) -> set[Path]:
        return {Path(edit.span.path) for edit in self.edits}


class _Rewriter:
    def __init__(
        self,
        session: Session,
        request: Request,
        draft: Draft,
        wanted: Callable[[Finding], bool],
        errors: dict[Path, str],
    ) -> None:
        self._session = session
        self._request = request
        self._draft = draft
        self._wanted = wanted
        self._errors = errors
        self._refused: set[tuple[Edit, ...]] = set()
        self._largest_batch: dict[Path, int] = {}
        self._contents: dict[Path, list[bytes]] = defaultdict(list)
        self.applied: Counter[Path] = Counter()

    def run(self) -> Outcome:
        first = outcome = self._check()
        while True:
            outcome = with_fixes(self._session.runner, outcome)
            if not (batches := list(self._independent_batches(outcome))):
                break
            outcome = self._round(batches, outcome, len(first.bugs))
        # One edit can repair several findings.
        applied = self.applied.total()
        return replace(outcome, fixed=applied and max(applied, len(first.bugs) - len(outcome.bugs)))

    def _check(self) -> Outcome:
        unsaved = {**self._request.unsaved, **self._draft.unsaved}
        # An edited file has its syntax checked, though it show no sign of PyTorch.
        files = self._request.files | dict.fromkeys(self._draft.after, True)
        outcome = self._session.check(replace(self._request, files=files, unsaved=unsaved))
        return replace(outcome, errors=dict(self._errors))

    def _round(self, batches: Sequence[_Batch], before: Outcome, bugs_at_first: int) -> Outcome:
        earlier = dict(self._draft.after)
        made = [batch for batch in batches if self._make(batch, before)]
        after = self._check()
        is_undone = False
        for batch in made:
            if _does_harm(batch, before, after):
                self._refuse(batch)
                for path in batch.paths:
                    self._draft.restore(path, earlier.get(path))
                is_undone = True
                continue
            self.applied[min(batch.paths)] += len(batch.bugs)
            for path in batch.paths:
                contents, content = self._contents[path], self._draft.after.get(path)
                if (
                    content is None
                    or content in contents
                    or len(contents) > bugs_at_first + _SPARE_ROUNDS
                ):
                    self._give_up(path, "left as it is: its fixes keep calling for more")
                    is_undone = True
                else:
                    contents.append(content)
        return self._check() if is_undone else after

    def _make(self, batch: _Batch, outcome: Outcome) -> bool:
        try:
            self._draft.edit(batch.edits, outcome.run.files)
        except ValueError:
            self._refuse(batch)
        except OSError as error:
            for path in batch.paths:
                self._give_up(path, f"not fixed: {describe_os_error(error)}")
        else:
            return True
        return False

    def _refuse(self, batch: _Batch) -> None:
        if len(batch.bugs) == 1:
            self._refused.add(batch.edits)
        else:
            self._largest_batch[batch.program] = len(batch.bugs) // 2

    def _give_up(self, path: Path, error: str) -> None:
        self._errors[path] = error
        self._draft.restore(path, None)
        del self.applied[path]

    def _independent_batches(self, outcome: Outcome) -> Iterator[_Batch]:
        """A fix that was verified against a file that another edits must wait. Imports go first."""
        by_program: dict[Path, list[Bug]] = defaultdict(list)
        for bug in outcome.bugs:
            fix = bug.finding.fix
            is_open = all(Path(edit.span.path) not in self._errors for edit in fix.edits)
            if (
                fix.edits
                and is_open
                and fix.edits not in self._refused
                and self._wanted(bug.finding)
            ):
                by_program[Path(bug.program)].append(bug)
        batches = [self._batch(*each) for each in by_program.items()]
        edited: set[Path] = set()
        relied_on: set[Path] = set()
        for batch in sorted(batches, key=lambda it: len(outcome.rests_on(it.program))):
            rests_on = outcome.rests_on(batch.program) | batch.paths
            if edited.isdisjoint(rests_on) and relied_on.isdisjoint(batch.paths):
                edited |= batch.paths
                relied_on |= rests_on
                yield batch

    def _batch(self, program: Path, bugs: list[Bug]) -> _Batch:
        elsewhere = [bug for bug in bugs if _Batch(program, (bug,)).paths != {program}]
        if elsewhere:
            # One at a time: the next must be verified on all the module's users with this one made.
            return _Batch(program, (elsewhere[0],))
        together: list[Bug] = []
        taken: list[Span] = []
        for bug in bugs:
            spans = [edit.span for edit in bug.finding.fix.edits]
            if not any(_touch(span, other) for span in spans for other in taken):
                together.append(bug)
                taken += spans
        return _Batch(program, tuple(together[: self._largest_batch.get(program)]))


def _does_harm(batch: _Batch, before: Outcome, after: Outcome) -> bool:
    """Each fix was verified alone, so together they still have to prove harmless."""
    results = after.run.results
    if any(results[path].error for path in (batch.program, *batch.paths) if path in results):
        return True
    for path in batch.paths:
        if sum(map(is_unreadable, _found(after, path))) > sum(
            map(is_unreadable, _found(before, path))
        ):
            return True
    old, new = (Counter(it.code for it in _found(each, batch.program)) for each in (before, after))
    repaired = Counter(bug.finding.code for bug in batch.bugs)
    return len(batch.bugs) > 1 and bool(new - (old - repaired))


def _found(outcome: Outcome, program: Path) -> list[Finding]:
    result = outcome.run.results.get(program)
    return [each.finding for each in result.analysis.detections] if result else []


def _touch(first: Span, second: Span) -> bool:
    """Meeting counts as overlapping: two insertions at one place have no order."""
    return (
        first.cell == second.cell
        and (first.line, first.column) <= (second.end_line, second.end_column)
        and (second.line, second.column) <= (first.end_line, first.end_column)
    )
