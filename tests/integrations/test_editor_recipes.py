"""The recipes in the manual, taken from the page and tried in the editors that are installed."""

import json
import os
import re
import shutil
import sys

import pytest
from integration_support import NUMPY_BUG, NUMPY_FIXED, ROOT, needs, recipe, run, write_two_files


@pytest.fixture
def in_project(tmp_path):
    """Runs a program beside a buggy train.py, with this checkout's autolint on the path."""
    (tmp_path / "train.py").write_text(NUMPY_BUG)
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    env = {"PATH": path, "HOME": str(tmp_path), "PYTHONPATH": str(ROOT)}
    return lambda *command, **options: run(*command, cwd=tmp_path, env=env, **options).stdout


@needs("vim")
def test_vim_fills_the_quickfix_list(in_project, tmp_path):
    (tmp_path / "vimrc").write_text(recipe("vim", "makeprg"))
    dump = "call writefile([json_encode(getqflist())], 'list.json')"
    steps = ("-c", "silent make", "-c", dump, "-c", "qall!")
    in_project("vim", "-Nu", "vimrc", "-i", "NONE", "-es", "train.py", *steps)
    [entry] = json.loads((tmp_path / "list.json").read_text())
    assert (entry["valid"], entry["lnum"], entry["col"], entry["text"][:5]) == (1, 5, 5, "AG301")


@pytest.fixture
def neovim(in_project, tmp_path):
    """Opens a file with the manual's configuration, and gives what the Lua steps write."""
    probe = ("--clean", "--headless", "+lua io.write(type(vim.lsp.enable))", "+quit")
    if not shutil.which("nvim") or in_project("nvim", *probe) != "function":
        pytest.skip("needs Neovim 0.11")
    (tmp_path / "init.lua").write_text(recipe("lua", "--server"))
    waiting = """
        local function wait_for(count, buffer)
          local function has() return #vim.diagnostic.get(buffer or 0) == count end
          assert(vim.wait(60000, has))
        end
    """

    def edit(file, steps):
        (tmp_path / "steps.lua").write_text(waiting + steps)
        return in_project(
            "nvim", "--headless", "-u", "init.lua", file, "+luafile steps.lua", "+qall!"
        )

    return edit


def test_neovim_shows_a_finding_and_applies_its_fix(neovim, tmp_path):
    steps = """
        wait_for(1)
        io.write(vim.diagnostic.get(0)[1].code)
        vim.diagnostic.jump({ count = 1 })
        vim.lsp.buf.code_action({ apply = true })
        wait_for(0)
        vim.cmd("write")
    """
    assert neovim("train.py", steps) == "AG301"
    assert (tmp_path / "train.py").read_text() == NUMPY_FIXED


def test_neovim_follows_a_bug_from_the_model_to_its_loop(neovim, tmp_path):
    write_two_files(tmp_path)
    (tmp_path / "pyproject.toml").touch()
    steps = """
        wait_for(1)
        local model, found = vim.api.nvim_get_current_buf(), vim.diagnostic.get(0)[1]
        vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
        vim.cmd("normal K")
        assert(vim.wait(60000, function() return vim.b.lsp_floating_preview end))
        local hover = vim.api.nvim_win_get_buf(vim.b.lsp_floating_preview)
        io.write(table.concat(vim.api.nvim_buf_get_lines(hover, 0, -1, false), "\\n"))

        vim.cmd("split train.py")
        wait_for(1)
        vim.api.nvim_buf_set_text(model, 10, 45, 10, 45, { ".detach()" })
        wait_for(0)
        wait_for(0, model)
        io.write("\\nboth are clean, unsaved")
    """
    shown = neovim("model.py", steps)
    assert "AG101" in shown and "train.py, line 8" in shown and "Why it matters" in shown
    assert shown.endswith("both are clean, unsaved")


@needs("emacs")
def test_emacs_jumps_to_a_finding(in_project, tmp_path):
    steps = """
        (let ((process (get-buffer-process (compile compile-command))))
          (while (process-live-p process) (accept-process-output process 0.1)))
        (next-error)
        (with-current-buffer "train.py" (princ (list (line-number-at-pos) (current-column))))
    """
    (tmp_path / "steps.el").write_text(recipe("elisp", "compile-command") + steps)
    assert in_project("emacs", "-Q", "--batch", "-l", "steps.el") == "(5 4)"


@needs("emacs")
def test_eglot_applies_a_fix(in_project, tmp_path):
    emacs = ("emacs", "--batch", "--eval", "(package-initialize)")
    if in_project(*emacs, "--eval", "(princ (fboundp 'eglot))") != "t":
        pytest.skip("Eglot is not installed")
    steps = """
        (require 'eglot)
        (setq eglot-sync-connect t eglot-confirm-server-initiated-edits nil)
        (find-file "train.py")
        (apply #'eglot (eglot--guess-contact))
        (eglot-code-actions (point-min) (point-max) "quickfix" t)
        (save-buffer)
    """
    (tmp_path / "steps.el").write_text(recipe("elisp", "eglot") + steps)
    in_project(*emacs, "-l", "steps.el")
    assert (tmp_path / "train.py").read_text() == NUMPY_FIXED


def test_the_vs_code_task_matches_its_own_output(in_project):
    [task] = json.loads(recipe("json", "problemMatcher"))["tasks"]
    pattern = task["problemMatcher"]["pattern"]
    [line] = in_project(*task["command"].split(), status=1).splitlines()
    match = re.match(pattern["regexp"], line)
    fields = [match[pattern[name]] for name in ("file", "line", "column", "code")]
    assert fields == ["train.py", "5", "5", "AG301"]


def test_ruff_keeps_our_noqa_only_with_the_setting(in_project, tmp_path):
    file = tmp_path / "train.py"
    file.write_text(NUMPY_BUG.rstrip() + "  # noqa: AG301\n")
    for settings, is_kept in ((recipe("toml", "external"), True), ("[tool.ruff]\n", False)):
        (tmp_path / "pyproject.toml").write_text(settings)
        in_project(sys.executable, "-m", "ruff", "check", "--select=RUF", "--fix", "--no-cache")
        assert ("# noqa: AG301" in file.read_text()) == is_kept
