"""What one execution of an entry point did."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from autolint.autograd.events import Backward
from autolint.autograd.tape import AnyEvent, Tape
from autolint.interpreter.context import Loop
from autolint.interpreter.mentions import Mentions
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.analysis.entry_points import EntryPoint
    from autolint.interpreter.path_condition import Overrides, PathCondition


@dataclass(eq=False)
class Trace:
    """One finished rehearsal. Unless it is `complete`, what did not happen proves nothing."""

    entry: EntryPoint
    overrides: Overrides
    tape: Tape
    loops: list[Loop]
    visits: dict[ir.Stmt, int]
    called: set[ir.Function]
    path_condition: PathCondition
    mentions: Mentions
    complete: bool
    raised: bool
    steps: int
    # How many calls into other files raised, and were taken for unknown code instead.
    failed_calls: int
    # Whether the entry has also been seen at work, with its real arguments.
    is_second_look: bool = False
    # Whether it took shortcuts, so that it can raise a suspicion but not bear one out.
    is_summarised: bool = False

    def events(self, kind: type[AnyEvent]) -> list[AnyEvent]:
        return self.tape.events(kind)

    @property
    def is_lone_forward(self) -> bool:
        """Whether the entry is a `forward` that no `backward()` in the source trains."""
        return self.entry.is_forward and all(
            each.implied or not each.accumulates for each in self.events(Backward)
        )

    @cached_property
    def builders(self) -> set[ir.Function | None]:
        """The functions in which, or below which, a node of the graph was made."""
        runs = {node.site.activation: node.site for node in self.tape.nodes}
        return {each.activation.function for site in runs.values() for each in site.stack()}
