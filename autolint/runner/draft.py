"""Edits that are made in memory first, and saved together."""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from autolint.diagnostics.errors import describe_os_error
from autolint.project.snapshot import Snapshot, Unsaved
from autolint.source.spans import Edit
from autolint.source.text import Unreadable
from autolint.source.writing import CHANGED, require_writable, write_atomically


class Draft:
    """`before` and `after` have the first and the last content of each edited file."""

    def __init__(self) -> None:
        self.before: dict[Path, bytes] = {}
        self.after: dict[Path, bytes] = {}
        self._begun: dict[Path, bytes] = {}

    @property
    def unsaved(self) -> Unsaved:
        return {os.path.realpath(path): content for path, content in self.after.items()}

    def edit(self, edits: Iterable[Edit], files: Snapshot) -> None:
        """Make all the edits or none. `files` is what they were worked out from.

        Raises ValueError if they cannot be made exactly, and OSError if a file has changed.
        """
        by_file: dict[Path, list[Edit]] = defaultdict(list)
        for edit in edits:
            by_file[Path(edit.span.path)].append(edit)
        contents = {}
        for path, own in by_file.items():
            try:
                source = files.source(path)
            except Unreadable as problem:
                raise ValueError(problem.reason) from None
            if not files.is_as_first_seen(path, source.to_bytes()):
                raise OSError(CHANGED)
            contents[path] = source.to_bytes(), source.edited(own).to_bytes()
        for path, (old, new) in contents.items():
            self.restore(path, new, self.before.get(path, old))

    def restore(self, path: Path, content: bytes | None, first: bytes | None = None) -> None:
        """Give a file this content; with None, the one that it began with."""
        first = self.before.pop(path, first)
        self.after.pop(path, None)
        if content is not None and first is not None and content != first:
            self.before[path], self.after[path] = first, content

    def obstacles(self) -> dict[Path, str]:
        """Why some of the files could not be saved now."""
        found = {}
        for path, content in self.before.items():
            try:
                require_writable(path, expected=content)
            except OSError as error:
                found[path] = describe_os_error(error)
        return found

    def save(self) -> dict[Path, str]:
        """Write the files, and say why any could not be. The draft is then empty."""
        errors = {}
        for path, content in self.after.items():
            self._begun[path] = self._begun.get(path, self.before[path])
            try:
                write_atomically(path, content, expected=self.before[path])
            except OSError as error:
                del self._begun[path]
                errors[path] = describe_os_error(error)
        self.before, self.after = {}, {}
        return errors

    def saved(self) -> list[Path]:
        """The files that it has changed on disk. It holds at whatever point `save` was ended."""
        changed = []
        for path, first in self._begun.items():
            with contextlib.suppress(OSError):
                changed += [path] * (path.read_bytes() != first)
        return changed
