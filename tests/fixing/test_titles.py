import pytest

from autolint.fixes.titles import joined


@pytest.mark.parametrize(
    ("titles", "title"),
    [
        (["detach it", "detach it"], "detach it"),
        (["cut `a` here", "cut `b` here"], "cut `a` and `b` here"),
        (["cut `a`", "cut `b`", "go on", "cut `c`"], "cut `a`, `b` and `c`, and go on"),
        (["one", "two", "three"], "one, and what that uncovers"),
    ],
)
def test_a_joined_title_says_each_thing_once(titles, title):
    assert joined(titles) == title
