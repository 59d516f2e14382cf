"""What one execution of an entry point did."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from autolint.analysis.entry_points import EntryPoint
from autolint.autograd.assumptions import Differentiated
from autolint.autograd.events import Backward, Clear, Optimizer, Step
from autolint.autograd.graph import Node
from autolint.autograd.havoc import HavocLog
from autolint.autograd.tape import AnyEvent, Tape
from autolint.interpreter.context import Loop, Site
from autolint.interpreter.effects import Effect, Effects, union
from autolint.interpreter.machine import Machine
from autolint.interpreter.path_condition import Overrides, PathCondition
from autolint.interpreter.values.objects import Instance
from autolint.models.conventions import is_in_metrics
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing, functions_of


def builders_of(nodes: Iterable[Node]) -> set[ir.Function | None]:
    """The functions in which, or below which, one of the nodes was made."""
    runs = {node.site.activation: node.site for node in nodes}
    return {each.activation.function for site in runs.values() for each in site.stack()}


@dataclass(eq=False)
class Trace:
    """One finished execution. Unless it is `complete`, what did not happen proves nothing.

    Its graph, events and values last only as long as it does, so whoever keeps one keeps this.
    """

    entry: EntryPoint
    overrides: Overrides
    machine: Machine
    tape: Tape
    loops: list[Loop]
    visits: dict[ir.Stmt, int]
    called: set[ir.Function]
    path_condition: PathCondition
    effects: Effects
    complete: bool
    raised: bool
    steps: int
    # How many calls raised in other files, or recursed too far, and were taken for opaque code.
    failed_calls: int
    # The functions that earlier executions had found too long to follow.
    given_up: frozenset[ir.Function]
    # Whether the entry has also been seen at work, with its real arguments.
    is_second_look: bool = False
    # Whether it used call summaries, so that it can raise a suspicion but not bear one out.
    is_summarised: bool = False

    def __del__(self) -> None:
        """Reference counting frees what has no cycles in a fourth of the collector's time."""
        self.tape.dismantle()
        self.machine.dismantle()

    def events(self, kind: type[AnyEvent]) -> list[AnyEvent]:
        return self.tape.events(kind)

    @property
    def unseen(self) -> HavocLog:
        return self.tape.unseen

    def left_out(self, site: Site) -> Effect:
        """What the statements of the site's file may do that this execution did not run."""
        return self.effects.outside(site.node.module.body, self.visits)

    def left_out_nearby(self, site: Site) -> Effect:
        """The same, of the class or the function around the site, and of that class's bases."""
        around = [e for e in enclosing(site.node) if isinstance(e, ir.Class | ir.Function)]
        block = around[-1].body if around else site.node.module.body
        receiver = site.activation.receiver
        bases = receiver.cls.mro if isinstance(receiver, Instance) else ()
        blocks = {block, *(each.node.body for each in bases if each.node)}
        return union(self.effects.outside(each, self.visits) for each in blocks)

    def left_out_of(self, function: ir.Function) -> Effect:
        return self.effects.outside(function.body, self.visits)

    def left_uncalled(self, site: Site) -> Effect:
        """What the functions of the site's file may do that this execution did not call."""
        functions = (function for function, _ in functions_of(site.node.module.body))
        return self.effects.own_of(each for each in functions if each not in self.called)

    @property
    def differentiated(self) -> Differentiated | None:
        """What is assumed of the entry, if a harness calls it as a loss or a layer."""
        return next(iter(self.events(Differentiated)), None)

    @property
    def is_library_code(self) -> bool:
        """Whether the entry is a loss or a layer that no `backward()` in the source trains."""
        return self.entry.is_library_code and not any(e.is_written for e in self.events(Backward))

    @property
    def is_in_a_pass(self) -> bool:
        """Whether the entry is part of a forward pass, whose caller has the training loop."""
        return self.entry.is_forward or self.is_library_code

    @property
    def may_only_measure(self) -> bool:
        """Whether it is library code that stands with the metrics, and so is seldom trained."""
        function = self.entry.function
        return function is not None and self.is_library_code and is_in_metrics(function)

    @cached_property
    def builders(self) -> set[ir.Function | None]:
        return builders_of(self.tape.nodes)

    @cached_property
    def steps_and_clearings(self) -> dict[Optimizer | None, list[Step | Clear]]:
        found: dict[Optimizer | None, list[Step | Clear]] = {}
        turns: list[Step | Clear] = [*self.events(Step), *self.events(Clear)]
        for each in turns:
            found.setdefault(each.optimizer, []).append(each)
        return found
