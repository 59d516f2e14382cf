"""The small tree that the interpreter runs. Nodes compare by identity."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from libcst import CSTNode

    from autolint.syntax.module import Module

    # A pair stands for all from the first node to the second.
    Origin = CSTNode | tuple[CSTNode, CSTNode] | None


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """`module` places the node in its file. `cst` is libcst's node, until the tree is linked."""

    module: Module
    cst: Origin
    parent: Node | None = field(init=False)


@dataclass(slots=True, eq=False, repr=False)
class Expr(Node):
    pass


@dataclass(slots=True, eq=False, repr=False)
class Stmt(Node):
    pass


Block = tuple[Stmt, ...]


@dataclass(slots=True, eq=False, repr=False)
class Const(Expr):
    """None, a bool, a number (signed, too), a string, bytes or `...`."""

    value: object


@dataclass(slots=True, eq=False, repr=False)
class Name(Expr):
    name: str


@dataclass(slots=True, eq=False, repr=False)
class Attribute(Expr):
    owner: Expr
    name: str


@dataclass(slots=True, eq=False, repr=False)
class Subscript(Expr):
    """Several indices make a tuple `Display`."""

    owner: Expr
    index: Expr


@dataclass(slots=True, eq=False, repr=False)
class Slice(Expr):
    start: Expr | None
    stop: Expr | None
    step: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class Starred(Expr):
    """`*value`, in a display, a target or a call."""

    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Keyword(Node):
    """`name=value`, or `**value` when the name is None."""

    name: str | None
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Call(Expr):
    function: Expr
    args: tuple[Expr, ...]
    keywords: tuple[Keyword, ...]


@dataclass(slots=True, eq=False, repr=False)
class Binary(Expr):
    """`op` is the stem of the special method: add, sub, mul, truediv, matmul, and, lt, eq...

    Comparisons are here too, with `is`, `is not`, `in` and `not in` spelled so.
    A chained comparison becomes a `Logical` over its links.
    """

    op: str
    left: Expr
    right: Expr


@dataclass(slots=True, eq=False, repr=False)
class Unary(Expr):
    op: Literal["neg", "pos", "invert", "not"]
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Logical(Expr):
    op: Literal["and", "or"]
    values: tuple[Expr, ...]


@dataclass(slots=True, eq=False, repr=False)
class Conditional(Expr):
    test: Expr
    then: Expr
    otherwise: Expr


@dataclass(slots=True, eq=False, repr=False)
class Display(Expr):
    """A tuple, list or set written out; also a target that unpacks."""

    kind: Literal["tuple", "list", "set"]
    items: tuple[Expr, ...]


@dataclass(slots=True, eq=False, repr=False)
class DictDisplay(Expr):
    """A key of None stands for `**value`."""

    keys: tuple[Expr | None, ...]
    values: tuple[Expr, ...]


@dataclass(slots=True, eq=False, repr=False)
class Clause(Node):
    """One `for target in iterable if test...` of a comprehension."""

    target: Expr
    iterable: Expr
    tests: tuple[Expr, ...]


@dataclass(slots=True, eq=False, repr=False)
class Comprehension(Expr):
    """For a dict, `element` is a tuple `Display` of the key and the value."""

    kind: Literal["list", "set", "dict", "generator"]
    element: Expr
    clauses: tuple[Clause, ...]


@dataclass(slots=True, eq=False, repr=False)
class Template(Expr):
    """An f-string or t-string. `plain` means that no part has a conversion or a format."""

    parts: tuple[Expr, ...]
    plain: bool


@dataclass(slots=True, eq=False, repr=False)
class Walrus(Expr):
    target: Name
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Yield(Expr):
    value: Expr | None
    delegates: bool


@dataclass(slots=True, eq=False, repr=False)
class Unmodelled(Expr):
    """An expression whose value is unknown, after its parts have been evaluated."""

    parts: tuple[Expr, ...]


@dataclass(slots=True, eq=False, repr=False)
class Parameter(Node):
    name: str
    kind: Literal["positional", "keyword", "star", "double_star"]
    default: Expr | None
    annotation: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class Suite:
    """What only the body of a function tells."""

    body: Block
    is_generator: bool
    local_names: frozenset[str]


@dataclass(slots=True, eq=False, repr=False)
class Function(Expr):
    """A `def` or a lambda, which is named `<lambda>` and whose body is one `Return`.

    Most bodies are parsed only when one of the properties is first read.
    """

    name: str
    parameters: tuple[Parameter, ...]
    decorators: tuple[Expr, ...]
    global_names: frozenset[str]
    suite: Suite | Callable[[Function], Suite]

    @property
    def body(self) -> Block:
        return self._parsed().body

    @property
    def is_generator(self) -> bool:
        return self._parsed().is_generator

    @property
    def local_names(self) -> frozenset[str]:
        """The parameters and all that the body binds, less what it declares global or nonlocal."""
        return self._parsed().local_names

    def _parsed(self) -> Suite:
        if not isinstance(self.suite, Suite):
            self.suite = self.suite(self)
        return self.suite


@dataclass(slots=True, eq=False, repr=False)
class Class(Expr):
    name: str
    bases: tuple[Expr, ...]
    keywords: tuple[Keyword, ...]
    body: Block
    decorators: tuple[Expr, ...]


@dataclass(slots=True, eq=False, repr=False)
class Define(Stmt):
    """A `def` or `class` statement."""

    value: Function | Class


@dataclass(slots=True, eq=False, repr=False)
class Evaluate(Stmt):
    """An expression statement. `displayed` marks the one that ends a notebook cell."""

    value: Expr
    displayed: bool


@dataclass(slots=True, eq=False, repr=False)
class Assign(Stmt):
    """`a = b = value`, or `a: annotation = value`, in which the value may be absent."""

    targets: tuple[Expr, ...]
    value: Expr | None
    annotation: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class Augment(Stmt):
    """`target += value` and its kin; `op` is as in `Binary`."""

    target: Expr
    op: str
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Delete(Stmt):
    targets: tuple[Expr, ...]


@dataclass(slots=True, eq=False, repr=False)
class Import(Stmt):
    """One imported name.

    | source | path | level | member | alias |
    | `import a.b` | a.b | 0 | None | None (binds `a`) |
    | `import a.b as c` | a.b | 0 | None | c |
    | `from ..a import b` | a | 2 | b | b |
    | `from . import *` | "" | 1 | * | None |
    """

    path: str
    level: int
    member: str | None
    alias: str | None


@dataclass(slots=True, eq=False, repr=False)
class If(Stmt):
    """An `elif` is an `If` alone in `otherwise`. A `match` becomes a chain of these."""

    test: Expr
    then: Block
    otherwise: Block


@dataclass(slots=True, eq=False, repr=False)
class For(Stmt):
    target: Expr
    iterable: Expr
    body: Block
    otherwise: Block


@dataclass(slots=True, eq=False, repr=False)
class While(Stmt):
    test: Expr
    body: Block
    otherwise: Block


@dataclass(slots=True, eq=False, repr=False)
class With(Stmt):
    """One context manager; several nest."""

    manager: Expr
    target: Expr | None
    body: Block


@dataclass(slots=True, eq=False, repr=False)
class Handler(Node):
    exception: Expr | None
    name: str | None
    body: Block


@dataclass(slots=True, eq=False, repr=False)
class Try(Stmt):
    body: Block
    handlers: tuple[Handler, ...]
    otherwise: Block
    final: Block


@dataclass(slots=True, eq=False, repr=False)
class Return(Stmt):
    value: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class Raise(Stmt):
    exception: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class Assert(Stmt):
    test: Expr


@dataclass(slots=True, eq=False, repr=False)
class Jump(Stmt):
    kind: Literal["break", "continue"]
