"""Weights that feed the result, and still never get a gradient."""

import textwrap

import pytest

from tests.judge import run_text
from tests.linting import lint_text

MODEL = """\
import torch
from torch import nn
from torch.autograd import Variable
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(3, 3), nn.Linear(3, 3)
        self.table = nn.Parameter(torch.rand(3, 3))
    def forward(self, x):
{}
"""
TRAINING = """\
net = Net()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.rand(4, 3, 3):
    optimizer.zero_grad()
    net(x).sum().backward()
    optimizer.step()
print(net.first.weight.grad is None)
"""
STORED = {
    "assigned to .data": "self.last.weight.data = self.first(x)\nreturn self.last(x)",
    "copied to .data": "self.last.weight.data.copy_(self.first(x))\nreturn self.last(x)",
    "wrapped in a Variable": "return self.last(Variable(self.first(x), requires_grad=True))",
}
STEPWISE = {
    "an index": "return nn.functional.embedding(self.first(x).sigmoid().long(), self.table)",
    "a threshold": "return self.last(x) * (x > self.first.weight)",
    "a threshold that fills a mask": """
        mask = torch.zeros(3, 3)
        mask[x > self.first.weight] = 1
        return self.last(x) * mask
    """,
}
ON_PURPOSE = {
    "an initialisation from the batch": """
        hidden = self.first(x)
        self.last.bias.data.copy_(-hidden.mean(0))
        return self.last(hidden)
    """,
    "a moving average": """
        self.table.data.mul_(0.9).add_(x, alpha=0.1)
        self.last.weight.data.copy_(self.table / 2)
        return self.last(self.first(x))
    """,
    "a scale that is folded into a layer": """
        self.last.weight.data = self.last.weight.data * self.table.exp()
        return self.last(self.first(x))
    """,
    "a constraint": """
        self.last.weight.data = self.last.weight / self.last.weight.norm()
        return self.last(self.first(x))
    """,
}


def model(forward):
    return MODEL.format(textwrap.indent(textwrap.dedent(forward), " " * 8))


@pytest.mark.parametrize("name", STORED | STEPWISE)
def test_a_layer_that_the_optimizer_has_is_cut_off(name):
    program = model((STORED | STEPWISE)[name]) + TRAINING
    assert run_text(program).last_line == "True"
    assert [each.code for each in lint_text(program)] == ["AG302"]


@pytest.mark.parametrize("name", STORED)
def test_a_value_that_is_stored_without_its_graph_needs_no_training_in_sight(name):
    assert [each.code for each in lint_text(model(STORED[name]))] == ["AG302"]


@pytest.mark.parametrize("training", ["", TRAINING])
@pytest.mark.parametrize("name", ON_PURPOSE)
def test_data_may_be_set_by_hand(name, training):
    assert run_text(model(ON_PURPOSE[name]) + TRAINING).last_line == "False"
    assert lint_text(model(ON_PURPOSE[name]) + training) == []
