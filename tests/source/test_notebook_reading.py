import json
from pathlib import Path

import pytest

from autolint.source.reading import source_from_bytes
from autolint.source.spans import Edit
from autolint.source.text import Unreadable
from autolint.syntax.parsing import parse

PATH = Path("n.ipynb")
UNKNOWN = "get_ipython().getoutput()"


def code(text):
    return {"cell_type": "code", "source": text.splitlines(keepends=True), "outputs": []}


def document(*cells, **metadata):
    cells = [code(cell) if isinstance(cell, str) else cell for cell in cells]
    return {"nbformat": 4, "metadata": metadata, "cells": cells}


def read(notebook, **layout):
    return source_from_bytes(json.dumps(notebook, **layout).encode(), PATH)


def find(source, text):
    start = source.text.index(text)
    return source.span(start, start + len(text))


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("%time loss.backward()", "loss.backward()"),
        ("%timeit -n 10 -r3 -q f(x)", "f(x)"),
        ("y = %time f(x,\n  z)", "y = f(x,\n  z)"),
        ("y = %timeit -o f(x)", f"y = {UNKNOWN}"),
        ("%%time\nf()", "pass\nf()"),
        ("%%capture out\nf()", "pass\nf()"),
        ("if a:\n    !echo it's (\nf()", "if a:\n    pass\nf()"),
        ("!wget a \\\n  b\nf()", "pass\n \nf()"),
        ("a, b = !ls", f"a, b = {UNKNOWN}"),
        ("torch.nn?\n??f", "pass\npass"),
        ("pip install torch\ncd ../x", "pass\npass"),
        ("  x = 1\n  if x:\n    %time f()", "x = 1\nif x:\n  f()"),
    ],
)
def test_magics_become_python(cell, python):
    assert read(document(cell)).text == python + "\n"


@pytest.mark.parametrize(
    "cell",
    [
        "x = (a\n  % b\n  != c)",
        "x = a \\\n  % b",
        's = """\n%time\n!ls\n"""',
        "run = 1\nenv.step()\ncat if a else b\nrun -= 1",
        "x = 1  # why?",
        "await f()",
    ],
)
def test_python_that_looks_like_magic_is_kept(cell):
    source = read(document(cell))
    assert source.text == cell + "\n"
    assert parse(source).problems == ()


def test_places_count_all_cells_and_the_written_columns():
    markdown = {"cell_type": "markdown", "source": "# loss"}
    source = read(document(markdown, "%%bash\nloss", "a = 1\n%time loss.backward()"))
    span = find(source, "loss.backward()")
    assert (span.cell, span.line, span.column, span.end_column) == (3, 2, 7, 22)
    assert span.lines == ("%time loss.backward()",)


def test_a_bad_cell_costs_only_itself():
    broken = [{"cell_type": "code", "source": 3}, "s = '\ud800'", None]
    module = parse(read(document("a = 1", "b = 2\nc = '''(", *broken, "d = 4")))
    assert [module.text(statement) for statement in module.body] == ["a = 1", "d = 4"]
    assert [(p.span.cell, p.span.line) for p in module.problems] == [(2, 2), (3, 1), (4, 1), (5, 1)]


def test_only_a_cells_last_expression_is_displayed():
    module = parse(read(document("a\nb", "c;", "d\npass")))
    assert [statement.displayed for statement in module.body] == [False, True, False, False]


def test_nbformat_3_is_read_and_edited():
    def old(text):
        cell = {"cell_type": "code", "language": "python", "input": [text]}
        return {"nbformat": 3, "worksheets": [{"cells": [{"cell_type": "heading"}, cell]}]}

    source = read(old("x = y"))
    assert json.loads(source.edited([Edit(find(source, "y"), "z")]).to_bytes()) == old("x = z")


@pytest.mark.parametrize(
    "metadata",
    [
        {"kernelspec": {"language": "julia"}},
        {"language_info": {"name": "R"}},
        {"colab": {}, "kernelspec": {"name": "ir"}},
    ],
)
def test_other_languages_are_skipped(metadata):
    assert parse(read(document("x <- $1", **metadata))).source.text == ""


@pytest.mark.parametrize("layout", [{}, {"indent": 1, "ensure_ascii": False}, {"indent": "\t"}])
@pytest.mark.parametrize("as_string", [False, True])
def test_a_fix_changes_only_its_own_strings(layout, as_string):
    def notebook(text):
        cell = {"outputs": [{"text": ["total += loss"] * 1000}], "cell_type": "code"}
        cell["source"] = text if as_string else text.splitlines(keepends=True)
        return document("x = 1", cell, colab={"name": "é"})

    source = read(notebook('s = "é😀\\n"\ntotal += loss\n'), **layout)
    edited = source.edited([Edit(find(source, "loss"), 'loss.item()\nf("a")')])
    expected = notebook('s = "é😀\\n"\ntotal += loss.item()\nf("a")\n')
    assert edited.to_bytes() == json.dumps(expected, **layout).encode()


def test_unusual_escapes_and_line_ends_survive_a_fix():
    raw = (
        b'\xef\xbb\xbf{"cells": [{"cell_type": "code", "source": [\r\n "a \\u003c b \\/ c"\r\n]}]}'
    )
    source = source_from_bytes(raw, PATH)
    edited = source.edited([Edit(find(source, "c"), "d\ne")])
    assert edited.to_bytes() == raw.replace(b' c"', b' d\\n",\r\n "e"')


def test_a_fix_may_edit_timed_code_but_not_a_shell_line():
    source = read(document("%time total += loss\nfiles = !ls"))
    edited = source.edited([Edit(find(source, "loss"), "loss.item()")])
    assert b"%time total += loss.item()" in edited.to_bytes()
    with pytest.raises(ValueError, match="magic"):
        source.edited([Edit(find(source, UNKNOWN), "other")])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"cells": [', "not valid JSON"),
        (b'{\n<<<<<<< HEAD\n"cells": []', "merge conflict"),
        (b"[1]", "not a notebook"),
        (b"[" * 100_000, "JSON"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
    ids=["cut short", "conflict", "other JSON", "deep", "pointer"],
)
def test_broken_notebooks_name_the_cause(data, cause):
    with pytest.raises(Unreadable, match=cause):
        source_from_bytes(data, PATH)


@pytest.mark.parametrize("version", [2, 3])
def test_old_cells_whose_lines_have_no_ends_are_read_and_edited(version):
    def old(*lines):
        cell = {"cell_type": "code", "language": "python", "input": list(lines)}
        return {"nbformat": version, "worksheets": [{"cells": [cell]}]}

    source = read(old("for a in b:", "    x = y", "", "print('\\\\n')", ""))
    assert parse(source).problems == () and find(source, "print").line == 4
    edited = source.edited([Edit(find(source, "y"), "z\n    f()")])
    expected = old("for a in b:", "    x = z", "    f()", "", "print('\\\\n')", "")
    assert json.loads(edited.to_bytes()) == expected


@pytest.mark.parametrize(
    ("kernel", "is_python"),
    [
        *((name, False) for name in "julia-1.9 bash xcpp17 scala212 .net-csharp ir43".split()),
        *((name, True) for name in "python3 conda-env-torch-py go-explore rl myenv".split()),
    ],
)
def test_a_kernels_name_tells_the_language_if_nothing_else_does(kernel, is_python):
    assert bool(read(document("x = 1", kernelspec={"name": kernel})).text) is is_python
    assert read(document("x = 1", kernelspec={"name": kernel, "language": "python"})).text
