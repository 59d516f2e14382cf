"""What a result depends on in the file system, and whether that has changed."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from autolint.source.reading import read_bytes

ANY_PYTHON_FILE = "*.py"
"""As the last part of a probed path, stands for any Python file in or just below the folder."""

UNOPENED = ""
"""The digest of a file that could not be opened."""


@dataclass
class Dependencies:
    """The digest of each file that was read, and whether each path that was tried existed."""

    read: dict[str, str] = field(default_factory=dict)
    probed: dict[str, bool] = field(default_factory=dict)


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def exists(path: str) -> bool:
    """A Python file exists only if it is a regular file."""
    folder, name = os.path.split(path)
    if name == ANY_PYTHON_FILE:
        return _holds_python(folder, depth=2)
    return os.path.isfile(path) if name.endswith(".py") else os.path.exists(path)


def still_valid(read: Mapping[str, str], probed: Mapping[str, bool]) -> bool:
    return all(exists(path) == existed for path, existed in probed.items()) and all(
        _digest_of_file(path) == known for path, known in read.items()
    )


def _digest_of_file(path: str) -> str:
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
