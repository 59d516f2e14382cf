"""However a loop counts its batches, all tests of the counter see it in one phase."""

import pytest

from tests.generated.verdicts import torch_error
from tests.judge import run_text
from tests.linting import lint_text, version_of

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


ERASING = """\
import elsewhere, torch
net = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for index, x in enumerate(torch.rand(8, 2)):
    if elsewhere.window > 1:
        net(x).sum().backward()
        if (index + 1) % 4 == 0:
            optimizer.zero_grad()
            optimizer.step()
    {other}
"""
OTHER_STEPS = [
    "else:\n        net(x).sum().backward()\n"
    "        optimizer.step()\n        optimizer.zero_grad()",
    "pass\nif len(optimizer.param_groups) > 1:\n    optimizer.step()",
]


@pytest.mark.parametrize("other", OTHER_STEPS)
def test_a_step_of_another_backward_does_not_excuse_an_erased_window(other):
    assert [each.code for each in lint_text(ERASING.format(other=other))] == ["AG402"]


COUNTED = """\
import torch
torch.manual_seed(0)
net, data = torch.nn.Linear(2, 1), torch.rand(8, 2)
window = int(torch.tensor(4))
optimizer = torch.optim.SGD(net.parameters(), lr=1.0)
start = net.bias.item()
count = {0}
for x in data:
    {1}
    <optimizer.zero_grad()|pass>
    net(x).sum().backward()
    if {2}:
        optimizer.step()
        <pass|optimizer.zero_grad()>
        {3}
print(round(start - net.bias.item()))
"""
WINDOWS = [
    ("0", "count += 1", "count == window", "count = 0"),
    ("0", "count += len(x)", "count >= 2 * window", "count = 0"),
    ("window", "count -= 1", "not count", "count = window"),
    ("0; last = 0", "count += 1", "count - last >= window", "last = count"),
    ("0", "count += 1", "count % window == 0 or count == len(data)", "pass"),
]


@pytest.mark.parametrize("buggy", [True, False])
@pytest.mark.parametrize("parts", WINDOWS, ids=[each[2] for each in WINDOWS])
def test_a_counted_window_may_not_be_cleared_in_each_turn(parts, buggy):
    text = version_of(COUNTED.format(*parts), buggy)
    assert run_text(text).last_line == ("2" if buggy else "8")
    assert [each.code for each in lint_text(text)] == ["AG402"] * buggy


@pytest.mark.parametrize("parts", WINDOWS, ids=[each[2] for each in WINDOWS])
def test_a_window_of_one_loses_nothing(parts):
    text = version_of(COUNTED.format(*parts), True).replace("int(torch.tensor(4))", "1")
    assert run_text(text).last_line == "8"
    assert lint_text(text) == []


def test_a_delayed_update_has_a_loss_of_its_own():
    text = """\
import torch
actor, critic, count = torch.nn.Linear(2, 2), torch.nn.Linear(2, 1), 0
slow, fast = (torch.optim.SGD(each.parameters(), lr=0.1) for each in (actor, critic))
for x in torch.rand(8, 2):
    count += 1
    slow.zero_grad()
    fast.zero_grad()
    (critic(x) + 0 * actor(x)).sum().backward()
    fast.step()
    if count >= int(torch.tensor(2)):
        actor(x).sum().backward()
        slow.step()
        count = 0
"""
    assert not torch_error(text)
    assert "AG402" not in [each.code for each in lint_text(text)]
