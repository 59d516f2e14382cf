"""Where a statement stands, and what its scope does with a variable."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from itertools import chain, count, takewhile

from autolint.fixes.text.expr import end_of, spelling, start_of
from autolint.syntax import ir
from autolint.syntax.blocks import (
    block_around,
    blocks_of,
    enclosing,
    flat_targets,
    following,
    function_around,
    identifier,
    preceding,
)
from autolint.syntax.walk import walk


def block_of(statement: ir.Stmt) -> ir.Block:
    return block_around(statement) or (statement,)


def scope_of(node: ir.Node) -> ir.Block:
    """The body of the function, or else of the file, that the node is in."""
    return (function_around(node) or node.module).body


def between(first: ir.Stmt, last: ir.Stmt) -> ir.Block:
    """What follows the first in its block, up to the statement that is or holds the last."""
    around = outward(last)
    return (*takewhile(lambda each: each not in around, following(first)),)


def run_from(statement: ir.Stmt, belongs: Callable[[ir.Stmt], object]) -> ir.Block:
    """The statement with the unbroken row of those after it that belong to it."""
    return statement, *takewhile(belongs, following(statement))


def run_around(statement: ir.Stmt, belongs: Callable[[ir.Stmt], object]) -> ir.Block:
    """The statement with the unbroken row of its neighbours that belong to it."""
    earlier = [*takewhile(belongs, preceding(statement))]
    return (*earlier[::-1], *run_from(statement, belongs))


def outward(node: ir.Node) -> list[ir.Stmt]:
    """The node's statement, then the compound statements around it in its function."""
    around = enclosing(node.module.statement(node))
    own = takewhile(lambda each: not isinstance(each, ir.Function | ir.Class), around)
    return [each for each in own if isinstance(each, ir.Stmt)]


def own_parts(statement: ir.Stmt) -> list[ir.Node]:
    """Its expressions, without those of the statements that it holds."""
    return [each for each in walk(statement) if each.module.statement(each) is statement]


def siblings(one: ir.Node, other: ir.Node) -> tuple[ir.Stmt, ir.Stmt] | None:
    """The statements that hold each of the two, in the innermost block that holds both."""
    pairs = ((a, b) for a in outward(one) for b in outward(other) if a.parent is b.parent)
    return next(((a, b) for a, b in pairs if b in block_of(a)), None)


def is_after(node: ir.Node, other: ir.Node) -> bool:
    return start_of(node) >= end_of(other)


def is_docstring(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.Evaluate) and isinstance(statement.value, ir.Const)


def first_statement(function: ir.Function) -> ir.Stmt:
    return next((each for each in function.body if not is_docstring(each)), function.body[0])


def targets_in(code: ir.Node | Sequence[ir.Node]) -> list[ir.Expr]:
    """All that the code assigns to or deletes."""
    found: list[ir.Expr] = []
    for node in walk(code):
        if isinstance(node, ir.Assign | ir.Delete):
            found += flat_targets(node.targets)
        elif isinstance(node, ir.Augment | ir.For | ir.Walrus | ir.With) and node.target:
            found += flat_targets([node.target])
    return found


def assigned_in(code: ir.Node | Sequence[ir.Node]) -> list[str]:
    return list(dict.fromkeys(map(spelling, targets_in(code))))


def times_set(name: str, code: ir.Block) -> int:
    """How often anything of this name is assigned, deleted, or given as a string."""
    strings = sum(isinstance(each, ir.Const) and each.value == name for each in walk(code))
    return strings + sum(identifier(each) == name for each in targets_in(code))


def mentions(code: ir.Node | Sequence[ir.Node], place: str) -> list[ir.Node]:
    is_scope = isinstance(code, tuple) and bool(code) and code is scope_of(code[0])
    places = _cached_places(code) if isinstance(code, tuple) and is_scope else _places(code)
    return places.get(place, []) if place else []


def _places(code: ir.Node | Sequence[ir.Node]) -> dict[str, list[ir.Node]]:
    found: dict[str, list[ir.Node]] = {}
    for each in walk(code):
        found.setdefault(spelling(each), []).append(each)
    return found


# Each of a long script's findings asks about its whole body.
_cached_places = functools.lru_cache(maxsize=2)(_places)


def uses_of(place: str, statement: ir.Stmt) -> list[ir.Node]:
    """Mentions of the statement's variable, less those of inner scopes that have their own."""
    outer = set(enclosing(statement))

    def hides(node: ir.Node) -> bool:
        if isinstance(node, ir.Comprehension):
            return any(mentions(each.target, place) for each in node.clauses)
        return isinstance(node, ir.Function) and place in node.local_names

    found = mentions(scope_of(statement), place)
    return [each for each in found if not any(map(hides, set(enclosing(each)) - outer))]


def free_name(near: ir.Node, *names: str) -> str:
    """The first that the code around the node does not use, or else the last with a number."""
    numbered = (f"{names[-1]}_{number}" for number in count(2))
    return next(each for each in chain(names, numbered) if not mentions(scope_of(near), each))


def is_bound_before(name: str, statement: ir.Stmt) -> bool:
    """Whether the variable exists at the statement, whichever branches have been taken."""
    function = function_around(statement)
    if function and name not in function.local_names - set(map(identifier, function.parameters)):
        return True
    earlier = (each for around in outward(statement) for each in preceding(around))
    return name in assigned_in([each for each in earlier if isinstance(each, ir.Assign)])


def with_its_inputs(statement: ir.Stmt, anchor: ir.Stmt) -> list[ir.Stmt]:
    """The statement, after the assignments just for it that may not have run at the anchor."""
    row, around = [statement], outward(anchor)
    is_ahead = any(each in around for each in following(statement))
    for each in () if is_ahead else takewhile(lambda it: it not in around, preceding(statement)):
        names = assigned_in(each) if isinstance(each, ir.Assign) else []
        uses = {it for name in names for it in uses_of(name, each)} - set(walk(each))
        if uses and uses <= set(walk(row)):
            row.insert(0, each)
    return row


def with_its_readers(statement: ir.Stmt) -> list[ir.Stmt]:
    """The statement, and the later ones of its block that depend on what it assigns."""
    row = [statement]
    for each in following(statement):
        if any(mentions(each, name) for name in assigned_in(row)):
            row.append(each)
    return row


def with_its_holders(statement: ir.Stmt, beside: ir.Stmt, *, ifs: bool = True) -> ir.Stmt:
    """The statement, with the compound ones that hold nothing else and do not hold the other."""
    for holder in outward(statement)[1:]:
        is_barred = holder in outward(beside) or (isinstance(holder, ir.If) and not ifs)
        if is_barred or [*chain(*blocks_of(holder))] != [statement]:
            break
        statement = holder
    return statement


def means_the_same(old: Sequence[ir.Stmt], new: ir.Stmt) -> bool:
    """Whether they stay in their `with` blocks, and no variable of theirs changes on the way."""
    left = {each for statement in old for each in enclosing(statement)} - set(enclosing(new))
    entered = set(enclosing(new)) - set(enclosing(old[0]))
    repeating = [each for each in entered if isinstance(each, ir.For | ir.While | ir.Function)]
    start, end = start_of(old[0]), max([start_of(new), *map(end_of, repeating)])
    places = set(map(spelling, walk(old))) - {""}
    changed = {e for e in targets_in(scope_of(old[0])) if spelling(e) in places}
    hidden = {each.name for each in walk(repeating) if isinstance(each, ir.Parameter)}
    is_changed = any(start < start_of(each) < end for each in changed - set(walk(old)))
    return not (is_changed or places & hidden or ir.With in map(type, left))


def is_only_for(maker: ir.Node, whole: ir.Node) -> bool:
    """Whether it is assigned to a variable that nothing but the later expression reads."""
    made, user = maker.parent, whole.module.statement(whole)
    if type(made) is not ir.Assign or len(made.targets) > 1 or user not in following(made):
        return False
    name = spelling(made.targets[0])
    uses = [each for each in uses_of(name, made) if each is not made.targets[0]]
    if whole.parent is user and name in map(spelling, targets_in(user)):
        return not any(start_of(made) < start_of(each) < start_of(user) for each in uses)
    return isinstance(made.targets[0], ir.Name) and all(whole in enclosing(each) for each in uses)


def is_of_another_loop(node: ir.Node, place: ir.Node) -> bool:
    """Outside its loop, a loop's variable stands for the last item only."""
    others = set(enclosing(node)) - set(enclosing(place))
    counters = flat_targets(each.target for each in others if isinstance(each, ir.For))
    is_counted = any(mentions(node, spelling(each)) for each in counters)
    return is_counted or ir.Comprehension in map(type, others)


def is_rebound_between(read: ir.Node, later: ir.Stmt) -> bool:
    """Whether an assignment gives the variable another value on the way down to the statement."""
    own = read.module.statement(read)
    stores = (each.parent for each in uses_of(spelling(read), own))
    return any(
        isinstance(each, ir.Assign)
        and spelling(read) in map(spelling, each.targets)
        and start_of(read) < end_of(each) <= start_of(later)
        for each in stores
    )


def is_updated(target: ir.Node) -> bool:
    """Whether its statement computes its new value from its old one."""
    statement = outward(target)[0]
    return isinstance(statement, ir.Augment) or len(mentions(statement, spelling(target))) > 1
