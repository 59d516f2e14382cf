"""The contract between the drivers and the analysis. It imports neither libcst nor rich."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from autolint.diagnostics.findings import Finding, Note
from autolint.source.spans import Span


@dataclass(frozen=True)
class Cause:
    """The same for a bug in every program that shows it."""

    code: str
    statement: Span


@dataclass(frozen=True, order=True)
class Presumption:
    """What is taken for granted of a function's callers, until a program disproves it."""

    path: str
    function: str
    that: Literal["it is differentiated", "grad mode is on"]


@dataclass(frozen=True)
class Detection:
    """What a program shows, as a `finding` placed in the program's own file.

    A `# noqa` silences it on any of the `statements`, of which the first is the cause. Where the
    cause, the failure or the origin of the value lies in another file, `at_cause`, `at_failure` or
    `at_origin` is the finding there.
    """

    finding: Finding
    statements: tuple[Span, ...] = ()
    at_cause: Finding | None = None
    at_failure: Finding | None = None
    at_origin: Finding | None = None
    needs_configuration: bool = False
    presumes: Presumption | None = None

    @property
    def cause(self) -> Cause:
        return Cause(self.finding.code, (*self.statements, self.finding.span)[0])

    @property
    def placements(self) -> tuple[Finding, ...]:
        """Where it can be shown, the best place first."""
        best = self.at_cause or self.finding
        return tuple(filter(None, (best, self.at_failure, self.finding, self.at_origin)))


@dataclass(frozen=True)
class Sight:
    """How much was seen of the code between the parameters and the loss of one backward()."""

    span: Span
    seen: Literal["whole", "stand-in", "unreached"]
    reason: str = ""
    # What would help, if anything that the user can do.
    advice: str = ""


@dataclass(frozen=True)
class Analysis:
    """One program's result. `blind_spots` says where and why a backward() was not followed."""

    detections: tuple[Detection, ...] = ()
    backward_calls: int = 0
    backward_followed: int = 0
    blind_spots: tuple[Note, ...] = ()
    # For each backward() of the program's own file, and each that it reached in another.
    sights: tuple[Sight, ...] = ()
    # The configurations that the budget left out, at the places that offer them.
    untried: tuple[Note, ...] = ()
    # The configuration files that were named but not used, and why.
    skipped_files: tuple[Note, ...] = ()
    # What it shows to be harmless. No finding there may rest on an assumption.
    acquitted: tuple[Cause, ...] = ()
    disproved: tuple[Presumption, ...] = ()
    # If it was executed: its own file, and each other of which it called a function.
    files_run: tuple[str, ...] = ()
