"""Confirms the reports of each execution, by negating its decisions and by other replays."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from autolint.analysis import replays
from autolint.analysis.conditioning import scaler_calls
from autolint.analysis.expected import is_expected, is_in_a_unit_test
from autolint.analysis.exploration import Explorer
from autolint.analysis.gradient_cycle import written_backwards
from autolint.analysis.guesses import (
    is_of_a_type,
    misses_an_attribute,
)
from autolint.analysis.mixed_arms import needs_both_arms
from autolint.analysis.replays import Key, is_blind, runs_as_often, same_bug, trains_nothing
from autolint.analysis.rule import Report
from autolint.analysis.suspicions import reports, suspicions
from autolint.analysis.trace import Trace
from autolint.autograd.conditioning import ScalerCall
from autolint.autograd.events import Clear, Step
from autolint.autograd.graph import CERTAIN
from autolint.diagnostics.torch_errors import NO_GRAPH
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect
from autolint.interpreter.expressions import usual_answer
from autolint.interpreter.loops import MORE_ITERATIONS
from autolint.interpreter.path_condition import Decision, negating
from autolint.models.conventions import picks_a_device
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing, function_around

_MOST_NEGATIONS = 24
_STEPS_TO_CONFIRM = 40_000


def validate(
    explorer: Explorer, traces: Iterable[Trace], codes: frozenset[str], strict: bool = False
) -> list[tuple[Report, Trace]]:
    """The confirmed reports, each with the execution that shows it."""
    confirmed: dict[Key, tuple[Report, Trace]] = {}
    refuted: set[Key] = set()
    short_loops: set[ir.Node] = set()
    for trace in traces:
        if not trace.is_second_look:
            short_loops.update(e.node for e in trace.loops if e.trips in range(MORE_ITERATIONS + 1))
        if trace.is_summarised:
            keys = (each.key for each in reports(trace, codes, strict))
            if all(key in confirmed or key in refuted for key in keys):
                continue
            trace = explorer.in_full(trace)
        fresh: dict[Key, Report] = {}
        for report in reports(trace, codes, strict):
            if trace.is_second_look and not _adds_to_a_real_call(report, short_loops):
                continue
            if report.key not in confirmed and report.key not in refuted:
                if not is_expected(report, trace) and (strict or not is_in_a_unit_test(report)):
                    fresh.setdefault(report.key, report)
        survivors = fresh
        for test in (*replays.OF_GUESSED_VALUES, _survivors, *replays.OF_SHORTCUTS):
            survivors = test(explorer, trace, survivors)
        refuted.update(fresh.keys() - survivors.keys())
        confirmed.update({key: (report, trace) for key, report in survivors.items()})
    causes = [report for report, _ in confirmed.values() if report.rule.supersedes]
    return [
        (report, trace)
        for report, trace in confirmed.values()
        if not any(cause.supersedes(report) for cause in causes)
    ]


def _adds_to_a_real_call(report: Report, short_loops: set[ir.Node]) -> bool:
    """It must be certain, and not take a loop for long that the real caller keeps short."""
    loop = report.cause.iteration.loop if report.cause.iteration else None
    is_stretched = loop is not None and loop.trips is None and loop.node in short_loops
    return report.sure == CERTAIN and not is_stretched


def _survivors(explorer: Explorer, trace: Trace, suspects: dict[Key, Report]) -> dict[Key, Report]:
    """A report falls if, with one decision negated, its statements still run and all is well."""
    suspects = {key: each for key, each in suspects.items() if not _is_unknown_rhythm(trace, each)}
    steps = 0
    for decision in (
        _decisions_to_negate(trace, suspects.values())[:_MOST_NEGATIONS] if suspects else ()
    ):
        # Each batch brings new values, but of the same types.
        varies = trace.path_condition.varies(decision) and not is_of_a_type(decision)
        as_shipped = _is_as_shipped(trace, decision)
        if as_shipped and _only_sets_up(trace, decision):
            continue
        tested = [
            report
            for report in suspects.values()
            if not ((varies or as_shipped) and (report.torch_error or report.rule.paths == "some"))
            or (varies and (report.torch_error == NO_GRAPH or _guards(trace, decision, report)))
        ]
        if not tested or steps > _STEPS_TO_CONFIRM:
            continue
        replay = explorer.replay(trace, negating(trace.overrides, decision))
        steps += replay.steps
        if (not replay.complete and trace.complete) or replay.failed_calls > trace.failed_calls:
            continue
        if trains_nothing(replay, trace) or misses_an_attribute(replay, trace):
            continue  # Such a path says nothing about training.
        again = list(suspicions(replay, {report.code for report in tested}))
        for report in tested:
            if report.facts(ScalerCall) and not scaler_calls(replay):
                continue  # To switch the scaler off is no repair.
            if _loses_the_failing_backward(replay, trace, report):
                continue
            if _skips_the_failing_arm(trace, decision, report):
                continue
            if not any(same_bug(report, other) for other in again):
                if (
                    (report.rule.paths == "all" and trace.is_library_code)
                    or runs_as_often(report, trace, replay)
                    or (varies and not again and _may_mix(trace, decision, report))
                    or (not varies and _may_exclude_the_options(trace, decision, report))
                ):
                    del suspects[report.key]
    return suspects


def _loses_the_failing_backward(replay: Trace, trace: Trace, report: Report) -> bool:
    """Whether the replay gets there with nothing to go back through, as when every term is off."""
    place = report.failure.node if report.failure else None
    before, after = (
        [e for e in written_backwards(t) if e.site.node is place] for t in (trace, replay)
    )
    return bool(after) and all(map(is_blind, after)) and not all(map(is_blind, before))


def _skips_the_failing_arm(trace: Trace, decision: Decision, report: Report) -> bool:
    """In `a if test else b` the statement runs either way, though the op that raises does not."""
    if not report.torch_error:
        return False
    choices = (each for each in _branches(trace, decision) if isinstance(each, ir.Conditional))
    return not set(enclosing(report.cause.node)).isdisjoint(choices)


def _is_as_shipped(trace: Trace, decision: Decision) -> bool:
    """A program that fails as its author offers it fails, whatever another flag would do."""
    is_on_offer = trace.entry.function is None or trace.is_library_code
    is_setting = decision.option or (decision.by_default and is_on_offer)
    return bool(is_setting) and trace.path_condition.is_offered


def _only_sets_up(trace: Trace, decision: Decision) -> bool:
    """An option such as `--resume` repairs no loop, though it can hide the loop's values."""
    return not trace.is_library_code and decision not in trace.path_condition.used_in_loops


def _may_exclude_the_options(trace: Trace, decision: Decision, report: Report) -> bool:
    """Whether the bug stands under an unknown condition that may never go with these options."""
    if decision.option or decision.by_default or not trace.path_condition.configuration:
        return False
    if not trace.overrides:
        return False  # It has only picked a name to go on with, and has changed no option.
    if report.lacks and not trace.left_out(report.cause) & report.lacks:
        return False  # No option could bring what it lacks.
    # A replay that changes no option has only turned a flag, which a user can turn too.
    options = {each.node for each in trace.path_condition.decisions.values() if each.option}
    changes_an_option = any(
        node in options or not isinstance(told, bool) for node, told in trace.overrides.items()
    )
    is_turned = decision.node in trace.overrides and not changes_an_option
    return not is_turned and _guards(trace, decision, report)


def _is_unknown_rhythm(trace: Trace, report: Report) -> bool:
    """Whether both the step and a clearing come only in some iterations, not known which."""
    varying = [
        d
        for d in trace.path_condition.decisions.values()
        if report.rule.paths == "some" and trace.path_condition.varies(d)
    ]
    around = set(enclosing(report.cause.node)) if varying else set()
    branches = {branch for decision in varying for branch in _branches(trace, decision)}
    clearing = {each for each in branches - around if Effect.CLEAR in trace.effects.own(each)}
    return not around.isdisjoint(branches) and bool(clearing - _clearing_others(trace, report))


def _clearing_others(trace: Trace, report: Report) -> set[ir.Node]:
    """The code that has been seen to clear other optimizers than the report's, and only those."""
    own = {each.optimizer for each in report.facts(Step)}
    others, its_own = set[ir.Node](), set[ir.Node]()
    for clear in trace.events(Clear) if own else ():
        if clear.optimizer is not None:
            (its_own if clear.optimizer in own else others).update(enclosing(clear.site.node))
    return others - its_own


def _places(report: Report) -> list[Site]:
    return [each for site in (report.cause, report.failure) if site for each in site.stack()]


def _branches(trace: Trace, decision: Decision) -> list[ir.Node]:
    return [branch for branch, rested in trace.path_condition.guards.items() if decision in rested]


def _guards(trace: Trace, decision: Decision, report: Report) -> bool:
    sites = [*_places(report), *(site for site, _ in report.story)]
    around = {each for site in sites for each in enclosing(site.node)}
    return not around.isdisjoint(_branches(trace, decision))


def _may_mix(trace: Trace, decision: Decision, report: Report) -> bool:
    return any(needs_both_arms(trace, each, report) for each in _branches(trace, decision))


def _decisions_to_negate(trace: Trace, suspects: Collection[Report]) -> list[Decision]:
    """The decisions to negate, those that skip training in the reports' own functions first."""
    told = [site for report in suspects for site, _ in report.story]
    sites = [*told, *(site for report in suspects for site in _places(report))]
    near, files = {each.activation.function for each in sites}, {e.node.module for e in sites}
    # A long program gets few replays, which the tests of its training loop would use up.
    causing = {each.cause.activation.function for each in suspects if _shows_elsewhere(each)}

    def distance(decision: Decision) -> int:
        if trace.path_condition.departs_by(decision):
            return -2  # The default may be what the code is there for.
        branches = [each for each in _branches(trace, decision) if each.module in files]
        if not branches:
            return 3
        if near.isdisjoint(map(function_around, branches)):
            return 2
        if any(_skips_training(trace, each) for each in branches):
            return -1
        if function_around(decision.node) in causing:
            return 0
        return 0 if any(map(_is_in_a_loop, branches)) else 1

    def is_idle(branch: ir.Node) -> bool:
        """The other answer would change only the log or the device, or end the run or the loop."""
        is_exit = isinstance(branch, ir.Assert) or _only_breaks(trace, branch)
        return is_exit or picks_a_device(branch) or trace.effects.only_reports(branch)

    made = trace.path_condition.decisions.values()
    decisions = (each for each in made if each.answer is not usual_answer(each.node))
    telling = (each for each in decisions if not all(map(is_idle, _branches(trace, each))))
    return sorted(telling, key=distance)


def _shows_elsewhere(report: Report) -> bool:
    return report.failure is not None and report.failure.activation is not report.cause.activation


def _only_breaks(trace: Trace, branch: ir.Node) -> bool:
    """It may first make calls that touch no tensor, as to close a progress bar."""
    match branch:
        case ir.If(then=[*calls, ir.Jump(kind="break") | ir.Return() as jump], otherwise=[]):
            are_calls = all(isinstance(each, ir.Evaluate) for each in calls)
            is_idle = are_calls and not trace.effects.own_of([*calls, jump]) & ~Effect.REPORT
            return is_idle and _is_in_a_loop(branch) and jump not in trace.visits
    return False


def _is_in_a_loop(node: ir.Node) -> bool:
    return any(isinstance(each, ir.For | ir.While) for each in enclosing(node))


def _skips_training(trace: Trace, branch: ir.Node) -> bool:
    arms = (branch.then, branch.otherwise) if isinstance(branch, ir.If) else ()
    skipped = (arm for arm in arms if arm and arm[0] not in trace.visits)
    return any(trace.effects.own_of(arm) & (Effect.TRAIN | Effect.STEP) for arm in skipped)
