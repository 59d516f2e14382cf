import json
from pathlib import Path

import pytest

from autolint.diagnostics.noqa import Suppressions
from autolint.source.reading import source_from_text


def read(text, name="a.py"):
    source = source_from_text(text, Path(name))
    return source, Suppressions(source)


@pytest.mark.parametrize(
    ("line", "silenced"),
    [
        ("x  # noqa", True),
        ("x  # NoQA because", True),
        ("x  # noqa: AG101", True),
        ("x  #noqa:AG101", True),
        ("x  # noqa :  E501,AG101 reason", True),
        ("x  # noqa: E501 AG1", True),
        ("x  # noqa: AG", True),
        ("x  # type: ignore # noqa: E1 # noqa: AG101", True),
        ("x  # noqa AG102", True),
        ("x  # autolint: noqa", True),
        ('f"{x:#x} {y["a"]}"  # noqa', True),
        ("x  # noqa: AG102", False),
        ("x  # noqa: AG102 not AG101", False),
        ("x  # noqa: ag101", False),
        ("x  # noqa: E501 A long line", False),
        ("x  # noqa:", False),
        ("x  # noqable", False),
        ("x  # flake8: noqa", False),
        ('"# noqa"', False),
        ('"\\" # noqa"', False),
        ('f"{x["# noqa"]}"', False),
        ('f"{x:{y}# noqa}"', False),
    ],
)
def test_line_comments(line, silenced):
    source, suppressions = read(line + "\n")
    assert suppressions.covers(source.span(0, 1), "AG101") is silenced
    assert not suppressions.whole_file("AG101")


def test_any_line_of_the_span_counts_and_no_other():
    source, suppressions = read("f(\n  a,\n)  # noqa\ng()\n")
    assert suppressions.covers(source.span(0, source.text.index(")") + 1), "AG101")
    assert not suppressions.covers(source.span(len(source.text) - 4, len(source.text) - 1), "AG101")


def test_a_whole_file_can_opt_out():
    assert read("x = (\n# autolint: noqa\n")[1].whole_file("AG001")
    _, some = read("# autolint: noqa: AG1, AG401\n")
    assert [some.whole_file(code) for code in ("AG104", "AG401", "AG402")] == [True, True, False]
    assert not read('"""\n# autolint: noqa\n"""\n')[1].whole_file("AG101")


def test_each_cell_has_its_own_comments():
    cells = [{"cell_type": "code", "source": text} for text in ("a = '''", "%time b  # noqa", "c")]
    source, suppressions = read(json.dumps({"cells": cells}), "n.ipynb")
    covered = [suppressions.covers(source.span(at, at + 1), "AG101") for at, _ in source.units]
    assert covered == [False, True, False]
