"""What a check produces: plain data, which every driver and output format reads."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from autolint.source.spans import Edit, Span

Severity = Literal["error", "warning"]
Safety = Literal["safe", "unsafe", "manual"]


@dataclass(frozen=True)
class Note:
    """One step of a finding's story."""

    span: Span
    message: str


@dataclass(frozen=True)
class Fix:
    """A repair. A manual one has no edits: only words, and perhaps a sketch of the code."""

    title: str
    safety: Safety = "manual"
    edits: tuple[Edit, ...] = ()
    sketch: str = ""


@dataclass(frozen=True)
class Finding:
    """One cause of one bug.

    `span` is the cause, and `label` what happens there. `torch_error` is what torch would raise,
    and `assumption` what the finding takes for granted about opaque code.
    """

    code: str
    name: str
    severity: Severity
    message: str
    span: Span
    fix: Fix
    label: str = ""
    notes: tuple[Note, ...] = ()
    torch_error: str = ""
    assumption: str = ""
