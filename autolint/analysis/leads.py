"""The replays that a trace suggests. Each departs from it in one decision or one option."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from autolint.analysis.goals import Goals
from autolint.analysis.gradient_cycle import written_backwards
from autolint.analysis.guesses import is_picked_by_unknown_items
from autolint.analysis.hidden_weights import hides_weights
from autolint.analysis.previews import Previews
from autolint.analysis.switches import Switches, compared_name, texts_compared
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward
from autolint.autograd.graph import LIKELY, Leaf
from autolint.interpreter.effects import Effect
from autolint.interpreter.modules import Program
from autolint.interpreter.options import Constant, Option
from autolint.interpreter.path_condition import Decision, Overrides, negating, selecting
from autolint.syntax import ir
from autolint.syntax.blocks import (
    block_around,
    blocks_of,
    ending,
    flat_targets,
    function_around,
    identifier,
    simple_statements,
)
from autolint.syntax.walk import walk

# The order of the leads. Within a rank, every option's first alternative precedes any second.
TRAINING, RISKY, CONFIGURATION, GUESS = range(4)
_STOPPING = frozenset("requires_grad requires_grad_ set_grad_enabled tensor zeros".split())


class Lead(NamedTuple):
    """Leads with one `key` are tried once. It is spent if another execution reaches its `goal`.

    One that gives an option a value has both in `setting`.
    """

    overrides: Overrides
    key: Hashable
    rank: int
    turn: int = 0
    goal: ir.Stmt | None = None
    setting: tuple[Option, Constant] | None = None


class Leads:
    def __init__(
        self, program: Program, previews: Previews, trace: Trace, visited: set[ir.Stmt]
    ) -> None:
        self._program = program
        self._trace = trace
        self._visited = visited
        self._goals = Goals(program, previews, trace)
        backwards = trace.events(Backward)
        self._is_program = trace.entry.function is None or not all(e.implied for e in backwards)

    def __iter__(self) -> Iterator[Lead]:
        path = self._trace.path_condition
        for branch, decisions in path.guards.items():
            free = [each for each in decisions if each.node not in path.overrides]
            if free:
                yield from self._at(branch, free)
        yield from self._taken_back()
        for node, answer in path.presumed.items():
            yield from self._at(node.module.statement(node), [Decision(node, answer)])
        backwards = self._trace.events(Backward) if path.fatal else []
        if not backwards or any(node.call for node in backwards[0].reached):
            for each in (each for each in path.fatal if self._is_in_scope(each.node)):
                yield Lead(negating(path.overrides, each), (each.node, None), CONFIGURATION)
        turns: dict[Option, int] = {}
        for option, value in path.candidates:
            turns[option] = turns.get(option, -1) + 1
            if self._is_in_scope(option.node) or self._writes_in_place:
                yield self._selecting(option, value, CONFIGURATION, turns[option])
        for option, values in Switches(self._program, self._trace, self._decides_something):
            for turn, value in enumerate(values):
                yield self._selecting(option, value, CONFIGURATION, turn)

    def _taken_back(self) -> Iterator[Lead]:
        """An `if` without an `else` leaves no statement unseen, yet a guess at it may hide bugs."""
        path, mentions = self._trace.path_condition, self._program.mentions
        for branch, (*_, last) in path.guards.items():
            if type(branch) is not ir.If or branch.otherwise or last.node in path.overrides:
                continue
            if last.by_default or self._trace.visits.keys().isdisjoint(branch.then):
                continue
            if self._stands_still and not _STOPPING.isdisjoint(mentions.of_block(branch.then)):
                yield Lead(negating(path.overrides, last), (last.node, TRAINING), TRAINING)
            elif path.varies(last) and any(map(self._resets_a_state, branch.then)):
                yield Lead(negating(path.overrides, last), (last.node, GUESS), GUESS)

    @cached_property
    def _stands_still(self) -> bool:
        """Whether no backward reaches any weights, as if they were frozen or the loss a zero."""
        backwards = written_backwards(self._trace)
        reached = (node for each in backwards for node in each.reached)
        weights = (e for e in reached if e.call or (type(e) is Leaf and e.tensor.is_parameter))
        return bool(backwards) and not any(weights)

    def _resets_a_state(self, store: ir.Stmt) -> bool:
        """Whether it gives one a value that owes nothing to the old one."""
        if type(store) is not ir.Assign:
            return False
        names = self._states.intersection(map(identifier, flat_targets(store.targets)))
        return bool(names) and names.isdisjoint(map(identifier, walk(store.value or ())))

    @cached_property
    def _states(self) -> set[str]:
        """The names that have held a part of a graph, if each backward comes whatever the data."""
        trace, backwards = self._trace, self._trace.events(Backward)
        sites = (site for each in backwards for site in each.site.stack())
        if any(is_picked_by_unknown_items(trace, each) for each in sites):
            return set()
        walked = (node for each in backwards[:1] for node in each.reached if node.is_computed)
        return {identifier(each.site.node) for node in walked for each in node.bindings} - {""}

    def _is_in_scope(self, node: ir.Node) -> bool:
        """A function that trains nothing leaves the choices of other files to their own checks.

        But a layer that can train itself gets no harness there, and is seen only through others.
        """
        if self._is_program or node.module is self._program.main:
            return True
        return self._program.effects.may_train((function_around(node) or node,))

    @cached_property
    def _writes_in_place(self) -> bool:
        """Whether a write in this file could spoil what a layer that is chosen by name saves."""
        return any(
            node.op.endswith("_") and node.exists >= LIKELY
            for node in self._trace.tape.nodes
            if node.site.node.module is self._program.main
        )

    def _at(self, branch: ir.Node, decisions: list[Decision]) -> Iterator[Lead]:
        if not self._is_in_scope(branch):
            return
        goals = list(self._goals_behind(branch)) if isinstance(branch, ir.If) else []
        offered = [(each, each.option) for each in decisions if each.option]
        is_urgent = goals or (offered and self._goals.may_add_a_term(branch))
        rank = min((RISKY, *(rank for _, rank in goals))) if is_urgent else CONFIGURATION
        for decision, option in (
            offered if offered and (is_urgent or self._goals.matters(branch)) else ()
        ):
            # Clipping that is right for a plain backward may be wrong for a scaled one.
            clips = Effect.RESCALE in self._program.effects.own(branch)
            context = self._backwards() if clips else None
            values = option.choices or texts_compared(branch, compared_name(decision.node))
            for turn, value in enumerate(values):
                yield self._selecting(option, value, rank, turn, context)
            if not values:
                overrides = negating(self._trace.overrides, decision)
                yield Lead(overrides, (decision.node, context), rank)
        last = decisions[-1]
        goals += [(goal, TRAINING) for goal in self._goals_settled_by(branch)]
        for goal, rank in goals if not (last.option and last.option.choices) else ():
            overrides = negating(self._trace.overrides, last)
            # A guess that missed its goal is not worth making again from another path.
            key = goal, frozenset(overrides.items()) if rank == TRAINING else last.node
            yield Lead(overrides, key, rank, bool(last.option), goal)

    def _selecting(
        self, option: Option, value: Constant, rank: int, turn: int, context: Hashable = None
    ) -> Lead:
        # What an earlier replay took that option for would contradict its new value.
        made = self._trace.path_condition.decisions.values()
        asked = {each.node for each in made if each.option == option} - {option.node}
        others = {node: told for node, told in self._trace.overrides.items() if node not in asked}
        overrides = selecting(others, option, value)
        return Lead(overrides, (option, value, context), rank, turn, setting=(option, value))

    def _backwards(self) -> Hashable:
        backwards = self._trace.events(Backward)
        return frozenset(root.site.node for each in backwards for root in each.root_nodes)

    def _goals_behind(self, branch: ir.If) -> Iterator[tuple[ir.Stmt, int]]:
        """Statements that no execution has run, and from which this branch kept the trace."""
        for block in (branch.then, branch.otherwise, self._after_exit(branch)):
            if not block or block[0] in self._trace.visits:
                continue
            unseen = [each for each in simple_statements(block) if each not in self._visited]
            if goal := next(filter(self._goals.trains, unseen), None):
                yield goal, TRAINING
            elif goal := next(filter(self._goals.is_risky, unseen), None):
                yield goal, TRAINING if self._trace.entry.is_library_code else GUESS
            elif goal := next(filter(self._hides_weights, unseen), None):
                yield goal, TRAINING

    def _goals_settled_by(self, branch: ir.Node) -> list[ir.Stmt]:
        """Backward calls that a later test rules out, by what this branch stores, as a scaler."""
        if not self._ruled_out or not isinstance(branch, ir.If | ir.Conditional):
            return []
        statements = simple_statements((branch.module.statement(branch),))
        stores = (each for each in statements if isinstance(each, ir.Assign))
        names = {identifier(target) for each in stores for target in each.targets}
        return [goal for goal, tested in self._ruled_out.items() if names & tested]

    @cached_property
    def _ruled_out(self) -> dict[ir.Stmt, frozenset[str]]:
        """The backward calls behind the tests that ran, and the known values that these test."""
        program = self._program
        return {
            goal: self._known_in(branch)
            for branch in self._trace.visits
            if type(branch) is ir.If and branch.module is program.main
            for each in (branch, *self._after_exit(branch))
            if Effect.BACKWARD in program.effects.own(each)
            for goal in simple_statements((each,))
            if goal not in self._visited and Effect.BACKWARD in program.effects.own(goal)
        }

    def _known_in(self, branch: ir.If) -> frozenset[str]:
        """The names in its test, less those in the parts that took a decision."""
        guards = self._trace.path_condition.guards.get(branch, ())
        if guards and not isinstance(branch.test, ir.Logical):
            return frozenset()
        mentions = self._program.mentions
        return mentions.of(branch.test) - mentions.of_block(e.node for e in guards) - {"self"}

    def _hides_weights(self, statement: ir.Stmt) -> bool:
        entry = self._trace.entry
        is_own = entry.cls is not None and function_around(statement) is entry.function
        return is_own and entry.is_constructor and hides_weights(statement, self._program)

    def _after_exit(self, branch: ir.If) -> ir.Block:
        """What follows an `if` whose arm has left the block."""
        ends = (end for end in map(ending, blocks_of(branch)) if end in self._trace.visits)
        if not any(isinstance(end, ir.Return | ir.Jump | ir.Evaluate) for end in ends):
            return ()
        block = block_around(branch)
        return block[block.index(branch) + 1 :] if block else ()

    def _decides_something(self, branch: ir.Node) -> bool:
        if not self._is_in_scope(branch):
            return False
        has_goals = isinstance(branch, ir.If) and any(self._goals_behind(branch))
        return has_goals or self._goals.matters(branch)
