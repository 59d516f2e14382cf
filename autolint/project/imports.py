"""Finds the project's own file that an import means. Installed packages are never searched."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from autolint.project import dependencies

PACKAGING_MARKS = ("pyproject.toml", "setup.py", "setup.cfg")
PROJECT_MARKS = (".git", ".hg", *PACKAGING_MARKS)
_INSTALL_FOLDERS = ("site-packages", "dist-packages")
_RELATIVE_IMPORT = re.compile(r"^from[ \t]*\.", re.MULTILINE)
_LIBRARIES = sys.stdlib_module_names | {"torch", "torchvision", "numpy", "scipy"}


class Resolver:
    """Asks `exists` about every path, and remembers nothing, so it is never out of date."""

    def __init__(
        self, roots: Sequence[Path] = (), exists: Callable[[str], bool] = dependencies.exists
    ) -> None:
        self._roots = [os.path.abspath(root) for root in roots]
        self._exists = exists

    def for_script(self, script: Path, text: str) -> Resolver:
        """Python puts a script's folder on the path, also when that folder is a package."""
        folder = os.path.dirname(os.path.abspath(script))
        is_inner = self._package(os.path.dirname(folder))
        is_script = not _RELATIVE_IMPORT.search(text) and (not is_inner or "__main__" in text)
        if not is_script or not self._package(folder):
            return self
        return Resolver([Path(folder), *map(Path, self._roots)], self._exists)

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
            top = self._module(base, parts[:1])
            # `lightning.py` with `import lightning` means the library, not itself.
            if top and (top != importer or importer.endswith("__init__.py")):
                return self._module(base, parts) or self._namespace(base, parts)
        # As in Python, namespace packages come last, and may be spread over several folders.
        for search in (self._module, self._namespace):
            for base in bases:
                if (found := search(base, parts)) and found != importer:
                    return found
        return None

    def _shadow(self, importer: str, parts: list[str]) -> str | None:
        """Only a real module beside a script comes before the standard library or torch."""
        folder = os.path.dirname(importer)
        found = self._module(folder, parts[:1]) and self._module(folder, parts)
        return found if found and found != importer and not self._package(folder) else None

    def _search_path(self, importer: str) -> list[str]:
        folders = _ancestors(importer)
        packages = 0
        while packages < len(folders) - 1 and self._package(folders[packages]):
            packages += 1
        root = next((folder for folder in folders if self._is_project_root(folder)), None)
        if root is None:
            # With no sign of where the project ends, look just one folder further up.
            root = folders[min(packages + 1, len(folders) - 1)]
        enclosing = [*folders[packages : folders.index(root)], root, os.path.join(root, "src")]
        # Folders of scripts often have a stray `__init__.py`. Deeper in a package, though,
        # `import tqdm` means the library even beside a `tqdm.py`.
        beside = folders[:1] if packages == 1 else []
        bases = [folders[packages], *self._roots, *beside, *enclosing]
        return list(dict.fromkeys(bases))

    def _is_project_root(self, folder: str) -> bool:
        return os.path.basename(folder) in _INSTALL_FOLDERS or any(
            self._exists(os.path.join(folder, mark)) for mark in PROJECT_MARKS
        )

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
