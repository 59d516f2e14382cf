"""The possible causes in one entry point, each with what it needs to be true."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from autolint.analysis.trace import Trace
from autolint.autograd.graph import CERTAIN
from autolint.interpreter.path_condition import Overrides
from autolint.why.departures import Condition, Departure
from autolint.why.evidence import Evidence
from autolint.why.explanations import Explanation, Fit, explanations
from autolint.why.frames import Place
from autolint.why.presumptions import PresumingExplorer, Presumption
from autolint.why.steering import left_open, reached

_MOST_DEPARTURES = 32
_MOST_PAIRS = 48
_MOST_PRESUMPTIONS = 12
# Each stage has its own, so that many flags do not use up the steps of the presumptions.
_STEPS_OF_A_STAGE = 80_000


@dataclass(frozen=True, eq=False)
class Candidate:
    """An explanation that holds under the `conditions`, and if the `presumed` is true.

    It is `usual` if it needs no decision to go against its default. `explorer` repeats it.
    """

    explanation: Explanation
    explorer: PresumingExplorer
    conditions: tuple[Condition, ...] = ()
    usual: bool = True
    presumed: tuple[Presumption, ...] = ()

    @property
    def key(self) -> Hashable:
        return self.explanation.report.key

    @property
    def is_plain(self) -> bool:
        """Whether all of it is in sight, whatever the flags, and the error bears it out."""
        found = self.explanation
        is_sure = found.report.sure == CERTAIN and found.fit is Fit.EXACT and not found.forced
        return is_sure and found.agreement >= 0 and not self.conditions


class _Path(NamedTuple):
    """An execution, and how it `departs` from the first one."""

    trace: Trace
    departs: tuple[Departure, ...] = ()


class Variations:
    """The executions that differ from the `first`, and still run the `places`."""

    def __init__(
        self, explorer: PresumingExplorer, first: Trace, places: Sequence[Place], evidence: Evidence
    ) -> None:
        self._explorer = explorer
        self._first = _Path(first)
        self._places = places
        self._evidence = evidence
        self._steps_left = _STEPS_OF_A_STAGE
        self.steps = 0
        # Whether a budget has left some out.
        self.is_partial = False
        self._paths = [self._first, *self._departing(self._first, _MOST_DEPARTURES)]

    def with_one_departure(self) -> list[Candidate]:
        return self._candidates(self._explorer, self._paths)

    def with_two_departures(self) -> list[Candidate]:
        self._steps_left, singles = _STEPS_OF_A_STAGE, self._paths[1:]
        most = _MOST_PAIRS // max(1, len(singles)) + 1
        pairs = [pair for each in singles for pair in self._departing(each, most)]
        return self._candidates(self._explorer, pairs)

    def with_presumptions(self) -> list[Candidate]:
        """Presume all at once; then, where that gives the error, find one thing that is enough."""
        self._steps_left = _STEPS_OF_A_STAGE
        everything = self._explorer.allowing(None)
        made, paths = everything.presumptions.made, list[_Path]()
        for trace, departs in self._paths:
            if (made or not paths) and self._has_steps():
                paths.append(_Path(self._execute(everything, trace.overrides), departs))
        self._steps_left = _STEPS_OF_A_STAGE
        found: list[Candidate] = []
        for candidate in self._candidates(everything, paths) if made else ():
            singles = (self._alone(candidate, each) for each in list(made)[:_MOST_PRESUMPTIONS])
            found += list(filter(None, singles)) or [replace(candidate, presumed=tuple(made))]
        return [each for each in found if each.explanation.agreement >= 0]

    def as_a_last_resort(self) -> list[Candidate]:
        found = explanations(self._first.trace, self._evidence, last_resort=True)
        return [Candidate(each, self._explorer) for each in found]

    def _alone(self, candidate: Candidate, presumption: Presumption) -> Candidate | None:
        if not self._has_steps():
            return None
        explorer = self._explorer.allowing(frozenset([presumption]))
        trace = self._execute(explorer, candidate.explanation.trace.overrides)
        found = (e for e in explanations(trace, self._evidence) if e.report.key == candidate.key)
        if (same := next(found, None)) is None:
            return None
        return replace(candidate, explanation=same, explorer=explorer, presumed=(presumption,))

    def _execute(self, explorer: PresumingExplorer, overrides: Overrides) -> Trace:
        trace = explorer.replay(self._first.trace, overrides)
        self.steps += trace.steps
        self._steps_left -= trace.steps
        return trace

    def _has_steps(self) -> bool:
        self.is_partial |= self._steps_left <= 0
        return self._steps_left > 0

    def _departing(self, path: _Path, most: int) -> Iterator[_Path]:
        possible = left_open(path.trace, self._places)
        self.is_partial |= len(possible) > most and not path.departs
        for departure in possible[:most]:
            if self._has_steps():
                trace = self._execute(self._explorer, departure.overrides)
                runs_all = len(reached(trace, self._places)) == len(self._places)
                if runs_all and (path.trace.raised or not trace.raised):
                    yield _Path(trace, (*path.departs, departure))

    def _candidates(self, explorer: PresumingExplorer, paths: Sequence[_Path]) -> list[Candidate]:
        shown: dict[Hashable, dict[_Path, Explanation]] = {}
        for path in paths:
            for each in explanations(path.trace, self._evidence):
                shown.setdefault(each.report.key, {}).setdefault(path, each)
        return [_candidate(explorer, paths, on) for on in shown.values()]


def _candidate(
    explorer: PresumingExplorer, paths: Sequence[_Path], shown: dict[_Path, Explanation]
) -> Candidate:
    """Its conditions are what tells the paths that show it from those that do not."""
    first = paths[0]
    if first in shown and not first.departs:
        needed = (other.departs[0].left for other in paths if other not in shown)
        return Candidate(shown[first], explorer, tuple(dict.fromkeys(filter(None, needed))))
    path = max(shown, key=lambda each: (shown[each].fit, shown[each].agreement))
    taken = tuple(each.taken for each in path.departs)
    return Candidate(shown[path], explorer, taken, usual=False)
