"""An installed library, as the programs in `unseen_causes.txt` see it. The linter never does."""

import os
from types import SimpleNamespace

import numpy as np
import torch
from torch import nn


def create(inputs=4, outputs=4, last=None):
    ending = {"sigmoid": [nn.Sigmoid()], "relu": [nn.ReLU()], None: []}[last]
    return nn.Sequential(nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, outputs), *ending)


def batches(count=4):
    return [(torch.randn(6, 4), torch.randint(0, 4, (6,))) for _ in range(count)]


def settings():
    """Every option is off, but those in $ON."""
    on = os.environ.get("ON", "").split()
    return type("Settings", (), {"__getattr__": lambda self, name: name in on})()


def objective(name="ce"):
    return nn.CrossEntropyLoss() if name == "ce" else nn.MSELoss()


def optimizer_for(model):
    return torch.optim.SGD(model.parameters(), lr=0.1)


def launch(function):
    function(settings())


def auc(scores, labels):
    return float(np.asarray(scores).mean())


def smooth(tensor):
    return tensor.tanh()


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(4, 4)

    def forward(self, x, state=None):
        state = self.cell(x, state)
        return state * 2, state


class Backbone(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = create(), nn.Linear(4, 4)
        self.table = nn.Parameter(torch.randn(4, 4))

    def forward(self, x):
        hidden = self.body(x).tanh()
        return SimpleNamespace(hidden=hidden, logits=self.head(hidden))

    def encode(self, x):
        return self.body(x)

    def prototypes(self):
        return self.table.tanh()

    def halves(self, x):
        return self.body(x).chunk(2, dim=1)


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.policy, self.value = create(), nn.Linear(4, 4), nn.Linear(4, 1)

    def forward(self, x):
        shared = self.trunk(x)
        return self.policy(shared), self.value(shared)


class Remembering(nn.Module):
    """Has a bug of its own: it carries its state's graph."""

    def __init__(self):
        super().__init__()
        self.cell, self.state = nn.GRUCell(4, 4), None

    def forward(self, x):
        self.state = self.cell(x, self.state)
        return self.state


class Overwriting(nn.Linear):
    """Has a bug of its own: it overwrites what `sigmoid` saves."""

    def forward(self, x):
        return super().forward(x).sigmoid().add_(1)


class Cutting(nn.Linear):
    """Has a bug of its own: it cuts its result from the graph."""

    def forward(self, x):
        return super().forward(x).detach()
