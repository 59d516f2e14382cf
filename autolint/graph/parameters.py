"""Which parameters get a gradient, and who steps them. "No" is said only when it is sure."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace

from autolint.autograd.events import Optimizer
from autolint.autograd.graph import CERTAIN, LIKELY, NO, Cut, Leaf, Node, leaves_behind
from autolint.graph import choices
from autolint.graph.alternatives import Alternatives, condition
from autolint.graph.naming import opaque_owner, optimizer_name
from autolint.graph.places import on_line, place_of
from autolint.graph.series import Series, chain_of
from autolint.graph.skipped import words_never_run
from autolint.graph.variables import returns_an_object
from autolint.graph.view import Gradient, Parameters, Place
from autolint.interpreter.context import Loop
from autolint.interpreter.effects import Effect
from autolint.interpreter.path_condition import Decision
from autolint.syntax import ir

_COMMON_WORDS = frozenset({"self", "weight", "bias"})
_THAWING = ("requires_grad", "requires_grad_")


@dataclass(frozen=True)
class Fate:
    gradient: Gradient
    sure: bool = True
    reason: str = ""
    cut: Place | None = None
    stepped_by: tuple[str, ...] = ()


def fates(series: Series, alternatives: Alternatives) -> dict[str, Fate]:
    """By name, since a tensor made anew in each iteration is one parameter to its author."""
    by_name: dict[str, list[Leaf]] = defaultdict(list)
    optimised = {leaf for each in series.trace.events(Optimizer) for leaf in each.leaves}
    for leaf, name in series.names.items():
        trains = leaf in optimised or leaf.tensor.is_parameter
        trains &= leaf not in series.naming.dropped
        if leaf in series.reached or (trains and leaf.site.clock < series.site.clock):
            by_name[name].append(leaf)
    absence = _Absence(series, bool(alternatives.untried))
    found = {
        name: _presence(series, leaves) or absence.fate(name, leaves)
        for name, leaves in by_name.items()
    }
    _settle_choices(series, found)

    def depends(names: list[str], decision: Decision) -> None:
        reason = f"on `{condition(decision)}` {on_line(place_of(decision.node), series.home)}"
        for name in names:
            found[name] = replace(found[name], gradient="depends", sure=False, reason=reason)

    for decision, other in alternatives.of(chain_of(series.site)):
        if not decision.by_default:
            depends(_changed(found, other), decision)
    for loop, decision in series.selections.items():
        depends(
            [n for n, its in by_name.items() if absence.is_of_one_iteration(its, loop)], decision
        )
    shared = series.naming.aliases.items()
    aliases = {alias: series.names[leaf] for leaf, others in shared for alias in others}
    return found | {alias: found[name] for alias, name in aliases.items() if name in found}


def _changed(found: Mapping[str, Fate], other: Series) -> list[str]:
    """The parameters that fare otherwise in another execution."""
    # A layer that is never called goes by its own name, and not by those of its parameters.
    whole: dict[str, list[Leaf]] = defaultdict(list)
    within: dict[str, list[Leaf]] = defaultdict(list)
    for leaf, name in other.names.items():
        whole[name].append(leaf)
        within[name.rpartition(".")[0]].append(leaf)
    absence, changed = _Absence(other, has_untried_branches=False), []
    for name, fate in found.items():
        leaves = whole.get(name) or within.get(name) or whole.get(name.rpartition(".")[0])
        if not leaves or fate.gradient not in ("yes", "no", "zero"):
            continue
        theirs = _presence(other, leaves)
        if fate.gradient == "yes":
            is_lent = any(other.trace.unseen.may_yet(Effect.STEP, leaf) for leaf in leaves)
            differs = theirs is None and other.trace.complete and not (is_lent and other.unknown)
        else:
            differs = (theirs or absence.fate(name, leaves)).gradient not in ("no", fate.gradient)
        changed += [name] if differs else []
    return changed


def _settle_choices(series: Series, found: dict[str, Fate]) -> None:
    always = choices.reached_whichever_wins(series)
    for leaf in choices.reached_if_one_wins(series):
        name = series.names.get(leaf, "")
        if name in found and found[name].gradient in ("unknown", "depends"):
            if leaf in always:
                found[name] = replace(found[name], gradient="yes", sure=True, reason="")
            else:
                reason = "on which operand of `max` or `min` wins"
                found[name] = replace(found[name], gradient="depends", reason=reason)


def _presence(series: Series, leaves: list[Leaf]) -> Fate | None:
    sure = max(series.reached.get(leaf, NO) for leaf in leaves)
    if sure == NO:
        return None
    steppers = tuple(dict.fromkeys(_steppers(series, leaves)))
    if sure < LIKELY:
        return Fate("unknown", False, "the path leads through opaque code", None, steppers)
    if not steppers and all(map(opaque_owner, leaves)) and series.reaches_a_known_parameter:
        return Fate("unknown", False, "it is opaque, and may be frozen")
    if not any(leaf in event.fed for event in series.events for leaf in leaves):
        return Fate("zero", True, "every path has an operation whose gradient is zero")
    return Fate("yes", sure == CERTAIN, "", None, steppers)


def _steppers(series: Series, leaves: list[Leaf]) -> Iterator[str]:
    for event in series.events:
        for each in event.contributions:
            for step in each.applied_by[:1] if each.leaf in leaves else ():
                who = f"`{optimizer_name(series.trace, step)}`" if step.optimizer else "hand"
                where = on_line(place_of(step.site.node), series.home)
                yield who if step.implied else f"{who} {where}"


class _Absence:
    """Why a backward pass does not reach a leaf, and whether the real one might all the same."""

    def __init__(self, series: Series, has_untried_branches: bool) -> None:
        self._series = series
        self._has_untried_branches = has_untried_branches
        self._users: dict[Node, list[Node]] = defaultdict(list)
        for node in series.trace.tape.nodes:
            for parent in node.parents:
                self._users[parent].append(node)
        self._never_run = words_never_run(series.trace)
        self._cuts: dict[Leaf, Cut] = {}
        self._switched_off: dict[str, Cut] = {}
        for cut in sorted(series.cuts, key=lambda cut: cut.site.clock):
            for leaf in leaves_behind(cut.source):
                self._cuts[leaf] = cut
                if cut.how == "no_grad":
                    self._switched_off[series.names.get(leaf, "").rsplit(".", 2)[0]] = cut
        self._reached_loops = {
            each.loop for node in series.operations for each in node.site.iterations()
        }
        self._reached_loops -= {each.loop for e in series.events for each in e.site.iterations()}
        reached = (name for leaf, name in series.names.items() if leaf in series.reached)
        self._reached_lists = {_list_of(name) for name in reached} - {""}

    def fate(self, name: str, leaves: list[Leaf]) -> Fate:
        series = self._series
        cut = next((self._cuts[leaf] for leaf in leaves if leaf in self._cuts), None)
        used = any(leaf in self._users for leaf in leaves)
        if cut is None and not used:
            # A value remembers only its latest few cuts, and so only a module's last layers.
            owners = (key for key in self._switched_off if name.startswith(f"{key}."))
            cut = self._switched_off.get(next(owners, ""))
        frozen = not used and all(leaf.tensor.node is None for leaf in leaves)
        reason = self._only_tested(leaves) or "not in the graph of this loss"
        if cut is not None or frozen:
            reason = series.cut_words(cut) if cut else "frozen"
        place = series.cut_place(cut) if cut else None
        caveat = "" if frozen else self._caveat(name, leaves, cut is not None)
        words = {*re.findall(r"\w+", name), *(_THAWING if frozen else ())} - _COMMON_WORDS
        if not self._never_run.isdisjoint(words) or (frozen and self._may_thaw_later()):
            caveat = "not every iteration was followed"
        if caveat:
            seen = f"the known path is {reason}" if cut else "frozen" if frozen else "no known path"
            return Fate("unknown", False, f"{seen}, but {caveat}", place)
        return Fate("no", True, reason, place)

    def _may_thaw_later(self) -> bool:
        """Whether a shortened loop sets `requires_grad`, perhaps of other layers each time."""
        trace = self._series.trace
        mentioned = (trace.effects.mentions.of(each.node) for each in trace.loops if each.shortened)
        return any(not words.isdisjoint(_THAWING) for words in mentioned)

    def is_of_one_iteration(self, leaves: list[Leaf], loop: Loop) -> bool:
        users = (node for leaf in leaves for node in self._users.get(leaf, ()))
        iterations = {node.site.iteration_of(loop) for node in users}
        return loop.iterations > 1 and len(iterations) == 1 and None not in iterations

    def _only_tested(self, leaves: list[Leaf]) -> str:
        users = [node for leaf in leaves for node in self._users.get(leaf, ())]
        shown = [self._series.shown_at(node.site) for node in users]
        if not shown or not all(isinstance(site.statement, ir.If) for site in shown):
            return ""
        return f"used only by the test {on_line(place_of(shown[0].node), self._series.home)}"

    def _caveat(self, name: str, leaves: list[Leaf], is_cut: bool) -> str:
        series = self._series
        if not series.trace.complete:
            return "the execution ended early"
        may_yet = series.trace.unseen.may_yet
        lent = any(
            may_yet(Effect.STEP, leaf) or may_yet(Effect.BACKWARD, leaf) or leaf.exists < CERTAIN
            for leaf in leaves
        )
        if series.unknown and (lent or not is_cut or series.trace.entry.function):
            return "part of the graph is opaque"
        if returns_an_object(series.trace, series.site.node):
            return "the result is an object that may hold more"
        if self._has_untried_branches:
            return "not every branch was tried"
        users = (node for leaf in leaves for node in self._users.get(leaf, ()))
        loops = {
            each.loop for node in users for each in node.site.iterations()
        } & self._reached_loops
        if not is_cut and (
            any(loop.shortened for loop in loops) or _list_of(name) in self._reached_lists
        ):
            return "not every iteration was followed"
        return ""


def _list_of(name: str) -> str:
    """The container in which the parameter's layer has a position, if any."""
    found = re.match(r"(.*?)(\.\d+(\.|$)|\[)", name)
    return found[1] if found else ""


def grouped(
    found: Mapping[str, Fate], users: Mapping[str, Hashable], modules: set[str]
) -> list[Parameters]:
    """The largest modules whose parameters share their fate and the steps that use them."""
    kinds: dict[str, set[Hashable]] = defaultdict(set)
    for name, fate in found.items():
        for prefix in _prefixes(name, modules):
            kinds[prefix].add((fate, users.get(name)))
    groups: dict[str, Parameters] = {}
    for name, fate in found.items():
        owners = (
            each for each in _prefixes(name, modules) if len(kinds[each]) == 1 and each != "self"
        )
        owner = next(owners, name)
        if owner not in groups:
            steppers = list(fate.stepped_by)
            groups[owner] = Parameters(
                owner, [], fate.gradient, fate.sure, fate.reason, fate.cut, steppers
            )
        groups[owner].members.append(name)
    return list(groups.values())


def _prefixes(name: str, modules: set[str]) -> list[str]:
    """The modules that hold the parameter, outermost first, and then its own name."""
    parts = name.split(".")
    prefixes = [".".join(parts[:end]) for end in range(1, len(parts) + 1)]
    return prefixes[next((i for i, each in enumerate(prefixes) if each in modules), -1) :]
