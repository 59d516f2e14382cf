from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from autolint.analysis.bounds import (
    ELEMENTWISE,
    LARGEST_EPSILON,
    Bounds,
    Case,
    cases,
    hazard,
    is_mask,
    point,
)
from autolint.analysis.formulas import ARRANGING, SELECTING, Formula, differentiated, formula_of
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.analysis.wording import quoted
from autolint.autograd.edges import Edges, Interval
from autolint.autograd.events import Applied, Backward
from autolint.autograd.op_names import canonical

_CHOOSING = frozenset({"where", "masked_fill", "setitem", "mul", "index", "masked_select"})
_LOGARITHMS = ("log", "log2", "log10")
_OVERFLOWING = ("exp", "exp2", "expm1", "sinh", "cosh")
_LONGEST_BRANCH = 10
_LONGEST_BEFORE_A_TEST = 3
_LARGE = 1e4
_NEAR_ZERO = 0.5
# Only these turn an operand into NaN, and its gradient with it.
_GIVING_NAN = frozenset({"div", "sqrt", "rsqrt", "pow", "acos", "asin"})


class Guard(NamedTuple):
    """The `choice` keeps the `branch` where the `condition` has the value `taken`."""

    choice: Applied
    condition: Formula
    branch: Formula
    taken: bool
    other_branch: Formula | None = None


class Unguarded(NamedTuple):
    """The op that still runs on every element, the name of its operand, and a safe value for it."""

    op: Applied
    operand: str
    safe: float


def check(trace: Trace) -> Iterator[Report]:
    for choice, backward in differentiated(trace, _CHOOSING):
        for guard in _guards(choice):
            if (risky := _tested_afterwards(guard) or _guarded(guard)) and risky.applied:
                report = _report(guard, risky, risky.applied, backward)
                yield replace(report, strict=report.strict or _may_be_data(trace, choice, risky))
                break


def _may_be_data(trace: Trace, choice: Applied, risky: Formula) -> bool:
    """A function that cleans in place, or avoids an overflow, is as likely to be for data."""
    is_in_place = choice.op in ("setitem", "masked_fill_")
    is_function = trace.is_library_code and not trace.entry.is_forward
    return (is_function and (is_in_place or risky.op in _OVERFLOWING)) or trace.may_only_measure


def _guards(choice: Applied) -> Iterator[Guard]:
    formula = formula_of(choice)
    if formula.op == "where":
        yield Guard(choice, formula["condition"], formula["input"], True, formula["other"])
        yield Guard(choice, formula["condition"], formula["other"], False, formula["input"])
        return
    for mask, branch in (
        ("index", "input"),
        ("mask", "input"),
        ("other", "input"),
        ("input", "other"),
    ):
        factors = [formula[mask]]
        if formula.op == factors[0].op == "mul":  # As in `mask * slope * x.exp()`.
            factors += factors[0].operands.values()
        if condition := next(filter(is_mask, factors), None):
            yield Guard(choice, condition, formula[branch], True)


def _risks(branch: Formula, length: int) -> Iterator[tuple[Formula, Edges, Formula]]:
    """The ops of a branch whose gradient can fail, the last one first."""
    level, seen = [branch], {branch}
    for _ in range(length):
        level = [each for each in level if each.has_graph and each.op in ELEMENTWISE | ARRANGING]
        for each in level:
            if found := hazard(each):
                edges, operand = found
                yield each, edges, operand
                if each.op in _LOGARITHMS and operand.op == "div":
                    yield each, edges, operand["input"]  # A ratio is 0 where its numerator is.
        operands = (operand for each in level for operand in each.operands.values())
        level = [each for each in dict.fromkeys(operands) if each not in seen]
        seen.update(level)


def _guarded(guard: Guard) -> Formula | None:
    """An op that is safe wherever its branch is taken, and surely fails somewhere else."""
    taken = cases(guard.condition, guard.taken)
    if not (taken and all(taken)):
        return None
    others = cases(guard.condition, not guard.taken)
    for risky, edges, operand in _risks(guard.branch, _LONGEST_BRANCH):
        if any(edges.may_fail(Bounds(case).of(operand)) for case in taken):
            continue
        if (risky.op == "div" and _is_lifted(operand)) or _picks_by_result(guard, risky):
            continue
        if risky.op in _OVERFLOWING and _is_a_weighted_fraction(operand):
            continue
        for witness in (each for case in others for each in _witnesses(case)):
            if edges.must_fail(witness.of(operand)) and _sends_nan(risky, witness):
                if risky.op not in _OVERFLOWING or not _overflows_anyway(guard, witness):
                    return risky
    return None


def _is_lifted(divisor: Formula) -> bool:
    """With an epsilon or a mask added, it is 0 only for a negative value, which no guard means."""
    terms = divisor.operands.values() if divisor.op == "add" else ()
    return any(0 < (each.number or 0) <= LARGEST_EPSILON or is_mask(each) for each in terms)


def _is_a_weighted_fraction(formula: Formula) -> bool:
    """A probability times unknown data, such as a mask, need never be large."""
    while formula.op in ARRANGING | SELECTING | {"neg", "max"}:
        formula = formula["input"]
    if formula.op != "mul":
        return False
    factors = formula.operands.values()
    others = [each for each in factors if max(map(abs, Bounds().of(each))) > 1]
    return len(others) == 1 and others[0].number is None and not others[0].has_graph


def _picks_by_result(guard: Guard, risky: Formula) -> bool:
    """As `scores[scores > threshold]` does, which is no guard of the op that made the scores."""
    is_selection = guard.other_branch is None and canonical(guard.choice.op) != "mul"
    return is_selection and guard.condition.plain["input"].same(risky)


def _overflows_anyway(guard: Guard, witness: Bounds) -> bool:
    """Whether the branch that is taken there overflows too, so that the choice is no guard."""
    is_where = canonical(guard.choice.op) == "where"
    risks = _risks(guard.other_branch, _LONGEST_BRANCH) if guard.other_branch and is_where else ()
    return any(e.op in _OVERFLOWING and edges.must_fail(witness.of(of)) for e, edges, of in risks)


def _witnesses(case: Case) -> Iterator[Bounds]:
    """The case, narrowed to single values of the kind at which ops fail."""
    for fact in case:
        for number in (0.0, 1.0, -1.0, _LARGE, -_LARGE, *fact.interval):
            if fact.interval.has(number) and abs(number) <= _LARGE:
                bounds = Bounds((*case, fact._replace(interval=point(number))))
                if bounds.allows(case):
                    yield bounds


def _sends_nan(risky: Formula, bounds: Bounds) -> bool:
    return any(map(bounds.passes_nan, risky.operands.values()))


def _tested_afterwards(guard: Guard) -> Formula | None:
    """The op whose own result is searched for NaN or infinity, as in `y[y.isnan()] = 0`."""
    test, keeps = guard.condition.plain, guard.taken
    if test.op == "logical_not":
        test, keeps = test["input"].plain, not keeps
    is_cleaning = test.op == "isfinite" if keeps else _finds_bad_values(test)
    if not is_cleaning or not test["input"].same(guard.branch):
        return None
    bounds = Bounds()
    for risky, edges, operand in _risks(guard.branch, _LONGEST_BEFORE_A_TEST):
        summed = operand["input"] if operand.op == "sum" else operand
        has_epsilon = summed.op in ("add", "clamp")
        if risky.op in _GIVING_NAN:
            fails = not has_epsilon and edges.may_fail(bounds.of(operand))
            return risky if fails and _sends_nan(risky, bounds) else None
    return None


def _finds_bad_values(test: Formula) -> bool:
    finds_nan = test.op == "isnan" or (test.op == "ne" and test["input"].same(test["other"]))
    return finds_nan or _finds_infinity(test)


def _finds_infinity(test: Formula) -> bool:
    """Graph networks clean their inverse degrees so by habit, though these are seldom 0."""
    return test.op == "isinf" or (test.op == "eq" and abs(test["other"].number or 0) == math.inf)


def _is_about_something_else(guard: Guard, risky: Formula) -> bool:
    """Whether a division, which fails only at 0, is chosen by a limit that is far from 0."""
    found, taken = hazard(risky), cases(guard.condition, guard.taken)
    if risky.op != "div" or found is None or not (taken and all(taken)):
        return False
    near_zero = Interval(-_NEAR_ZERO, _NEAR_ZERO)
    return all(Bounds(case).of(found[1]).meet(near_zero).is_empty for case in taken)


def _report(guard: Guard, risky: Formula, op: Applied, backward: Backward) -> Report:
    edges = (hazard(risky) or (Edges(),))[0]
    safe = next(each for each in (1.0, 0.0, 0.5, 2.0) if not edges.may_fail(point(each)))
    operand = "other" if risky.op == "div" and op.op != "__rtruediv__" else "input"
    what = "divisor" if risky.op == "div" else "operand"
    return Report(
        op.site,
        f"{quoted(op.site.node)} also runs on the elements that the mask leaves out, "
        "and sends NaN back from them",
        f"make the {what} safe too: replace it by {safe:g} wherever this result is not used",
        label="its gradient is not finite on some of those elements",
        failure=backward.site,
        story=[
            (guard.choice.site, "this hides their values, but only multiplies their gradient by 0"),
            (backward.site, "and 0 times an infinite gradient is NaN"),
        ],
        sure=op.node.exists if op.node else 0,
        evidence=(guard, Unguarded(op, operand, safe), backward),
        strict=_is_about_something_else(guard, risky) or _finds_infinity(guard.condition.plain),
    )
