"""Runs the executions that one file needs, and the replays that reach its other branches."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis import entry_points, harness
from autolint.analysis.entry_points import EntryPoint
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward
from autolint.autograd.graph import CERTAIN, LIKELY, NO, Leaf
from autolint.config.options import Wrappers
from autolint.interpreter.effects import Effect
from autolint.interpreter.machine import STEPS, Machine
from autolint.interpreter.modules import Program
from autolint.interpreter.path_condition import Decision, Overrides
from autolint.interpreter.signals import Exited, OutOfSteps, Raised
from autolint.models.conventions import EFFECTS, is_forward
from autolint.models.domain import Torch
from autolint.models.nn.call_summaries import CallSummaries
from autolint.models.state import tape
from autolint.project.workspace import Workspace
from autolint.syntax import ir
from autolint.syntax.blocks import blocks_of, ending, function_around, statements_of
from autolint.syntax.module import Module
from autolint.syntax.walk import walk

_RETRIES_AFTER_A_RAISE = 4
_REPLAYS_TO_EXPLORE = 6
_STEPS_OF_A_FILE = 12 * STEPS

_Choice = frozenset[tuple[ir.Node, bool]]


class Explorer:
    def __init__(self, module: Module, workspace: Workspace, wrappers: Wrappers) -> None:
        self.program = Program(module, workspace, EFFECTS)
        self._wrappers = wrappers
        self._visited: set[ir.Stmt] = set()
        # A replay that missed its goal from one entry would miss it from the next.
        self._attempts: set[tuple[ir.Stmt, _Choice]] = set()
        # The answers that a class's `__init__` has been found to need, or it raises.
        self._to_construct: dict[ir.Class | None, Overrides] = {}
        self.mode_is_off = False
        self.steps = 0

    def all(self, *, summarised: bool = False) -> Iterator[Trace]:
        """The body first, then each function that has not been seen at work.

        With `rough`, they may take shortcuts.
        """
        called: set[ir.Function] = set()
        followed: set[ir.Node] = set()
        budget = _STEPS_OF_A_FILE + 20 * self.program.main.source.text.count("\n")
        for entry in entry_points.candidates(self.program):
            function = entry.function
            if (
                function in called
                and function
                and followed.issuperset(self._backwards_in(function))
            ):
                continue
            if self.steps > budget:
                return
            seen_at_work = function in called
            for trace in self._explore(entry, summarised):
                trace.is_second_look = seen_at_work
                called |= trace.called - _lost_forwards(trace)
                followed.update(
                    each.site.node for each in trace.events(Backward) if is_followed(each)
                )
                if function is None and not trace.overrides:
                    self.mode_is_off = trace.tape.mode == NO
                yield trace

    def _backwards_in(self, function: ir.Function) -> list[ir.Call]:
        if Effect.BACKWARD not in self.program.effects.own(function):
            return []
        return backward_calls(function.body, into_functions=False)

    def new_domain(self) -> Torch:
        return Torch(self._wrappers)

    def execute(self, entry: EntryPoint, overrides: Overrides, summarised: bool = False) -> Trace:
        domain = self.new_domain()
        domain.call_summaries = CallSummaries() if summarised else None
        trace = self.run(Machine(self.program, domain, overrides), entry, overrides)
        trace.is_summarised = bool(domain.call_summaries and domain.call_summaries.taken)
        return trace

    def in_full(self, trace: Trace) -> Trace:
        """The same execution without shortcuts."""
        full = self.execute(trace.entry, trace.overrides)
        full.is_second_look = trace.is_second_look
        return full

    def run(self, vm: Machine, entry: EntryPoint, overrides: Overrides) -> Trace:
        complete, raised = True, False
        try:
            harness.run(vm, entry, self.mode_is_off)
        except Exited:
            pass
        except Raised:
            complete, raised = False, True
        except OutOfSteps:
            complete = False
        self.steps += vm.steps
        return Trace(
            entry, overrides, tape(vm), vm.loops, vm.visits, vm.called, vm.path_condition,
            self.program.effects, complete, raised, vm.steps, vm.failed_calls,
        )  # fmt: skip

    def without_raising(
        self, entry: EntryPoint, overrides: Overrides, summarised: bool = False
    ) -> Trace:
        """A path that raises is dropped for one that decides its last doubt the other way."""
        first = trace = self.execute(entry, overrides, summarised)
        for _ in range(_RETRIES_AFTER_A_RAISE):
            open_decisions = [
                d for d in trace.path_condition.decisions.values() if d.node not in overrides
            ]
            if not trace.raised or not open_decisions:
                break
            latest = trace.path_condition.latest
            decision = latest if latest and latest.node not in overrides else open_decisions[-1]
            is_early = entry.cls is not None and entry.function not in trace.called
            overrides = negating(overrides, decision)
            if is_early and not first.overrides:
                self._to_construct[entry.cls] = overrides
            trace = self.execute(entry, overrides, summarised)
        if trace.raised:
            self._to_construct.pop(entry.cls, None)
        return first if trace.raised else trace

    def _explore(self, entry: EntryPoint, summarised: bool) -> Iterator[Trace]:
        known = self._to_construct.get(entry.cls, {})
        waiting: list[tuple[ir.Stmt | None, Overrides]] = [(None, known)]
        tried: set[_Choice] = set()
        while waiting and len(tried) <= _REPLAYS_TO_EXPLORE:
            goal, overrides = waiting.pop()
            choice = frozenset(overrides.items())
            if choice in tried or goal in self._visited or (goal, choice) in self._attempts:
                continue
            tried.add(choice)
            if goal is not None:
                self._attempts.add((goal, choice))
            trace = self.without_raising(entry, overrides, summarised)
            self._visited.update(trace.visits)
            if goal is None or not trace.raised:
                yield trace
            for goal, decision in reversed(list(self._untaken(trace))):
                waiting.append((goal, negating(trace.overrides, decision)))

    def _untaken(self, trace: Trace) -> Iterator[tuple[ir.Stmt, Decision]]:
        """Statements worth a replay, with the decisions that kept the execution from them."""
        main = self.program.main
        for branch, decisions in trace.path_condition.guards.items():
            free = [each for each in decisions if each.node not in trace.overrides]
            if not isinstance(branch, ir.If) or branch.module is not main or not free:
                continue
            for block in (branch.then, branch.otherwise, self._after_exit(branch, trace)):
                unseen = [each for each in statements_of(block) if each not in self._visited]
                goal = next((each for each in unseen if self._is_goal(each, trace)), None)
                if goal is not None and block[0] not in trace.visits:
                    yield goal, free[-1]

    def _after_exit(self, branch: ir.If, trace: Trace) -> ir.Block:
        """What follows an `if` whose arm has left the block."""
        ends = (end for end in map(ending, blocks_of(branch)) if end in trace.visits)
        if not any(isinstance(end, ir.Return | ir.Jump | ir.Evaluate) for end in ends):
            return ()
        parent = branch.parent
        if isinstance(parent, ir.Function | ir.Handler):
            blocks: tuple[ir.Block, ...] = (parent.body,)
        else:
            blocks = blocks_of(parent) if isinstance(parent, ir.Stmt) else (branch.module.body,)
        return next((block[block.index(branch) + 1 :] for block in blocks if branch in block), ())

    def _is_goal(self, statement: ir.Stmt, trace: Trace) -> bool:
        if blocks_of(statement) or isinstance(statement, ir.Define):
            return False
        effects, words = self.program.effects, self.program.mentions.of(statement)
        own = effects.own(statement)
        if own & (Effect.TRAIN | Effect.STEP | Effect.RESCALE | Effect.FRAGILE) or "numpy" in words:
            return True
        if effects.may_train((statement,)):
            callees = effects.callees(statement, Effect.TRAIN)
            return not callees <= {function.name for function in trace.called}
        if not (trace.entry.is_forward and Effect.MUTATE in own):
            return False
        # Where no graph is built, as in `__init__`, a `+=` only works out a size.
        function = function_around(statement)
        return "inplace" in words or function is trace.entry.function or function in trace.builders


def negating(overrides: Overrides, decision: Decision) -> Overrides:
    return {**overrides, decision.node: not decision.answer}


def backward_calls(block: ir.Block, into_functions: bool = True) -> list[ir.Call]:
    return [
        node
        for node in walk(block, into_functions=into_functions)
        if type(node) is ir.Call
        and isinstance(node.function, ir.Attribute)
        and EFFECTS.get(node.function.name) is Effect.BACKWARD
    ]


def is_followed(backward: Backward) -> bool:
    """Whether the execution knows what the walk trains: some parameter, or surely none."""
    reached = backward.reached.items()
    return backward.rootless or any(isinstance(n, Leaf) and sure >= LIKELY for n, sure in reached)


def _lost_forwards(trace: Trace) -> set[ir.Function]:
    """The `forward` methods that built a graph during training which no walk was seen to reach."""
    backwards = [each for each in trace.events(Backward) if not each.implied]
    if not backwards:
        return set()
    built = {node.site.activation.function for node in trace.tape.nodes if node.exists == CERTAIN}
    walked = {
        node.site.activation.function
        for each in backwards
        for node, sure in each.reached.items()
        if sure >= LIKELY
    }
    return {function for function in built - walked if function and is_forward(function)}
