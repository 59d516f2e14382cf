"""What happens on the tape. The rules read these once the execution is over."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from autolint.autograd.graph import Leaf, Node, Saved, Tensor, Write
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.base import Kwargs, Unknown, Val
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq


@dataclass(eq=False)
class Event:
    site: Site


@dataclass(eq=False)
class Applied(Event):
    """An op of the table. `arguments` has its operands and constants, by their parameters' names.

    `node` is None if it recorded no graph. Each result points back here through `made_by`.
    """

    op: str
    arguments: Kwargs
    node: Node | None

    @property
    def is_a_criterion(self) -> bool:
        return "target" in self.arguments and "input" in self.arguments


@dataclass(eq=False)
class Havoc(Event):
    """Opaque code may have had these effects. If `lasting`, it may have them at any later time."""

    effects: Effect
    lasting: bool = False


@dataclass(eq=False)
class BackwardError:
    """A node on which a backward fails, or gives a wrong gradient if the write was hidden."""

    node: Node
    sure: int
    freed_by: Backward | None = None
    saved: Saved | None = None
    write: Write | None = None


@dataclass(eq=False)
class Backward(Event):
    """A backward pass.

    `reached` says how surely each node was executed, and `fed` has the nodes that got a gradient
    other than zero. An `implied` one is not in the source: a
    framework makes it, or whoever trains a model. `autograd.grad` does not `accumulate`.
    """

    roots: list[Tensor]
    retains: bool = False
    creates_graph: bool = False
    accumulates: bool = True
    implied: bool = False
    # Whether the call itself says `retain_graph=True`, whatever its caller passes.
    always_retains: bool = False
    # Whether it is given the gradient of its roots, and does not start from 1.
    is_seeded: bool = False
    # Whether that gradient is a `.grad`, so that it finishes what an earlier pass has begun.
    resumes: bool = False
    # Whether it is sure that no root requires grad.
    rootless: bool = False
    root_nodes: list[Node] = field(default_factory=list)
    reached: dict[Node, int] = field(default_factory=dict)
    fed: set[Node] = field(default_factory=set)
    errors: list[BackwardError] = field(default_factory=list)
    contributions: list[Contribution] = field(default_factory=list)

    @property
    def is_written(self) -> bool:
        """Whether it is a `backward()` call that stands in the source."""
        return self.accumulates and not self.implied


@dataclass(eq=False)
class Contribution:
    """What one backward, or one assignment, added to a leaf's `.grad`, and what became of it.

    After a `havoc`, opaque code may have used or cleared it.
    """

    leaf: Leaf
    backward: Backward | None
    sure: int
    applied_by: list[Step] = field(default_factory=list)
    erased_by: Clear | None = None
    read: bool = False
    havoc: Havoc | None = None

    @property
    def used(self) -> bool:
        return bool(self.applied_by) or self.read or self.havoc is not None


@dataclass(eq=False)
class Optimizer(Event):
    """`groups` has the leaves as they were handed over, one list for each `parameters()` call.

    If it is not `complete`, it has unknown parameters too. An `opaque` one is known only by use.
    """

    stand_in: Leaf
    leaves: list[Leaf] = field(default_factory=list)
    groups: list[list[Leaf]] = field(default_factory=list)
    complete: bool = True
    opaque: bool = False
    fused: bool = False
    differentiable: bool = False
    # Whether one step calls its closure several times, as LBFGS does.
    repeats_closure: bool = False
    # What its constructor was handed.
    given: Val = None
    # The opaque values that its weights were taken from.
    origins: list[Unknown] = field(default_factory=list)
    # The value that stands for it in the program.
    value: Unknown | Instance | None = None

    @property
    def is_empty(self) -> bool:
        """Torch refuses such an optimizer, so the execution has likely missed its parameters."""
        return self.complete and not self.leaves

    @property
    def is_frozen(self) -> bool:
        return bool(self.leaves) and not any(each.tensor.own_node is each for each in self.leaves)

    @property
    def all_leaves(self) -> list[Leaf]:
        return [*self.leaves, self.stand_in]


@dataclass(eq=False)
class Step(Event):
    """An update by an optimizer, or by hand. `repeated` has what it applies for a second time."""

    optimizer: Optimizer | None
    applied: list[Contribution] = field(default_factory=list)
    repeated: list[Contribution] = field(default_factory=list)
    # The clearing that left it with nothing to apply.
    emptied_by: Clear | None = None
    implied: bool = False


@dataclass(eq=False)
class Clear(Event):
    optimizer: Optimizer | None
    leaves: list[Leaf]
    erased: list[Contribution] = field(default_factory=list)


@dataclass(eq=False)
class ForbiddenWrite(Event):
    tensor: Tensor
    op: str
    target: Literal["leaf", "view of a leaf", "split"]
    sure: int


@dataclass(eq=False)
class NumpyConversion(Event):
    """`by` is the converting function's dotted name. `within` is the list that held the tensor."""

    tensor: Tensor
    by: str
    sure: int
    within: Seq | None = None
    node: Node | None = None


@dataclass(eq=False)
class ConvertedWithoutGrad(Event):
    """Something goes to numpy with grad mode off."""


@dataclass(eq=False)
class NonLeafUse(Event):
    """A tensor with a history is treated as if it were a leaf."""

    tensor: Tensor
    node: Node
    use: Literal["optimised", "grad read", "kept as parameter", "flag set"]
    sure: int


@dataclass(eq=False)
class LeafReplaced(Event):
    """A variable that held a leaf now holds the result of updating it out of place."""

    leaf: Leaf
    tensor: Tensor


@dataclass(eq=False)
class Grew(Event):
    """A variable's graph now includes its previous one, or a container has gained a graph.

    A `statistic` is a buffer, or is written over, and so is no sum that waits for a backward.
    """

    node: Node
    container: Seq | Map | None = None
    previous: Node | None = None
    is_scalar: bool = False
    is_statistic: bool = False


@dataclass(eq=False)
class Discarded(Event):
    """A statement drops the result of an op that has no other effect."""

    op: str
    source: Tensor
    node: Node | None


@dataclass(eq=False)
class Uncalled(Event):
    """A statement names a method, such as `backward`, without calling it."""

    method: str


@dataclass(eq=False)
class ModuleCall(Event):
    """A call of a module from outside any other module."""

    module: Instance | Unknown
    outputs: list[Node]
    training: bool


@dataclass(eq=False)
class Overlooked(Event):
    """Leaves that a module uses and its optimizer will miss. The site is where they are put."""

    leaves: list[Leaf]
    why: Literal[
        "plain container", "given container", "plain object", "replaced", "added", "remade"
    ]
    container: Val = None
    optimizer: Optimizer | None = None
