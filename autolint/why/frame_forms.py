"""The ways in which Python, IPython, pytest and rich each print a frame."""

from __future__ import annotations

import re
from dataclasses import replace

from autolint.why.crash import Frame

_NUMBER = r"(?P<line>\d{1,9})"
_FUNCTION = r"(?P<function><[^>]*>|[\w.]+)"
_PYTHON = re.compile(rf'File "(?P<path>[^"]+)", line {_NUMBER}(?:, in {_FUNCTION})?')
# These come before a listing, in which an arrow marks the line; or before that line alone.
_HEADINGS = tuple(
    re.compile(each)
    for each in (
        rf"(?P<path>(?:Cell|Input) In ?\[(?P<count>\d{{1,9}})\])(?:, line {_NUMBER})?"
        rf"(?:,? in {_FUNCTION})?",
        rf"(?:File )?(?P<path>.+\.ipynb) Cell \d+(?: line \d+)?(?:'? in {_FUNCTION})?",
        rf"File (?P<path>.+?):{_NUMBER}(?:,? in {_FUNCTION}.*)?$",
        rf"\[?(?P<path><[^<>]+>|[^\s\[].*?\.py)(?:\]\(\S*\))? in {_FUNCTION}(?:\(.*\))?$",
    )
)
_ARROW = re.compile(rf"-*> *(?:<a [^>]*>|\[)?{_NUMBER}(?:</a>|\]\(\S*\))?(?: (?P<source>.*))?$")
_LISTED = re.compile(r"(?:<a [^>]*>|\[)?\d+(?:</a>|\]\(\S*\))?(?: |$)")
_PYTEST = re.compile(rf"(?P<path>\S.*\.py):{_NUMBER}:(?: in {_FUNCTION}| \w+)?$")
_RICH = re.compile(rf"(?P<path>.+?):{_NUMBER} ?in ?{_FUNCTION}$")
_RICH_ARROW = re.compile(rf"[❱>] +{_NUMBER} (?P<source>.*)")
_BOX = re.compile(r"[│|] (.*?) *[│|]$")
_CARETS = re.compile(r"[~^ ]+$")


def _frame(match: re.Match[str]) -> Frame:
    told = match.groupdict()
    function = told.get("function") or ""
    is_top = function.startswith("<cell") or (told.get("count") and not function)
    count = told.get("count")
    return Frame(
        told["path"].strip(),
        int(told.get("line") or 0),
        "<module>" if is_top else function.rpartition(".")[2],
        count=int(count) if count else None,
    )


class FrameReader:
    """Gathers the frames of one traceback from its lines."""

    def __init__(self) -> None:
        self.frames: list[Frame] = []
        # What stands before the frames of this traceback, with any number in place of each.
        self._prefix = re.compile("")
        self._awaits_source = False
        self._in_listing = self._awaits_arrow = False
        self._marked_source = ""
        self._wrapped_heading = ""

    def bare(self, line: str) -> str:
        match = self._prefix.match(line)
        return (line[match.end() :] if match else line).strip()

    def take(self, line: str) -> bool:
        """Whether the line belongs to a frame."""
        if match := _PYTHON.search(line):
            shape = re.escape(line[: match.start()].rstrip())
            self._prefix = re.compile(re.sub(r"\d+", r"\\d+", shape))
            return self._add(_frame(match), awaits_source=True)
        text = self.bare(line)
        if boxed := _BOX.match(text):
            return self._take_boxed(boxed[1].strip())
        return self._take_listed(text) or self._take_pytest(text)

    def take_source(self, line: str) -> None:
        """A line that is nothing else is the source of the frame before it."""
        text = self.bare(line)
        if self._awaits_source and text and not _CARETS.match(text):
            self.frames[-1] = replace(self.frames[-1], source=text)
            self._awaits_source = False

    def _add(self, frame: Frame, *, awaits_source: bool = False, listed: bool = False) -> bool:
        self.frames.append(frame)
        self._awaits_source = awaits_source
        self._in_listing = self._awaits_arrow = listed
        self._marked_source = self._wrapped_heading = ""
        return True

    def _mark(self, arrow: re.Match[str], source: str) -> None:
        if self._awaits_arrow:
            self._awaits_arrow = False
            self.frames[-1] = replace(self.frames[-1], line=int(arrow["line"]), source=source)

    def _take_listed(self, text: str) -> bool:
        if self._in_listing and ((arrow := _ARROW.match(text)) or _LISTED.match(text)):
            self._awaits_source = False
            if arrow:
                self._mark(arrow, (arrow["source"] or "").strip())
            return True
        heading = next(filter(None, (each.match(text) for each in _HEADINGS)), None)
        return heading is not None and self._add(_frame(heading), awaits_source=True, listed=True)

    def _take_pytest(self, text: str) -> bool:
        """Its long style gives the place after the marked source, and its short style before."""
        if text.startswith(">  "):
            self._marked_source = text[1:].strip()
            return True
        if not (match := _PYTEST.match(text)):
            return False
        frame = replace(_frame(match), source=self._marked_source)
        return self._add(frame, awaits_source=bool(frame.function))

    def _take_boxed(self, text: str) -> bool:
        """rich folds a long path over several rows."""
        if arrow := _RICH_ARROW.match(text):
            self._mark(arrow, arrow["source"].strip("│| "))
        elif not text or re.match(r"\d+(?: (?!in\b)|$)|[│╭╰|+]", text):
            if self._wrapped_heading and text.isdecimal():
                self._wrapped_heading += text
            else:
                self._wrapped_heading = ""
        elif match := _RICH.match(self._wrapped_heading + text):
            self._add(_frame(match), listed=True)
        else:
            self._wrapped_heading = (self._wrapped_heading + text)[-500:]
        return True

    @property
    def awaits_place(self) -> bool:
        """In pytest's long style, the innermost frame ends after the exception's message."""
        return bool(self._marked_source)
