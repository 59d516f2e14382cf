"""Turns the paths that the user gave into the files to report on, each with its settings."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from autolint.config.settings import Settings, SettingsFinder
from autolint.diagnostics.baseline import Baseline
from autolint.diagnostics.errors import describe_os_error
from autolint.diagnostics.outcome import FileReport
from autolint.project.discovery import Exclusions, absolute, discover
from autolint.project.snapshot import Unsaved
from autolint.source.text import Source


@dataclass(frozen=True)
class Request:
    """What one run is to check.

    `files` says for each whether it was named, or found in one of the `folders`. `failures` are
    the paths that could not be looked into. A `baseline` here takes the place of the settings'.
    With `only_users`, the project is not searched for others.
    """

    finder: SettingsFinder
    files: dict[Path, bool] = field(default_factory=dict)
    folders: tuple[Path, ...] = ()
    failures: tuple[FileReport, ...] = ()
    unsaved: Unsaved = field(default_factory=dict)
    heeds_noqa: bool = True
    baseline: Baseline | None = None
    only_users: tuple[Path, ...] | None = None

    def settings(self, path: Path) -> Settings:
        return self.finder.for_folder(path.parent)


def plan(paths: Iterable[str | os.PathLike[str]], finder: SettingsFinder) -> Request:
    wanted = [path for path in map(absolute, paths) if not is_forced_out(path, finder)]
    found = discover(wanted, exclusions_of(finder))
    failures = tuple(
        FileReport(str(path), error=describe_os_error(error))
        for path, error in found.errors.items()
    )
    return Request(finder, found.files, tuple(found.folders), failures)


def plan_for_content(path: Path, content: bytes | Source, finder: SettingsFinder) -> Request:
    """A check of `content` as if it were saved at `path`, which is absolute."""
    return Request(finder, {path: True}, unsaved={os.path.realpath(path): content})


def exclusions_of(finder: SettingsFinder) -> Exclusions:
    def excluded(path: Path, *, is_folder: bool, named: Path) -> bool:
        return finder.for_folder(path.parent).excludes(path, is_folder=is_folder, named=named)

    return excluded


def is_forced_out(path: Path, finder: SettingsFinder) -> bool:
    """Whether `force-exclude` holds for a named path: a search would not have reached it."""
    here = Path.cwd()
    own = finder.for_folder(path.parent)
    # The project around a vendored one can exclude it, whatever the inner settings say.
    outer = finder.for_folder(here) if path.is_relative_to(here) else own
    if not own.force_exclude and not outer.force_exclude:
        return False
    top = outer.root or here
    if path == top:
        return False
    between = [folder for folder in path.parents if top in folder.parents]
    return own.excludes(path, is_folder=os.path.isdir(path)) or any(
        finder.for_folder(folder.parent).excludes(folder, is_folder=True) for folder in between
    )
