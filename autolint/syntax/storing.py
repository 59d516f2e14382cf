"""Lowered code as JSON, which is read back in a tenth of the time that libcst takes.

A list starts with the number of what it stands for, and goes on with its parts.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Iterable
from sys import intern
from typing import TYPE_CHECKING

from autolint.syntax import ir
from autolint.syntax.statements import Place

if TYPE_CHECKING:
    from autolint.syntax.module import Module

_OTHERS: dict[type, Callable[..., object]] = {
    tuple: lambda *parts: parts,
    frozenset: lambda *parts: frozenset(parts),
    bytes: lambda *parts: bytes(parts),
    complex: complex,
    type(...): lambda: ...,
    ir.Suite: ir.Suite,
}
_NODES = [
    kind for kind in vars(ir).values() if isinstance(kind, type) and issubclass(kind, ir.Node)
]
_MAKERS: list[Callable[..., object]] = [*_OTHERS.values(), *_NODES]
_NUMBERS = {kind: number for number, kind in enumerate([*_OTHERS, *_NODES])}
_OWN_FIELDS = {
    kind: [field.name for field in dataclasses.fields(kind)[len(dataclasses.fields(ir.Node)) :]]
    for kind in _NODES
}


def dumps(body: ir.Block, places: dict[ir.Node, Place]) -> str:
    """Raises ValueError for a number that is too long to write."""
    numbers: dict[ir.Node, int] = {}

    def plain(value: object) -> object:
        if value is None or isinstance(value, str | int | float):
            return value
        data = [_NUMBERS[type(value)], *map(plain, _parts(value))]
        if isinstance(value, ir.Stmt):
            numbers[value] = len(numbers)
        return data

    tree = plain(body)
    distinct = {id(place): place for node, place in places.items() if node in numbers}
    rows = [
        [
            [[each.start, each.stop] for each in (it.lines, *it.blocks)],
            it.nested,
            [numbers[each] for each in it.statements],
        ]
        for it in distinct.values()
    ]
    return json.dumps([tree, rows], separators=(",", ":"))


def loads(text: str, module: Module, places: dict[ir.Node, Place]) -> ir.Block:
    """Fills `places`. The nodes are still to be linked. Raises ValueError."""
    statements: list[ir.Stmt] = []

    def built(data: list[object]) -> object:
        number, *parts = [
            built(part) if type(part) is list else intern(part) if type(part) is str else part
            for part in data
        ]
        if not isinstance(number, int):
            raise TypeError
        if number < len(_OTHERS):
            return _MAKERS[number](*parts)
        node = _MAKERS[number](module, None, *parts)
        if isinstance(node, ir.Stmt):
            statements.append(node)
        return node

    try:
        tree, rows = json.loads(text)
        body = built(tree)
        for ranges, nested, numbers in rows:
            own = tuple([statements[number] for number in numbers])
            lines, *blocks = [range(*each) for each in ranges]
            place = Place(lines, nested, blocks, own)
            for statement in own:
                places.setdefault(statement, place)
        if not isinstance(body, tuple):
            raise TypeError
    except (TypeError, LookupError):
        raise ValueError("this is not lowered code") from None
    return body


def _parts(value: object) -> Iterable[object]:
    match value:
        case ir.Function():
            suite = ir.Suite(value.body, value.is_generator, value.local_names)
            return value.name, value.parameters, value.decorators, value.global_names, suite
        case ir.Node():
            return [getattr(value, name) for name in _OWN_FIELDS[type(value)]]
        case tuple() | frozenset() | bytes():
            return value
        case ir.Suite():
            return value.body, value.is_generator, value.local_names
        case complex():
            return value.real, value.imag
    return ()
