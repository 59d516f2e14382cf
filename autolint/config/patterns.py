"""Path patterns in the syntax of .gitignore."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class Patterns(NamedTuple):
    """Patterns that are relative to the folder `base`."""

    base: Path
    lines: tuple[str, ...] = ()

    def verdict(self, path: Path, *, is_folder: bool = False) -> bool | None:
        """Whether `path` is matched, or None if no pattern speaks of it, not even with `!`."""
        if not self.lines:
            return None
        name, prefix = str(path), os.path.join(self.base, "")
        if prefix.startswith(os.path.join(name, "")):
            return None  # the base itself, or a folder above it
        # Outside the base, patterns that hold at any depth still have something to match.
        name = name.removeprefix(prefix)
        return _compiled(self.lines).check_file(f"{name}/" if is_folder else name).include

    def matches(self, path: Path, *, is_folder: bool = False) -> bool:
        return bool(self.verdict(path, is_folder=is_folder))

    def sparing(self, folder: Path) -> Patterns:
        """Without the patterns that match `folder`, and with it all that it holds."""
        if not self.matches(folder, is_folder=True):
            return self
        kept = (
            line
            for line in self.lines
            if not Patterns(self.base, (line,)).matches(folder, is_folder=True)
        )
        return Patterns(self.base, tuple(kept))


def is_valid(pattern: str) -> bool:
    try:
        _compiled((pattern,))
    except ValueError:
        return False
    return True


@functools.lru_cache(maxsize=256)
def _compiled(lines: tuple[str, ...]) -> GitIgnoreSpec:
    import re

    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(lines)
    except re.error as error:
        raise ValueError(str(error)) from error
