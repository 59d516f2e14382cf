"""The project's files as the analysis sees them: found, parsed once, and kept for a while."""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from autolint.project import dependencies
from autolint.project.dependencies import UNOPENED, Dependencies, digest, exists
from autolint.project.discovery import project_of
from autolint.project.imports import PACKAGING_MARKS, PROJECT_MARKS, Resolver
from autolint.project.snapshot import Unsaved, content_of, source_of
from autolint.source.text import Source, Unreadable
from autolint.syntax.module import Module
from autolint.syntax.parsing import Store, parse, parse_cached

IMPORTED_BYTES = 3_000_000
"""How much source that files import is kept in lowered form, which is forty times as large."""

CHECKED_BYTES = 500_000
"""How much is kept that was only checked. Most is never asked for again, unless by a neighbour."""

_ENTRY_BYTES = 500  # so that empty and unreadable files count as well

_Key = tuple[str, str]


class Workspace:
    """Modules are cached by path and content, so neither a save nor an edit can make one stale."""

    def __init__(self, roots: Sequence[Path] = ()) -> None:
        self.resolver = Resolver(roots, self._exists)
        self._imported = _Recent(IMPORTED_BYTES)
        self._checked = _Recent(CHECKED_BYTES)
        self._trackers: list[Dependencies] = []
        self._stand_ins: dict[Path, Module] = {}
        self.unsaved: Unsaved = {}
        # Where imported files are kept in lowered form, from one run to the next.
        self.store: Store | None = None
        # Long work calls it now and then. It raises if the result is no longer wanted.
        self.checkpoint: Callable[[], None] = lambda: None

    def parse(self, source: Source) -> Module:
        """Raises Unreadable."""
        key = self._record(source.path, digest(source.to_bytes()))
        module = self._imported.get(key) or self._checked.get(key)
        if module is None or module.source.text != source.text:
            module = parse(source, lazily=False)  # All of a checked file is read.
            self._checked.put(key, module)
        return module

    def load(self, path: Path) -> Module | None:
        """The file as it is now, or None if it cannot be read or parsed."""
        if path in self._stand_ins:
            return self._stand_ins[path]
        key, data = self._read(path)
        if data is None:
            return None
        if key not in self._imported:
            try:
                module = self._checked.get(key) or self._lowered(
                    source_of(path, data, self.unsaved)
                )
            except Unreadable:
                module = None
            self._imported.put(key, module)
        module = self._imported.get(key)
        for seen in self._trackers:
            seen.has_unreadable |= module is None
        return module

    def peek(self, path: Path) -> bytes:
        """The file's bytes, to tell whether it is worth parsing."""
        if path in self._stand_ins:
            return self._stand_ins[path].source.to_bytes()
        return self._read(path)[1] or b""

    def names_in(self, folder: Path) -> list[str]:
        """Sorted, without the hidden ones, and with a slash after each folder's."""
        names = dependencies.names_in(str(folder))
        for seen in self._trackers:
            key = os.path.join(os.path.abspath(folder), "")
            seen.read.setdefault(key, dependencies.digest_of_names(names))
        return names

    def find(self, importer: Path, dotted: str, level: int) -> Path | None:
        return self.resolver.find(importer, dotted, level)

    def is_in_application(self, path: Path) -> bool:
        """Whether it is not installed, so that its repository holds all the callers of its code."""
        marks = self._marks(path)
        return bool(marks) and (marks.isdisjoint(PACKAGING_MARKS) or self._is_left_out(path))

    def _is_left_out(self, path: Path) -> bool:
        """Whether it is in a folder within a package that is no package itself."""
        root = project_of(path, self._exists)
        folders = takewhile(lambda each: each != root, path.parents)
        own, *outer = *(self._exists(str(each / "__init__.py")) for each in folders), False
        return not own and any(outer)

    def is_in_library(self, path: Path) -> bool:
        """Whether it is a module of a package that can be installed."""
        is_in_package = self._exists(str(path.with_name("__init__.py")))
        return is_in_package and not self._marks(path).isdisjoint(PACKAGING_MARKS)

    def _marks(self, path: Path) -> set[str]:
        root = project_of(path, self._exists)
        return {each for each in PROJECT_MARKS if self._exists(os.path.join(root, each))}

    @contextmanager
    def running(self, script: Source) -> Iterator[None]:
        """Inside the block, imports are found as they are when Python runs this file."""
        outer = self.resolver
        self.resolver = outer.for_script(script.path, script.text)
        try:
            yield
        finally:
            self.resolver = outer

    @contextmanager
    def standing_in(self, *modules: Module) -> Iterator[None]:
        """Inside the block, whoever imports one of their files gets this very module."""
        outer = self._stand_ins
        self._stand_ins = outer | {each.source.path: each for each in modules}
        try:
            yield
        finally:
            self._stand_ins = outer

    @contextmanager
    def tracking(self, seen: Dependencies | None = None) -> Iterator[Dependencies]:
        """Collects what is read and looked for inside the block."""
        seen = seen or Dependencies()
        self._trackers.append(seen)
        try:
            yield seen
        finally:
            self._trackers.pop()

    def _lowered(self, source: Source) -> Module:
        if self.store is None or os.path.realpath(source.path) in self.unsaved:
            return parse(source)
        return parse_cached(source, self.store)

    def _read(self, path: Path) -> tuple[_Key, bytes | None]:
        try:
            data = content_of(path, self.unsaved)
        except OSError:
            return self._record(path, UNOPENED), None
        return self._record(path, digest(data)), data

    def _record(self, path: Path, content: str) -> _Key:
        name = os.path.abspath(path)
        for seen in self._trackers:
            seen.read.setdefault(name, content)  # later versions are fixes being tried in memory
        return name, content

    def _exists(self, path: str) -> bool:
        known = self._trackers[-1].probed.get(path) if self._trackers else None
        found = exists(path) if known is None else known
        for seen in self._trackers:
            seen.probed.setdefault(path, found)
        return found


class _Recent:
    """The most recently used modules, up to a total size of source; the newest always stays."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._entries: OrderedDict[_Key, Module | None] = OrderedDict()

    def __contains__(self, key: _Key) -> bool:
        return key in self._entries

    def get(self, key: _Key) -> Module | None:
        if key in self._entries:
            self._entries.move_to_end(key)
        return self._entries.get(key)

    def put(self, key: _Key, module: Module | None) -> None:
        if key in self._entries:
            self._room += _size(self._entries.pop(key))
        self._entries[key] = module
        self._room -= _size(module)
        while self._room < 0 and len(self._entries) > 1:
            self._room += _size(self._entries.popitem(last=False)[1])


def _size(module: Module | None) -> int:
    return _ENTRY_BYTES + (len(module.source.to_bytes()) if module else 0)
