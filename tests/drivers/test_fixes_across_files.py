"""Edits of an imported module, which only a program that imports it calls for."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import autolint
from autolint.analysis.routes import Routes
from autolint.project import workspace
from autolint.runner import engine
from tests.drivers.programs import notebook, write

FULL = "--output-format=full"
ALL = ("--fix", "--unsafe-fixes")

# By itself, this module has no finding.
TERMS = "def penalty(out):\n    return out.detach().square().sum()\n"
TERMS_FIXED = TERMS.replace(".detach()", "")
TRAIN = """\
import torch
from terms import penalty

net = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.rand(3, 4, 2):
    optimizer.zero_grad()
    loss = penalty(net(x))
    loss.backward()
    optimizer.step()
"""

MODEL = """\
import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = torch.nn.GRU(1, 1)

    def forward(self, x, h):
        out, h = self.rnn(x, h)
        y = torch.sigmoid(out)
        y *= 2
        return y, h
"""
SCRIPT = """\
import torch
from model import Net

net = Net()
opt = torch.optim.SGD(net.parameters(), lr=0.1)
h = None
for x in torch.randn(3, 7, 2, 1):
    y, h = net(x, h)
    loss = (y - x).pow(2).mean()
    loss.backward()
    opt.step()
print(y.numpy())
"""


def texts():
    return {path.name: path.read_text() for path in Path().glob("*.py")}


def runs(script):
    if importlib.util.find_spec("torch") is None:
        pytest.skip("torch is not installed")
    return subprocess.run([sys.executable, "-B", script], check=False).returncode == 0


def test_a_module_is_repaired_for_the_script_that_shows_its_bug(lint):
    write({"terms.py": TERMS, "train.py": TRAIN})
    (finding,) = autolint.check_paths(".")
    assert (finding.span.path, finding.fix.safety) == ("terms.py", "unsafe")
    assert {edit.span.path for edit in finding.fix.edits} == {"terms.py"}
    assert "1 fixed" in lint(*ALL).err
    assert texts() == {"terms.py": TERMS_FIXED, "train.py": TRAIN}


@pytest.mark.parametrize(
    "arguments",
    [
        ["train.py"],
        ["--exclude", "terms.py"],
        ["--per-file-ignores", "terms.py:AG302"],
        ["--per-file-ignores", "train.py:AG302"],
        ["--baseline", "base.json"],
    ],
    ids=" ".join,
)
def test_what_was_not_asked_for_is_not_edited(lint, arguments):
    write({"terms.py": TERMS, "train.py": TRAIN})
    lint("--write-baseline", "base.json")
    assert "would repair" not in lint(FULL, *arguments).out
    lint(*ALL, *arguments)
    assert texts() == {"terms.py": TERMS, "train.py": TRAIN}


def test_a_silenced_cause_is_not_edited(lint):
    files = {"terms.py": TERMS.replace(".sum()", ".sum()  # noqa: AG302"), "train.py": TRAIN}
    write(files)
    assert lint(*ALL).status == 0 and texts() == files


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_several_scripts_get_one_edit(lint, jobs):
    write({"terms.py": TERMS, "a.py": TRAIN, "z.py": TRAIN})
    assert "would repair 1 finding" in lint(FULL).out
    assert "1 fixed" in lint(*ALL, "--jobs", jobs).err
    assert texts() == {"terms.py": TERMS_FIXED, "a.py": TRAIN, "z.py": TRAIN}


REPORT = """\
import torch
from terms import penalty

print(penalty(torch.nn.Linear(2, 1)(torch.ones(2))).numpy())
"""


@pytest.mark.parametrize(
    "other", [{"report.py": REPORT}, {"report.ipynb": notebook(REPORT)}], ids=["script", "notebook"]
)
def test_an_edit_that_would_break_another_user_is_not_offered(lint, other):
    write({"terms.py": TERMS, "train.py": TRAIN, **other})
    done = lint(*ALL)
    assert done.found == [("terms.py", "AG302")] and "would repair" not in done.err
    assert texts()["terms.py"] == TERMS


def test_other_users_count_though_the_workspace_has_let_the_module_go(lint, monkeypatch):
    monkeypatch.setattr(workspace, "IMPORTED_BYTES", 0)
    monkeypatch.setattr(workspace, "CHECKED_BYTES", 0)
    write({"terms.py": TERMS, "train.py": TRAIN, "report.py": REPORT})
    assert lint(*ALL).found == [("terms.py", "AG302")]
    assert texts()["terms.py"] == TERMS


LOG = "import numpy as np\n\n\ndef log(value):\n    print(np.asarray(value))\n"
LOGGING = TRAIN.replace("terms import penalty", "logs import log").replace(
    "penalty(net(x))", "net(x).mean()\n    log(loss)"
)


@pytest.mark.parametrize("use", ["log(0.5)\n", "def report():\n    log(0.5)\n"])
def test_a_user_without_torch_counts_too(lint, use):
    write({"logs.py": LOG, "train.py": LOGGING})
    assert ".detach()" in lint("--diff", "--unsafe-fixes").out
    write({"plain.py": f"from logs import log\n{use}"})
    lint(*ALL)
    assert texts()["logs.py"] == LOG


def test_the_counts_the_patch_and_the_fix_agree(lint):
    write({"model.py": MODEL, "train.py": SCRIPT})
    assert "--fix would repair 2 findings, and 2 more with" in lint(FULL).out
    assert "Would repair 2 findings in 2 files, and 2 more with" in lint("--diff").err
    assert "4 in the baseline" in lint("--write-baseline", "base.json").err
    patch = lint("--diff", "--unsafe-fixes").raw
    assert "2 fixed" in lint("--fix").err and "y = y * 2" in texts()["model.py"]
    write({"model.py": MODEL, "train.py": SCRIPT})
    assert "no findings; 4 fixed" in lint(*ALL).err
    assert runs("train.py")
    if shutil.which("git"):
        subprocess.run(["git", "-c", "core.autocrlf=false", "apply", "-R"], input=patch, check=True)
        assert texts() == {"model.py": MODEL, "train.py": SCRIPT}


def test_a_bug_in_an_import_holds_up_no_unrelated_fix(lint):
    write({"model.py": MODEL, "train.py": SCRIPT})
    assert lint(*ALL, "train.py").codes == ["AG201"]
    assert texts()["model.py"] == MODEL
    lint("--fix", "model.py")
    assert runs("train.py")


def test_a_fix_that_waits_says_for_what(lint):
    loop = TRAIN[TRAIN.index("for x") :].replace("penalty(net(x))", "net(x).mean()")
    loop = loop.replace("rand(3,", "rand(100,")
    write({"terms.py": TERMS, "train.py": f"{TRAIN}total = 0\n{loop}    total += loss\n"})
    assert "the edit waits for the AG302 on line 2 of terms.py" in lint(FULL, "train.py").out
    assert "no findings; 2 fixed" in lint(*ALL).err


def test_the_cache_serves_the_edit_but_never_makes_it(lint, before_analysis):
    write({"terms.py": TERMS, "train.py": TRAIN})
    cold = lint("--output-format=json").out
    assert '"unsafe"' in cold and json.loads(cold)
    seen = []
    before_analysis(lambda source: seen.append(source.path.name))
    assert lint("--output-format=json").out == cold and not seen
    write({"report.py": REPORT})
    assert "would repair" not in lint(FULL).out
    os.remove("report.py")
    lint(FULL)
    seen.clear()
    assert re.search(r"^\+.*out.square", lint("--diff", "--unsafe-fixes").out, re.MULTILINE)
    assert "train.py" in seen


@pytest.mark.skipif(os.name != "posix", reason="needs permissions")
def test_a_read_only_module_does_not_hold_up_its_user(lint):
    write({"model.py": MODEL, "train.py": SCRIPT})
    os.chmod("model.py", 0o444)
    done = lint(*ALL)
    assert done.found == [("model.py", "AG201")] and "model.py: not fixed" in done.err


def test_a_module_saved_meanwhile_is_left_alone(lint, monkeypatch):
    def with_fixes(*arguments, real=engine.Inspection.with_fixes):
        verified = real(*arguments)
        write({"terms.py": "# new work\n" + TERMS})
        return verified

    write({"terms.py": TERMS, "train.py": TRAIN})
    monkeypatch.setattr(engine.Inspection, "with_fixes", with_fixes)
    assert "terms.py: not fixed: it changed" in lint(*ALL).err
    assert texts()["terms.py"] == "# new work\n" + TERMS


def test_a_module_that_is_named_alone_is_repaired_for_its_users(lint):
    write({"terms.py": TERMS, "train.py": TRAIN, "report.py": REPORT})
    assert lint(*ALL, "terms.py").status == 1
    os.remove("report.py")
    assert lint(*ALL, "terms.py").status == 0
    assert texts() == {"terms.py": TERMS_FIXED, "train.py": TRAIN}


def test_a_modules_own_fix_must_suit_its_users(lint):
    write({"terms.py": TERMS + TRAIN.replace("from terms import penalty\n", "")})
    assert "+    return out.square()" in lint("--diff", "--unsafe-fixes").out
    write({"report.py": REPORT})
    assert lint("--diff", "--unsafe-fixes", "terms.py").out == ""


def test_a_user_that_calls_nothing_of_the_module_is_not_explored_again(lint, monkeypatch):
    explored = []

    def explore(explorer, real=Routes.explored):
        explored.append(explorer.program.main.source.path.name)
        return real(explorer)

    monkeypatch.setattr(Routes, "explored", explore)
    bystander = "import torch\nimport terms\n\nprint(torch.ones(1), terms.__name__)\n"
    write({"terms.py": TERMS, "train.py": TRAIN, "bystander.py": bystander, "report.py": REPORT})
    assert "would repair" not in lint(FULL).out
    os.remove("report.py")
    assert "+    return out.square()" in lint("--diff", "--unsafe-fixes").out
    assert "report.py" in explored and "bystander.py" not in explored


def test_a_user_whose_imports_are_all_commented_out(lint):
    program = TERMS + TRAIN.replace("from terms import penalty\n", "")
    write({"terms.py": program, "unused.py": "# from terms import penalty\n"})
    result = lint("--diff", "--unsafe-fixes")
    assert "+    return out.square()" in result.out and "internal error" not in result.err
