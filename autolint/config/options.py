"""What the analysis of one program is told."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from autolint.diagnostics.findings import Fix
from autolint.source.spans import Span

# Each user is run with an edit, so a caller's finding leaves a module with more to its author.
MOST_USERS_OF_AN_EDIT = 24


@dataclass(frozen=True)
class Wrappers:
    """The user's own functions and methods, by plain or dotted name, that act on autograd."""

    backward: tuple[str, ...] = ()
    step: tuple[str, ...] = ()
    zero_grad: tuple[str, ...] = ()
    detach: tuple[str, ...] = ()


@dataclass(frozen=True)
class CrossFileFix:
    """Lets the fix of one finding, known by its `code` and `cause`, edit the module at `path`.

    `users` are the other files that the edit must suit, and `alone` is the fix that the module
    offers for the same place when it is checked by itself.
    """

    code: str
    cause: Span
    path: Path
    users: tuple[Path, ...] = ()
    alone: Fix | None = None


@dataclass(frozen=True)
class Options:
    """All that a file's analysis depends on, besides the files that it reads."""

    codes: frozenset[str]
    wrappers: Wrappers = Wrappers()
    cross_file_fixes: tuple[CrossFileFix, ...] = ()
    # The files that import this one. An edit of it must suit them too.
    users: tuple[Path, ...] = ()
    # Pairs of a user and a module, none of whose functions that user's executions call.
    bystanders: frozenset[tuple[Path, Path]] = frozenset()
    strict: bool = False
    # The rules that keep silent on a loss or a layer with no training in sight.
    only_in_training: frozenset[str] = frozenset()
