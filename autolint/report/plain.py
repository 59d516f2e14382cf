"""Wording that the formats share, and the escaping that keeps the user's text mere text."""

from __future__ import annotations

import re
from typing import TextIO

from autolint.diagnostics.findings import Finding, Note
from autolint.source.spans import Span

# What a terminal or a line-based reader would act on: controls, line separators, overrides of
# the writing direction, and the surrogates that stand for undecodable bytes in a file name.
_ACTIVE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` on one line, with its control characters spelt as Python would."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text)


def emit(stream: TextIO, text: str) -> None:
    """Write `text`, escaping what the stream's encoding cannot hold."""
    encoding = encoding_of(stream)
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding))


def encoding_of(stream: TextIO) -> str:
    return stream.encoding or "utf-8"


def path_text(path: str) -> str:
    """A CI host obeys a line that begins with `::`, and `##[` anywhere in one."""
    is_command = path.lstrip().startswith("::")
    return printable(f"./{path}" if is_command else path).replace("##[", r"#\x23[")


def file_and_cell(span: Span) -> str:
    return path_text(span.path) + ("" if span.cell is None else f":cell {span.cell}")


def location(span: Span) -> str:
    return f"{file_and_cell(span)}:{span.line}:{span.column}"


def headline(finding: Finding) -> str:
    """The message, then the fix in a few words."""
    title = finding.fix.title
    return printable(f"{finding.message} (fix: {title})" if title else finding.message)


def story(finding: Finding) -> list[Note]:
    """The steps in the order told: the cause, then the notes.

    A note on the cause's own span gives the cause its place in the story.
    """
    if not finding.label and any(note.span == finding.span for note in finding.notes):
        return list(finding.notes)
    return [Note(finding.span, finding.label), *finding.notes]


def consequences(finding: Finding) -> list[tuple[str, str]]:
    """Headings and texts for what torch would say, and for what was taken for granted."""
    error = finding.torch_error
    if error.startswith("is "):  # torch puts a subject in front, which only it knows.
        error = f"... {error}"
    rows = [("torch would raise", error), ("assuming", finding.assumption)]
    return [(heading, text) for heading, text in rows if text]


def explanation(finding: Finding) -> list[str]:
    """The lines that follow the message where no source can be shown."""
    lines = [f"{heading}: {text}" for heading, text in consequences(finding)]
    if finding.fix.title:
        lines.append(f"fix: {finding.fix.title}")
    lines += (f"    {line.expandtabs(4)}" for line in sketch_lines(finding))
    return [printable(line) for line in lines]


def sketch_lines(finding: Finding) -> list[str]:
    sketch = finding.fix.sketch.strip("\n")
    return sketch.split("\n") if sketch else []


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
