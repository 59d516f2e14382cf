"""Reads the exceptions in a text, each with its frames."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace

from autolint.why.crash import Crash, Frame
from autolint.why.frame_forms import FrameReader
from autolint.why.known_errors import GRAD_IS_NONE, recognise
from autolint.why.log_lines import lines_of

_START = re.compile(r"Traceback \(most recent call last\)|^_{3,} \S.* _{3,}$")
_FORWARD = re.compile(
    r"(?:Error detected in (?P<op>[\w:]+)\. )?Traceback of forward call that caused the error"
)
_FORWARD_ENDS = re.compile(r"\((?:Triggered internally|function _?print_stack)|Previous calcul")
_CHAINS = re.compile(r"The above exception was the direct cause|During handling of the above")
_NAME = r"(?:[\w.]*(?:Error|Exception)|KeyboardInterrupt)"
_EXCEPTION = re.compile(rf"(?:E +|\| )?(?P<name>{_NAME})(?:: *(?P<message>.*)|$)")
_QUOTED_EXCEPTION = re.compile(rf"\b(?P<name>{_NAME}): +(?P<message>.*)")
_WARNING = re.compile(r"(?P<path>\S.*?):(?P<line>\d{1,9}): \w*Warning: (?P<message>.*)")
_CODE = re.compile(r"#|raise\b|with\b|if\b|assert\b")
_FAILED_FUNCTION = re.compile(r"Function '([\w:]+)' returned nan")
_MOST_MESSAGE_LINES = 8


def crashes_in(text: str) -> list[Crash]:
    """In the order in which they ended."""
    crashes: list[Crash] = []
    readers: dict[str, _Reader] = defaultdict(lambda: _Reader(crashes))
    for process, line in lines_of(text):
        readers[process].read(line)
    if not crashes and recognise(text[-2_000:]):
        crashes.append(Crash("", " ".join(text[-2_000:].split())))  # A wrapped message, alone.
    return [_with_warning_of(crash, readers.get("")) for crash in crashes]


def _with_warning_of(crash: Crash, untagged: _Reader | None) -> Crash:
    """torch tags the traceback with the rank, but not anomaly mode's warning before it."""
    if crash.forward or untagged is None or not untagged.forward:
        return crash
    if "with torch.autograd.set_detect_anomaly" in crash.message:
        return crash
    return replace(crash, forward=untagged.forward, failed_in=crash.failed_in or untagged.failed_in)


class _Reader:
    """Follows the lines of one process, and adds to `crashes`."""

    def __init__(self, crashes: list[Crash]) -> None:
        self._crashes = crashes
        self._frames = FrameReader()
        self.forward: tuple[Frame, ...] = ()
        self.failed_in = ""
        self._in_forward = False
        self._is_chained = False
        # The index of its latest crash, and that one's message with the lines that follow it.
        self._latest: int | None = None
        self._tail: list[str] = []
        # Whether the innermost place of that crash is still to come.
        self._unfinished = False

    def read(self, line: str) -> None:
        text = self._frames.bare(line)
        if match := _FORWARD.search(line):
            self._begin()
            self._in_forward, self.failed_in = True, match["op"] or ""
        elif _START.search(line) or (self._in_forward and _FORWARD_ENDS.search(line)):
            self._begin()
        elif _CHAINS.search(line):
            self._is_chained = True
        elif (match := _WARNING.match(text)) and recognise(match["message"]) is GRAD_IS_NONE:
            frame = Frame(match["path"], int(match["line"]))
            self._crashes.append(Crash("UserWarning", match["message"], (frame,)))
        elif match := _EXCEPTION.match(text):
            self._raised(match["name"], match["message"] or "")
        elif self._frames.take(line):
            self._tail = []
            self._finish_frames()
        elif self._continues_message(text):
            return
        elif not _CODE.match(text) and (match := _QUOTED_EXCEPTION.search(text)):
            if recognise(match["message"]):
                self._raised(match["name"], match["message"])
        elif not _CODE.match(text) and recognise(text):
            self._raised("", text)
        else:
            self._frames.take_source(line)

    def _begin(self) -> None:
        if self._in_forward:
            self.forward = tuple(self._frames.frames)
        self._frames = FrameReader()
        self._in_forward = self._unfinished = False

    def _raised(self, exception: str, message: str) -> None:
        if self._in_forward:
            self._begin()
        function = _FAILED_FUNCTION.search(message)
        failed_in = function[1] if function else self.failed_in
        crash = Crash(exception, message, tuple(self._frames.frames), self.forward, failed_in)
        is_chained, self._is_chained = self._is_chained, False
        if is_chained and self._latest is not None and self._crashes[self._latest].error:
            cause = self._crashes[self._latest]
            self._crashes[self._latest] = crash.caused_by(cause)
            if crash.error is cause.error:  # It only quotes its cause.
                self._begin()
                return
        self.forward, self.failed_in = (), ""
        self._latest, self._tail = len(self._crashes), [message]
        self._crashes.append(crash)
        self._unfinished = self._frames.awaits_place
        if not self._unfinished:
            self._begin()

    def _finish_frames(self) -> None:
        if self._unfinished and self._latest is not None and not self._frames.awaits_place:
            frames = tuple(self._frames.frames)
            self._crashes[self._latest] = replace(self._crashes[self._latest], frames=frames)
            self._begin()

    def _continues_message(self, text: str) -> bool:
        """A terminal may have wrapped it. Lines count only once they tell more of the error."""
        if self._latest is None or not self._tail or len(self._tail) > _MOST_MESSAGE_LINES:
            return False
        crash = self._crashes[self._latest]
        self._tail.append(text)
        longer = replace(crash, message=" ".join(self._tail).strip())
        is_named = longer.error and not crash.error and not (crash.message and recognise(text))
        if not (is_named or (longer.saved and not crash.saved)):
            return False
        self._crashes[self._latest] = longer
        return True
