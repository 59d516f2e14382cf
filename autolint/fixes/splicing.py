"""Arithmetic on text changes: applying one set after another, and the way back to the original."""

from __future__ import annotations

from collections.abc import Sequence

from autolint.source.text import Splice, apply_splices


def in_order(splices: Sequence[Splice]) -> list[Splice]:
    """Sorted and without repeats. Insertions at one place keep their order."""
    return sorted(dict.fromkeys(splices), key=lambda splice: splice[:2])


def origin(splices: Sequence[Splice], offset: int) -> tuple[int, bool]:
    """Where an offset of the changed text was before, and whether it is in new text."""
    growth = 0
    for start, end, text in splices:
        if offset < start + growth:
            break
        if offset < start + growth + len(text):
            return start, True
        growth += len(text) - (end - start)
    return offset - growth, False


def composed(original: str, first: Sequence[Splice], second: Sequence[Splice]) -> list[Splice]:
    """Changes to `original` that do what `first` does, and then `second`. No two of them touch."""
    middle = apply_splices(original, first)
    # Ranges of the middle text, each with what `first` added to its length, or its splice.
    ranges: list[tuple[int, int, int, Splice | None]] = [(*each[:2], 0, each) for each in second]
    growth = 0
    for start, end, text in first:
        added = len(text) - (end - start)
        ranges.append((start + growth, start + growth + len(text), added, None))
        growth += added
    ranges.sort(key=lambda each: each[:2])
    result: list[Splice] = []
    growth = index = 0
    while index < len(ranges):
        low = high = ranges[index][0]
        start, inner = low - growth, []
        while index < len(ranges) and ranges[index][0] <= high:
            _, end, added, splice = ranges[index]
            high, growth, index = max(high, end), growth + added, index + 1
            if splice is not None:
                inner.append((splice[0] - low, splice[1] - low, splice[2]))
        result.append((start, high - growth, apply_splices(middle[low:high], inner)))
    return result
