"""The commands in benchmarks/, on tiny inputs. Nothing here depends on how long a run takes."""

import shlex
import sys

import pytest

from benchmarks import findings, rivals, speed, workloads
from tests.linting import lint_file

LOOP = """import torch
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters())
for x in torch.load("data"):
    model(x).sum().backward()
    optimizer.step()
"""
CLEAN = LOOP + "    optimizer.zero_grad()\n"


def test_findings_are_compared_with_the_last_run(tmp_path, capsys):
    (repository := tmp_path / "corpus" / "one").mkdir(parents=True)
    (repository / "test_it.py").write_text(CLEAN)
    command = [str(repository.parent), "--record", str(tmp_path / "last.json"), "--jobs", "1"]

    def run(text):
        (repository / "train.py").write_text(text)
        return findings.main(command), capsys.readouterr().out

    status, output = run(CLEAN)
    assert status == 0 and "| one | 0 | 1 of 1, 100.0% | 0 |" in output
    status, output = run(LOOP)
    assert status == 1 and "+ one/train.py:6: AG401" in output and "| 1 (was 0) |" in output
    status, output = run(LOOP)
    assert status == 0 and "AG401" not in output
    assert "- one/train.py:6: AG401" in run(CLEAN)[1]


def test_a_file_that_is_no_record_is_left_alone(tmp_path, capsys):
    (tmp_path / "one").mkdir()
    (record := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(SystemExit):
        findings.main([str(tmp_path), "--record", str(record)])
    assert "is not the record of a run" in capsys.readouterr().err
    assert record.read_text() == "mine"


def test_a_rival_is_scored_by_line_and_by_code(tmp_path, capsys):
    for name, text in (("a", "x = 1  # expect: AG101\n"), ("b", "\nx = 1  # expect: AG101\n")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "bad.py").write_text(text)
        (tmp_path / name / "good.py").write_text("x = 1\n")
    said = "0/bad/train.py:1:1: X1 a\n1/bad/train.py:1:1: X1 b\n"
    said += "::warning file=1/good/train.py,line=1,col=1,title=Y2 style::c"
    command = shlex.join([sys.executable, "-c", f"print({said!r})"])
    rivals.main([command, "--cases", str(tmp_path), "--autograd-codes", "X"])
    assert "| any | 1 of 2 | 1 of 2 |\n| X | 1 of 2 | 0 of 2 |" in capsys.readouterr().out


def test_a_rival_that_crashes_gets_no_score(tmp_path, capsys):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "good.py").write_text("x = 1\n")
    with pytest.raises(SystemExit):
        rivals.main([shlex.join([sys.executable, "-c", "1 / 0"]), "--cases", str(tmp_path)])
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_speed_prints_the_rows_that_are_asked_for(tmp_path, capsys):
    (tmp_path / "train.py").write_text(CLEAN)
    assert speed.main([str(tmp_path), "--rows", "slowest,warm", "--repeat", "1"]) in (0, 1)
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    assert [row.split(" | ")[0] for row in rows[2:]] == [
        "| corpus, `train.py` alone",
        "| corpus, nothing changed",
    ]


@pytest.mark.parametrize(
    "write",
    [workloads.many_lines, workloads.many_calls, workloads.many_layers, workloads.many_flags],
)
def test_the_generated_workloads_are_correct_programs(write, tmp_path):
    write(tmp_path, 60)
    assert "backward" in (tmp_path / "train.py").read_text()
    assert lint_file(tmp_path / "train.py") == []


def test_the_workload_of_findings_has_as_many_as_asked(tmp_path):
    workloads.many_findings(tmp_path, 3)
    assert [each.code for each in lint_file(tmp_path / "train.py")] == ["AG401"] * 3
