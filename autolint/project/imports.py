"""Finds the project's own file that an import means. Installed packages are never searched."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Sequence
from copy import copy
from itertools import takewhile
from pathlib import Path

from autolint.project import dependencies

PACKAGING_MARKS = ("pyproject.toml", "setup.py", "setup.cfg")
_REPOSITORY_MARKS = (".git", ".hg")
PROJECT_MARKS = (*_REPOSITORY_MARKS, *PACKAGING_MARKS)
# Where a repository keeps the projects that it is made of.
_SHELVES = ("", "src", "packages", "libs")
_INSTALL_FOLDERS = ("site-packages", "dist-packages")
_RELATIVE_IMPORT = re.compile(r"^from[ \t]*\.", re.MULTILINE)
_PATH_CHANGE = re.compile(r"^[ \t]*sys\.path\.(?:append|insert)\((.*)", re.MULTILINE)
_QUOTED = re.compile(r"""["']([\w./-]+)["']""")
# Many detectors import a module of this name, which puts their `lib` on the path.
_ADDS_LIB = re.compile(r"^import _?init_paths?\b", re.MULTILINE)
_LIBRARIES = sys.stdlib_module_names | {"torch", "torchvision", "numpy", "scipy"}


def added_folders(text: str) -> tuple[str, ...]:
    """What a script names as it extends `sys.path`, without any `..` that leads there."""
    if "sys.path" not in text and "init_path" not in text:
        return ()
    quoted = ("/".join(_QUOTED.findall(each)) for each in _PATH_CHANGE.findall(text))
    folders = ("/".join(part for part in each.split("/") if part.strip(".")) for each in quoted)
    return tuple(dict.fromkeys(filter(None, (*folders, _ADDS_LIB.search(text) and "lib"))))


def _imports_from(package: str, text: str) -> bool:
    return bool(re.search(rf"^(?:from|import)[ \t]+{re.escape(package)}\.", text, re.MULTILINE))


class Resolver:
    """Asks `exists` about every path, and remembers nothing, so it is never out of date."""

    def __init__(
        self, roots: Sequence[Path] = (), exists: Callable[[str], bool] = dependencies.exists
    ) -> None:
        self._roots = [os.path.abspath(root) for root in roots]
        self._exists = exists
        self._added: list[str] = []
        # The folder that Python puts first on the path of the whole program, if that is known.
        self._start = ""

    def extended(self, script: Path, names: Sequence[str]) -> Resolver:
        """Also looks, last of all, in the folders of these names beside or above the script."""
        if not names:
            return self
        folders = _ancestors(os.path.abspath(script))
        within = folders[: folders.index(self._root(folders)) + 1]
        result = copy(self)
        candidates = (os.path.join(folder, name) for name in names for folder in within)
        result._added = list(filter(self._exists, candidates))
        return result

    def for_script(self, script: Path, text: str) -> Resolver:
        """Python puts a script's folder on the path, also when that folder is a package.

        A file that imports its own folder as a package is run from above it.
        """
        folder = os.path.dirname(os.path.abspath(script))
        is_inner = self._package(os.path.dirname(folder))
        is_script = not _RELATIVE_IMPORT.search(text) and (not is_inner or "__main__" in text)
        own = [folder] if is_script and self._package(folder) else []
        resolver = Resolver([*map(Path, (*own, *self._roots))], self._exists)
        is_member = "__main__" not in text and _imports_from(os.path.basename(folder), text)
        resolver._start = os.path.dirname(folder) if is_member else folder
        return resolver.extended(script, added_folders(text))

    def find(self, importer: Path, dotted: str, level: int) -> Path | None:
        """A `.py` file, a package's `__init__.py`, or the folder of a namespace package."""
        file = os.path.abspath(importer)
        parts = dotted.split(".") if dotted else []
        found = self._relative(file, parts, level) if level else self._absolute(file, parts)
        return Path(found) if found else None

    def _relative(self, importer: str, parts: list[str], level: int) -> str | None:
        folders = _ancestors(importer)
        if level > len(folders):
            return None
        base = folders[level - 1]
        if parts:
            return self._module(base, parts) or self._namespace(base, parts)
        return self._package(base) or base

    def _absolute(self, importer: str, parts: list[str]) -> str | None:
        if not parts or parts[0] in sys.builtin_module_names:
            return None
        if parts[0] in _LIBRARIES:
            return self._shadow(importer, parts)
        bases = self._search_path(importer)
        for base in bases:
            if parts[1:]:  # A plain module has no submodules: `utils/utils.py` hides no `utils/`.
                top = self._package(os.path.join(base, parts[0]))
            else:
                top = self._module(base, parts)
            # `lightning.py` with `import lightning` means the library, not itself.
            if top and (top != importer or importer.endswith("__init__.py")):
                return self._module(base, parts) or self._namespace(base, parts)
        # As in Python, namespace packages come last, and may be spread over several folders.
        for search in (self._module, self._namespace):
            for base in bases:
                if (found := search(base, parts)) and found != importer:
                    return found
        return self._in_renamed_package(importer, parts) or self._in_repository(importer, parts)

    def _in_repository(self, importer: str, parts: list[str]) -> str | None:
        """Around a project there may be a repository, with other projects that get installed."""
        folders = _ancestors(importer)
        installed = (each for each in folders if os.path.basename(each) in _INSTALL_FOLDERS)
        repositories = (each for each in folders if self._has_any(each, _REPOSITORY_MARKS))
        if any(installed) or (repository := next(repositories, None)) is None:
            return None
        projects = (os.path.join(repository, shelf, parts[0]) for shelf in _SHELVES)
        bases = [repository]
        for project in projects:
            if self._exists(project) and self._has_any(project, PACKAGING_MARKS):
                bases += project, os.path.join(project, "src")
        found = (self._module(base, parts) for base in bases)
        return next((each for each in found if each and each != importer), None)

    def _in_renamed_package(self, importer: str, parts: list[str]) -> str | None:
        """A repository that is itself a package is often unpacked as `NAME-main`."""
        root = self._root(_ancestors(importer))
        if parts[1:] and parts[0] in re.split(r"\W", os.path.basename(root)):
            return self._package(root) and self._module(root, parts[1:])
        return None

    def _shadow(self, importer: str, parts: list[str]) -> str | None:
        """Only a real module beside a script comes before the standard library or torch."""
        folder = os.path.dirname(importer)
        found = self._module(folder, parts[:1]) and self._module(folder, parts)
        return found if found and found != importer and not self._package(folder) else None

    def _search_path(self, importer: str) -> list[str]:
        folders = _ancestors(importer)
        packages, root = self._depth_in_packages(folders), self._root(folders)
        enclosing = [*folders[packages : folders.index(root)], root, os.path.join(root, "src")]
        # Folders of scripts often have a stray `__init__.py`. Deeper in a package, though,
        # `import tqdm` means the library even beside a `tqdm.py`.
        beside = folders[:1] if packages == 1 else []
        is_below = self._start in enclosing and folders[0] not in self._added
        first = [self._start] if is_below and not packages else []
        bases = [*first, folders[packages], *self._roots, *beside, *enclosing, *self._added]
        return list(dict.fromkeys(bases))

    def _depth_in_packages(self, folders: list[str]) -> int:
        return sum(1 for _ in takewhile(self._package, folders[:-1]))

    def _root(self, folders: list[str]) -> str:
        """With no sign of where the project ends, it is one folder above the top package."""
        root = next(filter(self._is_project_root, folders), None)
        return root or folders[min(self._depth_in_packages(folders) + 1, len(folders) - 1)]

    def _is_project_root(self, folder: str) -> bool:
        return os.path.basename(folder) in _INSTALL_FOLDERS or self._has_any(folder, PROJECT_MARKS)

    def _has_any(self, folder: str, marks: Sequence[str]) -> bool:
        return any(self._exists(os.path.join(folder, mark)) for mark in marks)

    def _package(self, folder: str) -> str | None:
        init = os.path.join(folder, "__init__.py")
        return init if self._exists(init) else None

    def _module(self, base: str, parts: list[str]) -> str | None:
        stem = os.path.join(base, *parts)
        return self._package(stem) or (stem + ".py" if self._exists(stem + ".py") else None)

    def _namespace(self, base: str, parts: list[str]) -> str | None:
        folder = os.path.join(base, *parts)
        return folder if self._exists(os.path.join(folder, dependencies.ANY_PYTHON_FILE)) else None


def _ancestors(file: str) -> list[str]:
    """The file's folder, and those above it."""
    folders = [os.path.dirname(file)]
    while (parent := os.path.dirname(folders[-1])) != folders[-1]:
        folders.append(parent)
    return folders
