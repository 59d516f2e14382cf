"""The cells that an interactive session has run, as one notebook in the order of their running."""

from __future__ import annotations

import difflib
import json
from dataclasses import dataclass
from pathlib import Path

from autolint.diagnostics.findings import Finding
from autolint.source.reading import source_from_text
from autolint.source.text import Source

_ALIKE = 0.7


@dataclass(frozen=True)
class Run:
    """One run of a cell. If it raised, `ran` is its code before the statement that did.

    `reached` has that statement too. `cell` identifies the cell, if the front end tells that.
    """

    count: int
    code: str
    ran: str
    reached: str
    cell: str | None = None
    is_autograd_error: bool = False

    def is_rerun_by(self, later: Run) -> bool:
        if self.cell and later.cell:
            return self.cell == later.cell
        lines, others = self.code.splitlines(), later.code.splitlines()
        return difflib.SequenceMatcher(None, lines, others).ratio() >= _ALIKE


class Session:
    """Cell n of its notebook is the run that the prompt calls `In [n]`."""

    def __init__(self) -> None:
        self.runs: list[Run] = []

    def failing(self, path: Path) -> Source:
        """Up to the statement that has just raised. Earlier ones that raised did not finish."""
        cells = {each.count: each.ran for each in self.runs}
        return _notebook(cells | {each.count: each.reached for each in self.runs[-1:]}, path)

    def so_far(self, path: Path) -> Source:
        """A statement that raised an autograd error counts, until its cell is run again."""
        cells = {
            each.count: each.reached
            if each.is_autograd_error and not self._is_stale(each)
            else each.ran
            for each in self.runs
        }
        return _notebook(cells, path)

    def is_current(self, finding: Finding, path: Path) -> bool:
        """False if its cause is in a version of a cell that has been replaced by other code."""
        run = next((each for each in self.runs if each.count == finding.span.cell), None)
        if run is None or finding.span.path != str(path):
            return True
        later = (each for each in self.runs if each.count > run.count and run.is_rerun_by(each))
        return all(each.code == run.code for each in later)

    def repeated_in(self, finding: Finding) -> int | None:
        """An earlier run of the latest cell, if the finding's story passes through one."""
        cells = {note.span.cell for note in finding.notes}
        earlier = (each for each in self.runs[:-1] if each.count in cells)
        return next((each.count for each in earlier if each.is_rerun_by(self.runs[-1])), None)

    def _is_stale(self, run: Run) -> bool:
        return any(each.count > run.count and run.is_rerun_by(each) for each in self.runs)


def _notebook(cells: dict[int, str], path: Path) -> Source:
    numbers = range(1, max(cells, default=0) + 1)
    document = {"cells": [{"cell_type": "code", "source": cells.get(n, "")} for n in numbers]}
    return source_from_text(json.dumps(document), path)
