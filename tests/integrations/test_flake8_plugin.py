import re
import sys

import pytest
from integration_support import (
    CRASHES_LIBCST,
    MODEL,
    NO_ZERO_GRAD,
    NUMPY_BUG,
    NUMPY_FIXED,
    ROOT,
    run,
    write_two_files,
)

from autolint.editors.flake8_plugin import Plugin


@pytest.fixture
def flake8(from_wheel, libraries, tmp_path):
    def lines(*arguments, stdin=None):
        command = (from_wheel / "python", "-m", "flake8", "--isolated", *arguments)
        result = run(*command, cwd=tmp_path, env=libraries("flake8"), stdin=stdin, status=1)
        assert result.stderr == ""
        return result.stdout.splitlines()

    return lines


def messages(text, path):
    return [message for _, _, message, _ in Plugin(None, text.splitlines(True), str(path)).run()]


def test_flake8_prints_what_autolint_prints(flake8, from_wheel, libraries, tmp_path):
    (tmp_path / "a.py").write_text(MODEL + 'y = "é😀", model(x).numpy()\n', "utf-8")
    (tmp_path / "b.py").write_text(NO_ZERO_GRAD)
    (tmp_path / "c.py").write_text(NUMPY_BUG.rstrip() + "  # noqa: AG301\n")
    (tmp_path / "d.py").write_text(NUMPY_FIXED)
    names = ("a.py", "b.py", "c.py", "d.py")

    lines = flake8("--jobs=2", *names)
    assert [re.sub(r":\S+ (\w+) .*", r" \1", line) for line in lines] == [
        "a.py AG301",
        "b.py AG401",
    ]
    command = (from_wheel / "autolint", "--output-format=flake8", *names)
    assert lines == run(*command, cwd=tmp_path, env=libraries(), status=1).stdout.splitlines()


def test_an_import_that_would_crash_the_parser_is_only_unknown(flake8, tmp_path):
    (tmp_path / "generated.py").write_text(CRASHES_LIBCST)
    (tmp_path / "a.py").write_text(f"from generated import x\nx()\n{NUMPY_BUG}")
    [line] = flake8("--select=AG", "a.py")
    assert " AG301 " in line


def test_unsaved_text_finds_its_imports(flake8, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/net.py").write_text(MODEL)
    text = "from net import model, x\n\ny = model(x).numpy()\n"
    [line] = flake8("--stdin-display-name=project/new.py", "-", stdin=text)
    assert re.match(r"project/new\.py:3:\d+: AG301 ", line)


def test_disable_noqa_shows_what_a_comment_silences(flake8, tmp_path):
    for name in ("a.py", "b.py"):
        (tmp_path / name).write_text(NUMPY_BUG.rstrip() + "  # noqa: AG301\n")
    lines = flake8("--disable-noqa", "--select=AG", "--jobs=2", "a.py", "b.py")
    assert [line.split()[1] for line in lines] == ["AG301", "AG301"]


def test_a_module_is_checked_through_the_loop_that_uses_it(flake8, tmp_path):
    write_two_files(tmp_path)
    [line] = flake8("--select=AG", "model.py")
    assert re.match(r"model\.py:11:\d+: AG101 ", line)


def test_the_projects_settings_apply(tmp_path):
    assert messages(NUMPY_BUG, tmp_path / "a.py")[0].startswith("AG301 ")
    (tmp_path / "pyproject.toml").write_text('[tool.autolint]\nignore = ["AG301"]\n')
    assert messages(NUMPY_BUG, tmp_path / "a.py") == []
    forced = '[tool.autolint]\nexclude = ["old"]\nforce-exclude = true\n'
    (tmp_path / "pyproject.toml").write_text(forced)
    assert messages(NUMPY_BUG, tmp_path / "old/a.py") == []
    (tmp_path / "pyproject.toml").write_text('[tool.autolint]\nignroe = ["AG301"]\n')
    [message] = messages(NUMPY_BUG, tmp_path / "a.py")
    assert message.startswith("AG001 not checked: ") and "`ignore`" in message


@pytest.mark.parametrize(
    "target", ["autolint.runner.engine.Inspection", "autolint.runner.session.Programs"]
)
def test_an_internal_error_is_one_line_and_not_a_crash(target, monkeypatch, tmp_path):
    def broken(*arguments):
        raise KeyError("first\nsecond")

    monkeypatch.setattr(target, broken)
    [message] = messages(NUMPY_BUG, tmp_path / "a.py")
    assert message.startswith("AG001 not checked: internal error") and "\n" not in message


def test_a_file_with_no_sign_of_torch_loads_no_analysis(tmp_path):
    program = """
import sys
from autolint.editors.flake8_plugin import Plugin
print(list(Plugin(None, ["import numpy\\n"], "a.py").run()))
print({"libcst", "rich", "autolint.runner.engine"} & set(sys.modules))
"""
    assert (
        run(sys.executable, "-c", program, cwd=tmp_path, env={"PYTHONPATH": str(ROOT)}).stdout
        == "[]\nset()\n"
    )
