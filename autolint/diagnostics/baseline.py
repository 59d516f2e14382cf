"""The baseline: findings that a project has accepted, so that only new ones fail its checks.

A finding is known by its file, its code and the text of its first line, never by a line number.
"""

from __future__ import annotations

import functools
import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from autolint.diagnostics.errors import describe_os_error
from autolint.diagnostics.merging import Bug
from autolint.source.reading import read_source
from autolint.source.spans import Span
from autolint.source.text import Unreadable
from autolint.source.writing import write_atomically

VERSION = 1


class BaselineError(ValueError):
    """The baseline cannot be read or written. The message names the file and the cause."""


class Entry(NamedTuple):
    """`path` is relative to the baseline's folder, so that it holds in any clone."""

    path: str
    code: str
    source: str


_ByLine = dict[tuple[str, str], list[Entry]]


@dataclass(frozen=True)
class Comparison:
    """A baseline beside a run.

    The `stale` entries match nothing any more. `renewed` is the baseline that accepts the run.
    """

    baseline: Baseline
    accepted: tuple[Bug, ...]
    stale: Counter[Entry]
    renewed: Counter[Entry]


class Baseline:
    def __init__(self, file: Path, entries: Iterable[Entry] = ()) -> None:
        self.file = file
        self.entries = Counter(entries)
        self._real_folder = functools.cache(os.path.realpath)
        self._name = functools.cache(self._relative_name)
        self._lines = functools.cache(self._read_lines)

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

    def write(self, entries: Counter[Entry]) -> None:
        findings = [{**entry._asdict(), "count": count} for entry, count in sorted(entries.items())]
        text = json.dumps({"version": VERSION, "findings": findings}, indent=2) + "\n"
        try:
            write_atomically(self.file, text.encode())
        except OSError as error:
            raise BaselineError(f"{self.file}: {describe_os_error(error)}") from None

    def path_of(self, entry: Entry) -> str:
        return os.path.normpath(os.path.join(self._real_folder(self.file.parent), entry.path))

    def compare(
        self,
        bugs: Sequence[Bug],
        checked: Iterable[str],
        would_be_found: Callable[[str, str], bool],
    ) -> Comparison:
        """`would_be_found` says whether the run would show a code in one of the `checked` files.

        An entry still holds when its finding has moved, but each bug has first call on the entry
        of its own place. Of identical lines, the earlier count as the old.
        """
        files = {self._name(path): path for path in checked}
        left = self.entries.copy()
        taken: dict[int, Entry] = {}
        moved = functools.partial(self._left_behind, _by_line(self.entries))
        for entries_of in (self._own, self._placements, self._story, moved):
            for index, bug in enumerate(bugs):
                found = () if index in taken else filter(left.__getitem__, entries_of(bug))
                if entry := next(iter(found), None):
                    left[entry] -= 1
                    taken[index] = entry
        for index, entry in taken.items():
            # Earlier versions wrote an entry for each program that showed the bug.
            left.subtract(set(self._placements(bugs[index])) - {entry})

        def is_stale(entry: Entry) -> bool:
            if entry.path in files:
                return would_be_found(files[entry.path], entry.code)
            return not os.path.exists(self.path_of(entry))

        stale = Counter({entry: count for entry, count in (+left).items() if is_stale(entry)})
        renewed = self.entries - stale
        for index, bug in enumerate(bugs):
            old, [own] = taken.get(index), self._own(bug)
            if own.path in files and old not in self._placements(bug):
                renewed.subtract([old] if old else [])
                renewed[own] += 1
        return Comparison(self, tuple(bugs[index] for index in taken), stale, +renewed)

    def _own(self, bug: Bug) -> list[Entry]:
        return self._at(bug, [bug.finding.span])

    def _placements(self, bug: Bug) -> list[Entry]:
        """Where it is shown when other files are checked."""
        return self._at(bug, (each.span for one in bug.detections for each in one.placements))

    def _story(self, bug: Bug) -> list[Entry]:
        """Where another version may have put it."""
        statements = (span for each in bug.detections for span in each.statements)
        notes = (note.span for each in bug.detections for note in each.finding.notes)
        return self._at(bug, (*statements, *notes))

    def _left_behind(self, by_line: _ByLine, bug: Bug) -> Iterator[Entry]:
        """The entries for the same line in files that no longer hold it: it was moved here."""
        [own] = self._own(bug)
        same = by_line[own.code, own.source] if own.source else []
        return (entry for entry in same if entry.source not in self._lines(entry.path))

    def _at(self, bug: Bug, spans: Iterable[Span]) -> list[Entry]:
        code = bug.finding.code
        return [
            Entry(self._name(span.path), code, _normalised(span.lines[0] if span.lines else ""))
            for span in spans
        ]

    def _relative_name(self, path: str) -> str:
        folder, name = os.path.split(path)
        real = os.path.join(self._real_folder(folder), name)
        try:
            return os.path.relpath(real, self._real_folder(self.file.parent)).replace(os.sep, "/")
        except ValueError:  # another drive
            return Path(path).as_posix()

    def _read_lines(self, name: str) -> set[str]:
        try:
            return set(map(_normalised, read_source(self.file.parent / name).text.split("\n")))
        except FileNotFoundError:
            return set()
        except (OSError, ValueError, Unreadable):  # it may hold them all
            return {entry.source for entry in self.entries if entry.path == name}


def _by_line(entries: Iterable[Entry]) -> _ByLine:
    grouped: _ByLine = defaultdict(list)
    for entry in entries:
        grouped[entry.code, entry.source].append(entry)
    return grouped


def _normalised(line: str) -> str:
    return " ".join(line.split())[:200]


def _entries(document: object) -> Counter[Entry]:
    match document:
        case {"version": int(version)} if version != VERSION:
            raise ValueError(f"it has version {version}, and this autolint reads {VERSION}")
        case {"version": int(), "findings": list(findings)}:
            pass
        case _:
            raise ValueError("it needs a `version` and a list of `findings`")
    entries: Counter[Entry] = Counter()
    for number, entry in enumerate(findings, 1):
        match entry:
            case {"path": str(path), "code": str(code), "source": str(text), "count": int(count)}:
                entries[Entry(path, code, text)] += count
            case _:
                raise ValueError(f"finding {number} needs a `path`, `code`, `source` and `count`")
    return +entries
