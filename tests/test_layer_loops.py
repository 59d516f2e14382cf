"""A shortened loop over layers does not show by itself what the real last layer is."""

import pytest

from tests.judge import run_text
from tests.linting import lint_text

NETWORK = """
import torch
from torch import nn
class Network(nn.Module):
    def __init__(self, depth, squashed):
        super().__init__()
        self.depth, self.squashed = depth, squashed
        self.layers = nn.ModuleList(nn.Linear(3, 3) for _ in range(depth))
    def forward(self, x):
        for {}:
            x = self.layers[i](x)
            if {}:
                x = x.tanh()
        x += 1
        return x
"""
TRAINING = """
network = Network(6, [True, True, True, True, True, False])
network(torch.ones(3)).sum().backward()
"""
UP, DOWN = "i in range(self.depth)", "i in reversed(range(self.depth))"


@pytest.mark.parametrize("caller", ["", TRAINING], ids=["alone", "trained"])
@pytest.mark.parametrize(
    ("loop", "test", "fails"),
    [
        (UP, "self.squashed[i]", False),
        (UP, "i < len(self.layers) - 1", False),
        (UP, "i in (0, 1, 2)", False),
        ("i, _ in enumerate(self.layers)", "i < self.depth - 1", False),
        (DOWN, "i > 0", False),
        ("i in range(self.depth - 1, -1, -1)", "i != 0", False),
        (UP, "i > 0", True),
        (DOWN, "True", True),
    ],
)
def test_a_write_after_the_loop_is_reported_only_if_it_fails(loop, test, fails, caller):
    network = NETWORK.format(loop, test)
    assert ("inplace operation" in run_text(network + TRAINING).error) == fails
    assert [each.code for each in lint_text(network + caller)] == ["AG201"] * fails


def test_a_recurrence_that_is_cut_now_and_then_still_ends_with_a_graph():
    text = """
import torch
cell, state = torch.nn.Linear(3, 3), torch.ones(3)
optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
for step in range(10):
    state = cell(state)
    if (step + 1) % 4 == 0:
        state = state.detach()
state.sum().backward()
optimizer.step()
"""
    assert run_text(text).error == ""
    assert lint_text(text) == []


def test_an_earlier_loop_that_only_picks_what_is_used_casts_no_doubt_on_a_write():
    network = """
import torch
from torch import nn
class Shells(nn.Module):
    def __init__(self, orders, highest):
        super().__init__()
        self.orders, self.weight = [], nn.Parameter(torch.ones(3))
        for order in orders:
            if order <= highest:
                self.orders.append(order)
    def forward(self, x):
        window = torch.exp(-x * self.weight)
        window /= 2
        total = self.weight.clone()
        for order in self.orders:
            total = total + order * window
        return total
"""
    error = run_text(network + "Shells([1, 2], 2)(torch.ones(3)).sum().backward()").error
    assert "inplace operation" in error
    assert [each.code for each in lint_text(network)] == ["AG201"]
