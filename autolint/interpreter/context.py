"""Where and when something happened: the node, the calls that led to it, the iterations."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from autolint.interpreter.values.base import Val
from autolint.syntax import ir


@dataclass(slots=True, eq=False)
class Loop:
    """One run of a loop. `trips` is its real trip count, where that is known.

    A loop that `repeats` stands for an unseen caller, and has no loop in the source.
    A `busy` loop trains, and a `periodic` one tests a counter: both get more iterations.
    `has_effects` says that an iteration leaves more behind than variables, and `left_early`
    that it may end by `break` or `return`.
    """

    node: ir.Node
    started: int
    shortened: bool
    outer: Iteration | None
    trips: int | None = None
    repeats: bool = False
    iterations: int = 0
    busy: bool = False
    periodic: bool = False
    around_busy: bool = False
    # How often the loop around it has already run it.
    earlier_runs: int = 0
    has_effects: bool = False
    left_early: bool = False
    # An exception ended its last iteration, whose remaining statements were not seen.
    is_cut_off: bool = False
    # The program has compared a counter with its bound, and been told that this is the end.
    has_met_its_end: bool = False
    # The most items in sight of any container that its counter has been an index of.
    indexed: int = 0


class Iteration:
    """One iteration of a loop, within the iterations of the loops around it."""

    __slots__ = ("depth", "index", "loop", "shortened_since", "started")

    def __init__(self, loop: Loop, index: int, started: int) -> None:
        self.loop = loop
        self.index = index
        self.started = started
        outer = loop.outer
        self.depth: int = outer.depth + 1 if outer else 1
        inherited = outer.shortened_since if outer else -1
        self.shortened_since: int = loop.started if loop.shortened else inherited

    def outward(self) -> Iterator[Iteration]:
        current: Iteration | None = self
        while current is not None:
            yield current
            current = current.loop.outer


@dataclass(slots=True, eq=False)
class Activation:
    """One call of a function, or the run of a module's body."""

    function: ir.Function | None
    caller: Site | None
    depth: int
    receiver: Val = None


@dataclass(slots=True, eq=False)
class Site:
    """A moment of the execution. `clock` grows with every moment."""

    node: ir.Node
    activation: Activation
    iteration: Iteration | None
    clock: int

    @property
    def statement(self) -> ir.Stmt:
        return self.node.module.statement(self.node)

    def stack(self) -> Iterator[Site]:
        """This site, then the calls that led to it, innermost first."""
        site: Site | None = self
        while site is not None:
            yield site
            site = site.activation.caller

    def iterations(self) -> Iterator[Iteration]:
        return self.iteration.outward() if self.iteration else iter(())

    def iteration_of(self, loop: Loop) -> Iteration | None:
        return next((each for each in self.iterations() if each.loop is loop), None)

    def loop_since(self, earlier: Site) -> Loop | None:
        """The loop that has moved on to another iteration since the earlier site."""
        for now in self.iterations():
            if now.loop.started <= earlier.clock < now.started:
                return now.loop
        return None

    def same_place(self, other: Site) -> bool:
        """The same node, reached through the same calls."""
        return [site.node for site in self.stack()] == [site.node for site in other.stack()]
