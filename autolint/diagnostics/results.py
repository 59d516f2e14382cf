"""The contract between the drivers and the analysis. It imports neither libcst nor rich."""

from __future__ import annotations

from dataclasses import dataclass

from autolint.diagnostics.findings import Finding, Note
from autolint.source.spans import Span


@dataclass(frozen=True)
class Detection:
    """A finding, with the statements on which a `# noqa` silences it: cause and failure.

    If the cause lies in another file, `at_cause` is the same finding as it would stand there.
    """

    finding: Finding
    statements: tuple[Span, ...] = ()
    at_cause: Finding | None = None


@dataclass(frozen=True)
class Analysis:
    """One file's result. `blind_spots` says where and why sight of a backward() was lost."""

    detections: tuple[Detection, ...] = ()
    backward_calls: int = 0
    backward_followed: int = 0
    blind_spots: tuple[Note, ...] = ()
