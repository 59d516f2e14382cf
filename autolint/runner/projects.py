"""Keeps the import index of each project, and chooses the programs to check a file through."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from operator import eq
from pathlib import Path

from autolint.config.settings import SettingsError, SettingsFinder
from autolint.project.discovery import SOURCE_SUFFIXES, project_of, survey
from autolint.project.imports import Resolver
from autolint.project.index import ImportIndex, User
from autolint.project.outline import Outline, outline_of, outline_of_configuration
from autolint.project.snapshot import Snapshot
from autolint.runner.cache import Cache
from autolint.runner.planning import exclusions_of
from autolint.source.text import Unreadable

CONFIGURATION_SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".gin")
_LARGEST_CONFIGURATION = 200_000
_BYTES_OF_CONFIGURATION = 5_000_000
_MOST_USERS_RANKED = 400
_MOST_LOADERS_RANKED = 48
# A file that changed so recently could change again and keep its times.
_SETTLING_NANOSECONDS = 2 * 10**9


@dataclass(frozen=True)
class _Scanned:
    path: str
    stamp: str
    outline: Outline


@dataclass(frozen=True)
class _Stored:
    files: tuple[_Scanned, ...] = ()


class Projects:
    """Lists a project when first asked about it, and again after `refresh`."""

    def __init__(self, cache: Cache | None) -> None:
        self._cache = cache
        self._scanned: dict[Path, dict[str, _Scanned]] = {}
        self._on_disk: dict[Path, dict[Path, Outline]] = {}
        self._indexes: dict[Path, ImportIndex] = {}

    def refresh(self) -> None:
        self._on_disk.clear()
        self._indexes.clear()

    def index(self, root: Path, finder: SettingsFinder, files: Snapshot) -> ImportIndex:
        if root not in self._on_disk:
            self._on_disk[root] = self._outlines_on_disk(root, finder)
        outlines = self._on_disk[root]
        real_root = os.path.join(os.path.realpath(root), "")
        edited = (root / name.removeprefix(real_root) for name in files.unsaved)
        # A file that is excluded stays so when it is unsaved.
        outlines = outlines | {path: _outline(path, files) for path in edited if path in outlines}
        known = self._indexes.get(root)
        if known is None or known.outlines != outlines:
            resolver = functools.cache(lambda src: Resolver(src, files.exists))
            known = ImportIndex(outlines, lambda path: resolver(finder.for_folder(path.parent).src))
            self._indexes[root] = known
        return known

    def _outlines_on_disk(self, root: Path, finder: SettingsFinder) -> dict[Path, Outline]:
        name = f"index of {root}"
        if root not in self._scanned:
            stored = self._cache and self._cache.load(name, "", _Stored)
            self._scanned[root] = {each.path: each for each in (stored or _Stored()).files}
        before = self._scanned[root]
        now = self._scanned[root] = {each.path: each for each in _scan(root, finder, before)}
        if self._cache and now != before:
            self._cache.store(name, "", _Stored(tuple(now.values())))
        return {Path(path): each.outline for path, each in now.items()}


def root_of(file: Path, finder: SettingsFinder, files: Snapshot) -> Path:
    """Settings that lie further up make one project of all that they apply to."""
    root, outer = project_of(file, files.exists), finder.for_folder(file.parent).root
    return outer if outer is not None and outer in root.parents else root


def ranked_users(index: ImportIndex, module: Path) -> list[Path]:
    """The programs that use the module, those most likely to show one of its bugs first."""

    def sets_to_work(user: User) -> bool:
        return index.outlines[user.path].runs or index.outlines[user.path].trains

    def rank(user: User, penalty: int) -> tuple[int, int, str]:
        penalty += (not index.outlines[user.path].trains) + (not sets_to_work(user))
        shared = sum(takewhile(bool, map(eq, user.path.parts, module.parts)))
        return user.distance + penalty, -shared, str(user.path)

    loaders = islice(filter(sets_to_work, index.loaders(module)), _MOST_LOADERS_RANKED)
    ranks = {user.path: rank(user, penalty=2) for user in loaders}
    for user in islice(index.users(module), _MOST_USERS_RANKED):
        only_exports = user.path.name == "__init__.py" and not index.outlines[user.path].defines
        if sets_to_work(user) or not only_exports:
            ranks[user.path] = rank(user, penalty=0)
    return sorted(ranks, key=ranks.__getitem__)


def _scan(root: Path, finder: SettingsFinder, known: dict[str, _Scanned]) -> Iterator[_Scanned]:
    excluded, disk = exclusions_of(finder), Snapshot()

    def is_left_out(path: Path, *, is_folder: bool, named: Path) -> bool:
        try:
            return excluded(path, is_folder=is_folder, named=named)
        except SettingsError:  # of a folder that the user has not asked about
            return True

    suffixes = (*SOURCE_SUFFIXES, *CONFIGURATION_SUFFIXES)
    room = _BYTES_OF_CONFIGURATION
    # JSON last, since most of it is data.
    for path in sorted(survey(root, is_left_out, suffixes), key=lambda it: it.suffix == ".json"):
        try:
            status = os.stat(path)
        except OSError:
            continue
        if path.suffix.lower() in CONFIGURATION_SUFFIXES:
            if status.st_size > min(room, _LARGEST_CONFIGURATION):
                continue
            room -= status.st_size
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
        if (old := known.get(str(path))) and old.stamp == stamp:
            yield old
            continue
        age = time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns)
        yield _Scanned(str(path), stamp * (age > _SETTLING_NANOSECONDS), _outline(path, disk))


def _outline(path: Path, files: Snapshot) -> Outline:
    try:
        if path.suffix.lower() in CONFIGURATION_SUFFIXES:
            return outline_of_configuration(files.content(path).decode(errors="replace"))
        return outline_of(files.source(path))
    except (OSError, Unreadable):
        return Outline()
