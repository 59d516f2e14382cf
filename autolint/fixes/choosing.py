"""Chooses the fix that a finding offers: the first proposed edit that the executions bear out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from autolint.analysis.exploration import Explorer
from autolint.analysis.placing import span_of
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.validation import reports
from autolint.autograd.graph import CERTAIN
from autolint.config.options import CrossFileFix, Options
from autolint.diagnostics.findings import Fix
from autolint.fixes.dependents import Chain, Dependent
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.splicing import composed
from autolint.fixes.titles import joined
from autolint.fixes.verifier import FixVerifier, edits_of, key_of, splices_of
from autolint.project.workspace import Workspace
from autolint.source.text import Splice
from autolint.syntax.module import Module

_MOST_CANDIDATES = 8
_LONGEST_CHAIN = 8
_RUNS_OF_A_FINDING = 20
_STEPS_OF_A_FINDING = 200_000
# Fewer edits than this are verified one by one, which says more about each.
_FEWEST_TOGETHER = 5


def fixes_for(
    confirmed: list[tuple[Report, Trace]],
    explorer: Explorer,
    workspace: Workspace,
    options: Options,
    new_explorer: Callable[[Module], Explorer] | None = None,
) -> list[Fix]:
    """One fix for each report, in order. The edits are executed by a `new_explorer`, if given."""
    plain = functools.partial(Explorer, workspace=workspace, wrappers=options.wrappers)
    verifier = FixVerifier(workspace, new_explorer or plain, [each.code for each, _ in confirmed])
    traces = dict(confirmed)
    offers = _Chooser(traces, explorer, verifier, options).offers()
    fixes = {each: Fix(each.advice, sketch=each.sketch) for each in traces}
    unrepaired = [each for each in traces if each not in offers]
    for other in unrepaired:  # It grows: what waits is unrepaired too.
        for report in [each for each in offers if traces[each] is traces[other]]:
            if _waits_for(report, other) and offers[report].leaves(other):
                words = f"{report.advice}; the edit waits for {_named(other, report)}"
                fixes[report] = Fix(words, sketch=report.sketch)
                unrepaired.append(report)
                del offers[report]
    return [offers[each].fix if each in offers else fixes[each] for each in traces]


class _Offer(NamedTuple):
    """`leaves` tells whether another report is left once the fix is made."""

    fix: Fix
    leaves: Callable[[Report], bool]


class _Plan(NamedTuple):
    report: Report
    run: PatchedRun
    candidate: Candidate


def _waits_for(report: Report, unrepaired: Report) -> bool:
    """Whether the right edit for one finding depends on how the other will be repaired."""
    families = set(unrepaired.rule.families)
    if report.rule.tidies:
        return not families.isdisjoint(("lifetime", "cut"))
    one, other = report.failure, unrepaired.failure
    if not (one and other and one.node is other.node and unrepaired.torch_error):
        return False
    return not families.isdisjoint(report.rule.families)


def _named(other: Report, beside: Report) -> str:
    span, module = span_of(other.cause), other.cause.node.module
    cell = "" if span.cell is None else f" of cell {span.cell}"
    file = "" if module is beside.cause.node.module else f" of {module.source.path.name}"
    return f"the {other.code} on line {span.line}{cell}{file}"


def _reported(trace: Trace, code: str) -> dict[Hashable, Report]:
    """A repair needs its evidence from the watched execution."""
    return {each.key: each for each in reversed(list(reports(trace, [code])))}


def _candidates(report: Report | None, run: PatchedRun) -> Candidates:
    """The rule's proposals that can be made in the module."""
    fix = report and report.rule.load("fix")
    proposed: Candidates = fix.propose(report, run) if fix else iter(())
    tried = []
    for each in proposed:
        modules = {change.near and change.near.module for change in each.changes}
        if modules == {run.module} and each not in tried:
            tried.append(each)
            yield each


class _Chooser:
    """Tries fixes for the findings of one program. Each edits its file, or one that it imports."""

    def __init__(
        self,
        found: dict[Report, Trace],
        explorer: Explorer,
        verifier: FixVerifier,
        options: Options,
    ) -> None:
        self._found = {report: trace for report, trace in found.items() if report.rule.load("fix")}
        self._explorer = explorer
        self._main = explorer.program.main
        self._options = options
        self._verifier = verifier
        self._suspected = functools.cache(self._verifier.suspected)
        self._reported = functools.cache(_reported)
        self._dependent = functools.cache(functools.partial(Dependent, verifier=self._verifier))
        self._runs_left = 0

    def offers(self) -> dict[Report, _Offer]:
        is_many = len(self._found) >= _FEWEST_TOGETHER
        offers = dict(self._together(list(self._independent_plans()))) if is_many else {}
        for report in self._found:
            for place in self._places(report) if report not in offers else ():
                if offer := self._alone(report, place):
                    offers[report] = offer
                    break
        return offers

    def _places(self, report: Report) -> list[CrossFileFix | None]:
        """An edit of this file comes first, unless the module needs one by itself."""
        allowed = (each for each in self._options.cross_file_fixes if each.code == report.code)
        own = [each for each in allowed if each.cause == span_of(report.cause)]
        return [*(each for each in own if each.alone), None, *(e for e in own if not e.alone)]

    def _original(self, report: Report, cross_file: CrossFileFix | None = None) -> PatchedRun:
        main = self._main
        module = (cross_file and self._explorer.program.load(cross_file.path)) or main
        users = filter(
            None, map(self._verifier.workspace.load, (cross_file or self._options).users)
        )
        run = self._verifier.original(self._explorer, self._found[report], module)
        run.users = (*users,) if module is main else (main, *users)
        return run

    def _is_refused(self, chain: Chain, repaired: set[Hashable], runs: list[PatchedRun]) -> bool:
        module, done = runs[0].module, {each.trace for each in runs}
        return any(
            self._dependent(each, module).objects(
                chain, repaired, done if each is self._main else ()
            )
            for each in (*runs[0].users, module)
        )

    def _independent_plans(self) -> Iterator[_Plan]:
        """The best edit of each finding, unless it meets another's, or they fail at one place."""
        taken: dict[Hashable, Sequence[object]] = {}
        for report in self._found:
            run = self._original(report)
            same = self._reported(run.trace, report.code).get(report.key)
            best = None if self._places(report)[0] else next(_candidates(same, run), None)
            if best is not None:
                own = (each for each in best.changes if not each.text.startswith("import "))
                claims: list[Hashable] = [
                    at for each in own for at in range(each.start, each.end + 1)
                ]
                claims += [report.failure.node] if report.failure else []
                if all(taken.get(each, best.changes) == best.changes for each in claims):
                    taken |= dict.fromkeys(claims, best.changes)
                    yield _Plan(report, run, best)

    def _together(self, plans: list[_Plan]) -> Iterator[tuple[Report, _Offer]]:
        """One parse, and one run of each execution, verify them all. If one fails, halve them."""
        if len(plans) < _FEWEST_TOGETHER:
            return
        if self._hold_together(plans):
            for report, _, candidate in plans:
                yield report, _Offer(_as_fix([candidate], [report], self._main), lambda other: True)
        else:
            yield from self._together(plans[: len(plans) // 2])
            yield from self._together(plans[len(plans) // 2 :])

    def _hold_together(self, plans: list[_Plan]) -> bool:
        verifier, candidates = self._verifier, [each.candidate for each in plans]
        verifier.budget = _STEPS_OF_A_FINDING * len(plans)
        postconditions = dict.fromkeys(it for each in candidates for it in each.postconditions)
        changes = [change for each in candidates for change in each.changes]
        whole = Candidate("", changes, [*postconditions])
        if (module := verifier.edited(changes, self._main)) is None:
            return False
        repaired = {key_of(each.report, each.run) for each in plans}
        for before in dict.fromkeys(each.run for each in plans):
            after = verifier.verified(whole, before, module)
            aims = (aim for each in plans if each.run is before for aim in each.candidate.aims)
            if after is None or not all(aim(before, after) for aim in aims):
                return False
            if not verifier.suspected(after).keys() <= self._suspected(before).keys() - repaired:
                return False
        return not self._is_refused([(whole, module)], repaired, [each.run for each in plans])

    def _alone(self, report: Report, cross_file: CrossFileFix | None) -> _Offer | None:
        self._verifier.budget, self._runs_left = _STEPS_OF_A_FINDING, _RUNS_OF_A_FINDING
        first = self._original(report, cross_file)
        key, same = key_of(report, first), self._reported(first.trace, report.code).get(report.key)
        tolerated = self._suspected(first).keys() - {key}
        for chain, repaired, last in self._repairs(same, first, tolerated, ()):
            if not self._is_refused(chain, {key}, [first]):
                fix = _as_fix(
                    [each for each, _ in chain], [report, *repaired], first.module, cross_file
                )
                left = self._suspected(last)
                return _Offer(fix, lambda other: key_of(other, first) in left)  # noqa: B023
        return None

    def _repairs(
        self,
        report: Report | None,
        before: PatchedRun,
        tolerated: Collection[Hashable],
        tried: tuple[Hashable, ...],
    ) -> Iterator[tuple[Chain, list[Report], PatchedRun]]:
        """An edit may uncover the next write or the next bug, which is then repaired with it."""
        if report is None or len(tried) >= _LONGEST_CHAIN:
            return
        for candidate in islice(_candidates(report, before), _MOST_CANDIDATES):
            attempt = (report.code, before.place(report.cause.node), candidate.title)
            # If it has been made already, it has not helped.
            if attempt in tried or self._runs_left <= 0 or self._verifier.budget <= 0:
                return
            self._runs_left -= 1
            module = self._verifier.edited(candidate.changes, before.module)
            after = self._verifier.verified(candidate, before, module) if module else None
            if after is None:
                continue
            step = (candidate, after.module)
            left = next(
                (it for key, it in self._suspected(after).items() if key not in tolerated), None
            )
            rests = self._repairs(left, after, tolerated, (*tried, attempt))
            for chain, repaired, last in rests if left else [([], [], after)]:
                if all(aim(before, last) for aim in candidate.aims):
                    yield [step, *chain], [report, *repaired], last


def _as_fix(
    candidates: list[Candidate],
    repaired: list[Report],
    module: Module,
    cross_file: CrossFileFix | None = None,
) -> Fix:
    splices: list[Splice] = []
    for each in candidates:
        splices = composed(module.source.text, splices, splices_of(each.changes))
    edits = edits_of(module, splices)
    assumed = any(each.assumption or each.sure < CERTAIN for each in repaired)
    safe = all(each.safe and not (each.cuts and assumed) for each in candidates)
    if cross_file:
        # A module may have callers that were not checked; only its own execution speaks for all.
        alone = cross_file.alone
        safe = safe and alone is not None and (alone.safety, alone.edits) == ("safe", edits)
    return Fix(joined([each.title for each in candidates]), "safe" if safe else "unsafe", edits)
