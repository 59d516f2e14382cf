"""What a result depends on in the file system, and whether that has changed."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from autolint.source.reading import read_bytes

ANY_PYTHON_FILE = "*.py"
"""As the last part of a probed path, stands for any Python file in or just below the folder."""

UNOPENED = ""
"""The digest of a file that could not be opened."""


@dataclass
class Dependencies:
    """The digest of each file or folder that was read, and whether each path tried existed."""

    read: dict[str, str] = field(default_factory=dict)
    probed: dict[str, bool] = field(default_factory=dict)
    has_unreadable: bool = False


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def exists(path: str) -> bool:
    """A Python file exists only if it is a regular file."""
    folder, name = os.path.split(path)
    if name == ANY_PYTHON_FILE:
        return _holds_python(folder, depth=2)
    return os.path.isfile(path) if name.endswith(".py") else os.path.exists(path)


def names_in(folder: str) -> list[str]:
    """Sorted, with a slash after each folder's. Empty if `folder` cannot be listed."""
    try:
        with os.scandir(folder) as listing:
            names = (each.name + "/" * each.is_dir(follow_symlinks=False) for each in listing)
            # Caches come and go, our own among them.
            return sorted(name for name in names if not name.startswith((".", "__pycache__")))
    except (OSError, ValueError):
        return []


def digest_of_names(names: list[str]) -> str:
    return digest(os.fsencode("\0".join(names)))


def digest_on_disk(path: str) -> str:
    """Of a file's content; if `path` ends in a separator, of the names in that folder."""
    if path.endswith(os.sep):
        return digest_of_names(names_in(path))
    try:
        return digest(read_bytes(Path(path)))
    except (OSError, ValueError):
        return UNOPENED


def _holds_python(folder: str, depth: int) -> bool:
    try:
        with os.scandir(folder) as listing:
            entries = list(listing)
        if any(entry.name.endswith(".py") for entry in entries):
            return True
        # Only folders that an import could name: a data set's thousands of others are skipped.
        return depth > 1 and any(
            entry.name.isidentifier() and _holds_python(entry.path, depth - 1) for entry in entries
        )
    except (OSError, ValueError):
        return False
