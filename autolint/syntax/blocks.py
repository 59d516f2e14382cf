"""Small questions about the shape of the IR."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from autolint.syntax import ir
from autolint.syntax.walk import walk

_NAMED = (ir.Name, ir.Attribute, ir.Function, ir.Class, ir.Parameter)
_COMPOUND = frozenset({ir.If, ir.For, ir.While, ir.With, ir.Try})


def identifier(node: ir.Node | None) -> str:
    """The name that a node spells or defines; of a dotted one, its last part."""
    return node.name if isinstance(node, _NAMED) else ""


def called_name(node: ir.Node | None) -> str:
    return identifier(node.function) if isinstance(node, ir.Call) else ""


def enclosing(node: ir.Node | None) -> Iterator[ir.Node]:
    """The node, then all that is around it."""
    while node is not None:
        yield node
        node = node.parent


def function_around(node: ir.Node) -> ir.Function | None:
    return next((each for each in enclosing(node) if isinstance(each, ir.Function)), None)


def class_around(node: ir.Node) -> ir.Class | None:
    return next((each for each in enclosing(node) if isinstance(each, ir.Class)), None)


def flat_targets(targets: Iterable[ir.Expr]) -> Iterable[ir.Expr]:
    for target in targets:
        if isinstance(target, ir.Display):
            yield from flat_targets(target.items)
        elif isinstance(target, ir.Starred):
            yield target.value
        else:
            yield target


def blocks_of(statement: ir.Stmt) -> tuple[ir.Block, ...]:
    """The blocks of a compound statement other than a definition."""
    if type(statement) not in _COMPOUND:
        return ()
    if isinstance(statement, ir.If):
        return statement.then, statement.otherwise
    if isinstance(statement, ir.For | ir.While):
        return statement.body, statement.otherwise
    if isinstance(statement, ir.With):
        return (statement.body,)
    if isinstance(statement, ir.Try):
        handlers = (handler.body for handler in statement.handlers)
        return statement.body, *handlers, statement.otherwise, statement.final
    return ()


def ending(block: ir.Block) -> ir.Stmt | None:
    """The statement with which a block ends, though it stand in a `with` or a `try`."""
    last = block[-1] if block else None
    if isinstance(last, ir.Try):
        return ending(last.otherwise or last.body)
    return ending(last.body) if isinstance(last, ir.With) else last


def leaves_the_loop(block: ir.Block) -> bool:
    last = ending(block)
    return isinstance(last, ir.Return) or (isinstance(last, ir.Jump) and last.kind == "break")


def is_periodic(test: ir.Expr) -> bool:
    return any(isinstance(each, ir.Binary) and each.op == "mod" for each in walk(test))


def statements_of(block: ir.Block) -> Iterable[ir.Stmt]:
    """Every statement of one scope, in source order."""
    stack = list(reversed(block))
    while stack:
        statement = stack.pop()
        yield statement
        if type(statement) in _COMPOUND:
            for inner in reversed(blocks_of(statement)):
                stack.extend(reversed(inner))


def simple_statements(block: ir.Block) -> Iterator[ir.Stmt]:
    statements = statements_of(block)
    return (each for each in statements if not blocks_of(each) and type(each) is not ir.Define)


def functions_of(
    block: ir.Block, owners: tuple[ir.Function | ir.Class, ...] = ()
) -> Iterable[tuple[ir.Function, tuple[ir.Function | ir.Class, ...]]]:
    """Every `def`, with the definitions around it, outermost first."""
    for statement in statements_of(block):
        if isinstance(statement, ir.Define):
            definition = statement.value
            if isinstance(definition, ir.Function):
                yield definition, owners
                if not isinstance(definition.suite, ir.Suite):
                    continue  # A body that is still to be parsed has no `def`.
            yield from functions_of(definition.body, (*owners, definition))


def drops_a_result(statement: ir.Stmt) -> bool:
    """As `scores.masked_fill(mask, 0)` does on a line of its own."""
    match statement:
        case ir.Evaluate(value=ir.Call(function=ir.Attribute(owner=ir.Name(name=owner)))):
            return owner != "self"
    return False


def block_around(node: ir.Node) -> ir.Block:
    """The statements among which it stands; none, if it is no statement."""
    parent = node.parent
    if isinstance(parent, ir.Function | ir.Class | ir.Handler):
        blocks: tuple[ir.Block, ...] = (parent.body,)
    else:
        blocks = blocks_of(parent) if isinstance(parent, ir.Stmt) else (node.module.body,)
    return next((block for block in blocks if node in block), ())


def preceding(node: ir.Node) -> ir.Block:
    """The statements before it in its block, nearest first."""
    block = block_around(node)
    return block[: block.index(node)][::-1] if block else ()


def following(statement: ir.Stmt) -> ir.Block:
    block = block_around(statement)
    return block[block.index(statement) + 1 :] if block else ()
