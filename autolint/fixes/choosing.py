"""Chooses the fix that a finding offers: the first proposed edit that an execution bears out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from autolint.analysis.exploration import Explorer
from autolint.analysis.placing import span_of
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.validation import reports
from autolint.config.catalogue import all_rules
from autolint.config.options import CrossFileFix, Options
from autolint.diagnostics.findings import Fix
from autolint.fixes.dependents import Chain, Dependent
from autolint.fixes.patched_run import Candidate, PatchedRun
from autolint.fixes.splicing import composed
from autolint.fixes.titles import joined
from autolint.fixes.verifier import FixVerifier, edits_of, key_of
from autolint.project.workspace import Workspace
from autolint.source.text import Splice
from autolint.syntax.module import Module

Proposer = Callable[[Report, PatchedRun], Iterator[Candidate]]

_MOST_CANDIDATES = 8
_LONGEST_CHAIN = 8
_RUNS_OF_A_FINDING = 20
_STEPS_FOR_OTHER_PATHS = 30_000


def fixes_for(
    confirmed: list[tuple[Report, Trace]],
    explorer: Explorer,
    workspace: Workspace,
    options: Options,
) -> list[Fix]:
    """One fix for each report, in order."""
    chooser = _Chooser([report for report, _ in confirmed], explorer, workspace, options)
    traces = dict(confirmed)
    offers = {report: chooser.offer(report, trace) for report, trace in confirmed}
    fixes = {
        report: offer.fix if offer else Fix(report.advice, sketch=report.sketch)
        for report, offer in offers.items()
    }
    unrepaired = [report for report, offer in offers.items() if offer is None]
    for other in unrepaired:  # It grows: what waits is unrepaired too.
        for report, offer in offers.items():
            if offer is None or report in unrepaired or traces[report] is not traces[other]:
                continue
            if _waits_for(report, other) and key_of(other, offer.module) in offer.remaining:
                words = f"{report.advice}; the edit waits for {_named(other, report)}"
                fixes[report] = Fix(words, sketch=report.sketch)
                unrepaired.append(report)
    return list(fixes.values())


class _Offer(NamedTuple):
    """`remaining` has the keys of the reports that are left once the fix has edited `module`."""

    fix: Fix
    module: Module
    remaining: set[Hashable]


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


@functools.cache
def _proposer(code: str) -> Proposer | None:
    module = all_rules()[code].load("fix")
    return module.propose if module else None


class _Chooser:
    """Tries fixes for the findings of one file. Each edits that file, or one that it imports."""

    def __init__(
        self, found: list[Report], explorer: Explorer, workspace: Workspace, options: Options
    ) -> None:
        self._found = found
        self._explorer = explorer
        self._main = explorer.program.main
        self._workspace = workspace
        self._cross_file_fixes = options.cross_file_fixes
        self._verifier = FixVerifier(workspace, options.wrappers)
        self._runs_left = 0
        self._reports: dict[Trace, list[Report]] = {}
        self._dependent = functools.cache(functools.partial(Dependent, verifier=self._verifier))

    def offer(self, report: Report, trace: Trace) -> _Offer | None:
        if _proposer(report.code) is None:
            return None
        cross_file_fixes = [
            each
            for each in self._cross_file_fixes
            if each.code == report.code and each.cause == span_of(report.cause)
        ]
        # An edit of this file concerns no other, so it comes first; unless the module needs one.
        places = [
            *(each for each in cross_file_fixes if each.alone),
            None,
            *(each for each in cross_file_fixes if not each.alone),
        ]
        return next(filter(None, (self._offer(report, trace, each) for each in places)), None)

    def _offer(
        self, report: Report, trace: Trace, cross_file: CrossFileFix | None
    ) -> _Offer | None:
        module = self._explorer.program.load(cross_file.path) if cross_file else self._main
        if module is None or self._verifier.is_spent:
            return None
        original = self._verifier.original(self._explorer, trace, module)
        if cross_file:
            users = filter(None, map(self._workspace.load, cross_file.users))
            original = replace(original, users=(self._main, *users))
        codes = [] if report.code in self._verifier.default_codes else [report.code]
        shown = self._shown(original, codes)
        same = next((each for each in shown if each.key == report.key), None)
        if same is None:
            return None
        others = {key_of(each, module) for each in shown} - {key_of(report, module)}
        self._runs_left = _RUNS_OF_A_FINDING
        for chain in self._repairs(same, original, others, codes, frozenset()):
            last = chain[-1][1]
            splices: list[Splice] = []
            for step in last.steps:
                splices = composed(module.source.text, splices, step)
            if cross_file:
                dependents = (self._dependent(each, module) for each in (*original.users, module))
                if any(each.objects(chain, splices, key_of(report, module)) for each in dependents):
                    continue
            elif self._troubles_other_paths(last, report):
                continue
            remaining = {key_of(each, last.module, last.steps) for each in self._shown(last, [])}
            return _Offer(_as_fix(chain, module, splices, cross_file), module, remaining)
        return None

    def _repairs(
        self,
        report: Report,
        before: PatchedRun,
        tolerated: set[Hashable],
        codes: list[str],
        tried: frozenset[Hashable],
    ) -> Iterator[Chain]:
        """An edit may uncover the next write or the next bug, which is then repaired with it."""
        propose = _proposer(report.code)
        if propose is None or len(tried) >= _LONGEST_CHAIN:
            return
        for candidate in islice(propose(report, before), _MOST_CANDIDATES):
            attempt = (report.code, before.place(report.cause.node), candidate.title)
            if attempt in tried:  # So the edit that was made for it has not helped.
                return
            if (after := self._try(candidate, before)) is None:
                continue
            left = [
                each
                for each in self._shown(after, codes)
                if key_of(each, after.module, after.steps) not in tolerated
            ]
            if not left:
                yield [(candidate, after)]
                continue
            for chain in self._repairs(left[0], after, tolerated, codes, tried | {attempt}):
                yield [(candidate, after), *chain]

    def _shown(self, run: PatchedRun, more_codes: list[str]) -> list[Report]:
        trace = run.trace
        if trace not in self._reports:
            self._reports[trace] = list(reports(trace, self._verifier.default_codes))
        found = [*self._reports[trace], *reports(trace, more_codes)]
        return [
            each
            for each in found
            if not any(other.supersedes(each) for other in found)
            or (not run.steps and any(each.key == other.key for other in self._found))
        ]

    def _try(self, candidate: Candidate, before: PatchedRun) -> PatchedRun | None:
        changes = candidate.changes
        if not changes or any(each.module is not before.module for each in changes):
            return None
        if self._runs_left <= 0 or self._verifier.is_spent:
            return None
        self._runs_left -= 1
        edited = self._verifier.edited(candidate, before)
        after = self._verifier.verified(candidate, before, *edited) if edited else None
        return after if after and all(aim(before, after) for aim in candidate.aims) else None

    def _troubles_other_paths(self, last: PatchedRun, repaired: Report) -> bool:
        """Whether another branch or another caller gets a finding that it did not have."""
        main = self._main
        found = self._verifier.findings(
            main, last.module, last.steps, within=_STEPS_FOR_OTHER_PATHS
        )
        if key_of(repaired, main) in found:
            return True
        found -= {key_of(each, main) for each in self._found}
        return bool(found) and not found <= self._findings_of_default_rules

    @functools.cached_property
    def _findings_of_default_rules(self) -> set[Hashable]:
        return self._verifier.findings(self._main, self._main, within=_STEPS_FOR_OTHER_PATHS)


def _as_fix(
    chain: Chain, module: Module, splices: Sequence[Splice], cross_file: CrossFileFix | None
) -> Fix:
    edits = edits_of(module, splices)
    safe = all(candidate.safety == "safe" for candidate, _ in chain)
    if cross_file:
        # A module may have callers that were not checked; only its own execution speaks for all.
        alone = cross_file.alone
        safe = safe and alone is not None and (alone.safety, alone.edits) == ("safe", edits)
    title = joined([candidate.title for candidate, _ in chain])
    return Fix(title, "safe" if safe else "unsafe", edits)
