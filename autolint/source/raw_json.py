"""Edits the strings of a JSON document in place, so that everything else stays as it was saved."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from autolint.source.text import Splice, apply_splices

_DECODER = json.JSONDecoder(strict=False)
_NOT_A_GAP = re.compile(r"[^\s,:]")
_CHARACTER = re.compile(r"\\ud[89ab]\w\w\\ud[c-f]\w\w|\\u....|\\.|.", re.DOTALL | re.IGNORECASE)
_LINE = re.compile(r"(?:[^\\]|\\[^n])*\\n|.+", re.DOTALL)
_LINE_END = "\\n"


def splice_text(
    raw: str, route: Sequence[str | int], splices: Sequence[Splice], *, omits_ends: bool = False
) -> Splice:
    """The change to `raw` that edits the text at `route`: a string, or a list of its lines."""
    offset = _locate(raw, route)
    is_list = raw[offset] == "["
    literals = list(_members(raw, offset)) if is_list else [(offset, _value_end(raw, offset))]
    # Work on characters as they were spelled, so that no escape outside an edit changes.
    items = [raw[start + 1 : end - 1] for start, end in literals]
    spelled = (_LINE_END * omits_ends).join(items)
    escaped_at = [0, *accumulate(map(len, _CHARACTER.findall(spelled)))]
    edited = apply_splices(
        spelled,
        [
            (escaped_at[start], escaped_at[end], json.dumps(text, ensure_ascii=False)[1:-1])
            for start, end, text in splices
        ],
    )
    if omits_ends:
        lines = [line.removesuffix(_LINE_END) for line in _LINE.findall(edited + _LINE_END)]
    elif not is_list or (len(items) == 1 and _LINE.findall(spelled)[1:]):
        lines = [edited]  # the writer keeps a whole cell in one string
    else:
        lines = _LINE.findall(edited) + [""] * (not items[-1])
    start, end = literals[0][0], literals[-1][1]
    gap = raw[literals[0][1] : literals[1][0]] if literals[1:] else "," + raw[offset + 1 : start]
    return start, end, gap.join(f'"{line}"' for line in lines)


def _locate(raw: str, route: Sequence[str | int]) -> int:
    """The offset of the value that these keys and indices lead to, in valid JSON."""
    offset = _skip_gap(raw, 0)
    for step in route:
        starts = [start for start, _ in _members(raw, offset)]
        if isinstance(step, int):
            offset = starts[step]
        else:
            keys = (_DECODER.raw_decode(raw, start)[0] for start in starts[::2])
            offset = dict(zip(keys, starts[1::2], strict=True))[step]
    return offset


def _members(raw: str, offset: int) -> Iterator[tuple[int, int]]:
    """The ranges of an array's items, or of an object's keys and values by turns."""
    while raw[offset := _skip_gap(raw, offset + 1)] not in "]}":
        end = _value_end(raw, offset)
        yield offset, end
        offset = end - 1


def _value_end(raw: str, offset: int) -> int:
    return _DECODER.raw_decode(raw, offset)[1]


def _skip_gap(raw: str, offset: int) -> int:
    return next(_NOT_A_GAP.finditer(raw, offset)).start()
