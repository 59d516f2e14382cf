"""What a rule's repairs are given, and what they give back.

They are in `rules/repairs/agNNN.py`, as `propose(report, trial) -> Iterator[Candidate]`.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

from autolint.analysis.exploration import Explorer
from autolint.analysis.trace import Trace
from autolint.autograd.graph import Leaf
from autolint.diagnostics.findings import Safety
from autolint.fixes.splicing import origin
from autolint.fixes.watching import Read
from autolint.interpreter.context import Site
from autolint.source.text import Splice
from autolint.syntax import ir
from autolint.syntax.module import Module


@dataclass(frozen=True)
class Change:
    """Replace a range of a module's text. Without a module it is a change that cannot be made."""

    module: Module | None
    start: int
    end: int
    text: str


@dataclass(eq=False)
class PatchedRun:
    """A watched execution, after the `steps` of a repair, each a set of splices.

    `module` is the one that is being edited, and `stage` executes the file that shows the bug. If
    that is another file, `users` has it, and the other checked files that import the module.
    """

    module: Module
    explorer: Explorer
    trace: Trace
    reads: list[Read]
    steps: tuple[Sequence[Splice], ...] = ()
    users: tuple[Module, ...] = ()

    @property
    def code(self) -> ir.Block:
        """The statements of all the files that may rely on what the module defines."""
        return tuple(each for module in (self.module, *self.users) for each in module.body)

    def reads_of(self, node: ir.Node) -> list[Read]:
        return self._reads_by_node.get(node, [])

    def is_new(self, node: ir.Node) -> bool:
        """Whether the node begins in text that the last step wrote."""
        if node.module is not self.module or not self.steps:
            return False
        return origin(self.steps[-1], self.module.offsets(node)[0])[1]

    def place(self, node: ir.Node) -> Hashable:
        """The same for a node and for what it has become in any trial of the file."""
        return place_of(node, self.module, self.steps)

    def path(self, site: Site) -> Hashable:
        return tuple(self.place(each.node) for each in site.stack())

    @cached_property
    def leaf_names(self) -> dict[Leaf, Hashable]:
        """Names by which other trials know the same leaves."""
        counts: Counter[Hashable] = Counter()
        names: dict[Leaf, Hashable] = {}
        for leaf in self.trace.tape.leaves:
            path = self.path(leaf.site)
            counts[path] += 1
            names[leaf] = (path, counts[path])
        return names

    @cached_property
    def _reads_by_node(self) -> dict[ir.Node, list[Read]]:
        found = defaultdict(list)
        for read in self.reads:
            found[read.site.node].append(read)
        return found


def place_of(node: ir.Node, module: Module, steps: Sequence[Sequence[Splice]]) -> Hashable:
    if node.module is not module:
        return node
    offset = module.offsets(node)[0]
    for splices in reversed(steps):
        offset = origin(splices, offset)[0]
    return offset


Postcondition = Callable[[PatchedRun, PatchedRun], bool]
"""Something that must hold between the trials before and after an edit."""


@dataclass(frozen=True)
class Candidate:
    """An edit that may repair a finding.

    Its `promises` must hold in any execution of the edited code; its `aims`, in that of the bug.
    """

    title: str
    safety: Safety
    changes: Sequence[Change]
    postconditions: Sequence[Postcondition] = ()
    aims: Sequence[Postcondition] = ()
