"""Composed splices do what the separate ones do."""

from hypothesis import given, settings
from hypothesis import strategies as st

from autolint.fixes.splicing import composed, origin
from autolint.source.text import apply_splices

TEXT = "abcdefghijkl"


def draw_splices(data, text):
    ends = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=8)))
    pairs = zip(ends[::2], ends[1::2], strict=False)
    return [(start, end, data.draw(st.text("XY", max_size=3))) for start, end in pairs]


@settings(derandomize=True, database=None, deadline=None)
@given(st.data())
def test_two_rounds_become_one(data):
    first = draw_splices(data, TEXT)
    middle = apply_splices(TEXT, first)
    second = draw_splices(data, middle)
    assert apply_splices(TEXT, composed(TEXT, first, second)) == apply_splices(middle, second)
    for offset, character in enumerate(middle):
        was, is_new = origin(first, offset)
        assert is_new == (character in "XY")
        assert is_new or TEXT[was] == character
