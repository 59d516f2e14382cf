"""A plain Python file."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from autolint.source.decoding import Decoded
from autolint.source.spans import Edit, Span
from autolint.source.text import Lines, Source, apply_splices, normalise_line_ends


class Script(Source):
    def __init__(self, path: Path, saved: Decoded) -> None:
        self.path = path
        self.text = normalise_line_ends(saved.text)
        self._saved = saved

    @cached_property
    def _lines(self) -> Lines:
        return Lines(self.text)

    def span(self, start: int, end: int) -> Span:
        return self._lines.span(self.path, self._lines.position(start), self._lines.position(end))

    def edited(self, edits: Sequence[Edit]) -> Source:
        if any(edit.span.cell is not None for edit in edits):
            raise ValueError("a script has no cells to edit")
        raw = self._saved.text
        splices = Lines(raw).splices(edits)
        return Script(self.path, self._saved.with_text(apply_splices(raw, splices)))

    def to_bytes(self) -> bytes:
        return self._saved.data
