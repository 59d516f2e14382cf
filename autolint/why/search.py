"""Looks for the causes of an error: from the traceback's frames, and then in other files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from autolint.analysis.entry_points import EntryPoint
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward
from autolint.autograd.graph import ASSUMED, CERTAIN
from autolint.autograd.weights import Frozen
from autolint.interpreter.context import Site
from autolint.syntax.module import Module
from autolint.why.candidates import Candidate, Variations
from autolint.why.evidence import Evidence
from autolint.why.explanations import explanations
from autolint.why.frames import Place
from autolint.why.known_errors import FREED, MODIFIED, NO_GRAPH
from autolint.why.presumptions import PresumingExplorer, Presumptions, subject
from autolint.why.project import Project
from autolint.why.steering import entry_at, reached, steered

_STEPS_OF_VARIATIONS = 300_000
# For other files, if the traceback leads to no cause, or is absent.
_STEPS_BESIDE_A_TRACEBACK = 60_000
_STEPS_WITHOUT_ONE = 1_500_000
# Parsing this many characters costs about as much as one step of the interpreter.
_CHARACTERS_OF_A_STEP = 10


class Search:
    def __init__(self, evidence: Evidence, project: Project) -> None:
        self._evidence = evidence
        self._project = project
        self._steps_left = _STEPS_OF_VARIATIONS
        self._found: list[Candidate] = []
        # Whether some execution ran the failing line, and met opaque code in the graph there.
        self._has_reached = self.is_blind = False
        # Those of the opaque calls that compute on tensors.
        self.opaque: dict[str, None] = {}
        # Where that execution froze weights for good.
        self.frozen: list[Site] = []
        # Whether a budget left a path untried.
        self.is_partial = False

    def run(self) -> list[Candidate]:
        evidence = self._evidence
        if not evidence.error.rules:
            return []
        for module, entry, places in self._starts():
            explorer = self._explorer(module)
            trace = steered(explorer, entry, places)
            if self._runs_the_failure(trace):
                self._vary(explorer, trace)
                is_whole = entry.function is None and places[0].function is None
                if self._found or is_whole:
                    break
        is_hidden = not self._has_reached or self.is_blind or evidence.ends_in_a_library
        if is_hidden and all(each.presumed for each in self._found):
            if not (evidence.is_immediate and evidence.stack.places):
                self._search_files()
        return self._found

    def _starts(self) -> Iterator[tuple[Module, EntryPoint, Sequence[Place]]]:
        """The script that ran; or, where sight is lost on the way, each function of the frames."""
        places = self._evidence.stack.places
        for index, place in enumerate(places):
            if index == 0 or place.function is None:
                yield place.module, EntryPoint(), places[index:]
            if place.function is not None:
                yield place.module, entry_at(place), places[index:]

    def _explorer(self, module: Module) -> PresumingExplorer:
        error = self._evidence.error
        # The rules are wary of less than certainty; but this loss must be able to lack a graph.
        sure = ASSUMED if error is NO_GRAPH else CERTAIN
        presumptions = Presumptions(sure=sure, about_writes=error is MODIFIED)
        wrappers = self._project.options(module.source.path).wrappers
        return PresumingExplorer(module, self._project.workspace, wrappers, presumptions)

    def _search_files(self) -> None:
        """The usual entry points of the files, for one that fails as the traceback does."""
        evidence, project = self._evidence, self._project
        near = evidence.forward.innermost or evidence.stack.innermost
        if project.session is not None:  # Of the folder around it, only its imports ran.
            paths = [project.session.path]
        else:
            paths = project.torch_files(near.module.source.path if near else None)
        steps_left = _STEPS_BESIDE_A_TRACEBACK if near else _STEPS_WITHOUT_ONE
        silent: list[tuple[PresumingExplorer, Trace]] = []
        for module in filter(None, map(project.module, paths)):
            if steps_left < 0:
                self.is_partial = True
                break
            explorer = self._explorer(module)
            for trace in explorer.all() if module.body else ():
                if any(True for _ in explanations(trace, evidence)):
                    self._vary(explorer, explorer.in_full(trace), presume=False)
                elif not (self._has_reached or trace.overrides) and self._may_fail(trace):
                    silent.append((explorer, trace))
            steps_left -= explorer.steps + len(module.source.text) // _CHARACTERS_OF_A_STEP
        for explorer, trace in silent if not self._found else ():
            if self._steps_left > 0:
                self._vary(explorer, explorer.in_full(trace))
        self.is_partial |= self._steps_left <= 0

    def _failing_backwards(self, trace: Trace) -> list[Backward]:
        return [each for each in trace.events(Backward) if self._evidence.shows(each.site)]

    def _runs_the_failure(self, trace: Trace) -> bool:
        """Frames may go on below a backward pass, into a hook or a custom function."""
        places = self._evidence.stack.places
        return bool(places and (reached(trace, places[-1:]) or self._failing_backwards(trace)))

    def _may_fail(self, trace: Trace) -> bool:
        evidence = self._evidence
        if evidence.stack.places:
            return self._runs_the_failure(trace)
        return evidence.error.immediate or any(not e.implied for e in trace.events(Backward))

    def _vary(self, explorer: PresumingExplorer, trace: Trace, presume: bool = True) -> None:
        """Each stage takes more for granted than the one before."""
        evidence = self._evidence
        if self._runs_the_failure(trace):
            self._observe(trace)
        variations = Variations(explorer, trace, reached(trace, evidence.stack.places), evidence)
        found = variations.with_one_departure()
        if presume and not any(each.is_plain for each in found):
            keys = {each.key for each in found}
            found += [each for each in variations.with_presumptions() if each.key not in keys]
            found = found or variations.with_two_departures()
            # An opaque op is likelier to save a tensor than a measured one is to save another.
            may_fall_short = evidence.error is FREED or (
                evidence.error is MODIFIED and not self.opaque
            )
            if not found and self._has_reached and may_fall_short:
                found = variations.as_a_last_resort()
        self._steps_left -= variations.steps
        self.is_partial |= variations.is_partial
        keys = {each.key for each in self._found}
        self._found += [each for each in found if each.key not in keys]

    def _observe(self, trace: Trace) -> None:
        self._has_reached = True
        self.frozen = [each.site for each in trace.events(Frozen) if each.leaf.tensor.node is None]
        nodes = (node for each in self._failing_backwards(trace) for node in each.reached)
        for node in nodes:
            self.is_blind |= node.call is not None
            if node.call is not None and node.parents:
                self.opaque[subject(node.site.node)] = None
