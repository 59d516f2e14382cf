"""The import index of a project, which answers one question: which programs use this file?"""

from __future__ import annotations

import functools
import heapq
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from autolint.project.imports import Resolver
from autolint.project.outline import Import, Outline

# The names under which a file hands on what it has from the module in question; None for all.
_Offered = frozenset[str] | None
_Takes = Literal["all", "names", "nothing"]


@dataclass(frozen=True, order=True)
class User:
    """A file that leads to a module through so many others, re-exports apart.

    If it `only_loads` the module, no import on the way names any of it. It may still reach the
    module through a registry, or by a name in a string.
    """

    only_loads: bool
    distance: int
    path: Path


class ImportIndex:
    def __init__(
        self, outlines: Mapping[Path, Outline], resolver: Callable[[Path], Resolver]
    ) -> None:
        """`resolver` gives the one that serves an importing file."""
        self.outlines = outlines
        self._resolver = resolver
        self._by_word: dict[str, list[tuple[Path, Import]]] = defaultdict(list)
        for path, outline in outlines.items():
            for each in outline.imports:
                for word in {*each.module.split("."), *each.names}:
                    self._by_word[word].append((path, each))
        self._importers = functools.cache(self._find_importers)
        self._meaning = functools.cache(self._resolve)

    def users(self, module: Path) -> Iterator[User]:
        """The nearest first."""
        found: dict[Path, User] = {}
        offers: dict[Path, _Offered] = {module: None}
        waiting = [User(False, 0, module)]
        while waiting:
            used = heapq.heappop(waiting)
            if found.setdefault(used.path, used) is not used:
                continue
            if used.path != module:
                yield used
            for importer, names in self._steps_from(used.path, offers.get(used.path), module):
                only_loads = used.only_loads or names == frozenset()
                if not only_loads:
                    offers[importer] = self._offered(importer, names, offers)
                distance = used.distance + (used.path == module or not _is_package(used.path))
                if importer not in found:
                    heapq.heappush(waiting, User(only_loads, distance, importer))

    def _steps_from(
        self, path: Path, offered: _Offered, module: Path
    ) -> Iterator[tuple[Path, _Offered]]:
        """Each file that loads `path`, and its own names for what it takes of the `offered`."""
        for importer, statement, takes in self._importers(path):
            if takes == "nothing":
                yield importer, frozenset()
            elif takes == "all":
                yield importer, None
            elif "*" in statement.names:
                own = self.outlines.get(path)
                is_plain = offered is None and own and not any("*" in i.names for i in own.imports)
                yield importer, frozenset(own.defines) if own and is_plain else offered
            else:
                pairs = zip(statement.names, statement.aliases, strict=True)
                taken = (alias for name, alias in pairs if offered is None or name in offered)
                yield importer, frozenset(taken)
        if path == module or _is_package(path):
            yield from ((each, frozenset()) for each in self._importers_by_name(path))

    def _offered(self, importer: Path, names: _Offered, known: Mapping[Path, _Offered]) -> _Offered:
        """A package hands on what it imports, and its own definitions may use that."""
        earlier = known.get(importer, frozenset())
        if names is None or earlier is None or not _is_package(importer):
            return None
        return earlier.union(names, self.outlines[importer].defines)

    def _find_importers(self, path: Path) -> list[tuple[Path, Import, _Takes]]:
        """Each import that loads the file, and whether it takes all, some names or nothing."""
        name = path.parent.name if _is_package(path) else path.stem
        found: list[tuple[Path, Import, _Takes]] = []
        # `from . import x` names no package.
        for importer, each in (*self._by_word.get(name, ()), *self._by_word.get("", ())):
            parts = each.module.split(".") if each.module else []
            if (not parts and not _is_package(path) and name not in each.names) or importer == path:
                continue
            means = functools.partial(self._means, path, importer, each.level)
            if name in each.names and means([*parts, name]):
                found.append((importer, each, "all"))
            elif parts[-1:] in ([], [name]) and means(parts):
                found.append((importer, each, "names" if each.names else "all"))
            elif name in parts[:-1] and means(parts[: parts.index(name) + 1]):
                found.append((importer, each, "nothing" if each.names else "all"))
        return found

    def _means(self, path: Path, importer: Path, level: int, parts: list[str]) -> bool:
        found = self._meaning(importer, ".".join(parts), level)
        if found is not None or level:
            return found == path
        # A script's folder is on the path of all that it imports, and scripts extend the path.
        return _module_parts(path)[-len(parts) :] == parts and importer.is_relative_to(
            Path(*_module_parts(path)[: -len(parts)])
        )

    def _resolve(self, importer: Path, dotted: str, level: int) -> Path | None:
        return self._resolver(importer).find(importer, dotted, level)

    def _importers_by_name(self, path: Path) -> list[Path]:
        """A file that imports by name reaches those below it, and any that a string names."""
        if not self._dynamic:
            return []
        parts = _module_parts(path)
        names = (".".join(parts[start:]) for start in range(len(parts)))
        folders = (".".join(parts[start:-1]) for start in range(len(parts) - 1))
        if any(name in self._named for name in names) or any(
            folder in self._strings for folder in folders
        ):
            return self._dynamic
        return [each for each in self._dynamic if path.is_relative_to(each.parent)]

    @functools.cached_property
    def _dynamic(self) -> list[Path]:
        return [path for path, outline in self.outlines.items() if outline.imports_by_name]

    @functools.cached_property
    def _strings(self) -> set[str]:
        return {name for outline in self.outlines.values() for name in outline.strings}

    @functools.cached_property
    def _named(self) -> set[str]:
        """A string names a module, or something in it."""
        return self._strings | {name.rpartition(".")[0] for name in self._strings}


def _is_package(path: Path) -> bool:
    return path.name == "__init__.py"


def _module_parts(path: Path) -> list[str]:
    *folders, name = path.parts
    return folders if _is_package(path) else [*folders, os.path.splitext(name)[0]]
