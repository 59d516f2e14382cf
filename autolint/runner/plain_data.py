"""Rebuilds dataclasses from JSON, checking each value against its field's type."""

from __future__ import annotations

import dataclasses
import functools
import sys
import types
import typing
from collections.abc import Callable
from typing import Any, Literal, TypeVar

_T = TypeVar("_T")
_Loader = Callable[[Any], Any]


def load(kind: type[_T], data: object) -> _T:
    """Raises TypeError if `data` is not what `json.dumps(default=vars)` makes of a `kind`."""
    loaded: _T = _loader(typing.cast(Any, kind))(data)
    return loaded


@functools.cache
def _loader(kind: Any) -> _Loader:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if dataclasses.is_dataclass(kind):
        return _dataclass_loader(kind)
    if origin is tuple:
        item = _loader(arguments[0])
        return lambda data: tuple(map(item, _require(data, isinstance(data, list))))
    if origin is dict:
        return _table_loader(arguments[1])
    if origin is Literal:
        return lambda data: _require(data, data in arguments)
    allowed = arguments if origin in (types.UnionType, typing.Union) else (kind,)
    if dataclasses.is_dataclass(allowed[0]):  # or None
        present = _dataclass_loader(allowed[0])
        return lambda data: None if data is None else present(data)
    return lambda data: _require(data, type(data) in allowed)


def _table_loader(kind: type) -> _Loader:
    """Its keys are paths, which many tables share."""

    def load_table(data: Any) -> Any:
        _require(data, isinstance(data, dict) and set(map(type, data.values())) <= {kind})
        return dict(zip(map(sys.intern, data), data.values(), strict=True))

    return load_table


def _dataclass_loader(kind: Any) -> _Loader:
    fields = {name: _loader(hint) for name, hint in typing.get_type_hints(kind).items()}

    def load_fields(data: Any) -> Any:
        _require(data, isinstance(data, dict) and data.keys() == fields.keys())
        return kind(**{name: field(data[name]) for name, field in fields.items()})

    return load_fields


def _require(data: Any, is_right: bool) -> Any:
    if not is_right:
        raise TypeError(f"unexpected {type(data).__name__}")
    return data
