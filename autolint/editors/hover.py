"""A finding's story and its rule's page, as an editor shows them under the pointer."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from autolint.config.catalogue import all_rules
from autolint.diagnostics.findings import Finding
from autolint.report.plain import explanation, printable, story


def hover_text(findings: Sequence[Finding], *, markdown: bool) -> str:
    stories = ["\n".join(_told(finding)) for finding in findings]
    rules = [all_rules()[code] for code in dict.fromkeys(each.code for each in findings)]
    pages = [f"# {rule.code} {rule.name}\n\n{rule.page}" for rule in rules]
    return "\n\n".join([*(map(_fenced, stories) if markdown else stories), *pages])


def _told(finding: Finding) -> Iterator[str]:
    yield f"{finding.code} {printable(finding.message)}"
    for step in story(finding):
        span = step.span
        file = "" if span.path == finding.span.path else f"{os.path.basename(span.path)}, "
        cell = "" if span.cell is None else f"cell {span.cell}, "
        code = span.lines[0].strip() if span.lines else ""
        yield printable(f"  {file}{cell}line {span.line}: {code}")
        if step.message:
            yield f"      {printable(step.message)}"
    yield from explanation(finding)


def _fenced(text: str) -> str:
    """The user's code is quoted in it, and must not be read as Markdown."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
