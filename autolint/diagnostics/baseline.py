"""The baseline: findings that a project has accepted, so that only new ones fail its checks.

A finding is known by its file, its code and the text of its first line, never by a line number.
"""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from autolint.diagnostics.errors import describe_os_error
from autolint.diagnostics.findings import Finding
from autolint.diagnostics.outcome import FileReport
from autolint.source.writing import write_atomically

VERSION = 1

# How many findings of one file are accepted, by code and line of source.
Accepted = Mapping[tuple[str, str], int]


class BaselineError(ValueError):
    """The baseline cannot be read or written. The message names the file and the cause."""


@dataclass
class Baseline:
    """Its paths are relative to the folder of `file`, so it holds in any clone."""

    file: Path
    entries: dict[str, Counter[tuple[str, str]]] = field(default_factory=dict)

    @classmethod
    def read(cls, file: Path) -> Baseline:
        try:
            return cls(file, _entries(json.loads(file.read_bytes())))
        except FileNotFoundError:
            raise BaselineError(f"{file}: no such file; --write-baseline makes one") from None
        except OSError as error:
            raise BaselineError(f"{file}: {describe_os_error(error)}") from None
        except (ValueError, RecursionError) as error:
            raise BaselineError(f"{file}: cannot be used as a baseline: {error}") from None

    def accepted(self, path: Path) -> Accepted:
        return self.entries.get(self._name(path), {})

    def record(self, reports: Iterable[FileReport]) -> None:
        """Accept what `reports` hold. Files that were not checked keep their entries."""
        folder = self.file.parent
        self.entries = {
            name: counts for name, counts in self.entries.items() if os.path.exists(folder / name)
        }
        for report in reports:
            if not report.error:
                self.entries[self._name(Path(report.path))] = Counter(map(_key, report.findings))

    def write(self) -> None:
        findings = [
            {"path": name, "code": code, "source": source, "count": count}
            for name, counts in sorted(self.entries.items())
            for (code, source), count in sorted(counts.items())
        ]
        text = json.dumps({"version": VERSION, "findings": findings}, indent=2) + "\n"
        try:
            write_atomically(self.file, text.encode())
        except OSError as error:
            raise BaselineError(f"{self.file}: {describe_os_error(error)}") from None

    def _name(self, path: Path) -> str:
        real = os.path.join(os.path.realpath(path.parent), path.name)
        try:
            return Path(os.path.relpath(real, os.path.realpath(self.file.parent))).as_posix()
        except ValueError:  # another drive
            return path.as_posix()


def new_findings(findings: Iterable[Finding], accepted: Accepted) -> tuple[Finding, ...]:
    """Those that `accepted` does not cover. Of identical lines, the earlier count as the old."""
    seen: Counter[tuple[str, str]] = Counter()
    new = []
    for finding in findings:
        key = _key(finding)
        seen[key] += 1
        if seen[key] > accepted.get(key, 0):
            new.append(finding)
    return tuple(new)


def _key(finding: Finding) -> tuple[str, str]:
    first_line = finding.span.lines[0] if finding.span.lines else ""
    return finding.code, " ".join(first_line.split())[:200]


def _entries(document: object) -> dict[str, Counter[tuple[str, str]]]:
    match document:
        case {"version": int(version)} if version != VERSION:
            raise ValueError(f"it has version {version}, and this autolint reads {VERSION}")
        case {"version": int(), "findings": list(findings)}:
            pass
        case _:
            raise ValueError("it needs a `version` and a list of `findings`")
    entries: dict[str, Counter[tuple[str, str]]] = {}
    for number, entry in enumerate(findings, 1):
        match entry:
            case {"path": str(path), "code": str(code), "source": str(text), "count": int(count)}:
                entries.setdefault(path, Counter())[code, text] += count
            case _:
                raise ValueError(f"finding {number} needs a `path`, `code`, `source` and `count`")
    return entries
