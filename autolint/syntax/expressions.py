"""The half of the lowering visitor that handles expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from sys import intern
from typing import TYPE_CHECKING, Literal
from unicodedata import normalize

import libcst as cst

from autolint.syntax import ir
from autolint.syntax.literals import string_value, template_text

if TYPE_CHECKING:
    from autolint.syntax.module import Module

OPERATORS = {
    "Add": "add",
    "Subtract": "sub",
    "Multiply": "mul",
    "Divide": "truediv",
    "FloorDivide": "floordiv",
    "Modulo": "mod",
    "Power": "pow",
    "MatrixMultiply": "matmul",
    "LeftShift": "lshift",
    "RightShift": "rshift",
    "BitAnd": "and",
    "BitOr": "or",
    "BitXor": "xor",
    "LessThan": "lt",
    "LessThanEqual": "le",
    "GreaterThan": "gt",
    "GreaterThanEqual": "ge",
    "Equal": "eq",
    "NotEqual": "ne",
    "Is": "is",
    "IsNot": "is not",
    "In": "in",
    "NotIn": "not in",
}
_UNARY: dict[type, Literal["neg", "pos", "invert", "not"]] = {
    cst.Minus: "neg",
    cst.Plus: "pos",
    cst.BitInvert: "invert",
    cst.Not: "not",
}
_DISPLAYS: dict[type, Literal["tuple", "list", "set"]] = {
    cst.Tuple: "tuple",
    cst.List: "list",
    cst.Set: "set",
}
_COMPREHENSIONS: dict[type, Literal["list", "set", "generator"]] = {
    cst.ListComp: "list",
    cst.SetComp: "set",
    cst.GeneratorExp: "generator",
}
_FIELDS = (cst.FormattedStringExpression, cst.TemplatedStringExpression)
_NAMED_CONSTANTS = {"None": None, "True": True, "False": False}


@dataclass(slots=True)
class Scope:
    """What the function that is being lowered binds and declares."""

    bound: set[str] = field(default_factory=set)
    global_names: set[str] = field(default_factory=set)
    nonlocal_names: set[str] = field(default_factory=set)
    yields: bool = False

    def suite(self, body: ir.Block) -> ir.Suite:
        local_names = self.bound - self.global_names - self.nonlocal_names
        return ir.Suite(body, self.yields, frozenset(local_names))


def identifier(node: cst.Name) -> str:
    """Python reads `ﬁ` and `fi` as one name. Interned, it is quicker to look up."""
    return intern(node.value if node.value.isascii() else normalize("NFKC", node.value))


class ExpressionLowering(cst.CSTVisitor):
    """Calls `lower_X` for a node of class X, and each of those descends by itself.

    libcst's generic walk would rebuild every node, whitespace included, at twice the cost of
    the parse.
    """

    def __init__(self, module: Module) -> None:
        super().__init__()
        self.module = module
        self.scope = Scope()

    def lower(self, node: cst.CSTNode) -> ir.Expr:
        """Syntax that is newer than this code is left unmodelled."""
        method = _METHODS.get(type(node).__name__)
        return method(self, node) if method else ir.Unmodelled(self.module, node, ())

    def optional(self, node: cst.CSTNode | None) -> ir.Expr | None:
        return None if node is None else self.lower(node)

    def target(self, node: cst.CSTNode) -> ir.Expr:
        """Lowers what is assigned to, and notes the names that it binds."""
        lowered = self.lower(node)
        pending = [lowered]
        while pending:
            part = pending.pop()
            if isinstance(part, ir.Name):
                self.scope.bound.add(part.name)
            elif isinstance(part, ir.Display):
                pending += part.items
            elif isinstance(part, ir.Starred):
                pending.append(part.value)
        return lowered

    def function(
        self,
        node: cst.FunctionDef | cst.Lambda,
        name: str,
        decorators: tuple[ir.Expr, ...],
        lower_body: Callable[[], ir.Block],
    ) -> ir.Function:
        parameters = self.parameters(node.params)
        outer, scope = self.scope, Scope({parameter.name for parameter in parameters})
        self.scope = scope
        suite = scope.suite(lower_body())
        self.scope = outer
        global_names = frozenset(scope.global_names)
        return ir.Function(self.module, node, name, parameters, decorators, global_names, suite)

    def parameters(self, node: cst.Parameters) -> tuple[ir.Parameter, ...]:
        groups: dict[
            Literal["positional", "keyword", "star", "double_star"], Sequence[cst.Param]
        ] = {
            "positional": (*node.posonly_params, *node.params),
            "star": [node.star_arg] if isinstance(node.star_arg, cst.Param) else [],
            "keyword": node.kwonly_params,
            "double_star": [node.star_kwarg] if node.star_kwarg else [],
        }
        return tuple(
            ir.Parameter(
                self.module,
                each,
                identifier(each.name),
                kind,
                self.optional(each.default),
                self.optional(each.annotation),
            )
            for kind, group in groups.items()
            for each in group
        )

    def lower_Lambda(self, node: cst.Lambda) -> ir.Expr:
        def body() -> ir.Block:
            return (ir.Return(self.module, node.body, self.lower(node.body)),)

        return self.function(node, "<lambda>", (), body)

    def lower_Annotation(self, node: cst.Annotation) -> ir.Expr:
        return self.lower(node.annotation)

    def lower_Name(self, node: cst.Name) -> ir.Expr:
        if node.value in _NAMED_CONSTANTS:
            return ir.Const(self.module, node, _NAMED_CONSTANTS[node.value])
        return ir.Name(self.module, node, identifier(node))

    def lower_Ellipsis(self, node: cst.Ellipsis) -> ir.Expr:
        return ir.Const(self.module, node, ...)

    def lower_Integer(self, node: cst.Integer) -> ir.Expr:
        try:
            return ir.Const(self.module, node, int(node.value, 0))
        except ValueError:  # more digits than Python converts
            return ir.Unmodelled(self.module, node, ())

    def lower_Float(self, node: cst.Float) -> ir.Expr:
        return ir.Const(self.module, node, float(node.value))

    def lower_Imaginary(self, node: cst.Imaginary) -> ir.Expr:
        return ir.Const(self.module, node, complex(node.value))

    def lower_SimpleString(self, node: cst.SimpleString) -> ir.Expr:
        value = string_value(node)
        if value is None:
            return ir.Unmodelled(self.module, node, ())
        return ir.Const(self.module, node, value)

    def lower_FormattedString(self, node: cst.FormattedString | cst.TemplatedString) -> ir.Expr:
        parts: list[ir.Expr] = []
        plain = self._template_parts(node.parts, parts, raw="r" in node.start.lower())
        is_text = isinstance(node, cst.FormattedString)
        return ir.Template(self.module, node, tuple(parts), plain and is_text)

    lower_TemplatedString = lower_FormattedString

    def _template_parts(
        self, pieces: Sequence[cst.CSTNode], parts: list[ir.Expr], *, raw: bool
    ) -> bool:
        """Adds to `parts`, and returns whether they are plain."""
        plain = True
        for piece in pieces:
            if isinstance(piece, _FIELDS):
                parts.append(self.lower(piece.expression))
                plain &= not (piece.conversion or piece.format_spec or piece.equal)
                fields = [each for each in piece.format_spec or () if isinstance(each, _FIELDS)]
                self._template_parts(fields, parts, raw=raw)
            elif isinstance(piece, cst.FormattedStringText | cst.TemplatedStringText):
                if text := template_text(piece.value, raw=raw):
                    parts.append(ir.Const(self.module, piece, text))
        return plain

    def lower_ConcatenatedString(self, node: cst.ConcatenatedString) -> ir.Expr:
        pieces = []
        rest: cst.BaseExpression = node
        while isinstance(rest, cst.ConcatenatedString):
            pieces.append(self.lower(rest.left))
            rest = rest.right
        pieces.append(self.lower(rest))
        values = [piece.value for piece in pieces if isinstance(piece, ir.Const)]
        if len(values) == len(pieces):
            text = "".join([value for value in values if isinstance(value, str)])
            data = b"".join([value for value in values if isinstance(value, bytes)])
            return ir.Const(self.module, node, data if isinstance(values[0], bytes) else text)
        parts: list[ir.Expr] = []
        plain = True
        for piece in pieces:
            parts += piece.parts if isinstance(piece, ir.Template) and piece.parts else [piece]
            plain &= not isinstance(piece, ir.Template) or piece.plain
        return ir.Template(self.module, node, tuple(parts), plain)

    def lower_Attribute(self, node: cst.Attribute) -> ir.Expr:
        return ir.Attribute(self.module, node, self.lower(node.value), identifier(node.attr))

    def lower_Subscript(self, node: cst.Subscript) -> ir.Expr:
        owner = self.lower(node.value)
        items = tuple([self.lower(element.slice) for element in node.slice])
        index = items[0]
        if isinstance(node.slice[0].comma, cst.Comma) or isinstance(index, ir.Starred):
            index = ir.Display(self.module, (node.slice[0], node.slice[-1]), "tuple", items)
        return ir.Subscript(self.module, node, owner, index)

    def lower_Index(self, node: cst.Index) -> ir.Expr:
        value = self.lower(node.value)
        return ir.Starred(self.module, node, value) if node.star else value

    def lower_Slice(self, node: cst.Slice) -> ir.Expr:
        start, stop = self.optional(node.lower), self.optional(node.upper)
        return ir.Slice(self.module, node, start, stop, self.optional(node.step))

    def lower_Call(self, node: cst.Call) -> ir.Expr:
        return ir.Call(self.module, node, self.lower(node.func), *self.arguments(node.args))

    def arguments(
        self, nodes: Sequence[cst.Arg]
    ) -> tuple[tuple[ir.Expr, ...], tuple[ir.Keyword, ...]]:
        args: list[ir.Expr] = []
        keywords = []
        for node in nodes:
            value = self.lower(node.value)
            if node.keyword is not None:
                keywords.append(ir.Keyword(self.module, node, identifier(node.keyword), value))
            elif node.star == "**":
                keywords.append(ir.Keyword(self.module, node, None, value))
            else:
                args.append(ir.Starred(self.module, node, value) if node.star else value)
        return tuple(args), tuple(keywords)

    def lower_BinaryOperation(self, node: cst.BinaryOperation) -> ir.Expr:
        op = OPERATORS[type(node.operator).__name__]
        return ir.Binary(self.module, node, op, self.lower(node.left), self.lower(node.right))

    def lower_UnaryOperation(self, node: cst.UnaryOperation) -> ir.Expr:
        op, value = _UNARY[type(node.operator)], self.lower(node.expression)
        number = value.value if isinstance(value, ir.Const) and op in ("neg", "pos") else None
        if isinstance(number, int | float | complex) and not isinstance(number, bool):
            return ir.Const(self.module, node, -number if op == "neg" else number)
        return ir.Unary(self.module, node, op, value)

    def lower_BooleanOperation(self, node: cst.BooleanOperation) -> ir.Expr:
        kind = type(node.operator)
        operands, left = [node.right], node.left
        while type(left) is cst.BooleanOperation and type(left.operator) is kind and not left.lpar:
            operands.append(left.right)
            left = left.left
        values = tuple([self.lower(operand) for operand in (left, *reversed(operands))])
        return ir.Logical(self.module, node, "and" if kind is cst.And else "or", values)

    def lower_Comparison(self, node: cst.Comparison) -> ir.Expr:
        links: list[ir.Binary] = []
        before, left = node.left, self.lower(node.left)
        for link in node.comparisons:
            if links:
                left = self.reread(links[-1].right)
            op, right = OPERATORS[type(link.operator).__name__], self.lower(link.comparator)
            links.append(ir.Binary(self.module, (before, link.comparator), op, left, right))
            before = link.comparator
        if len(links) > 1:
            return ir.Logical(self.module, node, "and", tuple(links))
        links[0].cst = node
        return links[0]

    def reread(self, value: ir.Expr) -> ir.Expr:
        """A second use of a value that Python evaluates once: unknown, unless it has no effects."""
        if isinstance(value, ir.Const):
            return ir.Const(self.module, value.cst, value.value)
        if isinstance(value, ir.Name):
            return ir.Name(self.module, value.cst, value.name)
        if isinstance(value, ir.Attribute):
            return ir.Attribute(self.module, value.cst, self.reread(value.owner), value.name)
        return ir.Unmodelled(self.module, value.cst, ())

    def lower_IfExp(self, node: cst.IfExp) -> ir.Expr:
        test, then = self.lower(node.test), self.lower(node.body)
        return ir.Conditional(self.module, node, test, then, self.lower(node.orelse))

    def lower_Tuple(self, node: cst.Tuple | cst.List | cst.Set) -> ir.Expr:
        items = tuple([self.lower(element) for element in node.elements])
        return ir.Display(self.module, node, _DISPLAYS[type(node)], items)

    lower_List = lower_Set = lower_Tuple

    def lower_Element(self, node: cst.Element) -> ir.Expr:
        return self.lower(node.value)

    def lower_StarredElement(self, node: cst.StarredElement) -> ir.Expr:
        return ir.Starred(self.module, node, self.lower(node.value))

    def lower_Dict(self, node: cst.Dict) -> ir.Expr:
        keys = tuple(
            self.lower(each.key) if isinstance(each, cst.DictElement) else None
            for each in node.elements
        )
        values = tuple([self.lower(element.value) for element in node.elements])
        return ir.DictDisplay(self.module, node, keys, values)

    def lower_ListComp(self, node: cst.ListComp | cst.SetComp | cst.GeneratorExp) -> ir.Expr:
        kind, element = _COMPREHENSIONS[type(node)], self.lower(node.elt)
        clauses = self._clauses(node.for_in)
        if isinstance(element, ir.Starred):
            return ir.Unmodelled(self.module, node, (clauses[0].iterable,))
        return ir.Comprehension(self.module, node, kind, element, clauses)

    lower_SetComp = lower_GeneratorExp = lower_ListComp

    def lower_DictComp(self, node: cst.DictComp) -> ir.Expr:
        items = (self.lower(node.key), self.lower(node.value))
        pair = ir.Display(self.module, (node.key, node.value), "tuple", items)
        return ir.Comprehension(self.module, node, "dict", pair, self._clauses(node.for_in))

    def _clauses(self, node: cst.CompFor | None) -> tuple[ir.Clause, ...]:
        clauses = []
        while node is not None:
            target, iterable = self.lower(node.target), self.lower(node.iter)
            tests = tuple([self.lower(condition.test) for condition in node.ifs])
            clauses.append(ir.Clause(self.module, node, target, iterable, tests))
            node = node.inner_for_in
        return tuple(clauses)

    def lower_NamedExpr(self, node: cst.NamedExpr) -> ir.Expr:
        target, value = self.target(node.target), self.lower(node.value)
        if not isinstance(target, ir.Name):
            return ir.Unmodelled(self.module, node, (value,))
        return ir.Walrus(self.module, node, target, value)

    def lower_Await(self, node: cst.Await) -> ir.Expr:
        return self.lower(node.expression)

    def lower_Yield(self, node: cst.Yield) -> ir.Expr:
        self.scope.yields = True
        if isinstance(node.value, cst.From):
            return ir.Yield(self.module, node, self.lower(node.value.item), True)
        return ir.Yield(self.module, node, self.optional(node.value), False)


_METHODS: dict[str, Callable[..., ir.Expr]] = {
    name.removeprefix("lower_"): method
    for name, method in vars(ExpressionLowering).items()
    if name.startswith("lower_")
}
