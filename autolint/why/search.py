"""Looks for the causes of an error: on the traceback's path, under other flags, then elsewhere."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from autolint.analysis.entry_points import EntryPoint
from autolint.analysis.exploration import negating
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward
from autolint.autograd.graph import ASSUMED, CERTAIN
from autolint.interpreter.path_condition import Decision, Overrides
from autolint.syntax.module import Module
from autolint.why.evidence import Evidence
from autolint.why.explanations import Explanation, Fit, explanations
from autolint.why.frames import Place
from autolint.why.known_errors import GRAD_IS_NONE, MODIFIED
from autolint.why.presumptions import PresumingExplorer, Presumption, Presumptions, subject
from autolint.why.project import Project
from autolint.why.steering import Path, entry_at, open_decisions, reached, steered

_MOST_NEGATIONS = 32
_MOST_PAIRS = 48
_MOST_PRESUMPTIONS = 12
_STEPS = 500_000
# How many characters of source are searched if the traceback leads to no cause, or is absent.
_TEXT_BESIDE_A_TRACEBACK = 400_000
_TEXT_WITHOUT_ONE = 4_000_000


@dataclass(frozen=True, eq=False)
class Candidate:
    """An explanation that holds under the `conditions`, and if the `presumed` is true.

    It is `usual` if it needs no decision to go against its default. `explorer` repeats it.
    """

    explanation: Explanation
    explorer: PresumingExplorer
    conditions: tuple[Decision, ...] = ()
    usual: bool = True
    presumed: tuple[Presumption, ...] = ()

    @property
    def key(self) -> Hashable:
        return self.explanation.report.key


class Search:
    def __init__(self, evidence: Evidence, project: Project) -> None:
        self._evidence = evidence
        self._project = project
        self._steps = 0
        self._found: list[Candidate] = []
        # Whether some execution ran the failing line, and met opaque code in the graph there.
        self.has_reached = self.is_blind = False
        # Those of the opaque calls that compute on tensors.
        self.opaque: dict[str, None] = {}
        # Whether a budget ended the search.
        self.is_partial = False

    def run(self) -> list[Candidate]:
        evidence = self._evidence
        if not evidence.error.rules:
            return []
        for module, entry, places in self._starts():
            self._explore(self._explorer(module), entry, {}, places)
            if self._found or (self.has_reached and self._is_whole(entry)):
                break
        is_hidden = not self.has_reached or self.is_blind or evidence.ends_in_a_library
        if is_hidden and all(each.presumed for each in self._found):
            if not (evidence.is_immediate and evidence.stack.places):
                self._search_files()
        return self._found

    def _is_whole(self, entry: EntryPoint) -> bool:
        return entry.function is None and self._evidence.stack.places[0].function is None

    def _starts(self) -> Iterator[tuple[Module, EntryPoint, Sequence[Place]]]:
        """The script that ran; or, where sight is lost on the way, each function of the frames."""
        places = self._evidence.stack.places
        for index, place in enumerate(places):
            if index == 0 or place.function is None:
                yield place.module, EntryPoint(), places[index:]
            if place.function is not None:
                yield place.module, entry_at(place), places[index:]

    def _explorer(self, module: Module) -> PresumingExplorer:
        wrappers = self._project.options(module.source.path).wrappers
        # A `.grad` is known to be None only of a tensor that is surely computed.
        presumptions = Presumptions(
            sure=CERTAIN if self._evidence.error is GRAD_IS_NONE else ASSUMED
        )
        return PresumingExplorer(module, self._project.workspace, wrappers, presumptions)

    def _search_files(self) -> None:
        """The usual entry points of the files, for one that fails as the traceback does."""
        evidence, project = self._evidence, self._project
        near = evidence.forward.innermost or evidence.stack.innermost
        paths = project.torch_files(near.module.source.path if near else None)
        if project.session is not None:  # Of the folder around it, only its imports ran.
            paths = [project.session.path]
        text_left = _TEXT_BESIDE_A_TRACEBACK if near else _TEXT_WITHOUT_ONE
        others: list[tuple[PresumingExplorer, EntryPoint, Overrides]] = []
        for module in filter(None, map(project.module, paths)):
            if text_left < 0:
                self.is_partial = True
                break
            text_left -= len(module.source.text)
            explorer = self._explorer(module)
            for trace in explorer.all() if module.body else ():
                if any(True for _ in explanations(trace, evidence)):
                    self._explore(explorer, trace.entry, trace.overrides, (), presume=False)
                elif not self.has_reached and not trace.overrides and self._may_fail(trace):
                    others.append((explorer, trace.entry, trace.overrides))
        for explorer, entry, overrides in others if not self._found else ():
            self._explore(explorer, entry, overrides, ())

    def _may_fail(self, trace: Trace) -> bool:
        places = self._evidence.stack.places
        return bool(reached(trace, places[-1:])) or not places

    def _fails(self, trace: Trace) -> bool:
        """Frames may go on below a backward pass, into a hook or a custom function."""
        return any(self._evidence.shows(each.site) for each in trace.events(Backward))

    def _explore(
        self,
        explorer: PresumingExplorer,
        entry: EntryPoint,
        overrides: Overrides,
        places: Sequence[Place],
        presume: bool = True,
    ) -> None:
        trace = steered(explorer, entry, overrides, places)
        if places and not reached(trace, places[-1:]) and not self._fails(trace):
            return
        self._observe(trace)
        places = reached(trace, places)
        paths = [Path(trace), *self._negations(explorer, Path(trace), places, _MOST_NEGATIONS)]
        found = self._candidates(explorer, paths)
        if presume and not any(_is_seen(each) for each in found):
            keys = {each.key for each in found}
            found += [each for each in self._presuming(explorer, paths) if each.key not in keys]
        if not found and presume:
            most = _MOST_PAIRS // max(1, len(paths) - 1) + 1
            pairs = [p for one in paths[1:] for p in self._negations(explorer, one, places, most)]
            found = self._candidates(explorer, pairs)
        if not found and presume and self._evidence.error is MODIFIED and not self.opaque:
            shown = explanations(trace, self._evidence, any_op_saves=True) if places else ()
            found = list({e.report.key: Candidate(e, explorer) for e in shown}.values())
        keys = {each.key for each in self._found}
        self._found += [each for each in found if each.key not in keys]

    def _observe(self, trace: Trace) -> None:
        if not self._evidence.stack.places:
            return
        self.has_reached |= self._may_fail(trace) or self._fails(trace)
        for backward in trace.events(Backward):
            for node in backward.reached if self._evidence.shows(backward.site) else ():
                if node.call is not None:
                    self.is_blind = True
                    if node.parents:
                        self.opaque[subject(node.site.node)] = None

    def _execute(self, explorer: PresumingExplorer, like: Trace, overrides: Overrides) -> Trace:
        trace = explorer.execute(like.entry, overrides)
        self._steps += trace.steps
        return trace

    def _can_go_on(self) -> bool:
        self.is_partial |= self._steps > _STEPS
        return self._steps <= _STEPS

    def _negations(
        self, explorer: PresumingExplorer, path: Path, places: Sequence[Place], most: int
    ) -> Iterator[Path]:
        """The paths that differ in one decision, and still run what the traceback shows."""
        decisions = open_decisions(path.trace, places)
        self.is_partial |= len(decisions) > most and not path.negated
        for decision in decisions[:most]:
            if self._can_go_on():
                overrides = negating(path.trace.overrides, decision)
                trace = self._execute(explorer, path.trace, overrides)
                if len(reached(trace, places)) == len(places) and trace.raised <= path.trace.raised:
                    yield Path(trace, (*path.negated, decision))

    def _candidates(self, explorer: PresumingExplorer, paths: Sequence[Path]) -> list[Candidate]:
        shown: dict[Hashable, dict[Path, Explanation]] = {}
        for path in paths:
            for each in explanations(path.trace, self._evidence):
                shown.setdefault(each.report.key, {}).setdefault(path, each)
        candidates = []
        for on in shown.values():
            path = max(on, key=lambda each: (on[each].fit, on[each].agreement))
            if paths[0] in on and not paths[0].negated:
                # What goes another way in each iteration is no condition of the whole run.
                curing = (other.negated[0] for other in paths if other not in on)
                needed = tuple(d for d in curing if not paths[0].trace.path_condition.varies(d))
                candidates.append(Candidate(on[paths[0]], explorer, needed))
            else:
                taken = tuple(each._replace(answer=not each.answer) for each in path.negated)
                candidates.append(Candidate(on[path], explorer, taken, usual=False))
        return candidates

    def _presuming(self, plain: PresumingExplorer, paths: Sequence[Path]) -> list[Candidate]:
        """Presume all at once; then, where that gives the error, find one thing that is enough."""
        everything = _allowing(plain, None)
        again: list[Path] = []
        for path in paths:
            if self._can_go_on() and (everything.presumptions.made or not again):
                trace = self._execute(everything, path.trace, path.trace.overrides)
                again.append(Path(trace, path.negated))
        made = tuple(everything.presumptions.made)
        found = []
        for candidate in self._candidates(everything, again) if made else ():
            trace, alone = candidate.explanation.trace, []
            for presumption in made[:_MOST_PRESUMPTIONS] if self._can_go_on() else ():
                explorer = _allowing(plain, frozenset([presumption]))
                shown = explanations(
                    self._execute(explorer, trace, trace.overrides), self._evidence
                )
                if same := next((e for e in shown if e.report.key == candidate.key), None):
                    one = replace(candidate, explanation=same, explorer=explorer)
                    alone.append(replace(one, presumed=(presumption,)))
            found += alone or [replace(candidate, presumed=made)]
        return [each for each in found if each.explanation.agreement >= 0]


def _allowing(
    plain: PresumingExplorer, allowed: frozenset[Presumption] | None
) -> PresumingExplorer:
    plain.presumptions.learn()
    presumptions = replace(plain.presumptions, allowed=allowed, made={}, results={})
    return plain.presuming(plain.program.main, presumptions)


def _is_seen(candidate: Candidate) -> bool:
    """Whether all of it is in sight, on the usual path, and the error's details bear it out."""
    found = candidate.explanation
    is_sure = found.report.sure == CERTAIN and found.fit is Fit.EXACT and not found.forced
    return is_sure and found.agreement >= 0 and not candidate.conditions
