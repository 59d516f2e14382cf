"""The import index of a project, which answers one question: which programs use this file?"""

from __future__ import annotations

import functools
import heapq
import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from autolint.project.imports import Resolver
from autolint.project.outline import Import, Outline

# The names under which a file hands on what it has from the module in question; None for all.
_Offered = frozenset[str] | None


class User(NamedTuple):
    """A file that leads to a module through so many others, re-exports apart."""

    distance: int
    path: Path


@dataclass
class _Importers:
    """The files that load one file: `all` of them, and by what they take from it."""

    all: list[Path] = field(default_factory=list)
    whole: list[Path] = field(default_factory=list)
    by_star: list[Path] = field(default_factory=list)
    # Each with its own name for what it takes.
    by_name: dict[str, list[tuple[Path, str]]] = field(default_factory=lambda: defaultdict(list))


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
        self._importers_by_name = functools.cache(self._find_importers_by_name)
        self._meaning = functools.cache(self._resolve)

    def users(self, module: Path) -> Iterator[User]:
        """The files whose imports lead by name to something of the module's, the nearest first."""
        offers: dict[Path, _Offered] = {module: None}
        # Ordered by their parts, since paths are slow to compare.
        waiting, nearest = [(0, module.parts, User(0, module))], {module: 0}
        while waiting:
            used = heapq.heappop(waiting)[-1]
            if used.distance > nearest[used.path]:
                continue
            if used.path != module:
                yield used
            distance = used.distance + (used.path == module or not _is_package(used.path))
            for importer, names in self._takers(used.path, offers[used.path]):
                offers[importer] = self._offered(importer, names, offers)
                if distance < nearest.get(importer, distance + 1):
                    nearest[importer] = distance
                    heapq.heappush(waiting, (distance, importer.parts, User(distance, importer)))

    def loaders(self, module: Path) -> Iterator[User]:
        """The files that may make Python load the module, the nearest first.

        They can reach it without naming it: through a registry, or by a name in a string.
        """
        waiting, found = deque([User(0, module)]), {module}
        while waiting:
            distance, path = waiting.popleft()
            by_name = self._importers_by_name(path) if path == module or _is_package(path) else ()
            for importer in chain(self._importers(path).all, by_name):
                if importer not in found:
                    found.add(importer)
                    waiting.append(User(distance + 1, importer))
                    yield waiting[-1]

    def _takers(self, path: Path, offered: _Offered) -> Iterator[tuple[Path, _Offered]]:
        """Each file that takes any of the `offered` names, and its own names for them."""
        importers = self._importers(path)
        yield from ((each, None) for each in importers.whole)
        for name in list(importers.by_name) if offered is None else sorted(offered):
            yield from ((it, frozenset([alias])) for it, alias in importers.by_name.get(name, ()))
        own = self.outlines.get(path)
        if offered is None and own and not any("*" in each.names for each in own.imports):
            offered = frozenset(own.defines)
        yield from ((each, offered) for each in importers.by_star)

    def _offered(self, importer: Path, names: _Offered, known: Mapping[Path, _Offered]) -> _Offered:
        """A package hands on what it imports, and its own definitions may use that."""
        earlier = known.get(importer, frozenset())
        if names is None or earlier is None or not _is_package(importer):
            return None
        return earlier.union(names, self.outlines[importer].defines)

    def _find_importers(self, path: Path) -> _Importers:
        name, found = _module_parts(path)[-1], _Importers()
        # `from . import x` names no package.
        unnamed = self._by_word.get("", ()) if _is_package(path) else ()
        for importer, each in (*self._by_word.get(name, ()), *unnamed):
            parts = each.module.split(".") if each.module else []
            means = functools.partial(self._means, path, importer, each.level)
            if name in each.names and means([*parts, name]):
                found.whole.append(importer)
            elif parts[-1:] in ([], [name]) and means(parts):
                found.by_star += [importer] * ("*" in each.names)
                for taken, alias in zip(each.names, each.aliases, strict=True):
                    found.by_name[taken].append((importer, alias))
            elif name not in parts[:-1] or not means(parts[: parts.index(name) + 1]):
                continue
            found.all.append(importer)
            found.whole += [importer] * (not each.names)
        return found

    def _means(self, path: Path, importer: Path, level: int, parts: list[str]) -> bool:
        found = self._meaning(importer, ".".join(parts), level)
        if found == path or level or (found and not self._may_be_hidden(found, importer)):
            return found == path
        # A script's folder is on the path of all that it imports, and scripts extend the path.
        return _module_parts(path)[-len(parts) :] == parts and importer.is_relative_to(
            Path(*_module_parts(path)[: -len(parts)])
        )

    def _may_be_hidden(self, module: Path, importer: Path) -> bool:
        """If their folder is imported from above, a module of that name there comes first."""
        folder = importer.parent
        is_bare = folder / "__init__.py" not in self.outlines
        return module.parent == folder and is_bare and folder.name in self._by_word

    def _resolve(self, importer: Path, dotted: str, level: int) -> Path | None:
        added = self.outlines[importer].added_folders
        return self._resolver(importer).extended(importer, added).find(importer, dotted, level)

    def _find_importers_by_name(self, path: Path) -> list[Path]:
        """A file that imports by name reaches what it scans, and what a string names from there."""
        own = self.outlines.get(path)
        if not self._dynamic or (own and own.is_training_script):
            return []
        parts = _module_parts(path)
        bases = tuple(
            os.path.join(*parts[: start - (parts[start - 1] == "src")], "")
            for start in range(1, len(parts))
            if not self._named.isdisjoint((".".join(parts[start:]), ".".join(parts[start:-1])))
        )
        return [
            each
            for each, scanned in self._dynamic.items()
            if str(each).startswith(bases) or (scanned and str(path).startswith(scanned))
        ]

    @functools.cached_property
    def _dynamic(self) -> dict[Path, str]:
        """The files that import by name, each with the folder that it scans, if any."""
        return {
            path: os.path.join(path.parent, "") if outline.scans or _is_package(path) else ""
            for path, outline in self.outlines.items()
            if outline.imports_by_name
        }

    @functools.cached_property
    def _named(self) -> set[str]:
        """A string names a module, or something in it."""
        strings = {name for outline in self.outlines.values() for name in outline.strings}
        return (strings | {name.rpartition(".")[0] for name in strings}) - {""}


def _is_package(path: Path) -> bool:
    return path.name == "__init__.py"


def _module_parts(path: Path) -> list[str]:
    *folders, name = path.parts
    return folders if _is_package(path) else [*folders, os.path.splitext(name)[0]]
