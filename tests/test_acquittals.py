"""A program that hands in its real network settles what a module alone only assumes."""

import json

import pytest

import autolint
from autolint.diagnostics.results import Analysis, Cause, Presumption
from autolint.runner import plain_data
from autolint.source.spans import Span

FITTING = """\
import torch


def fit(net, optimizer, batches):
    for x in batches:
        optimizer.zero_grad()
        net(x).square().mean().backward()
        optimizer.step()
        net.eval()
        with torch.no_grad():
            print(net(x))
"""
PROBE = """\
from torch import nn


class Probe(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.head = nn.Linear(4, 4), nn.Linear(4, 1)
        self.trunk.requires_grad = False

    def forward(self, x):
        out = self.head(self.trunk(x))
        out += 1
        return out
"""
FITS = """\
import torch
from torch import nn
from library import fit

net = nn.Sequential(nn.Linear(4, 4), nn.{}())
fit(net, torch.optim.SGD(net.parameters(), lr=0.1), torch.randn(8, 2, 4))
"""
PROBES = """\
import torch
from library import Probe

net = Probe()
optimizer = torch.optim.SGD({}.parameters(), lr=0.1)
for x in torch.randn(8, 2, 4):
    optimizer.zero_grad()
    net(x).sum().backward()
    optimizer.step()
"""
STANDARDISING = """\
import torch


def standardise(values):
    centred = values - values.mean()
    centred.div_(torch.sqrt(centred.pow(2).mean() + 1e-8))
    return centred
"""
WEIGHS = """\
import torch
from library import standardise

net = torch.nn.Linear(4, 1)
for x in torch.randn(8, 2, 4):
    (net(x) * standardise({})).sum().backward()
"""
HEADINGS = """\
import torch
from torch import nn


class HeadingLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(4, 1)

    def forward(self, x):
        pose = x[:, :4].clone()
        pose[:, 2] = torch.atan2(pose[:, 3], pose[:, 2])
        return self.embed(pose)
"""
ENCODES = """\
import elsewhere, torch
from library import HeadingLoss

first, net = torch.nn.Linear(4, 4), HeadingLoss()
for x in elsewhere.loader:
    net({}).sum().backward()
"""
DETECTOR = """\
from torch import nn


class Clip(nn.Module):
    def forward(self, boxes):
        boxes[:, 0] = boxes[:, 0].clamp(min=0)
        return boxes


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.clip = nn.Linear(4, 4), Clip()

    def forward(self, x):
        if self.training:
            return self.head(x)
        return self.clip(self.head(x))
"""
DETECTS = """\
import torch
from library import Detector

net = Detector().{}()
for x in torch.randn(8, 2, 4):
    net(x).sum().backward()
"""
NEURON = """\
import torch
from torch import nn


class Neuron(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.voltage = nn.Linear(4, 4), torch.zeros(2, 4)

    def forward(self, x):
        self.voltage = torch.tanh(0.9 * self.voltage + self.layer(x))
        return self.voltage
"""
FIRES = """\
import torch
from library import Neuron

net = Neuron()
for x in torch.randn(8, 2, 4):
    net(x).sum().backward()
    {}
"""
SOLVER = """\
class Solver:
    def update(self, loss):
        loss.backward()
        self.optimizer.step()
"""
SOLVES = """\
import torch
from library import Solver

net, solver = torch.nn.Linear(4, 1), Solver()
solver.optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.randn(8, 2, 4):
    {}
    solver.update(net(x).sum())
"""
DEBIASER = """\
import torch
from torch import nn


class Debiaser(nn.Module):
    def __init__(self):
        super().__init__()
        self.net, self.estimator = nn.Linear(4, 1), nn.Linear(4, 1)
        weights = list(self.net.parameters()) + list(self.estimator.parameters())
        self.optimizer = torch.optim.SGD(weights, lr=0.1)

    def optimize(self, x):
        self.optimizer.zero_grad()
        (self.net(x) * self.estimator(x).detach()).mean().backward()
        self.optimizer.step()
"""
DEBIASES = """\
import torch
from library import Debiaser

model = Debiaser()
model.{}.load_state_dict(torch.load("weights.pt"))
for x in torch.randn(8, 2, 4):
    model.optimize(x)
"""


@pytest.mark.parametrize(
    ("library", "program", "codes"),
    [
        (FITTING, "", ["AG503"]),
        (FITTING, FITS.format("Dropout"), ["AG503"]),
        (FITTING, FITS.format("Tanh"), []),
        (PROBE, "", ["AG307"]),
        (PROBE, PROBES.format("net"), ["AG307"]),
        (PROBE, PROBES.format("net.head"), []),
        (STANDARDISING, "", ["AG201"]),
        (STANDARDISING, WEIGHS.format("net(x)"), ["AG201"]),
        (STANDARDISING, WEIGHS.format("x"), []),
        (STANDARDISING, WEIGHS.format("x") + "    print(standardise(net(x)))\n", ["AG201"]),
        (HEADINGS, "", ["AG201"]),
        (HEADINGS, ENCODES.format("first(x)"), ["AG201"]),
        (HEADINGS, ENCODES.format("x"), []),
        (DETECTOR, "", ["AG201"]),
        (DETECTOR, DETECTS.format("eval"), ["AG201"]),
        (DETECTOR, DETECTS.format("train"), []),
        (NEURON, "", ["AG101"]),
        (NEURON, FIRES.format("pass"), ["AG101"]),
        (NEURON, FIRES.format("net.voltage = net.voltage.detach()"), []),
        (SOLVER, "", []),
        (SOLVER, SOLVES.format("pass"), ["AG401"]),
        (SOLVER, SOLVES.format("solver.optimizer.zero_grad()"), []),
        (DEBIASER, "", ["AG302"]),
        (DEBIASER, DEBIASES.format("net"), ["AG302"]),
        (DEBIASER, DEBIASES.format("estimator"), []),
    ],
)
def test_the_program_has_the_last_word(tmp_path, library, program, codes):
    (tmp_path / "library.py").write_text(library)
    (tmp_path / "train.py").write_text(program)
    for target in (tmp_path, tmp_path / "library.py"):
        assert [each.code for each in autolint.check_paths([target])] == codes


def test_a_script_that_clears_does_not_acquit_its_neighbour(tmp_path):
    forgets = """\
import elsewhere, torch
from library import Solver

net, solver = elsewhere.network(), Solver()
solver.optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in elsewhere.loader:
    solver.update(net(x).sum())
"""
    (tmp_path / "library.py").write_text(SOLVER)
    (tmp_path / "train.py").write_text(SOLVES.format("solver.optimizer.zero_grad()"))
    (tmp_path / "tune.py").write_text(forgets)
    assert [each.code for each in autolint.check_paths([tmp_path])] == ["AG401"]


@pytest.mark.parametrize(("mode", "codes"), [("no_grad", []), ("enable_grad", ["AG301"])])
def test_a_script_shows_that_a_forward_is_for_inference(tmp_path, mode, codes):
    (tmp_path / "library.py").write_text(
        "from torch import nn\n"
        "class Refiner(nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.head = nn.Linear(4, 1)\n"
        "    def forward(self, x):\n"
        "        return self.head(x).numpy()\n"
    )
    (tmp_path / "refine.py").write_text(
        "import torch\nfrom library import Refiner\n"
        f"with torch.{mode}():\n    print(Refiner()(torch.ones(4)))\n"
    )
    for target in (tmp_path, tmp_path / "library.py"):
        assert [each.code for each in autolint.check_paths([target])] == codes


def test_an_acquittal_survives_the_cache():
    analysis = Analysis(
        acquitted=(Cause("AG503", Span("library.py", 9, 9, 9, 19)),),
        disproved=(Presumption("library.py", "f", "it is differentiated"),),
    )
    assert plain_data.load(Analysis, json.loads(json.dumps(analysis, default=vars))) == analysis


@pytest.mark.parametrize(("mode", "codes"), [("no_grad", []), ("enable_grad", ["AG301"])])
def test_a_caller_that_no_execution_reaches_still_shows_the_grad_mode(tmp_path, mode, codes):
    (tmp_path / "library.py").write_text(
        "from torch import nn\ndef rescore(x):\n    return nn.Linear(4, 1).eval()(x).numpy()\n"
    )
    (tmp_path / "valid.py").write_text(
        "import torch\nfrom library import rescore\n"
        f"def validate(x):\n    with torch.{mode}():\n        return rescore(x)\n"
        "if __name__ == '__main__':\n    print(validate)\n"
    )
    for target in (tmp_path, tmp_path / "library.py"):
        assert [each.code for each in autolint.check_paths([target])] == codes


@pytest.mark.parametrize(("mode", "codes"), [("no_grad", []), ("enable_grad", ["AG301"])])
@pytest.mark.parametrize(
    ("imports", "call"),
    [
        ("from library import Scorer", "scorer.rescore(x)"),
        ("import library", "library.Scorer().rescore(x)"),
    ],
)
def test_so_does_a_caller_of_a_method(tmp_path, imports, call, mode, codes):
    (tmp_path / "library.py").write_text(
        "from torch import nn\nclass Scorer:\n"
        "    def rescore(self, x):\n        return nn.Linear(4, 1).eval()(x).numpy()\n"
    )
    (tmp_path / "valid.py").write_text(
        f"import torch\n{imports}\n"
        f"def validate(scorer, x):\n    with torch.{mode}():\n        return {call}\n"
        "if __name__ == '__main__':\n    print(validate)\n"
    )
    for target in (tmp_path, tmp_path / "library.py"):
        assert [each.code for each in autolint.check_paths([target])] == codes
