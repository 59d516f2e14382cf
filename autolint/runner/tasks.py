"""What a worker is given for one program, and what it hands back."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from autolint.config.options import Options
from autolint.diagnostics.results import Analysis, Cause
from autolint.project.dependencies import Dependencies

# "own fixes" are those that a module offers by itself, which its callers' fixes are compared with.
Stage = Literal["syntax", "findings", "own fixes", "fixes"]


class Task(NamedTuple):
    """One file to run as a program. A stage of fixes verifies those of the `wanted` causes."""

    path: Path
    options: Options
    src: tuple[Path, ...] = ()
    stage: Stage = "findings"
    wanted: tuple[Cause, ...] = ()


@dataclass(frozen=True)
class Result:
    """A task's analysis and all that it rests on, or the `error` that prevented one."""

    analysis: Analysis = field(default_factory=Analysis)
    seen: Dependencies = field(default_factory=Dependencies)
    error: str = ""


class Cancelled(BaseException):
    """The result is no longer wanted. Like an interrupt, it passes every `except Exception`."""
