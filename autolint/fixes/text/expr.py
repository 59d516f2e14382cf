"""Changes to the text of expressions."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from autolint.syntax import ir
from autolint.syntax.blocks import called_name, identifier
from autolint.syntax.walk import children, walk


@dataclass(frozen=True)
class Change:
    """Replace a range of the text of the module that holds the node `near`."""

    near: ir.Node | None
    start: int
    end: int
    text: str

    @property
    def is_import(self) -> bool:
        return self.text.startswith("import ")


# A candidate that holds this is dropped.
IMPOSSIBLE = [Change(None, 0, 0, "")]

Item = TypeVar("Item")

PRIMARY = ir.Name | ir.Attribute | ir.Subscript | ir.Call
_INERT = ir.Name | ir.Attribute | ir.Subscript | ir.Const | ir.Binary
_SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "pow": "**", "mod": "%",
    "floordiv": "//", "and": "&", "or": "|", "xor": "^",
}  # fmt: skip
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_LAST_ITEM = re.compile(r",[ \t]*(#.*)?\n")
_CLOSING = re.compile(r"\s*\)")


def text_of(node: ir.Node) -> str:
    return node.module.text(node)


def start_of(node: ir.Node) -> int:
    return node.module.offsets(node)[0]


def end_of(node: ir.Node) -> int:
    return node.module.offsets(node)[1]


def spelling(node: ir.Node | None) -> str:
    """The text of what can be assigned to, and written twice without running anything twice."""
    match node:
        case ir.Name(name=name):
            return name
        case ir.Attribute(owner=owner, name=name) if whole := spelling(owner):
            return f"{whole}.{name}"
        case ir.Subscript() if all(isinstance(each, _INERT) for each in walk(node)):
            return " ".join(text_of(node).split("\n"))
    return ""


def method_call(node: ir.Node | None, *names: str) -> ir.Attribute | None:
    """The `owner.name` of a call of a method: one of these, if any are named."""
    node = node.value if isinstance(node, ir.Evaluate) else node
    if isinstance(node, ir.Call) and isinstance(node.function, ir.Attribute):
        return node.function if not names or node.function.name in names else None
    return None


def keyword(call: ir.Node, name: str) -> ir.Keyword | None:
    keywords = call.keywords if isinstance(call, ir.Call) else ()
    return next((each for each in keywords if each.name == name), None)


def arguments(call: ir.Node | None) -> list[ir.Expr]:
    if not isinstance(call, ir.Call):
        return []
    return [*call.args, *(each.value for each in call.keywords)]


def is_true(node: ir.Node) -> bool:
    return isinstance(node, ir.Const) and node.value is True


def is_zero(value: ir.Expr) -> bool:
    """A number, or a tensor that is made of one."""
    number = [*arguments(value), value][0] if called_name(value) == "tensor" else value
    return (isinstance(number, ir.Const) and number.value == 0) or "zeros" in called_name(value)


def stored_values(node: ir.Node) -> list[ir.Expr]:
    """What a target is assigned, or what a call such as `append` or `copy_` is given."""
    match node if isinstance(node, ir.Call | ir.Augment) else node.parent:
        case ir.Call() as call if call is node:
            return arguments(call)
        case ir.Augment(value=value) | ir.Assign(targets=[_], value=ir.Expr() as value):
            return [value]
        case ir.Display(items=items) as unpacking if ir.Starred not in map(type, items):
            match stored_values(unpacking):
                case [ir.Display(items=values)] if len(values) == len(items):
                    return [values[items.index(node)]]
    return []


def extent(node: ir.Node) -> tuple[int, int]:
    """The node's range with its own parentheses."""
    text, (start, end), call = node.module.source.text, node.module.offsets(node), node.parent
    limit = end_of(call) - 1 if isinstance(call, ir.Call) and node in call.args else len(text)
    while closing := _CLOSING.match(text, end, limit):
        opening = text.rfind("(", 0, start)
        if opening < 0 or text[opening + 1 : start].strip():
            break
        start, end = opening, closing.end()
    return start, end


def operand(node: ir.Node) -> str:
    """Its text, fit to stand before a dot or beside any operator."""
    text = text_of(node)
    is_bare = isinstance(node, PRIMARY | ir.Const) and "\n" not in text
    is_list = isinstance(node, ir.Display | ir.Comprehension) and node.kind == "list"
    return text if is_bare or is_list else f"({text})"


def negated(test: ir.Expr) -> str:
    match test:
        case ir.Unary(op="not", value=value):
            return text_of(value)
        case ir.Binary(op="is", left=left, right=right):
            return f"{operand(left)} is not {operand(right)}"
    return f"not {operand(test)}"


def user_of(node: ir.Node) -> ir.Node | None:
    """What takes the value up, past the keyword or the display that carries it there."""
    user = node.parent
    return user_of(user) if isinstance(user, ir.Keyword | ir.Display | ir.DictDisplay) else user


def for_each(edit: Callable[[Item], Iterable[Change]], items: Iterable[Item]) -> list[Change]:
    return [change for each in items for change in edit(each)]


def replace(node: ir.Node, text: str) -> list[Change]:
    return [Change(node, *node.module.offsets(node), text)]


def rename(node: ir.Node, name: str) -> list[Change]:
    """Replace the last part of a dotted name."""
    return [Change(node, end_of(node) - len(identifier(node)), end_of(node), name)]


def rewrite(node: ir.Node, text: str) -> list[Change]:
    """Replace the node together with its own parentheses."""
    return [Change(node, *extent(node), text)]


def surround(node: ir.Node, before: str, after: str) -> list[Change]:
    pieces = zip(node.module.offsets(node), (before, after), strict=True)
    return [Change(node, at, at, text) for at, text in pieces if text]


def append(node: ir.Node, suffix: str) -> list[Change]:
    """Call a method on the expression."""
    if isinstance(node, PRIMARY):
        return surround(node, "", suffix)
    end = extent(node)[1]
    return (
        surround(node, "(", f"){suffix}")
        if end == end_of(node)
        else [Change(node, end, end, suffix)]
    )


def cut_short(node: ir.Node, last: ir.Node, ending: str = "") -> list[Change]:
    """Drop what the expression has after this part of it."""
    return [Change(node, extent(last)[1], end_of(node), ending)]


def fill_between(left: ir.Node, right: ir.Node, text: str) -> list[Change]:
    return [Change(left, extent(left)[1], extent(right)[0], text)]


def as_operand(value: ir.Expr, op: str) -> list[Change]:
    """The parentheses that it needs to stand to the right of the operator."""
    tighter = ("mul", "truediv", "matmul", "pow") if op in ("add", "sub") else ("pow",)
    binds = isinstance(value, ir.Binary) and value.op in tighter
    is_bare = binds or isinstance(value, PRIMARY | ir.Const) or extent(value)[1] > end_of(value)
    return [] if is_bare else surround(value, "(", ")")


def unwrap(outer: ir.Node, inner: ir.Node) -> list[Change]:
    """Leave only a part of the expression."""
    alone = isinstance(outer.parent, ir.Assign | ir.Return | ir.Augment | ir.Call)
    head = inner.function if isinstance(inner, ir.Call) else inner
    bare = (alone or isinstance(inner, PRIMARY)) and "\n" not in text_of(head)
    return [
        Change(outer, start_of(outer), start_of(inner), "" if bare else "("),
        Change(outer, end_of(inner), end_of(outer), "" if bare else ")"),
    ]


def remove_argument(call: ir.Call, argument: ir.Node) -> list[Change]:
    given = sorted((*call.args, *call.keywords), key=start_of)
    index, (start, end) = given.index(argument), call.module.offsets(argument)
    if index + 1 < len(given):
        end = extent(given[index + 1])[0]
    elif index:
        start = extent(given[index - 1])[1]
    else:
        start, end = call.module.source.text.rindex("(", 0, start) + 1, end_of(call) - 1
    return [Change(call, start, end, "")]


def add_argument(call: ir.Call, text: str) -> list[Change]:
    """On a line of its own, if that is how the last argument stands."""
    given = [extent(each) for each in (*call.args, *call.keywords)]
    if not given:
        return [Change(call, end_of(call) - 1, end_of(call) - 1, text)]
    source, (start, end) = call.module.source.text, max(given)
    indent, rest = source[source.rfind("\n", 0, start) + 1 : start], _LAST_ITEM.match(source, end)
    if rest and indent.isspace():
        return [Change(call, rest.end(), rest.end(), f"{indent}{text},\n")]
    return [Change(call, end, end, f", {text}")]


def set_keyword(call: ir.Call, name: str, value: str) -> list[Change]:
    given = keyword(call, name)
    return replace(given.value, value) if given else add_argument(call, f"{name}={value}")


def add_items(value: ir.Expr, items: Sequence[str]) -> list[Change]:
    """Lengthen a tuple or a list that is written out; anything else becomes a tuple's first."""
    last = value.items[-1] if isinstance(value, ir.Display) and value.items else value
    at = extent(last)[1]
    return [Change(value, at, at, "".join(f", {each}" for each in items))] if items else []


def operands(op: ir.Node) -> Iterator[ir.Node]:
    for child in children(op):
        is_method = isinstance(op, ir.Call) and child is op.function
        yield from (
            operands(child) if is_method or isinstance(child, ir.Keyword | ir.Display) else [child]
        )


def result_is_used(call: ir.Node) -> bool:
    """False for a call that is made for its effect alone, perhaps in a chain of such calls."""
    user = call.parent
    if isinstance(user, ir.Attribute) and user.name.endswith("_"):
        return result_is_used(user.parent or user)
    if isinstance(user, ir.Comprehension):
        user = user.parent
    # Nothing shows whether the callers of a lambda want its result or its effect.
    is_in_a_lambda = isinstance(user, ir.Return) and identifier(user.parent) == "<lambda>"
    return isinstance(call, ir.Call) and not (isinstance(user, ir.Evaluate) or is_in_a_lambda)


def as_augment(statement: ir.Stmt) -> list[Change]:
    """From `w = w - step` to `w -= step`."""
    match statement:
        case ir.Assign(targets=[target], value=ir.Binary(op="add" | "sub") as value):
            is_bare = extent(value)[1] == end_of(value)
            if is_bare and spelling(target) == spelling(value.left) != "":
                return fill_between(target, value.right, f" {_SYMBOLS[value.op]}= ")
    return []


def as_assignment(update: ir.Augment) -> list[Change]:
    """From `w -= step` to `w = w - step`."""
    if update.op not in _SYMBOLS:
        return []
    operator = f" = {spelling(update.target)} {_SYMBOLS[update.op]} "
    return fill_between(update.target, update.value, operator) + as_operand(update.value, update.op)


def words_of(text: str) -> set[str]:
    return {each.lower() for each in _WORD.findall(text)}
