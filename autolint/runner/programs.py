"""Decides which programs a run needs: the checked files, and those outside that use them."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from autolint.config.catalogue import rule_about
from autolint.config.selection import default_codes
from autolint.project.discovery import SOURCE_SUFFIXES
from autolint.project.index import ImportIndex
from autolint.project.snapshot import Snapshot
from autolint.runner.planning import Request
from autolint.runner.projects import Projects, ranked_users, root_of
from autolint.runner.tasks import Task
from autolint.runner.triage import content_of, drives_pytorch, has_signs

# The budget of one file: so many programs in any case, and more while they are small.
_FEWEST_USERS, _MOST_USERS = 4, 32
_BYTES_OF_USERS = 250_000


class Programs:
    """Serves one run. `passed_over` has the users of each file that were beyond its budget."""

    def __init__(self, request: Request, files: Snapshot, projects: Projects) -> None:
        self.passed_over: dict[Path, list[Path]] = {}
        self._request = request
        self._files = files
        self._index = functools.cache(lambda root: projects.index(root, request.finder, files))
        self._roots: dict[Path, Path] = {}
        self._is_whole = functools.cache(self._lies_in_a_named_folder)
        self._has_other_programs = functools.cache(self._holds_unchecked_source)
        self._matters = functools.cache(self._can_matter)
        self.users = functools.cache(self._users)

    def tasks(self) -> list[Task]:
        """The checked files in order, and then their users, the nearest first."""
        checked = self._request.files
        chosen = {path: self.task(path) for path in checked if self._matters(path)}
        for path, is_named in checked.items():
            if is_named and path not in chosen:
                chosen[path] = self.task(path)._replace(stage="syntax")
        for path in checked:
            if self._request.only_users is not None:
                self.passed_over[path] = []
                chosen |= {each: self.task(each) for each in self.users(path)}
            elif not self.is_searched(path) and self._has_other_programs(self._root(path)):
                users = (each for each in self._within_budget(path) if each not in chosen)
                chosen |= {each: self.task(each) for each in users}
        return list(chosen.values())

    def task(self, path: Path) -> Task:
        settings = self._request.settings(path)
        options = settings.options_for(path)
        if rule_about("noqa").code in settings.codes:
            # Only the rule that a comment names can tell whether the comment is of use.
            options = replace(options, codes=settings.codes | default_codes())
        return Task(path, options, settings.src)

    def is_searched(self, path: Path) -> bool:
        """Whether the file's whole project is checked, and with it every user of the file."""
        return self._is_whole(self._root(path))

    def index(self, path: Path) -> ImportIndex:
        return self._index(self._root(path))

    def _users(self, path: Path) -> list[Path]:
        if self._request.only_users is not None:
            return list(self._request.only_users)
        if path.suffix != ".py":
            return []
        return [each for each in ranked_users(self.index(path), path) if self._matters(each)]

    def _within_budget(self, path: Path) -> Iterator[Path]:
        outside = [each for each in self.users(path) if each not in self._request.files]
        room, outlines = _BYTES_OF_USERS, self.index(path).outlines if outside else {}
        if len(outside) > _FEWEST_USERS:
            # Of the many scripts that import a whole package, few use this module of it.
            outside.sort(key=lambda user: not self._calls_into(user, path))
        for count, user in enumerate(outside):
            room -= outlines[user].size
            if count >= _MOST_USERS or (room < 0 and count >= _FEWEST_USERS):
                self.passed_over[path] = outside[count:]
                return
            yield user

    def _calls_into(self, user: Path, module: Path) -> bool:
        """Whether it is a script that calls something by a name which the module defines."""
        outlines = self.index(module).outlines
        if module not in outlines or not outlines[user].runs:
            return False
        names = set(outlines[module].defines).difference(outlines[user].defines)
        content = content_of(user, self._files)
        return any(f"{each}(".encode() in content for each in names)

    def _root(self, path: Path) -> Path:
        if path.parent not in self._roots:
            self._roots[path.parent] = root_of(path, self._request.finder, self._files)
        return self._roots[path.parent]

    def _lies_in_a_named_folder(self, root: Path) -> bool:
        return any(folder == root or folder in root.parents for folder in self._request.folders)

    def _holds_unchecked_source(self, root: Path) -> bool:
        """Ranking the users of every file of a large package is dear, and often to no purpose."""
        sources = (
            each for each in self._index(root).outlines if each.suffix.lower() in SOURCE_SUFFIXES
        )
        return any(each not in self._request.files and self._matters(each) for each in sources)

    def _can_matter(self, path: Path) -> bool:
        settings = self._request.settings(path)
        try:
            content = self._files.content(path)
        except OSError:
            return True  # so that the error is reported
        return has_signs(content, settings.wrappers) or drives_pytorch(path, settings, self._files)
