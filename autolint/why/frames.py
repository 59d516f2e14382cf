"""Maps a traceback's frames to the project's statements, wherever and whenever it was made."""

from __future__ import annotations

import difflib
import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from autolint.source.spans import Span
from autolint.syntax import ir
from autolint.syntax.blocks import blocks_of, function_around
from autolint.syntax.module import Module
from autolint.why.crash import Frame
from autolint.why.project import Project, shared_length

_INSTALLED = re.compile(r"(?:.*/)?(?:(?:site|dist)-packages|[Ll]ib(?:64)?/python[\d.]+|Lib)/(.*)")
_MOST_NAMESAKES = 12
_ALIKE = 0.8
_SHORTEST_CROPPED = 24


@dataclass(frozen=True)
class Place:
    """The statements on a frame's line. Of an `edited` line, only one like it is left."""

    frame: Frame
    statements: tuple[ir.Stmt, ...]
    span: Span
    edited: bool = False

    @property
    def module(self) -> Module:
        return self.statements[0].module

    @property
    def function(self) -> ir.Function | None:
        return function_around(self.statements[0])

    @property
    def has_moved(self) -> bool:
        return self.edited or (not self.frame.is_cell and self.span.line != self.frame.line)


@dataclass(frozen=True)
class Stack:
    """`beyond` are the frames after the last of the `places`; the `lost` ones are the project's."""

    places: tuple[Place, ...] = ()
    beyond: tuple[Frame, ...] = ()
    lost: tuple[Frame, ...] = ()

    @property
    def innermost(self) -> Place | None:
        return self.places[-1] if self.places else None

    @property
    def span(self) -> Span | None:
        return self.places[-1].span if self.places else None


def is_in_torch(frame: Frame) -> bool:
    return "torch" in _parts(frame.path)[:-1] and _INSTALLED.match(_posix(frame.path)) is not None


def locate(frames: Sequence[Frame], project: Project) -> Stack:
    """If no frame is the project's, the run may have been in another folder of this machine."""
    stack = _locate(frames, project, _files)
    return stack if stack.places or stack.lost else _locate(frames, project, _file_itself)


def _locate(
    frames: Sequence[Frame], project: Project, files: Callable[[Frame, Project], list[Path]]
) -> Stack:
    places: list[Place] = []
    beyond: list[Frame] = []
    lost: list[Frame] = []
    for frame in dict.fromkeys(frames):
        modules = list(filter(None, map(project.module, files(frame, project))))
        is_session = project.session is not None and frame.count is not None
        found = (_place(frame, module, is_session) for module in modules)
        if place := min(filter(None, found), key=lambda place: place.edited, default=None):
            places.append(place)
            beyond.clear()
        else:
            beyond.append(frame)
            if any(_defines(module, frame.function) for module in modules):
                lost.append(frame)
    return Stack(tuple(places), tuple(beyond), tuple(lost))


def _posix(path: str) -> str:
    return re.sub(r"\\+", "/", path)


def _parts(path: str) -> list[str]:
    return [part for part in _posix(path).split("/") if part not in ("", ".", "..")]


def _files(frame: Frame, project: Project) -> list[Path]:
    """The files that the frame may be of, the likeliest first."""
    if frame.is_cell:
        return [project.session.path] if project.session else _notebooks(frame, project)
    installed = _INSTALLED.match(_posix(frame.path))
    parts = _parts(installed[1] if installed else frame.path)
    if held := list(filter(project.holds, _file_itself(frame, project))):
        return held

    def shared(path: Path) -> int:
        return shared_length(path.parts[::-1], parts[::-1])

    # An installed file is the project's only if its whole package path is.
    namesakes = (path for path in project.files if [path.name] == parts[-1:])
    alike = [path for path in namesakes if not installed or shared(path) == len(parts)]
    alike.sort(key=lambda path: (-shared(path), len(path.parts)))
    return alike[:_MOST_NAMESAKES]


def _file_itself(frame: Frame, project: Project) -> list[Path]:
    is_own = frame.path.endswith((".py", ".pyw")) and not _INSTALLED.match(_posix(frame.path))
    return [Path(os.path.abspath(frame.path))] if is_own and os.path.isfile(frame.path) else []


def _notebooks(frame: Frame, project: Project) -> list[Path]:
    """A cell's frame names no file, so the files with the longest word of its line will do."""
    word = max(re.findall(r"[\w.]+", frame.source, re.ASCII), key=len, default="").encode()
    found = project.files_where(lambda content: word and word in content)
    return sorted(found, key=lambda path: path.suffix != ".ipynb")[:_MOST_NAMESAKES]


def _defines(module: Module, function: str) -> bool:
    return function.startswith("<") or f"def {function}" in module.source.text


def _squeezed(line: str) -> str:
    return "".join(line.partition(" #")[0].split())


def _place(frame: Frame, module: Module, is_session: bool) -> Place | None:
    """The line that reads the same, in a function of that name, and nearest to its old number."""
    lines = list(_lines(module))
    wanted = _squeezed(frame.source)

    def places(offsets: list[int], edited: bool = False) -> list[Place]:
        found = (_at(frame, module, offset, edited) for offset in offsets)
        return [place for place in found if place and _is_in_function(place)]

    if not wanted:
        numbered = (at for at, _ in lines if module.source.span(at, at).line == frame.line)
        found = places(list(numbered)) if is_session or not module.source.is_notebook else []
    else:
        found = places([at for at, text in lines if text == wanted])
        if not found:  # rich crops a line to the terminal's width.
            longer = places([at for at, text in lines if text.startswith(wanted.rstrip("…"))])
            is_telling = len(wanted) >= _SHORTEST_CROPPED
            found = [each for each in longer if is_telling or each.span.line == frame.line]
        if not found:
            like = difflib.get_close_matches(wanted, {text for _, text in lines}, 1, _ALIKE)
            found = places([at for at, text in lines if text in like], edited=True)

    def distance(place: Place) -> tuple[bool, int]:
        return is_session and place.span.cell != frame.count, abs(place.span.line - frame.line)

    if not found:
        return None
    best = min(reversed(found), key=distance)
    # Of a saved notebook's cells that read the same, any may have run.
    tied = [each for each in found if distance(each) == distance(best)]
    statements = tuple(statement for each in reversed(tied) for statement in each.statements)
    return Place(frame, statements, best.span, best.edited)


def _lines(module: Module) -> Iterator[tuple[int, str]]:
    """The offset at which the code of each line begins, and that code without spaces."""
    for match in re.finditer(r"^[ \t]*([^\s#].*)", module.source.text, re.MULTILINE):
        yield match.start(1), _squeezed(match[1])


def _at(frame: Frame, module: Module, start: int, edited: bool) -> Place | None:
    text = module.source.text
    end = len(text) if (found := text.find("\n", start)) < 0 else found
    span = module.source.span(start, end)
    statements = tuple(
        each
        for each in _overlapping(module.body, start, end)
        if module.header_span(each).end_line >= span.line
    )
    return Place(frame, statements, span, edited) if statements else None


def _overlapping(block: ir.Block, start: int, end: int) -> Iterator[ir.Stmt]:
    """Positions are costly, so only those on the way down are asked for."""
    first = bisect_right(block, start, key=lambda each: each.module.offsets(each)[1])
    for statement in block[first:]:
        if statement.module.offsets(statement)[0] >= end:
            return
        yield statement
        own = (statement.value.body,) if isinstance(statement, ir.Define) else ()
        for inner in own or blocks_of(statement):
            yield from _overlapping(inner, start, end)


def _is_in_function(place: Place) -> bool:
    told = place.frame.function
    around = [function_around(each) for each in place.statements]
    if told == "<module>":
        return None in around
    if not told or told.startswith("<"):
        return True
    # The body of a class runs under the class's name.
    return any(each.name == told if each else told[0].isupper() for each in around)
