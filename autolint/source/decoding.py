"""Bytes to text as Python does it, and back again without changing any other byte."""

from __future__ import annotations

import codecs
import re
import tokenize
from pathlib import Path
from typing import NamedTuple

from autolint.source.spans import Span
from autolint.source.text import Lines, Unreadable

_LONGEST_HEAD = 4096
_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
}
_UNMARKED_UTF16 = re.compile(rb"(?:[^\0]\0){4}|(?:\0[^\0]){4}")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class Decoded(NamedTuple):
    """A file's bytes, and its text with the original line ends and without a BOM."""

    data: bytes
    text: str
    encoding: str

    def with_text(self, text: str) -> Decoded:
        """Raises ValueError if the encoding cannot hold the text, or would alter the rest."""
        if self.text.encode(self.encoding) != self.data:
            raise ValueError(f"saving as {self.encoding} would change bytes outside the edit")
        return Decoded(text.encode(self.encoding), text, self.encoding)


def decode(data: bytes, path: Path, *, honour_cookie: bool) -> Decoded:
    _reject_what_is_not_text(data, path)
    try:
        encoding = _encoding(data, honour_cookie)
        return Decoded(data, data.decode(encoding), encoding)
    except UnicodeDecodeError as error:
        byte = error.object[error.start : error.start + 1].hex()
        reason = f"byte 0x{byte} is not valid {encoding}; save the file as UTF-8"
        raise Unreadable(_place_after(error.object[: error.start], path), reason) from None
    except (SyntaxError, LookupError, ValueError) as error:
        reason = f"the file's encoding declaration cannot be used: {str(error).partition(';')[0]}"
        if data.startswith(codecs.BOM_UTF8):
            reason = "the file has a UTF-8 byte order mark but declares another encoding"
        raise Unreadable.whole_file(path, reason) from None


def from_text(text: str, path: Path, *, honour_cookie: bool) -> Decoded:
    """For text that an editor has already decoded: a cookie only says how to save it."""
    try:
        data = text.encode("utf-8")
    except UnicodeEncodeError as error:
        place = _place_after(text[: error.start].encode("utf-8"), path)
        raise Unreadable(place, "the text is not valid Unicode") from None
    _reject_what_is_not_text(data, path)
    if text.startswith("\ufeff"):
        return Decoded(data, text[1:], "utf-8-sig")
    try:
        encoding = _encoding(data, honour_cookie)
        return Decoded(text.encode(encoding), text, encoding)
    except (SyntaxError, LookupError, ValueError):
        return Decoded(data, text, "utf-8")


def _encoding(data: bytes, honour_cookie: bool) -> str:
    """`tokenize` gets only ASCII, or it would fail on a bad byte without saying where."""
    mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    head = data[:_LONGEST_HEAD].decode("ascii", "ignore").encode() if honour_cookie else b""
    lines = iter((mark + head).splitlines(keepends=True))
    return tokenize.detect_encoding(lambda: next(lines, b""))[0]


def _reject_what_is_not_text(data: bytes, path: Path) -> None:
    wide = next((name for mark, name in _WIDE_MARKS.items() if data.startswith(mark)), None)
    if wide or _UNMARKED_UTF16.match(data):
        raise Unreadable.whole_file(path, f"the file is {wide or 'UTF-16'}; save it as UTF-8")
    if data.startswith(_LFS_POINTER):
        raise Unreadable.whole_file(path, "the file is a Git LFS pointer; run `git lfs pull`")
    if (nul := data.find(b"\0")) >= 0:
        reason = "the file has a NUL byte, so it is binary or damaged"
        raise Unreadable(_place_after(data[:nul], path), reason)


def _place_after(data: bytes, path: Path) -> Span:
    text = data.decode("utf-8-sig", errors="replace")
    line, column = Lines(text).position(len(text))
    return Span(str(path), line, column, line, column)
