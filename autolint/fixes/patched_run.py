"""What a rule's `fix.py` is given, and what it gives back: `propose(report, run) -> Candidates`."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Literal, TypeVar

from autolint.analysis.exploration import Explorer
from autolint.analysis.gradient_cycle import stepped_leaves
from autolint.analysis.trace import Trace
from autolint.autograd.events import Step
from autolint.autograd.graph import LIKELY, Binding, Leaf, Node
from autolint.autograd.tape import AnyEvent
from autolint.fixes.splicing import origin
from autolint.fixes.text.expr import Change, end_of, start_of
from autolint.fixes.text.scope import outward
from autolint.fixes.watching import Packed, Read, Watcher, is_tensor
from autolint.interpreter.context import Activation, Site
from autolint.interpreter.values.base import Val, Value
from autolint.source.text import Splice
from autolint.syntax import ir
from autolint.syntax.module import Module

Steps = tuple[Sequence[Splice], ...]
_Key = TypeVar("_Key")


@dataclass(eq=False)
class PatchedRun:
    """A watched execution, after the `steps` of a repair, each a set of splices.

    `module` is the one that is being edited, and `explorer` executes the file that shows the bug.
    If that is another file, `users` has it, and the other files that import the module.
    """

    module: Module
    explorer: Explorer
    trace: Trace
    machine: Watcher
    steps: Steps = ()
    users: tuple[Module, ...] = ()

    @property
    def code(self) -> ir.Block:
        """The statements of all the files that may rely on what the module defines."""
        return tuple(each for module in (self.module, *self.users) for each in module.body)

    @property
    def reads(self) -> list[Read]:
        return self.machine.reads

    def reads_of(self, node: ir.Node | None) -> list[Read]:
        return self.reads_by_node.get(node, []) if node else []

    def latest_read(self, node: ir.Node, until: Read) -> Read | None:
        """Its last evaluation that came no later than another read."""
        newest_first = reversed(self.reads_of(node))
        return next((each for each in newest_first if each.site.clock <= until.site.clock), None)

    def reads_in(self, activation: Activation) -> list[Read]:
        return self._reads_by_activation.get(activation, [])

    def reads_between(self, since: int, until: int) -> list[Read]:
        start, end = (
            bisect_left(self.reads, each, key=lambda read: read.site.clock)
            for each in (since, until + 1)
        )
        return self.reads[start:end]

    def holders_of(self, value: Val) -> list[Read]:
        return self._reads_by_value.get(value, []) if isinstance(value, Value) else []

    def bindings_at(self, target: ir.Node) -> list[Binding]:
        return self._bindings.get(target, [])

    def graphs_of(self, node: ir.Node) -> set[Node]:
        """All the graphs that the expression has surely held."""
        reads = self.reads_of(node)
        return {each for read in reads for each in read.graphs if each.exists >= LIKELY}

    def is_tensor(self, node: ir.Node | None) -> bool:
        reads = self.reads_of(node)
        return bool(reads) and all(is_tensor(read.value) for read in reads)

    def is_list_of_tensors(self, node: ir.Node) -> bool:
        held = [read.held for read in self.reads_of(node)]
        lists = (
            each for each in held if isinstance(each, Packed) and each.kind in ("list", "tuple")
        )
        return 0 < len(held) == sum(all(map(is_tensor, each.items)) for each in lists)

    def callees_of(self, code: ir.Node) -> list[ir.Function]:
        """The functions that a statement was seen to run, at any depth."""
        return [*self._callees.get(code, ())]

    def is_followed(self, call: ir.Node) -> bool:
        """Whether the call was seen to run a function whose code is there."""
        return call in self._callees

    def words(self, code: ir.Node) -> frozenset[str]:
        """The names that the code mentions, or a function that a statement was seen to call."""
        return self.trace.effects.mentions.of_block((code, *self.callees_of(code)))

    def speaks_of(self, code: ir.Node, *words: str) -> bool:
        return not self.words(code).isdisjoint(words)

    def after(self, site: Site, kind: type[AnyEvent]) -> Iterator[AnyEvent]:
        return (each for each in self.trace.events(kind) if each.site.clock > site.clock)

    def events_at(self, node: ir.Node, kind: type[AnyEvent]) -> list[AnyEvent]:
        return [each for each in self.trace.events(kind) if each.site.node is node]

    def is_new(self, node: ir.Node) -> bool:
        """Whether the node begins in text that the last step wrote."""
        is_edited = node.module is self.module and bool(self.steps)
        return is_edited and origin(self.steps[-1], start_of(node))[1]

    def place(self, node: ir.Node) -> Hashable:
        """The same for a node and for what it has become after any edits."""
        if node.module is not self.module:
            return node
        # The name that a call calls outlasts any edit of its receiver.
        return self.origin(end_of(node.function) - 1 if type(node) is ir.Call else start_of(node))

    def origin(self, offset: int) -> int:
        """Where a place in the module's text was before all the steps."""
        for splices in reversed(self.steps):
            offset = origin(splices, offset)[0]
        return offset

    def path(self, site: Site) -> Hashable:
        return tuple(self.place(each.node) for each in site.stack())

    @cached_property
    def leaf_names(self) -> dict[Leaf, Hashable]:
        """Names by which the runs after other edits know the same leaves."""
        counts: Counter[Hashable] = Counter()
        names: dict[Leaf, Hashable] = {}
        for leaf in self.trace.tape.leaves:
            path = self.path(leaf.site)
            counts[path] += 1
            names[leaf] = (path, counts[path])
        return names

    @cached_property
    def meant_to_train(self) -> set[Leaf]:
        """What some step updates. Where the steps are opaque, that may be any leaf."""
        steps = self.trace.events(Step)
        is_known = steps and all(each.optimizer.complete for each in steps if each.optimizer)
        return stepped_leaves(self.trace) if is_known else set(self.trace.tape.leaves)

    @cached_property
    def reads_by_node(self) -> dict[ir.Node, list[Read]]:
        return _grouped(self.reads, attrgetter("site.node"))

    @cached_property
    def _reads_by_activation(self) -> dict[Activation, list[Read]]:
        return _grouped(self.reads, attrgetter("site.activation"))

    @cached_property
    def _reads_by_value(self) -> dict[Val, list[Read]]:
        return _grouped(self.reads, attrgetter("value"))

    @cached_property
    def _bindings(self) -> dict[ir.Node, list[Binding]]:
        found = defaultdict(list)
        for each in (each for node in self.trace.tape.nodes for each in node.bindings):
            found[each.site.node].append(each)
        return found

    @cached_property
    def _callees(self) -> dict[ir.Node, set[ir.Function]]:
        frames = self.machine.frames
        calls = {
            (site.node, each.function)
            for each in frames
            if each.caller and each.function
            for site in each.caller.stack()
        }
        found: dict[ir.Node, set[ir.Function]] = defaultdict(set)
        for call, function in calls:
            for code in (call, *outward(call)):
                found[code].add(function)
        return found


def _grouped(reads: list[Read], key: Callable[[Read], _Key]) -> dict[_Key, list[Read]]:
    found: dict[_Key, list[Read]] = defaultdict(list)
    for read in reads:
        found[key(read)].append(read)
    return found


Postcondition = Callable[[PatchedRun, PatchedRun], bool]
"""Something that must hold between the runs before and after an edit."""

Harm = Literal["freezes weights", "unsets a value"]


@dataclass(frozen=True)
class Candidate:
    """An edit that may repair a finding.

    Its `postconditions` must hold in any execution of the edited code; its `aims`, in that of the
    bug. One that `cuts` a graph is `safe` only if the finding rests on no assumption. What it
    `intends` is not held against it.
    """

    title: str
    changes: Sequence[Change]
    postconditions: Sequence[Postcondition] = ()
    aims: Sequence[Postcondition] = ()
    safe: bool = False
    cuts: bool = False
    intends: Sequence[Harm] = ()


Candidates = Iterator[Candidate]


Edits = Iterator[tuple[str, list[Change]]]
"""Titles and changes, for candidates that are otherwise alike."""
