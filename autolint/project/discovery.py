"""Finds the files to check, and tells which of them are worth parsing."""

from __future__ import annotations

import functools
import os
import stat
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from autolint.config.patterns import Patterns, is_valid
from autolint.project.imports import PROJECT_MARKS

SOURCE_SUFFIXES = (".py", ".pyw", ".ipynb")
_LEVELS_UP = 3
_MOST_SURVEYED = 50_000
_CROWD = 500
_ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})

# Fragments and star imports may never spell torch, so its vocabulary counts as well.
_SIGNS = (
    b"torch",
    b"backward",
    b"_grad",
    b".grad",
    b".numpy",
    b".detach",
    b"nn.",
    b"def forward",
    b".forward",
    b".parameters(",
    b"training_step",
    b"lightning",
)


class Exclusions(Protocol):
    def __call__(self, path: Path, *, is_folder: bool, named: Path) -> bool:
        """Whether to leave out `path`, which was met in a search of the folder `named`."""


@dataclass
class Discovery:
    """`files` says for each file whether the user named it, rather than one of the `folders`."""

    files: dict[Path, bool] = field(default_factory=dict)
    folders: list[Path] = field(default_factory=list)
    errors: dict[Path, OSError] = field(default_factory=dict)


def absolute(path: str | os.PathLike[str]) -> Path:
    """`path` from the root, with its symlinks kept unless a `..` steps out of one."""
    path = Path(path)
    if ".." in path.parts:
        last = len(path.parts) - path.parts[::-1].index("..")
        path = Path(os.path.realpath(Path(*path.parts[:last])), *path.parts[last:])
    return Path(os.path.abspath(path))


def discover(paths: Iterable[Path], excluded: Exclusions) -> Discovery:
    """The files among and under the absolute `paths`, sorted, and each of them once."""
    found = Discovery()
    for path in dict.fromkeys(paths):
        try:
            mode = os.stat(path).st_mode
        except OSError as error:
            found.errors[path] = error
            continue
        if stat.S_ISDIR(mode):
            found.folders.append(path)
            _search(path, excluded, found, SOURCE_SUFFIXES)
        elif stat.S_ISREG(mode):
            found.files[path] = True
        else:
            found.errors[path] = OSError("not a regular file; give `-` to read standard input")
    found.files = _without_aliases(found.files)
    return found


def survey(root: Path, excluded: Exclusions, suffixes: tuple[str, ...]) -> list[Path]:
    """The files of a project that the user has not asked to search, and so at a bounded cost.

    It passes over what looks like a data set, and ends in a very large tree.
    """
    found = Discovery()
    _search(root, excluded, found, suffixes, is_survey=True)
    return list(_without_aliases(found.files))


def project_of(file: Path, exists: Callable[[str], bool]) -> Path:
    """The nearest folder above with a project's mark.

    With none, the folder that holds its top package; or the current folder, if it is near.
    """
    for folder in file.parents:
        if any(exists(os.path.join(folder, mark)) for mark in PROJECT_MARKS):
            return folder
    top, here = file.parent, Path.cwd()
    while top != top.parent and exists(os.path.join(top, "__init__.py")):
        top = top.parent
    # The home folder holds many projects, and so does the root.
    is_near = here in top.parents[:_LEVELS_UP] and here not in (
        Path(os.path.expanduser("~")),
        here.parent,
    )
    return here if is_near else top


def shows_pytorch(data: bytes, more_signs: Iterable[str] = ()) -> bool:
    if b"\0" in data:
        data = data.replace(b"\0", b"")  # UTF-16 should get its finding, not be passed over
    return any(sign in data for sign in (*_SIGNS, *(sign.encode() for sign in more_signs)))


def _search(
    top: Path,
    excluded: Exclusions,
    found: Discovery,
    suffixes: tuple[str, ...],
    *,
    is_survey: bool = False,
) -> None:
    pending, seen = deque([(top, _inherited_ignores(top))]), 0
    while pending and not (is_survey and seen > _MOST_SURVEYED):
        folder, ignores = pending.popleft()
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            found.errors[folder] = error
            continue
        seen += min(len(entries), _CROWD)
        if is_survey and len(entries) > _CROWD and not any(map(_is_source, entries)):
            continue
        if folder != top and not _ENVIRONMENT_MARKS.isdisjoint(entries):
            continue
        if ".git" in entries:
            ignores = _read_ignores(folder / ".git" / "info" / "exclude", folder)
        if ".gitignore" in entries:
            ignores += _read_ignores(folder / ".gitignore", folder)
        for name, entry in sorted(entries.items()):
            # Links to folders are not followed, as in git, so no loop can be entered.
            is_folder = entry.is_dir(follow_symlinks=False)
            if not is_folder and not _is_wanted(entry, suffixes):
                continue
            path = folder / name
            if _ignored(path, is_folder, ignores) or excluded(path, is_folder=is_folder, named=top):
                continue
            if is_folder:
                pending.append((path, ignores))
            else:
                found.files.setdefault(path, False)


def _is_source(name: str) -> bool:
    return name.lower().endswith(SOURCE_SUFFIXES)


def _is_wanted(entry: os.DirEntry[str], suffixes: tuple[str, ...]) -> bool:
    """False for pipes, and for links that dangle or loop, such as an editor's lock files."""
    try:
        return entry.name.lower().endswith(suffixes) and entry.is_file()
    except OSError:
        return False


def _ignored(path: Path, is_folder: bool, ignores: tuple[Patterns, ...]) -> bool:
    for patterns in reversed(ignores):
        if (verdict := patterns.verdict(path, is_folder=is_folder)) is not None:
            return verdict
    return False


def _inherited_ignores(top: Path) -> tuple[Patterns, ...]:
    """What the repository around `top` ignores, short of `top` itself, which was asked for."""
    ignores: tuple[Patterns, ...] = ()
    for folder in top.parents:
        ignores = _read_ignores(folder / ".gitignore", folder) + ignores
        if os.path.exists(folder / ".git"):
            ignores = _read_ignores(folder / ".git" / "info" / "exclude", folder) + ignores
            return tuple(patterns.sparing(top) for patterns in ignores)
    return ()


def _read_ignores(file: Path, base: Path) -> tuple[Patterns, ...]:
    try:
        data = file.read_bytes() if file.is_file() else b""
    except OSError:
        return ()
    lines = data.decode("utf-8-sig", "surrogateescape").splitlines()
    # Like git, pass over a line that makes no sense.
    kept = tuple(line for line in lines if line and not line.startswith("#") and is_valid(line))
    return (Patterns(base, kept),) if kept else ()


def _without_aliases(files: dict[Path, bool]) -> dict[Path, bool]:
    """One path for each real file: a named one first, then one that is no link."""
    real_folder = functools.cache(os.path.realpath)
    links = set(filter(os.path.islink, files))
    chosen: dict[str, Path] = {}
    for path in sorted(files, key=lambda path: (not files[path], path in links, path.parts)):
        folder, name = os.path.split(path)
        real = os.path.realpath(path) if path in links else os.path.join(real_folder(folder), name)
        chosen.setdefault(real, path)
    return {path: files[path] for path in sorted(chosen.values(), key=lambda path: path.parts)}
