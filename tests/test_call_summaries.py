"""Summaries of repeated module calls save steps, and change no finding."""

import pytest

from autolint.analysis.exploration import Explorer
from autolint.config.options import Wrappers
from autolint.diagnostics.findings import Fix
from autolint.fixes import choosing
from autolint.models.nn import call_summaries
from autolint.project.workspace import Workspace
from autolint.source.reading import source_from_text
from tests.cases import BUGS
from tests.linting import lint_text

PROGRAM = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
        self.shift = torch.zeros(4)

    def forward(self, x):
        return torch.sigmoid(self.layers(x) + self.shift)

net = Net()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
x = torch.ones(4)
for step in range(4):
    optimizer.zero_grad()
    out = net(x)
    if step == 2:
        {before}
    out.sum().backward()
    optimizer.step()
    if step == 2:
        {after}
"""


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(call_summaries, "STEPS_BEFORE_THE_FIRST", 0)
    monkeypatch.setattr(call_summaries, "STEPS_WORTH_SAVING", 0)


def test_a_clean_loop_takes_fewer_steps(eager, tmp_path):
    workspace, text = Workspace(), PROGRAM.format(before="pass", after="pass")
    module = workspace.parse(source_from_text(text, tmp_path / "train.py"))
    full, summarised = (
        next(Explorer(module, workspace, Wrappers()).all(summarised=each)) for each in (False, True)
    )
    assert (full.is_summarised, summarised.is_summarised) == (False, True)
    assert summarised.steps < full.steps


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ("out += 1", "pass", "AG201"),
        ("x += 1", "pass", "AG201"),
        ("net.layers[2].weight.detach().add_(1)", "pass", "AG201"),
        ("out.numpy()", "pass", "AG301"),
        ("out.mean().backward()", "pass", "AG102"),
        ("pass", "x = out", "AG101"),
        ("pass", "net.shift = out", "AG101"),
    ],
)
def test_a_bug_that_starts_in_a_late_pass_is_found(eager, before, after, code):
    assert [each.code for each in lint_text(PROGRAM.format(before=before, after=after))] == [code]


def _executions(text, folder):
    workspace = Workspace()
    module = workspace.parse(source_from_text(text, folder / "train.py"))
    return Explorer(module, workspace, Wrappers()).all(summarised=True)


def test_a_loop_that_never_trains_takes_summaries_too(eager, tmp_path):
    text = PROGRAM.format(before="pass", after="pass").replace("out.sum().backward()", "pass")
    assert next(_executions(text, tmp_path)).is_summarised


def test_a_bug_within_a_call_is_found_if_only_a_later_call_is_trained(eager):
    text = PROGRAM.format(before="out.sum().backward()", after="pass")
    text = text.replace("\n    out.sum().backward()", "").replace(
        "self.shift)", "self.shift).mul_(2)"
    )
    assert [each.code for each in lint_text(text)] == ["AG201"]


def test_no_fixture_gets_other_findings(monkeypatch, tmp_path, request):
    monkeypatch.setattr(choosing, "fixes_for", lambda found, *_: [Fix("")] * len(found))
    staged = [(case, case.stage("bad", tmp_path / str(case))) for case in BUGS]
    in_full = [case.lint(main) for case, main in staged]
    request.getfixturevalue("eager")
    for (case, main), expected in zip(staged, in_full, strict=True):
        assert case.lint(main) == expected, case
