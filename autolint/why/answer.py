"""What `--why` comes to: plain data, for the output and the fix."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from autolint.diagnostics.findings import Finding
from autolint.source.spans import Span

Verdict = Literal["cause", "suspects", "unexplained", "not-autograd", "no-error"]


@dataclass(frozen=True)
class Answer:
    """`findings` has the cause, or the suspects in order. `error` is the exception as it was told.

    `remarks` are sentences about the search or the cause, and `experiment` is what to try next.
    """

    verdict: Verdict
    error: str = ""
    raised_at: Span | None = None
    findings: tuple[Finding, ...] = ()
    remarks: tuple[str, ...] = ()
    experiment: str = ""
