import json
import os
from pathlib import Path

import pytest

import autolint
from tests.drivers.programs import BOTH, CLEAN, LOOP, NUMPY, SHOW, SHOWN, write

LINE = "out = model(x).numpy()"


def recorded():
    return [entry["path"] for entry in json.loads(Path("base.json").read_text())["findings"]]


def test_format_is_pinned(lint):
    write({"pkg/a.py": NUMPY})
    done = lint("--write-baseline", "base.json")
    assert (done.status, done.out) == (0, "")
    assert json.loads(Path("base.json").read_text()) == {
        "version": 1,
        "findings": [{"path": "pkg/a.py", "code": "AG301", "source": LINE, "count": 1}],
    }


def test_it_holds_when_lines_and_the_project_move(lint, project, monkeypatch):
    write({"pkg/a.py": NUMPY})
    lint("--write-baseline", "base.json")
    write({"pkg/a.py": "# a new line\n" + NUMPY.replace(LINE, f"if True:\n    {LINE}")})
    monkeypatch.chdir(project.parent)
    monkeypatch.chdir(project.rename(project.with_name("clone")) / "pkg")
    done = lint("--baseline", "../base.json")
    assert done.status == 0 and "1 in the baseline" in done.err


def test_only_new_findings_fail_and_only_they_are_fixed(lint):
    write({"a.py": NUMPY})
    lint("--write-baseline", "base.json")
    write({"a.py": f"{NUMPY}{LINE}\n", "b.py": NUMPY})
    assert lint("--baseline", "base.json").paths == ["a.py", "b.py"]
    assert lint("--baseline", "base.json", "--fix").status == 0
    assert Path("a.py").read_text() == NUMPY + "out = model(x).detach().numpy()\n"


def test_rewriting_keeps_the_entries_of_files_that_were_not_checked(lint):
    write({"a.py": NUMPY, "b.py": NUMPY, "c.py": NUMPY})
    lint("--write-baseline", "base.json")
    write({"a.py": CLEAN})
    os.remove("c.py")
    lint("--write-baseline", "base.json", "a.py")
    assert recorded() == ["b.py"]


@pytest.mark.parametrize("flag", ["--baseline", "--write-baseline"])
@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("[tool]", "cannot be used as a baseline"),
        ("[]", "needs a `version`"),
        ('{"version": 2}', "has version 2"),
        ('{"version": 1, "findings": [{"path": 3}]}', "finding 1 needs"),
    ],
)
def test_a_file_that_is_no_baseline_is_refused_and_kept(lint, flag, content, words):
    write({"a.py": NUMPY, "base.json": content})
    done = lint(flag, "base.json")
    assert done.status == 2 and "base.json" in done.err and words in done.err
    assert Path("base.json").read_text() == content


def test_a_missing_baseline_says_how_to_make_one(lint):
    assert "--write-baseline" in lint("--baseline", "base.json").err


def entries():
    found = json.loads(Path("base.json").read_text())["findings"]
    return [(entry["path"], entry["code"], entry["count"]) for entry in found]


def baseline_of(*rows):
    findings = [
        {"path": path, "code": code, "source": line, "count": 1} for path, code, line in rows
    ]
    write({"base.json": json.dumps({"version": 1, "findings": findings})})


@pytest.mark.parametrize("update", [["--write-baseline"], ["--prune-baseline", "--baseline"]])
def test_entries_that_the_run_could_not_match_are_kept(lint, update):
    write({"a.py": NUMPY, "shown.py": SHOWN, "show.py": SHOW})
    lint("--write-baseline", "base.json")
    before = entries()
    assert [path for path, _, _ in before] == ["a.py", "shown.py"]
    lint("--select", "AG401", *update, "base.json")
    assert entries() == before
    write({"a.py": NUMPY + "def (\n", "show.py": SHOW + "def (\n"})
    lint(*update, "base.json")
    assert [entry for entry in entries() if entry[1] != "AG001"] == before


@pytest.mark.parametrize("paths", [[], ["shown.py"], ["show.py"]], ids=" ".join)
@pytest.mark.parametrize(
    "row",
    [
        ("show.py", "AG301", "show(model(torch.ones(2)))"),
        ("shown.py", "AG301", "return scores.numpy()"),
    ],
    ids=["at the call, as version 0.1 wrote it", "at the cause"],
)
def test_an_entry_holds_whichever_file_shows_the_finding(lint, row, paths):
    write({"shown.py": SHOWN, "show.py": SHOW})
    baseline_of(row)
    done = lint("--baseline", "base.json", *paths)
    assert done.status == 0 and "1 in the baseline" in done.err and "no longer" not in done.err


def test_an_entry_for_each_script_of_one_bug_is_not_stale(lint):
    write({"shown.py": SHOWN, "a.py": SHOW, "b.py": SHOW})
    baseline_of(*((name, "AG301", "show(model(torch.ones(2)))") for name in ("a.py", "b.py")))
    done = lint("--baseline", "base.json")
    assert "1 in the baseline" in done.err and "no longer" not in done.err


def test_an_entry_holds_at_another_step_of_the_story(lint):
    write({"a.py": LOOP})
    [finding] = autolint.check_paths("a.py")
    other = next(note for note in finding.notes if note.span.line != finding.span.line)
    baseline_of(("a.py", "AG401", other.span.lines[0].strip()))
    assert lint("--baseline", "base.json").status == 0
    lint("--write-baseline", "base.json")
    assert finding.span.lines[0].strip() in Path("base.json").read_text() and len(entries()) == 1


def test_an_entry_follows_its_line_to_another_file(lint):
    write({"a.py": NUMPY})
    lint("--write-baseline", "base.json")
    write({"b.py": NUMPY})
    assert lint("--baseline", "base.json", "b.py").paths == ["b.py"]
    os.remove("a.py")
    assert lint("--baseline", "base.json").status == 0
    lint("--write-baseline", "base.json")
    assert recorded() == ["b.py"]


def test_stale_entries_are_reported_and_pruned_without_accepting_more(lint):
    write({"a.py": BOTH, "gone.py": NUMPY})
    lint("--write-baseline", "base.json")
    os.remove("gone.py")
    write({"a.py": LOOP, "new.py": LOOP})
    done = lint("--baseline", "base.json", "--verbose")
    assert "holds 2 findings that no longer occur;" in done.err
    assert f"gone.py: stale in the baseline: AG301 at `{LINE}`" in done.err
    stale = json.loads(lint("--baseline", "base.json", "--output-format=json").out)
    assert [entry["path"] for entry in stale["stale_baseline_entries"]] == ["a.py", "gone.py"]
    done = lint("--baseline", "base.json", "--prune-baseline")
    assert done.paths == ["new.py"] and "Removed 2 stale" in done.err
    assert entries() == [("a.py", "AG401", 1)]
    assert "needs --baseline" in lint("--prune-baseline").err


def test_the_setting_names_it_for_the_command_and_the_api(lint, monkeypatch):
    write({"pkg/a.py": NUMPY, "pyproject.toml": '[tool.autolint]\nbaseline = "base.json"'})
    with pytest.raises(autolint.SettingsError, match="no such file"):
        autolint.check_paths(".")
    assert lint("--write-baseline", "base.json").status == 0
    monkeypatch.chdir("pkg")
    assert lint().status == 0 and autolint.check_paths(".") == []
    assert lint("--no-baseline").codes == ["AG301"]


WRAPPED = """\
import torch
model = torch.nn.Linear(3, 1)
class Scheduled:
    def __init__(self):
        self.inner = torch.optim.SGD(model.parameters(), lr=0.1)
    def zero_grad(self):
        self.inner.zero_grad()
    def step(self):
        self.inner.step()
optimizer = Scheduled()
for x in torch.randn(8, 2, 3):
    model(x).sum().backward()
    optimizer.zero_grad()
    optimizer.step()
"""


def test_an_entry_within_a_wrapper_accepts_the_finding_at_its_call(lint):
    entry = {"path": "a.py", "code": "AG402", "source": "self.inner.zero_grad()", "count": 1}
    write({"a.py": WRAPPED, "base.json": json.dumps({"version": 1, "findings": [entry]})})
    assert "a.py:13:5: AG402 `optimizer.zero_grad()` erases" in lint().out
    assert lint("--baseline", "base.json").status == 0
    lint("--fix", "--unsafe-fixes")
    assert Path("a.py").read_text().endswith("    optimizer.step()\n    optimizer.zero_grad()\n")
