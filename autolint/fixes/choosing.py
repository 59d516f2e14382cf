"""Chooses the fix that a finding offers: the first proposed edit that the executions bear out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

from autolint.analysis.exploration import Explorer
from autolint.analysis.placing import span_of
from autolint.analysis.routes import Route, Routes
from autolint.analysis.rule import Report
from autolint.analysis.suspicions import reports
from autolint.analysis.trace import Trace
from autolint.autograd.graph import CERTAIN
from autolint.config.options import CrossFileFix, Options
from autolint.diagnostics.findings import Fix
from autolint.fixes.dependents import Chain, Dependent, can_pass_by
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.splicing import composed
from autolint.fixes.text.expr import IMPOSSIBLE
from autolint.fixes.titles import joined
from autolint.fixes.verifier import FixVerifier, edits_of, key_of, splices_of
from autolint.project.workspace import Workspace
from autolint.source.text import Splice
from autolint.syntax.module import Module

_MOST_CANDIDATES = 8
_LONGEST_CHAIN = 8
_RUNS_OF_A_FINDING = 20
_STEPS_OF_A_FINDING = 200_000
# Fewer edits than this are verified one by one.
_FEWEST_TOGETHER = 5


class _Step(NamedTuple):
    """An edit for a report, and the run that the report comes from."""

    report: Report
    candidate: Candidate
    run: PatchedRun


class _Offer(NamedTuple):
    """`leaves` tells whether another report is left once the fix is made."""

    fix: Fix
    leaves: Callable[[Report], bool] = bool


def fixes_for(
    confirmed: list[tuple[Report, Trace]],
    explorer: Explorer,
    workspace: Workspace,
    options: Options,
    new_explorer: Callable[[Module], Explorer] | None = None,
    routes: Routes | None = None,
) -> list[Fix]:
    """One fix for each report, in order. The edits are executed by a `new_explorer`, if given.

    With all the `routes` through the explorer's file, that need not be explored again.
    """
    plain = functools.partial(Explorer, workspace=workspace, wrappers=options.wrappers)
    verifier = FixVerifier(workspace, new_explorer or plain, [each.code for each, _ in confirmed])
    traces, chooser = dict(confirmed), _Chooser(explorer, verifier, options, routes)
    # Other users must run the very modules that are edited, which the workspace may have let go.
    with workspace.standing_in(*explorer.program.loaded):
        offers = chooser.offers({each: trace for each, trace in confirmed if each.rule.can_edit})
    advice = {each: each.advice for each in traces if each not in offers}
    for other in (unrepaired := [*advice]):  # It grows: what waits is unrepaired too.
        for report in [each for each in offers if traces[each] is traces[other]]:
            if _waits_for(report, other) and offers[report].leaves(other):
                advice[report] = f"{report.advice}; the edit waits for {_named(other, report)}"
                unrepaired.append(report)
                del offers[report]
    return [offers[e].fix if e in offers else Fix(advice[e], sketch=e.sketch) for e in traces]


def _waits_for(report: Report, unrepaired: Report) -> bool:
    """Whether the right edit for one finding depends on how the other will be repaired."""
    families = set(unrepaired.rule.families)
    if report.rule.tidies:
        return not families.isdisjoint(("lifetime", "cut"))
    one, other = report.failure, unrepaired.failure
    fail_alike = one and other and one.node is other.node and unrepaired.torch_error
    return bool(fail_alike and families.intersection(report.rule.families))


def _named(other: Report, beside: Report) -> str:
    span, module = span_of(other.cause), other.cause.node.module
    cell = "" if span.cell is None else f" of cell {span.cell}"
    file = "" if module is beside.cause.node.module else f" of {module.source.path.name}"
    return f"the {other.code} on line {span.line}{cell}{file}"


def _reported(trace: Trace, code: str) -> dict[Hashable, Report]:
    return {each.key: each for each in reversed(list(reports(trace, [code])))}


def _proposals(report: Report, run: PatchedRun) -> Candidates:
    """The rule's candidates that can be written, each once."""
    fix, seen = report.rule.load("fix"), []
    for each in fix.propose(report, run) if fix else ():
        if each.changes and IMPOSSIBLE[0] not in each.changes and each not in seen:
            seen.append(each)
            yield each


def _is_within(edit: Candidate, module: Module) -> bool:
    return all(each.near and each.near.module is module for each in edit.changes)


def _candidates(report: Report, run: PatchedRun) -> Candidates:
    return (each for each in _proposals(report, run) if _is_within(each, run.module))


class _Chooser:
    """Tries fixes for the findings of one program. Each edits its file, or one that it imports."""

    def __init__(
        self, explorer: Explorer, verifier: FixVerifier, options: Options, routes: Routes | None
    ) -> None:
        self._explorer = explorer
        self._main = explorer.program.main
        self._options = options
        self._verifier = verifier
        self._suspected = functools.cache(verifier.suspected)
        self._reported = functools.cache(_reported)
        self._routes = {self._main: routes} if routes else {}
        self._dependent = functools.cache(self._new_dependent)
        self._runs_left = 0

    def offers(self, found: dict[Report, Trace]) -> dict[Report, _Offer]:
        plans = list(self._independent(found)) if len(found) >= _FEWEST_TOGETHER else []
        offers = {each.report: _Offer(_as_fix([each])) for each in self._together(plans)}
        for report in [each for each in found if each not in offers]:
            tries = (
                self._alone(report, found[report], each)
                for each in self._places(report, found[report])
            )
            if offer := next(filter(None, tries), None):
                offers[report] = offer
        return offers

    def _places(self, report: Report, trace: Trace) -> list[CrossFileFix | None]:
        """An edit of this file comes first, unless a module needs one by itself or for others."""
        allowed = (each for each in self._options.cross_file_fixes if each.code == report.code)
        own = [each for each in allowed if each.cause == span_of(report.cause)]
        first = [each for each in own if each.alone or self._serves_others(report, trace, each)]
        return [*first, None, *(each for each in own if each not in first)]

    def _serves_others(self, report: Report, trace: Trace, place: CrossFileFix) -> bool:
        """Whether the best edit is in a helper of that module, which has further callers."""
        run = self._original(trace, place)
        same = self._reported(run.trace, report.code).get(report.key)
        best = same and next(_proposals(same, run), None)
        if not best or not _is_within(best, run.module):
            return False
        helper = report.cause.activation.function
        calls = {
            run.path(e.caller) for e in run.machine.frames if e.caller and e.function is helper
        }
        return bool(place.users) or len(calls) > 1

    def _original(self, trace: Trace, place: CrossFileFix | None) -> PatchedRun:
        module = (place and self._explorer.program.load(place.path)) or self._main
        users = filter(None, map(self._verifier.workspace.load, (place or self._options).users))
        run = self._verifier.original(self._explorer, Route.of(trace), module)
        run.users = (*users,) if module is self._main else (self._main, *users)
        return run

    def _new_dependent(self, user: Module, module: Module) -> Dependent:
        if user not in self._routes:
            self._routes[user] = Routes.explored(self._verifier.explorer(user))
        return Dependent(self._routes[user], module, self._verifier)

    def _is_refused(self, chain: Chain, repaired: Sequence[_Step]) -> bool:
        """By some other execution of the edited code."""
        keys, first = {key_of(each.report, each.run) for each in repaired}, repaired[0].run
        for in_branches, user in product((False, True), (*first.users, first.module)):
            pair = user.source.path, first.module.source.path
            if pair in self._options.bystanders and can_pass_by(chain, user):
                continue
            done = [each.run.trace for each in repaired if user is self._main]
            if self._dependent(user, first.module).objects(chain, keys, done, in_branches):
                return True
        return False

    def _independent(self, found: dict[Report, Trace]) -> Iterator[_Step]:
        """The best edit of each finding, unless it meets another's, or they fail at one place."""
        taken: dict[Hashable, Sequence[object]] = {}
        for report, trace in found.items():
            run = self._original(trace, None)
            same = (
                None
                if self._places(report, trace)[0]
                else self._reported(run.trace, report.code).get(report.key)
            )
            if same and (best := next(_candidates(same, run), None)):
                ranges = (range(e.start, e.end + 1) for e in best.changes if not e.is_import)
                claims = {(report.failure or report.cause).node, *(at for e in ranges for at in e)}
                if all(taken.get(each, best.changes) == best.changes for each in claims):
                    taken |= dict.fromkeys(claims, best.changes)
                    yield _Step(report, best, run)

    def _together(self, plans: list[_Step]) -> list[_Step]:
        """One parse, and one run of each execution, verify them all. If one fails, halve them."""
        if len(plans) < _FEWEST_TOGETHER:
            return []
        halves = plans[: len(plans) // 2], plans[len(plans) // 2 :]
        return plans if self._hold(plans) else [it for e in halves for it in self._together(e)]

    def _hold(self, plans: list[_Step]) -> bool:
        self._verifier.budget = _STEPS_OF_A_FINDING * len(plans)
        postconditions = dict.fromkeys(it for each in plans for it in each.candidate.postconditions)
        whole = Candidate("", [it for e in plans for it in e.candidate.changes], [*postconditions])
        if (module := self._verifier.edited(whole.changes, self._main)) is None:
            return False
        repaired = {key_of(each.report, each.run) for each in plans}
        for before in dict.fromkeys(each.run for each in plans):
            after = self._verifier.verified(whole, before, module)
            aims = (aim for each in plans if each.run is before for aim in each.candidate.aims)
            if after is None or not all(aim(before, after) for aim in aims):
                return False
            if self._verifier.suspected(after).keys() - (self._suspected(before).keys() - repaired):
                return False
        return not self._is_refused([(whole, module)], plans)

    def _alone(self, report: Report, trace: Trace, place: CrossFileFix | None) -> _Offer | None:
        self._verifier.budget, self._runs_left = _STEPS_OF_A_FINDING, _RUNS_OF_A_FINDING
        first = self._original(trace, place)
        # A repair needs its evidence from the watched execution.
        same = self._reported(first.trace, report.code).get(report.key)
        tolerated = self._suspected(first).keys() - {key_of(report, first)}
        for steps, last in self._repairs(same, first, tolerated, []) if same else ():
            modules = [*(each.run.module for each in steps[1:]), last.module]
            chain = [(each.candidate, it) for each, it in zip(steps, modules, strict=True)]
            if not self._is_refused(chain, steps[:1]):
                left, steps[0] = self._suspected(last), steps[0]._replace(report=report)
                return _Offer(_as_fix(steps, place), lambda it: key_of(it, first) in left)  # noqa: B023
        return None

    def _repairs(
        self, report: Report, before: PatchedRun, tolerated: Container[Hashable], made: list[_Step]
    ) -> Iterator[tuple[list[_Step], PatchedRun]]:
        """An edit may uncover the next write or the next bug, which is then repaired with it."""
        # An edit that has been made here already has not helped.
        tried = {_spot(each.candidate, each.run) for each in made}
        unfinished = []
        for candidate in islice(_candidates(report, before), _MOST_CANDIDATES):
            is_spent = min(self._runs_left, self._verifier.budget) <= 0
            if is_spent or _spot(candidate, before) in tried:
                break
            self._runs_left -= 1
            module = self._verifier.edited(candidate.changes, before.module)
            if not module or not (after := self._verifier.verified(candidate, before, module)):
                continue
            steps = [*made, _Step(report, candidate, before)]
            left = [each for key, each in self._suspected(after).items() if key not in tolerated]
            if left and len(steps) < _LONGEST_CHAIN:
                rest = self._repairs(left[0], after, tolerated, steps)
                # If the finding is still there, another edit may end it alone.
                if key_of(left[0], after) == key_of(report, before) and report.rule.tidies:
                    unfinished.append(rest)
                else:
                    yield from rest
            elif not left and all(aim(e.run, after) for e in steps for aim in e.candidate.aims):
                yield steps, after
        yield from (each for rest in unfinished for each in rest)


def _spot(edit: Candidate, run: PatchedRun) -> Hashable:
    return edit.title, frozenset(run.origin(each.start) for each in edit.changes)


def _as_fix(steps: list[_Step], place: CrossFileFix | None = None) -> Fix:
    module, candidates = steps[0].run.module, [each.candidate for each in steps]
    splices: list[Splice] = []
    for each in candidates:
        splices = composed(module.source.text, splices, splices_of(each.changes))
    edits = edits_of(module, splices)
    assumed = any(each.report.assumption or each.report.sure < CERTAIN for each in steps)
    safe = all(each.safe and not (each.cuts and assumed) for each in candidates)
    # A module may have callers that were not checked; only its own execution speaks for all.
    if place and not (place.alone and (place.alone.safety, place.alone.edits) == ("safe", edits)):
        safe = False
    return Fix(joined([each.title for each in candidates]), "safe" if safe else "unsafe", edits)
