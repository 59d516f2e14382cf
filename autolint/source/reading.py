"""Turns a path, bytes or text into a `Source`."""

from __future__ import annotations

import errno
import os
import stat
from pathlib import Path

from autolint.source.decoding import Decoded, decode, from_text
from autolint.source.script import Script
from autolint.source.text import Source, Unreadable

MAX_SCRIPT_BYTES = 2_000_000
MAX_NOTEBOOK_BYTES = 200_000_000


def read_source(path: Path) -> Source:
    """Raises Unreadable for what is in the file, and OSError if it cannot be opened."""
    return source_from_bytes(read_bytes(path), path)


def read_bytes(path: Path) -> bytes:
    """The content of a regular file, cut just past the size limit. A pipe is never opened."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    limit = _size_limit(path)
    with open(path, "rb") as file:
        return file.read(limit + 1 if status.st_size > limit else -1)


def source_from_bytes(data: bytes, path: Path) -> Source:
    path = Path(os.path.abspath(path))
    _check_size(len(data), path)
    if _is_notebook(path):
        return _notebook(path, decode(data, path, honour_cookie=False))
    return Script(path, decode(data, path, honour_cookie=True))


def source_from_text(text: str, path: Path) -> Source:
    path = Path(os.path.abspath(path))
    _check_size(len(text), path)
    if _is_notebook(path):
        return _notebook(path, from_text(text, path, honour_cookie=False))
    return Script(path, from_text(text, path, honour_cookie=True))


def _notebook(path: Path, decoded: Decoded) -> Source:
    from autolint.source.notebook import Notebook  # Most runs have none, and start sooner.

    return Notebook(path, decoded)


def _is_notebook(path: Path) -> bool:
    return os.fspath(path).lower().endswith(".ipynb")


def _size_limit(path: Path) -> int:
    return MAX_NOTEBOOK_BYTES if _is_notebook(path) else MAX_SCRIPT_BYTES


def _check_size(size: int, path: Path) -> None:
    if size > (limit := _size_limit(path)):
        raise Unreadable.whole_file(path, f"the file is over the size limit of {limit:,} bytes")
