"""Replays that undo one kind of guess or shortcut, and whether a report is still there in them."""

from __future__ import annotations

import functools

from autolint.analysis import import_effects, layer_loops
from autolint.analysis.exploration import Explorer
from autolint.analysis.gradient_cycle import sure_leaves, written_backwards
from autolint.analysis.guesses import is_of_a_type
from autolint.analysis.rule import Report
from autolint.analysis.suspicions import suspicions
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward
from autolint.interpreter.options import Constant, Option
from autolint.interpreter.path_condition import negating, selecting
from autolint.syntax import ir
from autolint.syntax.blocks import called_name

Key = tuple[str, ir.Stmt]

_MOST_GUESSES = 3


def _in_any_combination(
    explorer: Explorer, trace: Trace, suspects: dict[Key, Report]
) -> dict[Key, Report]:
    """Names that were guessed one by one may not go together, as a loss in a network's place.

    A report falls if, with another candidate for one of them, it still runs and all is well.
    """
    path = trace.path_condition
    configuration = path.configuration if suspects else ""
    others: dict[Option, list[Constant]] = {}
    for option, value in path.candidates:
        if not option.choices and path.values.get(option, value) != value:
            if option.given(path.values[option]) in configuration:
                others.setdefault(option, []).append(value)
    guessed = list(others)[-_MOST_GUESSES:] if len(others) > 1 else []
    # Neighbours in a package are often of one kind, so the farthest candidate is tried too.
    trials = dict.fromkeys((each, others[each][end]) for end in (0, -1) for each in guessed)
    for option, value in trials:
        if not suspects:
            break
        replay = explorer.replay(trace, selecting(trace.overrides, option, value))
        suspects = _not_refuted_by(replay, trace, suspects)
    return suspects


def _for_plain_types(
    explorer: Explorer, trace: Trace, suspects: dict[Key, Report]
) -> dict[Key, Report]:
    """Tests of type are guessed one by one, though a value has one type. Here they all fail."""
    replay = trace
    for _ in range(_MOST_GUESSES if suspects else 0):
        made = replay.path_condition.decisions.values()
        guesses = [e for e in made if e.answer and is_of_a_type(e) and not e.by_default]
        if not (guesses := [each for each in guesses if each.node not in replay.overrides]):
            break
        replay = explorer.replay(trace, functools.reduce(negating, guesses, replay.overrides))
    if replay is trace or not _is_telling(replay, trace):
        return suspects
    return _not_refuted_by(replay, trace, suspects)


def _with_every_layer(
    explorer: Explorer, trace: Trace, suspects: dict[Key, Report]
) -> dict[Key, Report]:
    """The last of the few iterations that stand for a loop may differ from its real last one."""
    known = layer_loops.of_known_length(trace, suspects.values())
    replay = explorer.unrolled(trace, known) if known else None
    if replay is None or not _is_telling(replay, trace):
        return suspects
    return _not_refuted_by(replay, trace, suspects)


def _with_another_last_layer(
    explorer: Explorer, trace: Trace, suspects: dict[Key, Report]
) -> dict[Key, Report]:
    """A write after a loop falls if it rests on a guess at what the loop's last layer is."""
    suspects = dict(suspects)
    for key, report in list(suspects.items()):
        is_a_write = "write" in report.rule.families
        guesses = layer_loops.guesses_before(trace, report) if is_a_write else []
        for decision in guesses[-_MOST_GUESSES:]:
            replay = explorer.replay(trace, negating(trace.overrides, decision))
            if not _is_telling(replay, trace) or layer_loops.overwrites_the_same(replay, report):
                continue
            if not _not_refuted_by(replay, trace, {key: report}):
                del suspects[key]
                break
    return suspects


def _after_the_imports(
    explorer: Explorer, trace: Trace, suspects: dict[Key, Report]
) -> dict[Key, Report]:
    """They may have replaced the method that is blamed, or have turned grad mode off."""
    if not suspects:
        return suspects
    patched = import_effects.patched_methods(explorer.program)
    suspects = {k: e for k, e in suspects.items() if called_name(e.cause.node) not in patched}
    trains = trace.is_library_code or written_backwards(trace)
    if trains or not import_effects.turns_grad_mode_off(explorer.program):
        return suspects
    return _not_refuted_by(explorer.without_grad(trace), trace, suspects)


def _not_refuted_by(replay: Trace, trace: Trace, suspects: dict[Key, Report]) -> dict[Key, Report]:
    again = list(suspicions(replay, {each.code for each in suspects.values()}))
    return {
        key: report
        for key, report in suspects.items()
        if any(same_bug(report, other) for other in again)
        or not (replay.complete and runs_as_often(report, trace, replay, with_story=False))
    }


def _is_telling(replay: Trace, trace: Trace) -> bool:
    return replay.failed_calls <= trace.failed_calls and not trains_nothing(replay, trace)


def trains_nothing(replay: Trace, trace: Trace) -> bool:
    """Whether it has lost its backward or sight of all weights, or now returns no tensor."""
    if backwards := written_backwards(trace):
        again = written_backwards(replay)
        is_lost = (all(map(f, again)) and not all(map(f, backwards)) for f in (is_blind, _raises))
        return not again or any(is_lost)
    before, after = trace.differentiated, replay.differentiated
    return bool(before and before.results and after and not after.results)


def _raises(backward: Backward) -> bool:
    return backward.rootless


def is_blind(backward: Backward) -> bool:
    """Whether nothing is known of where its loss comes from."""
    is_unknown = all(each.op == "input" for each in backward.root_nodes)
    return not backward.rootless and (is_unknown or not sure_leaves(backward))


def same_bug(report: Report, other: Report) -> bool:
    if report.code != other.code:
        return False
    both_fail = report.failure and other.failure and report.failure.node is other.failure.node
    return report.key == other.key or bool(both_fail)


def runs_as_often(report: Report, trace: Trace, replay: Trace, with_story: bool = True) -> bool:
    sites = [report.cause, report.failure, *(site for site, _ in report.story if with_story)]
    statements = {site.statement for site in sites if site}
    return all(
        replay.visits.get(each, 0) >= min(trace.visits.get(each, 0), 3) for each in statements
    )


OF_GUESSED_VALUES = (_in_any_combination, _for_plain_types)
OF_SHORTCUTS = (_with_every_layer, _with_another_last_layer, _after_the_imports)
