"""However a loop counts its batches, all tests of the counter see it in one phase."""

import pytest

from tests.generated.verdicts import torch_error
from tests.linting import lint_text

PROGRAM = """\
import argparse, types
import torch
parser = argparse.ArgumentParser()
parser.add_argument("--window", type=int, default={default})
window = parser.parse_args([]).window
net = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
{start}
for x in torch.rand(8, 2):
    if {counter} % window == 0:
        optimizer.zero_grad()
        assert net.bias.grad is None
    net(x).sum().backward()
    if ({counter} + 1) % window == 0:
        optimizer.step()
    {counter} = {counter} + 1
"""
COUNTERS = {
    "done": "done = 0",
    "state.done": "state = types.SimpleNamespace(done=0)",
    "state['done']": "state = {'done': 0}",
}


@pytest.mark.parametrize("default", [1, 4])
@pytest.mark.parametrize("counter", COUNTERS)
def test_a_window_may_be_cleared_as_it_begins(counter, default):
    text = PROGRAM.format(counter=counter, start=COUNTERS[counter], default=default)
    assert not torch_error(text)
    assert not lint_text(text)
    assert [each.code for each in lint_text(text.replace("optimizer.zero_grad()", "pass"))] == [
        "AG401"
    ]
