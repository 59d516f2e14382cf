"""Finds the configuration file that a program names, within its own project."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from autolint.project.dependencies import exists
from autolint.project.discovery import project_of
from autolint.project.documents import Skipped, parse_document
from autolint.project.workspace import Workspace

_CUSTOMARY_FOLDERS = ("config", "configs", "conf", "cfg", "cfgs", "options")
_DEEPEST_FOLDER = 3
MOST_CANDIDATES = 12


class ConfigurationFiles:
    def __init__(self, script: Path, workspace: Workspace) -> None:
        self._script = script
        self._workspace = workspace
        self._listings: dict[Path, list[str]] = {}
        self._searched: dict[tuple[Path, bytes], bool] = {}
        self._documents: dict[Path, object] = {}
        # The files that were found but not used, each with the reason.
        self.skipped: dict[Path, str] = {}

    @cached_property
    def _working_folders(self) -> list[Path]:
        """Where the script may be run from: its own folder, and those up to the project's."""
        root = project_of(self._script, exists)
        return [each for each in self._script.parents if each.is_relative_to(root)]

    def find(self, name: str, beside: Path | None = None) -> Path | None:
        for folder in [beside] if beside else self._working_folders:
            path = Path(os.path.normpath(folder / name))
            if self._is_ours(path.parent) and path.name in self.names_in(path.parent):
                return path
        return None

    def candidates(self, prefix: str, suffixes: tuple[str, ...]) -> list[str]:
        """The files that a name may mean of which just the start is known, spelled likewise."""
        start = prefix[: prefix.rfind("/") + 1]
        starts = [start] if start else [f"{name}/" for name in _CUSTOMARY_FOLDERS]
        for folder in self._working_folders:
            names = (each + name for each in starts for name in self._below(folder / each))
            if found := [name for name in names if name.endswith(suffixes)]:
                return found[:MOST_CANDIDATES]
        return []

    def _below(self, folder: Path, depth: int = _DEEPEST_FOLDER) -> Iterator[str]:
        names = self.names_in(Path(os.path.normpath(folder)))
        yield from (name for name in names if not name.endswith("/"))
        for name in names if depth > 1 else ():
            if name.endswith("/") and not name.startswith("_"):
                yield from (name + inner for inner in self._below(folder / name, depth - 1))

    def names_in(self, folder: Path) -> list[str]:
        if folder not in self._listings:
            self._listings[folder] = (
                self._workspace.names_in(folder) if self._is_ours(folder) else []
            )
        return self._listings[folder]

    def _is_ours(self, folder: Path) -> bool:
        return folder.is_relative_to(self._working_folders[-1])

    def has(self, path: Path, text: bytes) -> bool:
        if (path, text) not in self._searched:
            self._searched[path, text] = text in self._workspace.peek(path)
        return self._searched[path, text]

    def read(self, path: Path) -> object:
        """None if the file is skipped."""
        if path not in self._documents:
            try:
                self._documents[path] = parse_document(path, self._workspace.peek(path))
            except Skipped as reason:
                self._documents[path], self.skipped[path] = None, str(reason)
        return self._documents[path]
