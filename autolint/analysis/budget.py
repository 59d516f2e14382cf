"""How many steps one file may spend on replays that only try another configuration."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from autolint.analysis.entry_points import EntryPoint
from autolint.analysis.leads import RISKY, Lead
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward, Clear, Step
from autolint.interpreter.calls import STEPS
from autolint.interpreter.options import Option

FEWEST_ALTERNATIVES = 2
MOST_ALTERNATIVES = 48
_STEPS_OF_TRAINING = 24_000
# Without its caller, a function's other configurations are only guesses.
_STEPS_OF_GUESSES = 10_000
# Where nothing is trained, little can go wrong, and that seldom depends on an option.
_STEPS_WITHOUT_TRAINING = 4_000
# An option whose last values all gave the same ops, as the sizes of one model do, gets a third.
_BARREN_VALUES = 2
_SHARE_OF_BARREN = 3


class Budget:
    def __init__(self) -> None:
        self._spent: list[int] = []
        self._seen: set[Hashable] = set()
        self._barren: Counter[Option] = Counter()

    def allows(self, entry: EntryPoint, lead: Lead, steps: int, *, trains: bool) -> bool:
        """However long the program, a few replays go to what is likeliest to hold a bug."""
        if steps > STEPS or len(self._spent) >= MOST_ALTERNATIVES:
            return False
        if lead.rank <= RISKY and len(self._spent) < FEWEST_ALTERNATIVES:
            return True
        if not trains:
            budget = _STEPS_WITHOUT_TRAINING
        elif entry.function is not None and lead.rank > RISKY:
            budget = _STEPS_OF_GUESSES
        else:
            budget = _STEPS_OF_TRAINING
        if lead.setting and self._barren[lead.setting[0]] >= _BARREN_VALUES:
            budget //= _SHARE_OF_BARREN
        return sum(self._spent) + steps <= budget

    def charge(self, steps: int) -> None:
        self._spent.append(steps)

    def observe(self, lead: Lead, trace: Trace) -> None:
        """Note whether the lead has shown any op, or any part of the cycle, that is new."""
        known = len(self._seen)
        self._seen.update([(node.site.node, node.op) for node in trace.tape.nodes])
        cycle = (*trace.events(Backward), *trace.events(Step), *trace.events(Clear))
        self._seen.update(each.site.node for each in cycle)
        if lead.setting:
            option = lead.setting[0]
            self._barren[option] = self._barren[option] + 1 if len(self._seen) == known else 0
