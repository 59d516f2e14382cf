"""A guess that is the same in each iteration does not hide what the other answer shows."""

import pytest

from autolint.interpreter.values.base import UNSUPPORTED
from autolint.interpreter.values.counts import loop_index
from tests.judge import run_text
from tests.linting import lint_text, version_of

STATE = """\
import torch
cell, state = torch.nn.GRUCell(3, 3), torch.zeros(4, 3)
optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
for batch in torch.utils.data.DataLoader(torch.rand(14, 3), 4):
    if state.size(0) != batch.size(0){}:
        state = torch.zeros(batch.size(0), 3)
    state = cell(batch, state)
    optimizer.zero_grad()
    state.sum().backward()
    optimizer.step()
    state = <state|state.detach()>
"""
EPISODES = """\
import random, torch
random.seed(0)
cell, state, age = torch.nn.GRUCell(3, 3), None, 0
optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
for batch in torch.rand(12, 4, 3):
    ended = random.random() < 0.3
    state = cell(batch, state)
    if ended:
        optimizer.zero_grad()
        state.sum().backward()
        optimizer.step()
    if ended or age > 99:
        state = None
"""
BEST = """\
import copy, torch
net = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=1.0)
start, lowest, misses = net.bias.item(), float("inf"), 0
for epoch in range(50):
    optimizer.zero_grad()
    net(torch.ones(2)).sum().backward()
    optimizer.step()
    score = abs(start - 2 - net.bias.item())
    if score < lowest:
        lowest, misses = score, 0
        best = <net.state_dict()|copy.deepcopy(net.state_dict())>
    else:
        misses += 1
        if misses >= 3:
            net.load_state_dict(best)
            break
print(round(start - net.bias.item()))
"""


@pytest.mark.parametrize("buggy", [True, False])
@pytest.mark.parametrize("also", ["", " or batch.max() > 2"], ids=["size", "data"])
def test_a_state_that_is_made_anew_only_now_and_then_is_carried(also, buggy):
    text = version_of(STATE.format(also), buggy)
    assert ("a second time" in run_text(text).error) == buggy
    assert [each.code for each in lint_text(text)] == ["AG101"] * buggy


def test_a_reset_that_goes_with_the_backward_is_not_parted_from_it():
    assert run_text(EPISODES).error == ""
    assert lint_text(EPISODES) == []


@pytest.mark.parametrize("buggy", [True, False])
def test_the_best_weights_may_be_loaded_where_the_loop_gives_up(buggy):
    text = version_of(BEST, buggy)
    assert run_text(text).last_line == ("5" if buggy else "2")
    assert [each.code for each in lint_text(text)] == ["AG205"] * buggy


def test_a_guess_may_lead_to_an_arm_with_nothing_in_it():
    text = version_of(STATE.format(""), True) + "    if batch.max() > 2:\n        pass\n"
    assert [each.code for each in lint_text(text)] == ["AG101"]


CLIPS = """\
import torch
cell = torch.nn.GRUCell(3, 3)
optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
for clip in torch.rand(2, 9, 4, 3):
    state, is_last, frames = None, False, min(len(clip), 7)
    for at in range(frames):
        if at <!=|==> frames - 1:
            is_last = True
        state = cell(clip[at], state)
        if is_last:
            optimizer.zero_grad()
            state.sum().backward()
            optimizer.step()
"""


@pytest.mark.parametrize("buggy", [True, False])
def test_a_loop_ends_with_the_iteration_that_has_met_its_bound(buggy):
    text = version_of(CLIPS, buggy)
    assert bool(run_text(text).error) == buggy
    assert [each.code for each in lint_text(text)] == ["AG101"] * buggy


def test_a_counter_is_at_least_the_number_of_items_that_have_gone_before():
    fifth = loop_index(0, None, 4, last=False)
    assert fifth.binary(None, "le", 3, reflected=False) is False
    assert fifth.binary(None, "le", 4, reflected=False) is UNSUPPORTED
