"""What a worker is given for one file, and what it hands back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from autolint.config.options import CrossFileFix
from autolint.config.settings import Settings
from autolint.diagnostics.baseline import Accepted, new_findings
from autolint.diagnostics.findings import Finding, Safety
from autolint.diagnostics.outcome import FileReport
from autolint.source.reading import read_bytes


@dataclass(frozen=True)
class Task:
    """One file to check, and the levels of the `fixes` to apply.

    `data` stands in for its content, and `unsaved` for that of other files, by real path. With
    `permits` its fixes may edit other files. The `withheld` findings are another file's to repair.
    """

    path: Path
    settings: Settings
    named: bool = True
    data: bytes | None = None
    accepted: Accepted = field(default_factory=dict)
    fixes: frozenset[Safety] = frozenset()
    unsaved: Mapping[str, bytes] = field(default_factory=dict)
    cross_file_fixes: tuple[CrossFileFix, ...] = ()
    withheld: tuple[Finding, ...] = ()

    @property
    def is_on_disk(self) -> bool:
        return self.data is None and not self.unsaved

    def content(self) -> bytes:
        return read_bytes(self.path) if self.data is None else self.data

    def fixable(self, report: FileReport) -> list[Finding]:
        """What the baseline hides is not edited either."""
        withheld = {(each.code, each.span.lines) for each in self.withheld}
        return [
            finding
            for finding in new_findings(report.findings, self.accepted)
            if finding.fix.edits and finding.fix.safety in self.fixes
            if (finding.code, finding.span.lines) not in withheld
        ]


@dataclass(frozen=True)
class Repair:
    """The file at `path`, with `count` findings fixed in memory."""

    path: Path
    before: bytes
    after: bytes
    count: int


@dataclass(frozen=True)
class Result:
    """The report of the file as it is, and what that rests on.

    `digest` is of its content, `read` has the digests of the other files that were read, and
    `probed` says whether each path that an import could have meant existed.
    """

    report: FileReport
    digest: str = ""
    read: Mapping[str, str] = field(default_factory=dict)
    probed: Mapping[str, bool] = field(default_factory=dict)
    repair: Repair | None = None


def reports_of(results: Mapping[Path, Result]) -> dict[Path, FileReport]:
    return {path: result.report for path, result in results.items()}


def failure(task: Task, cause: str) -> Result:
    return Result(FileReport(str(task.path), error=cause))
