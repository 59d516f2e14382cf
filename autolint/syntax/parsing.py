"""From a source to its lowered module."""

from __future__ import annotations

import contextlib
import hashlib
from typing import Protocol

from autolint.runtime import deep_stack
from autolint.source.text import Source, Unreadable
from autolint.syntax.limits import MAX_CHARACTERS
from autolint.syntax.module import Module


def parse(source: Source, *, lazily: bool = True) -> Module:
    """Raises Unreadable. Of a notebook, the cells that do not parse are only left out.

    Parsing the bodies of functions `lazily` costs a seventh more if all of them are read.
    """
    if len(source.text) > MAX_CHARACTERS:
        reason = f"the code is over the size limit of {MAX_CHARACTERS:,} characters"
        raise Unreadable.whole_file(source.path, reason)
    return deep_stack.run(Module, source, lambda unit: unit.parse(lazily=lazily))


class Store(Protocol):
    """Keeps one value for each `name`, and gives it back only for the same `key` and code."""

    def load(self, name: str, key: str, kind: type[str]) -> str | None: ...

    def store(self, name: str, key: str, value: object) -> None: ...


def parse_cached(source: Source, store: Store) -> Module:
    """As `parse`, but a script is lowered only once for each of its contents."""
    if source.is_notebook:
        return parse(source)
    name, key = f"lowered {source.path}", hashlib.sha256(source.to_bytes()).hexdigest()
    if stored := store.load(name, key, str):
        with contextlib.suppress(ValueError, RecursionError):
            return deep_stack.run(Module, source, lambda unit: unit.load(stored))
    module = parse(source, lazily=False)
    with contextlib.suppress(ValueError, RecursionError):
        store.store(name, key, module.stored())
    return module
