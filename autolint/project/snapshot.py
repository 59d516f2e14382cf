"""The files as one run sees them: those on disk, and contents that stand in for some of them."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from pathlib import Path

from autolint.project.dependencies import Dependencies, digest, digest_on_disk, exists
from autolint.source.reading import read_bytes, source_from_bytes
from autolint.source.text import Source

Unsaved = Mapping[str, bytes | Source]
"""By real path: an editor's buffers, standard input, or edits that are not yet written."""


def content_of(path: Path, unsaved: Unsaved) -> bytes:
    """Raises OSError."""
    held = unsaved.get(os.path.realpath(path)) if unsaved else None
    if held is None:
        return read_bytes(path)
    return held if isinstance(held, bytes) else held.to_bytes()


def source_of(path: Path, content: bytes, unsaved: Unsaved) -> Source:
    """Raises Unreadable. What an editor has decoded is not decoded again."""
    held = unsaved.get(os.path.realpath(path)) if unsaved else None
    if isinstance(held, Source) and held.path == path:
        return held
    return source_from_bytes(content, path)


class Snapshot:
    """Looks at each dependency once, so it serves one run over files that hold still."""

    def __init__(self, unsaved: Unsaved | None = None) -> None:
        self.unsaved = unsaved or {}
        self.exists = functools.cache(exists)
        self._digests: dict[str, str] = {}

    def content(self, path: Path) -> bytes:
        """Raises OSError."""
        data = content_of(path, self.unsaved)
        if (name := str(path)) not in self._digests:
            self._digests[name] = digest(data)
        return data

    def source(self, path: Path) -> Source:
        """Raises OSError and Unreadable."""
        return source_of(path, self.content(path), self.unsaved)

    def digest(self, path: str) -> str:
        if path not in self._digests:
            if self.is_unsaved(path):
                self.content(Path(path))
            else:
                self._digests[path] = digest_on_disk(path)
        return self._digests[path]

    def is_as_first_seen(self, path: Path, content: bytes) -> bool:
        return self.digest(str(path)) == digest(content)

    def is_unsaved(self, path: str) -> bool:
        return bool(self.unsaved) and os.path.realpath(path) in self.unsaved

    def bears_out(self, seen: Dependencies) -> bool:
        """Whether a result that rests on `seen` still holds."""
        return all(self.digest(path) == was for path, was in seen.read.items()) and all(
            self.exists(path) == was for path, was in seen.probed.items()
        )
