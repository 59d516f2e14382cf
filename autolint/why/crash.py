"""What a log says of one exception."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property

from autolint.why.known_errors import KnownError, recognise

_SAVED = re.compile(
    r"\[(?P<type>[\w.]+) \[(?P<shape>[\d, ]*)\]\]"
    r"(?:, which is output \d+ of (?P<op>[\w:]+),)?"
    r" is at version (?P<found>\d{1,9}); expected version (?P<expected>\d{1,9})"
)
_CELL = re.compile(r"^(Cell|Input) In|ipython-input-|ipykernel_\d+|\.ipynb$")
_INTEGRAL = re.compile(r"(Long|Int|Short|Byte|Char|Bool)(Tensor|Type)")


@dataclass(frozen=True)
class Frame:
    """`function` is empty if it is not told. A cell's frame may have its execution `count`."""

    path: str
    line: int
    function: str = ""
    source: str = ""
    count: int | None = None

    @property
    def is_cell(self) -> bool:
        return _CELL.search(self.path) is not None


@dataclass(frozen=True)
class SavedTensor:
    """The tensor that was found changed. `op` is its `grad_fn`, if it has one."""

    shape: tuple[int, ...]
    is_integral: bool
    op: str
    expected_version: int
    writes_since: int


@dataclass(frozen=True)
class Crash:
    """The frames run from the outermost to the innermost.

    Anomaly mode adds the `forward` frames, of the op whose backward `failed_in`.
    """

    exception: str
    message: str
    frames: tuple[Frame, ...] = ()
    forward: tuple[Frame, ...] = ()
    failed_in: str = ""

    @cached_property
    def error(self) -> KnownError | None:
        return recognise(self.message)

    @property
    def is_about_none(self) -> bool:
        """Then it is autograd's only if the None is a `.grad`, which the source must tell."""
        return "NoneType" in self.message

    @property
    def headline(self) -> str:
        return ": ".join(filter(None, (self.exception, self.message)))

    def caused_by(self, cause: Crash) -> Crash:
        """The cause, whose frames begin at the `try` that caught it, with the callers of that."""
        places = [(each.path, each.function) for each in self.frames]
        caught = (cause.frames[0].path, cause.frames[0].function) if cause.frames else None
        callers = self.frames[: places.index(caught)] if caught in places else ()
        return replace(cause, frames=(*callers, *cause.frames))

    @cached_property
    def saved(self) -> SavedTensor | None:
        if not (match := _SAVED.search(self.message)):
            return None
        return SavedTensor(
            tuple(map(int, re.findall(r"\d{1,18}", match["shape"]))),
            _INTEGRAL.search(match["type"]) is not None,
            match["op"] or "",
            int(match["expected"]),
            int(match["found"]) - int(match["expected"]),
        )
