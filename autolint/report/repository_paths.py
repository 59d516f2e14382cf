"""Places as a code host sees them: from the repository's root, and with no notion of cells."""

from __future__ import annotations

import os
from pathlib import Path

from autolint.source.spans import Span


class Repository:
    """The git repository around the current directory; failing that, the directory itself."""

    def __init__(self) -> None:
        here = Path.cwd().resolve()
        folders = (here, *here.parents)
        self._root = next((path for path in folders if os.path.exists(path / ".git")), here)

    def path(self, name: str) -> Path:
        """Relative to the root, with symlinks resolved; absolute if it lies outside."""
        for path in (Path(os.path.realpath(name)), Path(os.path.abspath(name))):
            if path.is_relative_to(self._root):
                return path.relative_to(self._root)
        return path


def with_cell(span: Span, message: str) -> str:
    """A host can only point at a notebook's first line, so the message gives the place."""
    return message if span.cell is None else f"cell {span.cell}, line {span.line}: {message}"
