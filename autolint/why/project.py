"""The files in which a cause is looked for."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from autolint.config.options import Options
from autolint.config.settings import Settings, SettingsFinder
from autolint.project.discovery import discover, shows_pytorch
from autolint.project.snapshot import Snapshot
from autolint.project.workspace import Workspace
from autolint.runner.planning import exclusions_of
from autolint.runner.projects import Projects, ranked_users, root_of
from autolint.source.text import Source
from autolint.syntax.module import Module


def shared_length(parts: Sequence[str], others: Sequence[str]) -> int:
    """How many parts two paths have in common, from the start."""
    return len(list(takewhile(bool, map(str.__eq__, parts, others))))


class Project:
    """The files under the absolute `roots`, and perhaps a `session` that is in no file."""

    def __init__(
        self, roots: Sequence[Path], finder: SettingsFinder, session: Source | None = None
    ) -> None:
        self.roots = roots
        self.session = session
        self._finder = finder
        home = roots[0] if roots[0].is_dir() else roots[0].parent
        self.workspace = Workspace(finder.for_folder(home).src)
        self._projects = Projects(None)
        self._modules: dict[Path, Module | None] = {}

    @cached_property
    def files(self) -> list[Path]:
        return list(discover(self.roots, exclusions_of(self._finder)).files)

    def settings(self, path: Path) -> Settings:
        return self._finder.for_folder(path.parent)

    def options(self, path: Path) -> Options:
        return self.settings(path).options_for(path)

    def holds(self, path: Path) -> bool:
        return any(path.is_relative_to(root) for root in self.roots)

    def module(self, path: Path) -> Module | None:
        """None if it cannot be read or parsed."""
        if path not in self._modules:
            if self.session is not None and path == self.session.path:
                self._modules[path] = self.workspace.parse(self.session)
            else:
                self._modules[path] = self.workspace.load(path)
        return self._modules[path]

    def files_where(self, test: Callable[[bytes], object]) -> Iterator[Path]:
        return (path for path in self.files if test(self.workspace.peek(path)))

    def torch_files(self, near: Path | None) -> list[Path]:
        """Those that share the most folders with `near` come first."""
        found = self.files_where(shows_pytorch)
        if near is None:
            return list(found)
        return sorted(found, key=lambda path: -shared_length(path.parts, near.parts))

    def users(self, module: Path) -> list[Path]:
        """The programs that use the module, in the whole project that it is part of."""
        files = Snapshot()
        root = root_of(module, self._finder, files)
        return ranked_users(self._projects.index(root, self._finder, files), module)

    def as_analysed(self) -> Snapshot:
        """An edit that is made from this is not saved if the file has changed since."""
        read = {path: module for path, module in self._modules.items() if module}
        return Snapshot({os.path.realpath(path): each.source for path, each in read.items()})
