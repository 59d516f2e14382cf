"""Turns the paths that the user gave into tasks, each with the settings that apply to it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from autolint.config.settings import SettingsFinder
from autolint.diagnostics.errors import describe_os_error
from autolint.diagnostics.outcome import FileReport
from autolint.project.discovery import absolute, discover
from autolint.runner.tasks import Task


def plan(
    paths: Iterable[str | os.PathLike[str]], finder: SettingsFinder
) -> tuple[list[Task], list[FileReport]]:
    """The tasks in order of path, and a report for each path that could not be looked into."""

    def excluded(path: Path, *, is_folder: bool, named: Path) -> bool:
        return finder.for_folder(path.parent).excludes(path, is_folder=is_folder, named=named)

    wanted = [path for path in map(absolute, paths) if not is_forced_out(path, finder)]
    found = discover(wanted, excluded)
    tasks = [
        Task(path, finder.for_folder(path.parent), named) for path, named in found.files.items()
    ]
    failures = [
        FileReport(str(path), error=describe_os_error(error))
        for path, error in found.errors.items()
    ]
    return tasks, failures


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
