"""The view: plain data, which every format reads. Its field names are those of the JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Reach = Literal["all", "window", "last", "unknown"]
Gradient = Literal["yes", "zero", "no", "depends", "unknown"]


@dataclass(frozen=True)
class Place:
    path: str
    line: int
    cell: int | None = None


@dataclass(frozen=True)
class Link:
    """A step reads `variable` from the step `source`; if `carried`, from an earlier iteration."""

    source: str
    variable: str
    carried: bool


@dataclass
class Step:
    """One statement on the way. A `cut` one ends the backward pass, and `note` says how.

    `returned_as` is the variable in which the caller puts what a `return` gives.
    """

    id: str
    kind: Literal["operation", "unknown", "cut"]
    place: Place
    code: str
    loop: str | None = None
    returned_as: str = ""
    note: str = ""
    cuts: list[Place] = field(default_factory=list)
    inputs: list[Link] = field(default_factory=list)
    parameters: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Remedy:
    title: str
    trade_off: str
    sketch: str


@dataclass(frozen=True)
class Cost:
    """What one iteration adds to the graph. Unless `exact`, these are lower bounds."""

    operations: int
    saved_tensors: int
    exact: bool
    summary: str
    remedies: list[Remedy]


@dataclass
class Loop:
    """`outer` is the loop around it, and `inside` the step whose module or function has it."""

    id: str
    place: Place
    code: str
    outer: str | None
    inside: str | None
    around_backward: bool
    trips: int | None
    reach: Reach
    sure: bool
    carries: list[str]
    summary: str
    cost: Cost | None = None


@dataclass
class Parameters:
    """A module, a layer or a tensor whose `members` all fare alike."""

    name: str
    members: list[str]
    gradient: Gradient
    sure: bool
    reason: str
    cut: Place | None
    stepped_by: list[str]


@dataclass(frozen=True)
class Remark:
    place: Place
    text: str


@dataclass(frozen=True)
class Mark:
    """A finding."""

    place: Place
    code: str
    message: str


@dataclass
class BackwardPass:
    """One `backward()`, reached through one chain of calls, or one method's result."""

    kind: Literal["backward", "result"]
    place: Place
    code: str
    called_from: list[Place] = field(default_factory=list)
    inputs: list[Link] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    parameters: list[Parameters] = field(default_factory=list)
    assumptions: list[Remark] = field(default_factory=list)
    unknowns: list[Remark] = field(default_factory=list)
    findings: list[Mark] = field(default_factory=list)


@dataclass
class View:
    """`other_findings` are those of the file that touch none of the backward passes."""

    path: str
    walks: list[BackwardPass]
    other_findings: list[Mark]
