"""Answers to conditions that are not known: the same answer to the same question."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping
from typing import NamedTuple

from autolint.interpreter.options import Constant, Option, Selected
from autolint.interpreter.preferences import aborts
from autolint.interpreter.values.base import MISSING, Condition, Unknown, Val
from autolint.syntax import ir
from autolint.syntax.blocks import ending

IS_NONE = ("is", None)
_TRUTH: Hashable = ("truth",)

# What a replay is told: the answer by the node that asks first, or the values of a node's options.
Overrides = Mapping[ir.Node, bool | Selected]


class Decision(NamedTuple):
    """`answer` is what the expression at `node` was taken to be. It may depend on an `option`."""

    node: ir.Node
    answer: bool
    by_default: bool = False
    option: Option | None = None


def negating(overrides: Overrides, decision: Decision) -> Overrides:
    return {**overrides, decision.node: not decision.answer}


def selecting(overrides: Overrides, option: Option, value: Constant) -> Overrides:
    values = {**_selected_at(overrides, option.node), option.spelling: value}
    return {**overrides, option.node: frozenset(values.items())}


def _selected_at(overrides: Overrides, node: ir.Node) -> dict[str, Constant]:
    selected = overrides.get(node)
    return dict(selected) if isinstance(selected, frozenset) else {}


class PathCondition:
    def __init__(self, overrides: Overrides) -> None:
        self.overrides = overrides
        self._facts: dict[Val, dict[Hashable, tuple[bool, Decision]]] = {}
        self.decisions: dict[ir.Node, Decision] = {}
        # The decisions that each branching node has rested on, the latest last.
        self.guards: dict[ir.Node, dict[Decision, None]] = {}
        # The one that the last branch rested on, however long ago it was made.
        self.latest: Decision | None = None
        # The last decisions of the calls that raised, and were taken for opaque code.
        self.fatal: list[Decision] = []
        # The decisions that some branch within a loop has rested on.
        self.used_in_loops: set[Decision] = set()
        self._times_in_loops: dict[ir.Node, int] = defaultdict(int)
        # How often each branch has rested on which of two numbers is the greater.
        self.times_ranked: dict[ir.Node, int] = defaultdict(int)
        # The value of each option, and those that a user would have to give to get it.
        self.values: dict[Option, Constant] = {}
        self._given: dict[Option, Constant] = {}
        # The options that have no default, and so have got the first value that they can take.
        self.picks: list[Option] = []
        # The values by which a lookup would have found other code.
        self.candidates: dict[tuple[Option, Constant], None] = {}
        # Tests whose other answer belongs to an iteration that was left out.
        self.presumed: dict[ir.Node, bool] = {}
        # The flags and texts by which an unseen caller could choose how a function works.
        self.modes: list[Val] = []
        # Whether it was told both an option's value and an answer which that value rules out.
        self.is_contradictory = False

    def presume(self, node: ir.Node, answer: bool) -> bool:
        """An answer that is no decision, though a replay may be told to give the other."""
        told = self.overrides.get(node)
        return told if isinstance(told, bool) else self.presumed.setdefault(node, answer)

    def configure(self, option: Option, default: Constant, *, assumed: bool = False) -> Constant:
        """The option's value in this execution. An `assumed` default is not the program's own."""
        value = default
        if option.node in self.overrides:
            value = _selected_at(self.overrides, option.node).get(option.spelling, default)
        self.values[option] = value
        if assumed and value == default and option not in self._given:
            self.picks.append(option)
        if assumed or value != default:
            self._given[option] = value
        return value

    def offer(self, option: Option, values: Iterable[Constant]) -> None:
        self.candidates.update(dict.fromkeys((option, value) for value in values))

    @property
    def configuration(self) -> str:
        """What a user would give the program to make it go this way; empty for its defaults."""
        return self.configuration_without(())

    def configuration_without(self, idle: Container[Option]) -> str:
        given = [
            f"`{each.given(value)}`" for each, value in self._given.items() if each not in idle
        ]
        for node, decision in self.decisions.items():
            is_turned = decision.option and isinstance(self.overrides.get(node), bool)
            if is_turned and not _is_a_requirement(node):
                test = " ".join(node.module.text(node).split())
                given.append(f"`{test}` {'true' if decision.answer else 'false'}")
        return " and ".join(given)

    @property
    def guessed_names(self) -> bool:
        """Whether it has picked a name that is no default, and that no list of choices offers."""
        return any(each in self._given and not each.choices for each, _ in self.candidates)

    @property
    def is_offered(self) -> bool:
        """Whether it departs from the program's defaults in nothing but its options."""
        return all(
            each.option or not isinstance(self.overrides.get(node), bool)
            for node, each in self.decisions.items()
        )

    @property
    def leaves_default_mode(self) -> bool:
        """Whether it takes a caller to have passed something such as `inplace=True`."""
        facts = (fact for each in self.modes for fact in self._facts.get(each, {}).values())
        return any(decision.node in self.overrides for _, decision in facts)

    def departs_by(self, decision: Decision) -> bool:
        """Whether it rests on an option that has another value than its default."""
        return decision.option is not None and (
            decision.option.node in self.overrides or decision.node in self.overrides
        )

    def answer_to(self, value: Val) -> bool | None:
        """The truth that earlier decisions give the value. It records nothing."""
        subject, question, negated = _asked(value)
        facts = self._facts.get(subject, {})
        fact = facts.get(question) or _implied(facts, question)
        return None if fact is None else fact[0] != negated

    def not_ruled_out(self, subject: Val, values: list[Constant]) -> list[Constant]:
        """Those that it may equal, after the earlier decisions."""
        if subject not in self._facts:
            return values
        return [e for e in values if self.answer_to(Condition(subject, ("eq", e))) is not False]

    def branches_on(self, value: Val) -> list[ir.Node]:
        """Those that have rested on a decision about the value."""
        made = {decision for _, decision in self._facts.get(_asked(value)[0], {}).values()}
        return [branch for branch, rested in self.guards.items() if not made.isdisjoint(rested)]

    def varies(self, decision: Decision) -> bool:
        """Whether each iteration of a loop asked about a new value."""
        return self._times_in_loops[decision.node] > 1

    def choose(
        self, value: Val, node: ir.Node, branch: ir.Node, prefer: bool, looping: bool
    ) -> bool:
        subject, question, negated = _asked(value)
        facts = self._facts.setdefault(subject, {})
        fact = facts.get(question) or _implied(facts, question)
        if fact is None:
            hint = value.hint if isinstance(value, Unknown) else MISSING
            hinted = hint is not MISSING
            told = self.overrides.get(node)
            answer = told if isinstance(told, bool) else bool(hint) if hinted else prefer
            option = value.option if isinstance(value, Unknown) else None
            decision = Decision(node, answer, hinted and not isinstance(told, bool), option)
            if option and hinted and answer != bool(hint):
                chosen = _selected_at(self.overrides, option.node)
                self.is_contradictory |= option.spelling in chosen
            self.decisions.setdefault(node, decision)
            self._times_in_loops[node] += looping
            fact = facts[question] = (answer != negated, decision)
        self.latest = fact[1]
        if looping:
            self.used_in_loops.add(fact[1])
        self.guards.setdefault(branch, {})[fact[1]] = None
        if isinstance(question, tuple) and question[0] in ("lt", "gt"):
            self.times_ranked[branch] += 1
        return fact[0] != negated


def _is_a_requirement(test: ir.Node) -> bool:
    """Whether it checks that an option is given, as every user then does."""
    match test, test.module.statement(test):
        case ir.Binary(right=ir.Const(value=None)), ir.If() as branch:
            return any(map(aborts, filter(None, map(ending, (branch.then, branch.otherwise)))))
    return False


def _asked(value: Val) -> tuple[Val, Hashable, bool]:
    if isinstance(value, Condition):
        return value.subject, value.question, value.negated
    return value, _TRUTH, False


def _implied(
    facts: Mapping[Hashable, tuple[bool, Decision]], question: Hashable
) -> tuple[bool, Decision] | None:
    """An answer that follows from earlier ones, as when `phase == "train"` has bound `phase`."""
    asked, ruled_out = _constants_in(question), set[Constant]()
    for earlier, (answer, decision) in facts.items():
        if answer and _are_rival_prefixes(earlier, question):
            return False, decision
        if asked and all(_answer_for(each, earlier) is (not answer) for each in asked):
            return False, decision
        if not (constants := _constants_in(earlier)):
            continue
        if not answer:
            ruled_out |= constants
            if asked and asked <= ruled_out:
                return False, decision
        else:
            answers = {
                each in asked if asked else _answer_for(each, question) for each in constants
            }
            if answers in ({True}, {False}):
                return True in answers, decision
    return None


def _are_rival_prefixes(one: Hashable, other: Hashable) -> bool:
    match one, other:
        case ("prefix", str(first)), ("prefix", str(second)):
            return not (first.startswith(second) or second.startswith(first))
    return False


def _answer_for(constant: Constant, question: Hashable) -> bool | None:
    """What a test of truth, of size or of a prefix gives for this value."""
    match question, constant:
        case ("gt", int(limit) | float(limit)), int(number):
            return number > limit
        case ("lt", int(limit) | float(limit)), int(number):
            return number < limit
        case ("prefix", str(prefix)), str(text):
            return text.startswith(prefix)
    return bool(constant) if question == _TRUTH else None


def _constants_in(question: Hashable) -> set[Constant]:
    """The values for which the answer is yes, if the question lists them."""
    if not isinstance(question, tuple) or question[0] not in ("eq", "is", "in"):
        return set()
    is_list = question[0] == "in"
    listed = question[1] if is_list else question[1:]
    if isinstance(listed, tuple) and all(e is None or isinstance(e, str | int) for e in listed):
        return set(listed)
    return set()
