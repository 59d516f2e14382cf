"""Finds the last errors in a log of any length. Only the text around each is kept and read."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import BinaryIO

from autolint.why.crash import Crash
from autolint.why.known_errors import GRAD_IS_NONE, known_errors
from autolint.why.tracebacks import crashes_in

# A traceback that is longer than this may lose its outer frames.
BLOCK_SIZE = 1 << 18
_OVERLAP = 1_000
_SIGNS = ("Error", "Exception", "Warning", "Interrupt")
_EXCEPTION = re.compile(r"\w(?:Error|Exception)[:\r\n]|KeyboardInterrupt")
# Colours and cursor moves, and the links and titles that some terminals take.
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")


@dataclass(frozen=True)
class LastErrors:
    """The last that is autograd's, the last about None, and the last of any kind."""

    autograd: Crash | None
    about_none: Crash | None
    any: Crash | None
    # torch's warning that a computed tensor's `.grad` is read.
    grad_warning: Crash | None


def read_stream(stream: BinaryIO) -> LastErrors:
    return _read(_decoded(stream))


def read_text(text: str) -> LastErrors:
    return _read([text])


def read_notebook(data: bytes) -> LastErrors:
    """The errors in a notebook's saved outputs. Raises ValueError if it is no notebook."""
    try:
        cells = sorted(json.loads(data)["cells"], key=lambda cell: cell.get("execution_count") or 0)
        outputs = [output for cell in cells for output in cell.get("outputs", ())]
        texts = ["\n".join(o.get("traceback", ())) + "".join(o.get("text", ())) for o in outputs]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError("it is not a notebook that can be read") from None
    return read_text("\n".join(texts))


def _decoded(stream: BinaryIO) -> Iterator[str]:
    block = stream.read(BLOCK_SIZE)
    # Windows PowerShell redirects to UTF-16.
    is_wide = block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decoder = codecs.getincrementaldecoder("utf-16" if is_wide else "utf-8-sig")("replace")
    while block:
        yield decoder.decode(block)
        block = stream.read(BLOCK_SIZE)


def _names_autograd(text: str) -> bool:
    return any(each.is_in(text) for each in known_errors() if each is not GRAD_IS_NONE)


_WANTED: tuple[tuple[Callable[[str], object], Callable[[Crash], bool]], ...] = (
    (_names_autograd, lambda crash: crash.error not in (None, GRAD_IS_NONE)),
    (lambda text: "NoneType" in text, lambda crash: crash.is_about_none),
    (_EXCEPTION.search, lambda crash: crash.error is not GRAD_IS_NONE),
    (GRAD_IS_NONE.is_in, lambda crash: crash.error is GRAD_IS_NONE),
)


def _read(blocks: Iterable[str]) -> LastErrors:
    windows = [""] * len(_WANTED)
    before = block = ""
    for after in chain(blocks, [None]):
        # A pasted message may lack its exception's name, so the end is always searched.
        text = before[-_OVERLAP:] + block
        if after is None or any(sign in text for sign in _SIGNS):
            text, window = _ESCAPES.sub("", text), ""
            for index, (is_sign, _) in enumerate(_WANTED):
                if is_sign(text):
                    windows[index] = window = window or before + block + (after or "")
        before, block = block, after or ""
    found = {window: crashes_in(_ESCAPES.sub("", window)) for window in set(windows)}
    return LastErrors(
        *(
            _last(filter(is_wanted, found[window]))
            for window, (_, is_wanted) in zip(windows, _WANTED, strict=True)
        )
    )


def _last(crashes: Iterable[Crash]) -> Crash | None:
    """A summary that repeats an error without its frames does not count as another."""
    last = None
    for crash in crashes:
        if crash.frames or last is None or not last.frames or crash.error is not last.error:
            last = crash
    return last
