"""Runs the executions that one file needs, and the replays that reach its other branches."""

from __future__ import annotations

import heapq
import itertools
import weakref
from collections.abc import Hashable, Iterator

from autolint.analysis import entry_points, harness
from autolint.analysis.budget import Budget
from autolint.analysis.entry_points import EntryPoint
from autolint.analysis.leads import TRAINING, Lead, Leads
from autolint.analysis.previews import Previews
from autolint.analysis.seen_at_work import SeenAtWork
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward, Optimizer
from autolint.autograd.graph import NO
from autolint.config.options import Wrappers
from autolint.interpreter.calls import STEPS
from autolint.interpreter.machine import Machine
from autolint.interpreter.modules import Program
from autolint.interpreter.options import Constant, Option
from autolint.interpreter.path_condition import Overrides, negating
from autolint.interpreter.signals import Exited, OutOfSteps, Raised
from autolint.models.conventions import EFFECTS
from autolint.models.domain import Torch
from autolint.models.nn.call_summaries import CallSummaries
from autolint.models.state import tape
from autolint.project.workspace import Workspace
from autolint.syntax import ir
from autolint.syntax.module import Module

_RETRIES_AFTER_A_RAISE = 4
# A script may check many options within its first steps.
_EARLY_RETRIES, _EARLY = 10, 2000
# Each entry point gets these, to reach its backward passes and steps. The file shares the rest.
_REPLAYS_TO_TRAIN = 6
_STEPS_OF_A_FILE = 12 * STEPS


class Explorer:
    def __init__(self, module: Module, workspace: Workspace, wrappers: Wrappers) -> None:
        self.program = Program(module, workspace, EFFECTS)
        self._wrappers = wrappers
        self._previews = Previews(weakref.proxy(self.program), self.new_domain().models)
        self.program.effects.find_trainers = self._previews.trainers_imported_by
        self.visited: set[ir.Stmt] = set()
        self._tried: set[Hashable] = set()
        self._taken: set[tuple[Option, Constant]] = set()
        self._left_out: list[Lead] = []
        self._budget = Budget()
        # Where the executions of an entry point ended, if not at its end.
        self.stops: dict[EntryPoint, Raised | OutOfSteps] = {}
        # The answers that a class's `__init__` has been found to need, or it raises.
        self._to_construct: dict[ir.Class | None, Overrides] = {}
        self._last_raise: ir.Stmt | None = None
        # Whether a call may be summarised before a backward pass has gone through it.
        self._on_credit = True
        self.mode_is_off = False
        self.steps = 0

    def all(self, *, summarised: bool = False) -> Iterator[Trace]:
        """The body first, then each function that has not been seen at work.

        If `summarised`, they may use call summaries.
        """
        if not self.program.main.body:
            return
        seen = SeenAtWork(self.program, self.visited)
        budget = _STEPS_OF_A_FILE + 20 * self.program.main.source.text.count("\n")
        for entry in entry_points.candidates(self.program):
            if seen.covers(entry):
                continue
            if self.steps > budget:
                return
            is_second_look = seen.has_shown(entry)
            for trace in self._explore(entry, summarised):
                trace.is_second_look = is_second_look
                seen.observe(trace)
                if entry.function is None and not trace.overrides:
                    self.mode_is_off = trace.tape.mode == NO
                yield trace

    def new_domain(self) -> Torch:
        return Torch(self._wrappers)

    def execute(self, entry: EntryPoint, overrides: Overrides, summarised: bool = False) -> Trace:
        domain = self.new_domain()
        summaries = domain.call_summaries = CallSummaries(self._on_credit) if summarised else None
        trace = self.run(Machine(self.program, domain, overrides), entry, overrides)
        if summaries and summaries.may_hide_a_bug():
            self._on_credit, self.program.too_long = False, trace.given_up
            return self.execute(entry, overrides, summarised)
        trace.is_summarised = bool(summaries and summaries.taken)
        return trace

    def in_full(self, trace: Trace) -> Trace:
        """The same execution without call summaries."""
        full = self.replay(trace, trace.overrides)
        full.is_second_look = trace.is_second_look
        return full

    def without_grad(self, trace: Trace) -> Trace:
        """The same execution, if grad mode is off when it starts."""
        domain = self.new_domain()
        domain.tape.chosen_mode = NO
        return self.run(
            Machine(self.program, domain, trace.overrides), trace.entry, trace.overrides
        )

    def unrolled(self, trace: Trace, statements: set[ir.Stmt]) -> Trace | None:
        """The same execution with these loops run in full, unless that is too long to follow."""
        given_up, self.program.too_long = self.program.too_long, trace.given_up
        vm = Machine(self.program, self.new_domain(), trace.overrides)
        vm.unrolled = statements
        replay = self.run(vm, trace.entry, trace.overrides)
        is_followed = self.program.too_long <= given_up | trace.given_up
        self.program.too_long = given_up
        return replay if is_followed else None

    def replay(self, trace: Trace, overrides: Overrides) -> Trace:
        """It follows the calls that the trace did, even those that have been given up since."""
        given_up, self.program.too_long = self.program.too_long, trace.given_up
        replay = self.execute(trace.entry, overrides)
        self.program.too_long = given_up
        return replay

    def run(self, vm: Machine, entry: EntryPoint, overrides: Overrides) -> Trace:
        self.program.workspace.checkpoint()
        complete, raised, given_up = True, False, self.program.too_long
        try:
            harness.run(vm, entry, self.mode_is_off)
        except Exited:
            # A constructor that calls `exit()` has turned its arguments down, as by a `raise`.
            raised = entry.cls is not None and entry.function not in vm.called
        except (Raised, OutOfSteps) as stop:
            complete, raised = False, isinstance(stop, Raised)
            self.stops.setdefault(entry, stop.with_traceback(None))
            self._last_raise = stop.statement if isinstance(stop, Raised) else None
        self.steps += vm.steps
        return Trace(
            entry, overrides, vm, tape(vm), vm.loops, vm.visits, vm.called, vm.path_condition,
            self.program.effects, complete, raised, vm.steps, vm.failed_calls, given_up,
        )  # fmt: skip

    def without_raising(
        self,
        entry: EntryPoint,
        overrides: Overrides,
        summarised: bool = False,
        *,
        insist: bool = True,
    ) -> Trace:
        """A path that raises is dropped for one that negates its last decision.

        Unless told to `insist`, it gives up when the same statement raises again.
        """
        first = trace = self.execute(entry, overrides, summarised)
        for retries in range(_EARLY_RETRIES):
            if retries >= _RETRIES_AFTER_A_RAISE and (trace.steps > _EARLY or not insist):
                break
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
            before, trace = self._last_raise, self.execute(entry, overrides, summarised)
            if self._last_raise is before and not insist:
                break
        if trace.raised:
            self._to_construct.pop(entry.cls, None)
        elif trace.complete:
            self.stops.pop(entry, None)
        return first if trace.raised else trace

    def _explore(self, entry: EntryPoint, summarised: bool) -> Iterator[Trace]:
        first = Lead(self._to_construct.get(entry.cls, {}), entry, TRAINING)
        waiting, order = [(first.rank, first.turn, 0, first)], itertools.count(1)
        free_replays, usual_steps, trains = _REPLAYS_TO_TRAIN + 1, 0, False
        while waiting:
            lead = heapq.heappop(waiting)[-1]
            # Two options that are set in either order give one execution.
            path = entry, frozenset(lead.overrides.items())
            if lead.key in self._tried or lead.goal in self.visited or path in self._tried:
                continue
            is_free = lead.rank == TRAINING and free_replays > 0
            if not is_free and not self._budget.allows(entry, lead, usual_steps, trains=trains):
                self._left_out.append(lead)
                continue
            self._tried.update((lead.key, path))
            steps = self.steps
            trace = self.without_raising(entry, lead.overrides, summarised, insist=lead is first)
            free_replays, usual_steps = free_replays - is_free, usual_steps or trace.steps
            trains = trains or bool(trace.events(Backward) or trace.events(Optimizer))
            self._budget.observe(lead, trace)
            if not is_free:
                self._budget.charge(self.steps - steps)
            self.visited.update(trace.visits)
            if lead is first or not (trace.raised or trace.path_condition.is_contradictory):
                yield trace
            values = trace.path_condition.values
            self._taken.update(values.items())
            self._tried.update((option, value, None) for option, value in values.items())
            for each in Leads(self.program, self._previews, trace, self.visited):
                if each.setting is None or each.setting not in values.items():
                    heapq.heappush(waiting, (each.rank, each.turn, next(order), each))

    @property
    def untried(self) -> list[tuple[Option, Constant]]:
        """The values of options that might have changed the story, and went over the budget."""
        settings = dict.fromkeys(lead.setting for lead in self._left_out)
        return [each for each in settings if each and each not in self._taken]
