"""SARIF 2.1.0, with each finding's story as a code flow."""

from __future__ import annotations

import json
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, TextIO
from urllib.parse import quote

from autolint.config.catalogue import Rule, all_rules
from autolint.config.version import __version__
from autolint.diagnostics.findings import Finding, Fix, Note
from autolint.report.plain import explanation, printable, story
from autolint.report.repository_paths import Repository, with_cell
from autolint.source.reading import read_bytes
from autolint.source.spans import Span

if TYPE_CHECKING:
    from autolint.diagnostics.outcome import RunReport

Json = dict[str, object]

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_LONGEST_DESCRIPTION = 1024  # GitHub's limit
_LINE_END = re.compile(rb"\r\n?|\n")
_WHAT_IT_DOES = re.compile(r"^#+ What it does\s+(.+?)(?:\n\n|\n#|\Z)", re.MULTILINE | re.DOTALL)


def write(report: RunReport, stream: TextIO) -> None:
    repository = Repository()
    failures = [
        {
            "level": "error",
            "message": _message(printable(file.error)),
            "locations": [
                {"physicalLocation": {"artifactLocation": _artifact(file.path, repository)}}
            ],
        }
        for file in report.files
        if file.error
    ]
    rules = [_rule(info) for info in all_rules().values()]
    run = {
        "tool": {"driver": {"name": "autolint", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "invocations": [
            {"executionSuccessful": not report.errors, "toolExecutionNotifications": failures}
        ],
        "results": [_result(finding, repository) for finding in report.findings],
    }
    document = {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}
    stream.write(json.dumps(document, indent=2) + "\n")


def _rule(info: Rule) -> Json:
    section = _WHAT_IT_DOES.search(info.page)
    description = " ".join(section[1].split()) if section else info.summary
    return {
        "id": info.code,
        "name": info.name,
        "shortDescription": {"text": info.summary[:_LONGEST_DESCRIPTION]},
        "fullDescription": {"text": description[:_LONGEST_DESCRIPTION]},
        "help": {"text": info.page, "markdown": info.page},
        "defaultConfiguration": {"enabled": not info.opt_in},
    }


def _result(finding: Finding, repository: Repository) -> Json:
    lines = [with_cell(finding.span, printable(finding.message)), *explanation(finding)]
    result: Json = {
        "ruleId": finding.code,
        "level": finding.severity,
        "message": _message("\n".join(lines)),
        "locations": [_location(finding.span, repository)],
    }
    if finding.notes:
        steps = [
            {"location": _step(Note(step.span, step.message or finding.message), repository)}
            for step in story(finding)
        ]
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    # An edit within a cell has no region in the notebook's JSON.
    if finding.fix.edits and all(edit.span.cell is None for edit in finding.fix.edits):
        result["fixes"] = [_fix(finding.fix, repository)]
    return result


def _step(step: Note, repository: Repository) -> Json:
    message = _message(with_cell(step.span, printable(step.message)))
    return {**_location(step.span, repository), "message": message}


def _fix(fix: Fix, repository: Repository) -> Json:
    replacements: dict[str, list[Json]] = defaultdict(list)
    for edit in fix.edits:
        replacement: Json = {"deletedRegion": _region(edit.span)}
        if edit.text:
            replacement["insertedContent"] = {"text": edit.text.replace("\n", _line_end(edit.span))}
        replacements[edit.span.path].append(replacement)
    return {
        "description": _message(printable(fix.title)),
        "artifactChanges": [
            {"artifactLocation": _artifact(path, repository), "replacements": listed}
            for path, listed in replacements.items()
        ],
        "properties": {"safety": fix.safety},
    }


def _line_end(span: Span) -> str:
    """That of the edited line, as `--fix` would write it."""
    try:
        ends = _LINE_END.findall(read_bytes(Path(span.path)))
    except OSError:
        return "\n"
    return str(next(iter([*ends[span.line - 1 : span.line], *ends]), b"\n"), "ascii")


def _location(span: Span, repository: Repository) -> Json:
    artifact = _artifact(span.path, repository)
    return {"physicalLocation": {"artifactLocation": artifact, "region": _region(span)}}


def _artifact(name: str, repository: Repository) -> Json:
    path = repository.path(name)
    return {"uri": path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))}


def _region(span: Span) -> Json:
    if span.cell is not None:
        return {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 1}
    return {
        "startLine": span.line,
        "startColumn": span.column,
        "endLine": span.end_line,
        "endColumn": span.end_column,
    }


def _message(text: str) -> Json:
    """Escaped, since SARIF would read `{0}` as a placeholder and `layers[i](x)` as a link."""
    text = text.replace("{", "{{").replace("}", "}}")
    # One link can hide within another's brackets, so a message with any has them all escaped.
    return {"text": re.sub(r"[][\\]", r"\\\g<0>", text) if "](" in text else text}
