"""What an editor holds: a script is one text, and a notebook has a text for each cell."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from autolint.editors.sources import source_of
from autolint.source.text import Source, Unreadable

LINE_END = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class Text:
    """One text document of the protocol."""

    uri: str
    content: str
    version: int
    is_python: bool = True

    def changed(
        self, change: types.TextDocumentContentChangeEvent, version: int, codec: PositionCodec
    ) -> Text:
        """pygls would do this, but takes a form feed for the end of a line."""
        content = change.text
        if isinstance(change, types.TextDocumentContentChangePartial):
            start = self._offset(change.range.start, codec)
            end = self._offset(change.range.end, codec)
            content = self.content[:start] + content + self.content[end:]
        return replace(self, content=content, version=version)

    def _offset(self, position: types.Position, codec: PositionCodec) -> int:
        starts = [0, *(match.end() for match in LINE_END.finditer(self.content))]
        if position.line >= len(starts):
            return len(self.content)
        start = starts[position.line]
        line = LINE_END.split(self.content[start:], maxsplit=1)[0]
        units = accumulate(map(codec.client_num_units, line))
        return start + sum(count <= position.character for count in units)


@dataclass(frozen=True)
class Snapshot:
    """A script or a notebook at one moment."""

    path: Path
    texts: tuple[Text, ...]
    is_notebook: bool = False

    def cells(self) -> Iterator[tuple[int | None, Text]]:
        """Each text, with the `cell` of the spans that lie in it."""
        for number, text in enumerate(self.texts, 1):
            yield number if self.is_notebook else None, text

    def text_of(self, cell: int | None) -> Text:
        return self.texts[cell - 1 if cell else 0]

    @cached_property
    def source(self) -> Source | Unreadable:
        return source_of(self._as_saved(), self.path)

    def _as_saved(self) -> str:
        if not self.is_notebook:
            return self.texts[0].content
        cells = [
            {"cell_type": "code" if text.is_python else "raw", "source": text.content}
            for text in self.texts
        ]
        return json.dumps({"cells": cells})
