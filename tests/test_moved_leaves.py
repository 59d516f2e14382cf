"""A leaf that is moved gives a copy on any other device. torch's meta device stands for a GPU."""

import pytest

from tests.judge import run_text
from tests.linting import lint_text

PROGRAM = """\
import torch
from torch import nn
def fit(device):
    {}
    optimizer = torch.optim.SGD([w], lr=0.1)
    for step in range(10):
        optimizer.zero_grad()
        (w * w).sum().backward()
        optimizer.step()
"""


@pytest.mark.parametrize(
    ("made", "is_refused"),
    [
        ("w = torch.randn(3, requires_grad=True).to(device)", True),
        ("w = nn.Parameter(torch.eye(3)).to(device)", True),
        ("w = torch.randn(3, requires_grad=True); w = w.to(device)", True),
        ("w = torch.randn(3, requires_grad=True); moved = w.to(device)", False),
        ("w = torch.randn(3, device=device, requires_grad=True).to(device)", False),
        ("w = torch.randn(3).to(device).requires_grad_().to(device)", False),
        ("w = torch.randn(3, requires_grad=True).to(device).detach().requires_grad_()", False),
        ("w = nn.Linear(3, 3).to(device).weight.to(device)", False),
        ("m = nn.Module(); m.w = nn.Parameter(torch.eye(3)); w = m.to(device).w.to(device)", False),
    ],
)
def test_an_optimizer_refuses_the_copy(made, is_refused):
    text = PROGRAM.format(made)
    assert ("non-leaf" in run_text(text + "fit('meta')").error) == is_refused
    found = [(each.code, each.assumption) for each in lint_text(text)]
    assert found == [("AG303", "it runs on a GPU")] * is_refused


def test_a_move_that_only_a_gpu_brings_is_tried():
    made = "w = torch.randn(3, requires_grad=True)\n    if torch.cuda.is_available(): w = w.cuda()"
    assert [each.code for each in lint_text(PROGRAM.format(made))] == ["AG303"]


def test_a_module_misses_the_copies_in_its_list():
    text = """\
import torch
from torch import nn
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = [nn.Parameter(torch.ones(3)).to("meta") for _ in range(2)]
"""
    assert run_text(text + "print(Net().weights[0].is_leaf)").last_line == "False"
    assert [each.code for each in lint_text(text)] == ["AG303"]


def test_a_move_under_no_grad_gives_a_leaf():
    made = "w = nn.Parameter(torch.eye(3))\n    with torch.no_grad(): w = w.to(device)"
    text = PROGRAM.format(made + "\n    w.requires_grad = True")
    assert "non-leaf" not in run_text(text + "fit('meta')").error
    assert lint_text(text) == []


def test_the_choice_of_a_device_refutes_nothing():
    choice = 'device = "cuda" if torch.cuda.is_available() else "cpu"'
    text = PROGRAM.format(f"{choice}\n    w = nn.Parameter(torch.eye(3)).to(device)")
    assert [each.code for each in lint_text(text)] == ["AG303"]
