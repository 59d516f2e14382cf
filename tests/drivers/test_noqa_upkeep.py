"""`--add-noqa`, `--ignore-noqa`, and the rule about comments that silence nothing."""

import ast
import os
from pathlib import Path

import pytest

from tests.drivers.programs import BOTH, CLEAN, MODEL, NUMPY, SHOW, SHOWN, notebook, write

UNUSED = ("--extend-select", "AG002")
CALL = "model(torch.ones(2)).numpy()"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"{CALL}  ", f"{CALL}  # noqa: AG301"),
        (f"{CALL}  # why", f"{CALL}  # why  # noqa: AG301"),
        (f"{CALL}  # noqa: E501 too long", f"{CALL}  # noqa: E501, AG301 too long"),
        (f"{CALL}  # ends in \\", f"{CALL}  # ends in \\  # noqa: AG301"),
        (f"f('# noqa: E1', {CALL})", f"f('# noqa: E1', {CALL})  # noqa: AG301"),
        (f"f(\n    {CALL},\n)", f"f(\n    {CALL},  # noqa: AG301\n)"),
        (f"y = {CALL} \\\n    + 1", f"y = {CALL} \\\n    + 1  # noqa: AG301"),
        (f"f({CALL}, '''a\nb''')", f"f({CALL}, '''a\nb''')  # noqa: AG301"),
        (f"s = '''\n'''; {CALL}", f"s = '''\n'''; {CALL}  # noqa: AG301"),
        (f"for y in {CALL}:\n    pass", f"for y in {CALL}:  # noqa: AG301\n    pass"),
        (f"a = {CALL}; b = {CALL}", f"a = {CALL}; b = {CALL}  # noqa: AG301"),
        (f"s = f'''{{{CALL} +\n1}}'''", f"s = f'''{{{CALL} +\n1}}'''  # noqa: AG301"),
    ],
)
def test_a_comment_goes_where_it_changes_no_code(lint, before, after):
    write({"a.py": f"{MODEL}{before}\n"})
    assert lint("--add-noqa").status == 0
    assert Path("a.py").read_text() == f"{MODEL}{after}\n"
    assert ast.dump(ast.parse(before)) == ast.dump(ast.parse(after))
    assert lint(*UNUSED).status == 0
    assert set(lint("--ignore-noqa").codes) == {"AG301"}


def test_every_kind_of_file_gains_only_comments(lint):
    files = {
        "crlf.py": BOTH.replace("\n", "\r\n").encode("utf-8-sig"),
        "book.ipynb": notebook(BOTH).encode(),
        "shown.py": SHOWN.encode(),
        "show.py": SHOW.encode(),
    }
    write(files)
    done = lint("--add-noqa")
    assert done.status == 0 and "Silenced 5 findings" in done.err
    assert Path("show.py").read_text() == SHOW
    assert lint(*UNUSED).status == lint(*UNUSED, "shown.py").status == 0
    for name, content in files.items():
        edited = Path(name).read_bytes()
        assert edited.replace(b"  # noqa: AG301", b"").replace(b"  # noqa: AG401", b"") == content


def test_what_no_comment_can_mend_is_left_and_reported(lint):
    write({"a.py": "import torch\ndef (\n", "b.py": NUMPY})
    os.chmod("b.py", 0o444)
    done = lint("--add-noqa")
    assert done.status == 2 and done.found == [("a.py", "AG001"), ("b.py", "AG301")]
    assert "b.py: not edited: it is read-only" in done.err


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x = 1  # noqa: AG301\n", "x = 1\n"),
        ("x = 1  # noqa: AG3, AG999", "x = 1"),
        ("x = 1  # noqa: E501, AG301, W291\n", "x = 1  # noqa: E501, W291\n"),
        ("x = 1  # noqa: AG301 - it is detached\n", "x = 1  # it is detached\n"),
        ("x = 1  # noqa: AG301 I checked\n", "x = 1  # I checked\n"),
        ("x = 1  # first  # noqa: AG301  # type: ignore\n", "x = 1  # first  # type: ignore\n"),
        ("# autolint: noqa: AG401\nx = 1\n", "x = 1\n"),
        (f"{CALL}  # noqa: AG401, AG301\n", f"{CALL}  # noqa: AG301\n"),
    ],
)
def test_an_unused_code_is_reported_and_taken_out(lint, before, after):
    write({"a.py": MODEL + before})
    assert lint().status == 0
    assert lint(*UNUSED).codes == lint("--select", "unused-noqa").codes == ["AG002"]
    assert lint(*UNUSED, "--fix").status == 0
    assert Path("a.py").read_text() == MODEL + after


@pytest.mark.parametrize(
    "comment", ["# noqa", "# noqa: E501", "# noqa: AG105", "# noqa: AG301, AG002", "# noqa: AGT1"]
)
def test_a_comment_that_may_be_of_use_is_left(lint, comment):
    write({"a.py": f"{CLEAN}x = 1  {comment}\n"})
    assert lint(*UNUSED).status == 0


@pytest.mark.parametrize("paths", [[], ["shown.py"]], ids=" ".join)
def test_a_modules_comment_is_unused_only_once_its_programs_are_known_to_be_clean(lint, paths):
    write({"shown.py": SHOWN.replace("()\n", "()  # noqa: AG301\n"), "show.py": SHOW})
    assert lint(*UNUSED, *paths).found == []
    write({"show.py": SHOW + "def (\n"})
    assert "AG002" not in lint(*UNUSED, *paths).codes
    write({"show.py": SHOW.replace("(2)))", "(2)).detach())")})
    assert lint(*UNUSED, *paths).found == [("shown.py", "AG002")]


def test_a_comment_is_not_unused_while_an_import_is_broken(lint):
    write({"shown.py": SHOWN + "def (\n", "show.py": SHOW.rstrip() + "  # noqa: AG301\n"})
    assert lint(*UNUSED, "show.py").found == []


def test_a_comment_is_not_unused_because_the_program_ignores_its_rule(lint):
    write({"shown.py": SHOWN.replace("()\n", "()  # noqa: AG301\n"), "show.py": SHOW})
    assert lint("--per-file-ignores", "show.py:AG3,AG002", *UNUSED).found == []
