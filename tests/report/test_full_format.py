import io
import re
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report_samples import (
    TRAIN,
    Screen,
    after,
    bare,
    between,
    carried_state,
    rendered,
    run_of,
    span_of,
)
from rich.cells import cell_len

from autolint.diagnostics.findings import Fix, Note
from autolint.report import write_report
from autolint.report.changes import hunks
from autolint.source.spans import Edit, Span


def body(finding, **options):
    return rendered(finding, "full", **options).splitlines()[1:-1]


def test_reads_like_a_compiler():
    finding = replace(carried_state(), assumption="`critic` is an ordinary module")
    assert (
        rendered(finding, "full")
        == """\
train.py:9:5: AG101 `baseline` carries its graph into the next backward() [error]
   9 │ baseline = 0.9 * baseline + 0.1 * reward
     │ ^^^^^^^^ pass 1: joins the graph of `reward`
  10 │ loss.backward()
     │ --------------- pass 2 needs it again
  torch would raise: Trying to backward through the graph a second time
  assuming: `critic` is an ordinary module
  fix (unsafe): drop its history
   9 - baseline = 0.9 * baseline + 0.1 * reward
     + baseline = 0.9 * baseline + 0.1 * reward.detach()

"""
    )


def test_colour_changes_nothing_but_the_style():
    coloured = rendered(carried_state(), "full", color=True)
    assert "\x1b[" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == rendered(carried_state(), "full")


def test_the_environment_does_not_overrule_the_caller(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "30")
    lines = rendered(carried_state(), "full").splitlines()
    assert lines[0].startswith("train.py:9:5: AG101") and lines[0].endswith("[error]")


def test_the_story_keeps_its_order_across_files_and_cells():
    cause = span_of("y += 1", "y += 1")
    notes = (
        Note(span_of("    y = x.exp()", "x.exp()", path="net.py"), "saved"),
        Note(cause, "changed"),
        Note(span_of("y += 1", "1"), "by this"),
        Note(span_of("y.backward()", "y", path="n.ipynb", cell=3), "needed"),
    )
    assert body(bare(cause, label="", notes=notes)) == [
        "  --> net.py:1:9",
        "  1 │ y = x.exp()",
        "    │     ------- saved",
        "  --> train.py:1:1",
        "  1 │ y += 1",
        "    │ ^^^^^^ changed",
        "    │      - by this",
        "  --> n.ipynb:cell 3:1:1",
        "  1 │ y.backward()",
        "    │ - needed",
    ]


def test_marks_line_up_after_tabs_and_wide_characters():
    assert body(bare(span_of('\tf("漢字e\u0301",\t値.numpy())', "値.numpy()"))) == [
        '  1 │ f("漢字e\u0301",    値.numpy())',
        "    │ " + " " * 14 + "^" * 10 + " here",
    ]


def test_a_long_span_shows_its_ends():
    text = "y = f(\n" + "    a,\n" * 30 + ")\n"
    assert body(bare(between(text, 4, len(text)))) == [
        "   1 │ y = f(",
        "     │     ^^",
        "   2 │     a,",
        "     │     ^^",
        "     ┆",
        "  32 │ )",
        "     │ ^ here",
    ]


def test_a_span_without_source_still_has_its_label():
    assert body(bare(Span("a.py", 1, 1, 1, 1))) == ["    │ here"]


def test_a_generated_line_is_cropped_around_the_mark():
    code, marks = body(bare(span_of("a, " * 5000 + "BUG" + ", b" * 5000, "BUG")))
    assert len(code) < 200
    assert code.index("BUG") == marks.index("^^^")


@pytest.mark.parametrize("width", [24, 31, 40, 60])
def test_a_narrow_terminal_is_never_overrun(width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    wide = bare(span_of("漢" * 40 + "BUG" + "字" * 40, "BUG"), label="語" * 50)
    text = rendered(run_of(carried_state(), wide), "full", stream=Screen())
    lines = text.splitlines()
    assert max(map(cell_len, lines)) <= width
    code, marks = next(pair for pair in pairwise(lines) if "BUG" in pair[0])
    assert cell_len(code.partition("BUG")[0]) == marks.index("^^^")
    assert "+ baseline = 0.9 * baseline + 0.1 * reward.detach()" in text.replace("\n     ┆ ", "")


def test_an_ascii_stream_gets_ascii():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    write_report(run_of(bare(span_of("x = 'é'", "x"))), "full", stream, color=False)
    stream.flush()
    assert b"1 | x = '\\xe9'" in stream.buffer.getvalue()


def test_an_error_that_lacks_its_opening_words_says_so():
    finding = bare(span_of("w", "w"), torch_error="is a view and is being modified inplace")
    assert body(finding)[-1] == "  torch would raise: ... is a view and is being modified inplace"


def test_an_insertion_shows_its_neighbour():
    edit = Edit(after(TRAIN, "reward\n"), "    opt.zero_grad()\n")
    assert body(replace(carried_state(), fix=Fix("clear", "safe", (edit,))))[-3:] == [
        "  fix (safe): clear",
        "     + opt.zero_grad()",
        "  10 │ loss.backward()",
    ]


def test_a_manual_fix_is_words_and_a_sketch():
    fix = Fix("keep it in torch", sketch="with torch.no_grad():\n    w -= step\n")
    assert body(bare(span_of("w", "w"), fix=fix))[-4:] == [
        "  fix: keep it in torch",
        "  for example:",
        "    + with torch.no_grad():",
        "    +     w -= step",
    ]


@pytest.mark.parametrize(("target", "gap"), [("d", ["    ┆"]), ("b", [])])
def test_a_gap_stands_between_edits_that_are_lines_apart(target, gap):
    text = "a\nb\nc\nd\ne\n"
    edits = (Edit(span_of(text, "a"), "x"), Edit(span_of(text, target), "y"))
    rows = body(bare(span_of(text, "a"), fix=Fix("change", "safe", edits)))
    assert rows[3:-2] == ["  1 - a", "    + x", *gap]


def test_a_long_diff_says_what_it_leaves_out():
    fix = Fix("grow", "safe", (Edit(span_of("w", "w"), "a\n" * 99 + "a"),))
    assert body(bare(span_of("w", "w"), fix=fix))[-1] == "  and 77 more; --diff prints every line"


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.data(), st.text("ab \n", max_size=20))
def test_the_diff_removes_and_adds_what_the_edits_do(data, text):
    ends = sorted(data.draw(st.lists(st.integers(0, len(text)), min_size=2, max_size=6)))
    ranges = list(dict.fromkeys(zip(ends[::2], ends[1::2], strict=False)))
    edits = [Edit(between(text, *pair), data.draw(st.text("xa\n", max_size=4))) for pair in ranges]
    edited = text
    for (start, end), edit in reversed(list(zip(ranges, edits, strict=True))):
        edited = edited[:start] + edit.text + edited[end:]

    rows = [row for hunk in hunks(edits) for row in hunk.rows]
    old = dict(enumerate(text.split("\n"), 1))
    assert all(old[row.number] == row.text for row in rows if row.sign != "+")
    removed = {row.number for row in rows if row.sign == "-"}
    kept = [line for number, line in old.items() if number not in removed]
    added = [row.text for row in rows if row.sign == "+"]
    assert sorted(kept + added) == sorted(edited.split("\n"))
