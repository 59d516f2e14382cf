"""Edits the strings of a JSON document in place, so that everything else stays as it was saved."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from autolint.source.text import Splice, apply_splices

_DECODER = json.JSONDecoder(strict=False)
_GAP = re.compile(r"[\s,:]*")
_CHARACTER = re.compile(r"\\ud[89ab]\w\w\\ud[c-f]\w\w|\\u....|\\.|.", re.DOTALL | re.IGNORECASE)
_LINE = re.compile(r"(?:[^\\]|\\[^n])*\\n|.+", re.DOTALL)


def locate(raw: str, route: Sequence[str | int]) -> int:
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


def splice_text(raw: str, offset: int, splices: Sequence[Splice]) -> Splice:
    """The change to `raw` that edits the text at `offset`: a string, or a list of its lines."""
    is_list = raw[offset] == "["
    literals = list(_members(raw, offset)) if is_list else [(offset, _value_end(raw, offset))]
    if not literals:
        raise ValueError("an empty cell cannot be edited")
    # Work on characters as they were spelled, so that no escape outside an edit changes.
    spellings = [_CHARACTER.findall(raw, start + 1, end - 1) for start, end in literals]
    characters = [character for literal in spellings for character in literal]
    escaped_at = [0, *accumulate(map(len, characters))]
    escaped = apply_splices(
        "".join(characters),
        [
            (escaped_at[start], escaped_at[end], json.dumps(text, ensure_ascii=False)[1:-1])
            for start, end, text in splices
        ],
    )
    start, end = literals[0][0], literals[-1][1]
    if not is_list:
        return start, end, f'"{escaped}"'
    separator = (
        raw[literals[0][1] : literals[1][0]] if literals[1:] else "," + raw[offset + 1 : start]
    )
    old_lines = _LINE.findall("".join(characters))
    if old_lines != ["".join(literal) for literal in spellings if literal] and not literals[1:]:
        return start, end, f'"{escaped}"'  # the writer keeps a whole cell in one item
    items = [f'"{line}"' for line in _LINE.findall(escaped)]
    return start, end, separator.join(items + ['""'] * (not spellings[-1]))


def _members(raw: str, offset: int) -> Iterator[tuple[int, int]]:
    """The ranges of an array's items, or of an object's keys and values by turns."""
    offset = _skip_gap(raw, offset + 1)
    while raw[offset] not in "]}":
        end = _value_end(raw, offset)
        yield offset, end
        offset = _skip_gap(raw, end)


def _value_end(raw: str, offset: int) -> int:
    return _DECODER.raw_decode(raw, offset)[1]


def _skip_gap(raw: str, offset: int) -> int:
    gap = _GAP.match(raw, offset)
    return gap.end() if gap else offset
