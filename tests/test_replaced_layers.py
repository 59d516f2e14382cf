"""A layer that is swapped out of a container no longer runs, and its successor does."""

import pytest

from tests.judge import run_text
from tests.linting import lint_text

PROGRAM = """\
from collections import OrderedDict
import torch
from torch import nn
layers = [nn.Linear(3, 3), nn.Sigmoid(), nn.ReLU(inplace={old}), nn.Linear(3, 1)]
net = {container}
for name, child in list(net.named_children()):
    if isinstance(child, nn.ReLU):
        new = nn.ReLU(inplace={new})
        {swap}
x = torch.rand(2, 3)
for layer in net:
    x = layer(x)
x.sum().backward()
"""
CONTAINERS = [
    "nn.Sequential(*layers)",
    "nn.Sequential(OrderedDict(a=layers[0], b=layers[1], c=layers[2], d=layers[3]))",
    "nn.ModuleList(layers)",
]
SWAPS = ["setattr(net, name, new)", "net.add_module(name, new)", "net._modules[name] = new"]


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("swap", SWAPS)
@pytest.mark.parametrize("container", CONTAINERS)
def test_the_new_layer_decides(container, swap, in_place):
    text = PROGRAM.format(container=container, swap=swap, old=not in_place, new=in_place)
    assert bool(run_text(text).error) == in_place
    assert [each.code for each in lint_text(text)] == ["AG201"] * in_place
