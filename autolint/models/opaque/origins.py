"""Which opaque value another one was taken from, and so which may be the same weights."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.interpreter.values.base import ITERATED, Args, Unknown, Val
from autolint.models.tensor.values import TensorValue, node_of_opaque


def origins_of(items: Args) -> list[Unknown]:
    """The opaque modules, collections and single values that these items stand for."""
    return [origin for each in items if (origin := _origin(each))]


def include_any(wholes: list[Unknown], others: list[Unknown]) -> bool:
    """Whether one of the others is one of these, or was taken from one."""
    return any(each in wholes for other in others for each in _outward(other))


def _origin(item: Val) -> Unknown | None:
    if isinstance(item, TensorValue):
        item = item.extras.get("module") if item.extras else None
    if type(item) is not Unknown:
        return None
    whole = item.owner if item.key is ITERATED and type(item.owner) is Unknown else item
    method = _callee_of(whole)
    if method and method.name == "values" and type(method.owner) is Unknown:
        return method.owner
    return method if method and not method.path and method.owner is not None else whole


def _outward(value: Val) -> Iterator[Unknown]:
    while type(value) is Unknown and not value.path:
        yield value
        value = value.owner


def _callee_of(result: Unknown) -> Unknown | None:
    node = node_of_opaque(result)
    return node.call.callee if node and node.call else None
