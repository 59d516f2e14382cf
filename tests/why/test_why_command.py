"""`autolint --why` as it is typed."""

import json

import pytest
from why_support import log_of, program

from autolint.config.catalogue import all_rules
from autolint.why.known_errors import FREED, MODIFIED
from autolint.why.symptoms import SYMPTOMS

TWO_BUGS = """\
w = torch.ones(3, requires_grad=True)
p = w.exp()
p += 1  # noqa
p.sum().backward()
q = w.sigmoid()
q *= 2
q.sum().backward()
"""
EVALUATION = """\
import torch
from torch import nn

model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.randn(50, 4):
    model(x).sum().backward()
    optimizer.step()
model.eval()
for x in torch.randn(50, 4):
    print(model(x).item())
"""


@pytest.fixture
def log(project):
    text = program(TWO_BUGS).crash(project)
    (project / "crash.log").write_text(text)
    return text


def test_a_pipe_a_file_and_a_paste_give_one_answer(log, command):
    done = command("--why", stdin=log.encode())
    assert done.status == 1
    assert "  raised at train.py:9\n\nThe cause:\n\ntrain.py:8:1: AG201 `p`" in done.out
    assert "`q`" not in done.out
    for words in (["crash.log"], [log], [log, "."], ["--color=never", "crash.log", "train.py"]):
        assert command("--why", *words).out == done.out
    assert command("--why", ".", stdin=log.encode()).out == done.out


def test_json_is_the_usual_document_with_a_verdict(log, command):
    document = json.loads(command("--why", "crash.log", "--output-format", "json").out)
    assert [each["location"]["line"] for each in document["findings"]] == [8]
    assert document["why"]["verdict"] == "cause"
    assert document["why"]["raised_at"] == {"path": "train.py", "cell": None, "line": 9}


def test_a_format_for_programs_keeps_the_words_apart(log, command):
    done = command("--why", "crash.log", "--output-format", "flake8")
    assert done.found == [("train.py", "AG201")] and done.out.count("\n") == 1
    assert "cause" in done.err


def test_diff_and_fix_touch_that_finding_alone(log, project, command):
    before = (project / "train.py").read_text()
    patch = command("--why", "crash.log", "--diff").out
    assert "+p = p + 1" in patch and "+q" not in patch
    assert (project / "train.py").read_text() == before
    done = command("--why", "crash.log", "--fix")
    assert done.status == 0 and "Fixed it in train.py." in done.out
    assert (project / "train.py").read_text() == before.replace("p += 1", "p = p + 1")
    assert "q.sum().backward()" in log_of(project)


def test_the_fix_may_be_in_a_file_that_no_frame_names(project, command):
    log = program(
        "from memory import Memory\nmodel = Memory()\n"
        "optimizer = torch.optim.SGD(model.parameters(), lr=0.1)\n"
        "for x in torch.ones(9, 1, 4):\n    optimizer.zero_grad()\n"
        "    model(x).sum().backward()\n    optimizer.step()\n"
        "--- memory.py\nfrom torch import nn\nclass Memory(nn.Module):\n"
        "    def __init__(self):\n        super().__init__()\n"
        "        self.cell, self.state = nn.GRUCell(4, 4), None\n"
        "    def forward(self, x):\n        state = self.cell(x, self.state)\n"
        "        self.state = state\n        return state\n"
    ).crash(project)
    assert "Fixed it in memory.py." in command("--why", log, "--fix", "--unsafe-fixes").out
    assert not log_of(project)


def test_a_file_outside_the_paths_is_explained_but_not_edited(log, project, command, monkeypatch):
    before = (project / "train.py").read_text()
    (project.parent / "elsewhere").mkdir()
    monkeypatch.chdir(project.parent / "elsewhere")
    assert "AG201" in command("--why", log, "--fix", "--unsafe-fixes").out
    assert (project / "train.py").read_text() == before


def test_a_message_alone_finds_the_findings_that_raise_it(log, project, command):
    before = (project / "train.py").read_text()
    done = command("--why", MODIFIED.text, ".", "--fix", "--unsafe-fixes")
    assert "The cause is not proved. 2 suspects" in done.out and "To tell them apart" in done.out
    assert (project / "train.py").read_text() == before
    assert "The cause:\n\ntrain.py:8:1" in command("--why", log.splitlines()[-1]).out
    done = command("--why", FREED.text)
    assert done.status == 0 and "its cause was not found" in done.out


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (b"", "no-error"),
        (b"epoch 9: done\n\xff\x00\x1b[", "no-error"),
        (b"torch.OutOfMemoryError: CUDA out of memory.", "not-autograd"),
        (b"RuntimeError: grad can be implicitly created only for scalar outputs", "unexplained"),
    ],
)
def test_no_cause_is_invented(text, verdict, log, command):
    done = command("--why", "--output-format=json", stdin=text)
    document = json.loads(done.out)
    assert (done.status, document["findings"], document["why"]["verdict"]) == (0, [], verdict)


def test_a_logs_text_stays_text(command):
    assert "[bold]\\x07" in command("--why", "KeyError: [bold]\x07 x").out


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["crash.lgo"], "crash.lgo: no such file"),
        (["flat-los"], "one of flat-loss, nan, memory, no-grad"),
        (["nan", "nowhere"], "nowhere: no such file"),
        (["broken.ipynb"], "broken.ipynb: it is not a notebook"),
    ],
)
def test_bad_input_is_named(words, complaint, project, command):
    (project / "broken.ipynb").write_text("[1")
    done = command("--why", *words)
    assert done.status == 2 and complaint in done.err


def test_a_symptom_shows_only_its_findings_with_opt_in_rules(project, command):
    (project / "train.py").write_text(EVALUATION)
    assert command("--why", "memory", "--output-format=flake8").codes == ["AG105"]
    assert command("--why", "flat-loss", "--output-format=flake8").codes == ["AG401"]


@pytest.mark.parametrize("symptom", SYMPTOMS)
def test_a_symptom_says_what_was_checked_and_is_fine(symptom, project, command):
    (project / "train.py").write_text(EVALUATION)
    found, _, fine = command("--why", symptom, "train.py").out.partition("Checked, and not found")
    for code, rule in all_rules().items():
        assert (code in found) + (code in fine) == (symptom in rule.symptoms)
