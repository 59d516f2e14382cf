"""An expression gets a finding about NaN only if torch gives it a gradient that is not finite."""

import re
import subprocess
import sys

import pytest

from autolint import check_paths
from autolint.autograd.edges import EDGES
from autolint.autograd.op_names import canonical
from tests.linting import lint_file, lint_text
from tools.probing.edges import probe_edges, render_edges

PROGRAM = """\
import math
import torch
import torch.nn.functional as F
from torch import nn

data = torch.tensor(DATA)
x = data.requires_grad_()
labels = torch.tensor([0, 1, 0, 1, 0, 1])
eps = 1e-6
{}
y.sum().backward()
"""
DATA = [[0.0, 0.0], [1.0, -1.0], [0.5, 0.25], [-3.0, 2.0], [200.0, -200.0], [0.0, 1.0]]

GUARDED = [
    "y = torch.where(x > 0, x.log(), x)",
    "y = torch.where(x <= 0, torch.zeros_like(x), x * torch.log(x))",
    "y = torch.where(0 < x, x**0.5, 0.0)",
    "y = torch.where(x != 0, torch.sin(x) / x, 1.0)",
    "y = torch.where(x == 0, torch.ones_like(x), 1 / x)",
    "y = torch.where(x.abs() < eps, 1 - x**2 / 6, torch.sin(x) / x)",
    "y = torch.where(x.abs() < 1, x.acos(), x)",
    "y = torch.where((x > -1) & (x < 1), torch.asin(x), x)",
    "y = torch.where(x > 0, x, 0.5 * (torch.exp(x) - 1))",
    "y = torch.where(x >= 0, 1 / (1 + torch.exp(-x)), x)",
    "y = torch.where(x > 0.0031308, 1.055 * torch.pow(x, 1 / 2.4) - 0.055, 12.92 * x)",
    "y = x.sqrt().where(x > 0, x)",
    "y = x.rsqrt().masked_fill(x <= 0, 0)",
    "y = (1 / x).masked_fill_(~(x.abs() > eps), 0)",
    "y = 1 / x; y[x == 0] = 0",
    "y = torch.where(x > 1, (x**2 - 1).sqrt(), torch.where(x < 1, 1 / x, 0.0))",
    "p = data.detach().abs(); y = torch.where(p > 0, p * torch.log(p / (x * 1).cos()), 0.0)",
    "y = x.log()[x > 0]",
    "y = torch.masked_select(x.sqrt(), x > 0)",
    "keep = (x > 1).float(); y = keep * x.sqrt() + (1 - keep) * x",
    "low = (x < 1).to(x.dtype); y = low * x + (1 - low) * x.sqrt()",
    "n = x.norm(dim=1, keepdim=True); y = torch.where(n > 0, x / n, x)",
    "n = (data > 0).sum(1); y = torch.where(n > 0, x.sum(1) / n, 0.0)",
    "s = (x * x).sum(1); y = torch.where(s > 0, s.sqrt(), s)",
    "d = (x * x).sum(1).sqrt(); y = torch.where(d > eps, d, torch.zeros_like(d))",
    "a, b = x[:, 0], x[:, 1]; y = torch.where(a > b, (a - b).sqrt(), a)",
    "y = torch.where(x > 1, (x**2 - 1).sqrt(), x)",
    "y = x / x.sum(1, keepdim=True); y[y.isnan()] = 0",
    "y = x.sqrt(); y = torch.where(torch.isnan(y), 0.0, y)",
    "m = (x > 0).float(); y = m * x + (1 - m) * 0.5 * (x.exp() - 1)",
    "p = x.softmax(1); y = torch.where(p > 0, p * p.log(), 0.0)",
    "y = torch.where(x.detach() > 0, x.sqrt(), x)",
    "n = x.abs().sum(1); y = torch.where((n > 0)[:, None], x / n.unsqueeze(1), x)",
]
AT_THE_EDGE = [
    "y = x.clamp(min=0).sqrt()",
    "y = torch.sqrt(torch.clamp_min(x, 0.0))",
    "y = torch.clip(x, 0, 1) ** 0.5",
    "y = torch.max(x, torch.zeros_like(x)).sqrt()",
    "y = torch.maximum(torch.tensor(0.0), x).log()",
    "y = (x * 1).clamp_(min=0).sqrt_()",
    "y = x.clamp(-1.0, 1.0).arcsin()",
    "y = torch.acosh(x.clamp(min=1))",
    "y = x.clamp(-1, 1).atanh()",
    "y = (1 - x.clamp(-1, 1) ** 2).sqrt()",
    "y = torch.sqrt((1.0 - torch.pow(x, 2)).clamp(0, 1))",
    "y = torch.log(1 - x.clamp(eps, 1))",
    "y = torch.log(1 - x.sigmoid().clamp(1e-8, 1 - 1e-8))",
    "y = torch.acos(x.clamp(-1 + 1e-9, 1 - 1e-9))",
    "y = torch.log(1 + 1e-10 - torch.sigmoid(x))",
    "y = torch.log1p(-x.clamp(max=1))",
    "y = 1 / x.clamp(min=0)",
    "y = x / (x.pow(2).sum(1, keepdim=True).sqrt() + 1e-10)",
    "y = x / (1e-5 + torch.sqrt(x.var(1, keepdim=True)))",
    "y = (x**2).sum(1).sqrt().clamp(min=eps)",
    "y = x.abs().sqrt() + eps",
    "y = (x.unsqueeze(0) - x.unsqueeze(1)).pow(2).sum(2).sqrt()",
    "d = x[:, None, :] - x[None, :, :]; y = torch.sqrt(torch.sum(d * d, -1))",
    "d = x[:, None] - x; y = d.square().sum(-1).clamp(min=0) ** 0.5",
    "a, b = x.T; y = ((a[:, None] - a) ** 2 + (b[:, None] - b) ** 2).sqrt()",
    "s = (x**2).sum(1, keepdim=True); y = (s + s.t() - 2 * x @ x.t()).sqrt()",
    "s = (x * x).sum(1); y = (s[:, None] - 2 * torch.mm(x, x.T) + s[None]).clamp(min=0).sqrt()",
    "g = F.conv1d(x[:, None], torch.tensor([[[1.0, -1.0]]])); y = (g * g + g**2).sqrt()",
    "m = x.view(6, 2, 1, 1).expand(6, 2, 3, 3); "
    "a, b = m[..., 1:, 1:] - m[..., :-1, 1:], m[..., 1:, 1:] - m[..., 1:, :-1]; "
    "y = (a**2 + b**2).sqrt()",
    "s = torch.stft(x.repeat(1, 4), 4, return_complex=True); y = (s.real**2 + s.imag**2).sqrt()",
    "y = x.softmax(1).clamp(0, 1).log()",
    "y = (x - x[2]).square().sum(1).sqrt()",
    "y = torch.max(x, torch.zeros(1).expand(6, 2)).sqrt()",
    "s = (x * x).sum(1); y = (s[:, None] + s - 2 * torch.einsum('id,jd->ij', x, x)).sqrt()",
    "y = x.clamp(min=0).pow(3).mean(1).pow(1 / 3)",
    "z = F.normalize(x, dim=1); y = torch.sqrt(2 - 2 * z @ z.T)",
    "g = x @ x.t(); s = g.diag(); y = torch.sqrt(s[:, None] + s[None, :] - 2 * g)",
    "s = x.pow(2).sum(1, True).expand(6, 6); y = (s + s.t()).addmm_(x, x.t(), alpha=-2).sqrt()",
]
FINITE = [
    "p = x.softmax(1) * labels[:, None]; y = p.neg().exp() * (p > 0.8).float()",
    "n = 3 * data.detach(); y = x / (n + (n < 0.5).float()) * (n > eps)",
    "y = torch.where(x.abs() > eps, 1 / (x + eps), x)",
    "s = (x + 300).sqrt(); y = s[s > 17]",
    "y = 1 / (1 + (x * x + 1).prod(1).sqrt()); y[y != y] = 0",
    "y = (x.abs() + 1).sum(1).pow(-0.5); y[y.isinf()] = 0",
    "y = (x[:, None] - x[None]).square().sum().sqrt()",
    "y = (x - x[2]).square().sum(0).sqrt()",
    "y = (x[:, None] - x[None]).square().sum(-1).mean(1).sqrt()",
    "p = (x / 9).sigmoid(); y = torch.where(p > 0.5, p.log(), p)",
    "y = torch.where(x > 0, x.clamp(min=eps).log(), x)",
    "y = torch.where(x > 0, x.relu().sqrt(), x)",
    "y = torch.where(x > 0, torch.where(x > 0, x, 0.0).sqrt(), x)",
    "y = torch.where(x > 0, (x.abs() + 1).log(), x)",
    "y = torch.where(x == 0, 0.0, 1 / (x + (x == 0).float()))",
    "zero = x == 0; y = (x * x + zero * 1e-16).sqrt() * ~zero",
    "y = torch.where(x > 0, x, torch.exp(-x.abs()))",
    "y = torch.where(x.abs() < 1, 0.5 * x**2, x.abs() - 0.5)",
    "y = torch.where(x.abs() < 10, torch.log(1 + x.abs() / 2), x.abs())",
    "y = torch.where(x > 0, x.detach().sqrt(), x)",
    "y = torch.where(x > 0, x / x.abs().sum(), x)",
    "y = torch.zeros_like(x); y[x > 0] = x[x > 0].sqrt()",
    "y = x[x > 0].log()",
    "s = F.softplus(x / 100); y = torch.where(s > 1, s.log(), s)",
    "s = x.relu(); y = torch.where(s > 0, s.sqrt(), s)",
    "n = (data > 0).sum(1); y = torch.where(n > 0, x.sum(1) / n.clamp(min=1), 0.0)",
    "s = x.clone(); s[x <= 0] = 1; y = torch.where(x > 0, s.log(), x)",
    "y = x.relu().sqrt() + eps",
    "y = F.relu(x).clamp(min=0).sqrt()",
    "y = x.clamp(min=eps).sqrt()",
    "y = (x.clamp(min=0) + eps).sqrt()",
    "y = torch.log1p(x.clamp(min=0))",
    "y = x.clamp(-1 + eps, 1 - eps).acos()",
    "y = x.clamp(min=0).detach().sqrt() * x",
    "y = x / (x.norm(dim=1, keepdim=True) + eps)",
    "y = x / (x.std(1, keepdim=True) + eps)",
    "y = (x.pow(2).sum(1) + eps).sqrt() + eps",
    "y = torch.log(1 - x.sigmoid() + 1e-8)",
    "s = x.clamp(min=0); s += eps; y = s.sqrt()",
    "s = x.clamp(min=0); s[s == 0] = 1; y = s.sqrt()",
    "y = (x[1:] - x[:-1]).pow(2).sum(1).sqrt()",
    "y = ((x[:, None] - x).pow(2).sum(2) + torch.eye(6)).sqrt()",
    "y = (x[:, None] - x).pow(2).sum(2)[~torch.eye(6, dtype=torch.bool)].sqrt()",
    "y = (x[:, None] - (x + 0.3)[None]).pow(2).sum(2).sqrt()",
    "y = (x[:, None] - x).pow(2).sum(2).masked_fill(torch.eye(6).bool(), 1).sqrt()",
    "y = x.pow(2).mean().sqrt()",
    "d = x[1:] - x[:-1]; y = (d[:, 0] ** 2 + d[:, 1] ** 2).sqrt()",
    "y = F.conv1d(x[:, None], torch.ones(1, 1, 2)).pow(2).mean().sqrt()",
    "y = 1 / (torch.max(x + 1, data) - torch.min(x, data)).clamp(min=0)",
    "w = (x.abs() - x + 1).clamp(min=0); y = 1 / (w[:, 0] * w[:, 1])",
    "y = torch.log(1 - (x.double() / 9).sigmoid().clamp(1e-8, 1 - 1e-8))",
    "z = F.normalize(x, dim=1); y = torch.sqrt(2 + 1e-4 - 2 * z @ z.T)",
]
SQUASHED = [
    "y = F.cross_entropy(F.softmax(x, dim=1), labels)",
    "y = nn.CrossEntropyLoss()(nn.Softmax(1)(x).view(-1, 2), labels)",
    "y = F.nll_loss(torch.softmax(x, 1).float().contiguous(), labels)",
    "y = F.nll_loss(F.log_softmax(x.softmax(1), 1), labels)",
    "y = F.cross_entropy(x.log_softmax(1).exp()[:3], labels[:3])",
    "y = F.cross_entropy(torch.cat([x[:3].softmax(1), x[3:].softmax(1)]), labels)",
    "y = F.binary_cross_entropy_with_logits(x.sigmoid()[:, 0], labels.float())",
    "y = nn.BCEWithLogitsLoss()(nn.Sigmoid()(x).squeeze().T[0], labels.float())",
    "y = nn.BCELoss()(torch.sigmoid((x * 1).sigmoid_()), torch.ones(6, 2))",
    "y = nn.MultiLabelSoftMarginLoss()(x.sigmoid(), torch.ones(6, 2))",
    "y = F.cross_entropy(x.softmax(1).clamp(min=eps), labels)",
    "y = F.cross_entropy(F.dropout(x.softmax(1)), labels)",
    "y = F.binary_cross_entropy_with_logits(x.sigmoid().max(1).values, labels.float())",
    "p = torch.zeros(6, 2); p[:3] = x[:3].softmax(1); p[3:] = x[3:].softmax(1); "
    "y = F.cross_entropy(p, labels)",
    "y = F.cross_entropy(torch.stack([row.softmax(0) for row in x]), labels)",
    "e = (x / 9).exp(); y = F.cross_entropy(e / e.sum(1, keepdim=True), labels)",
    "y = F.binary_cross_entropy_with_logits(1 / (1 + torch.exp(-x / 9)), torch.ones(6, 2))",
    "p = F.interpolate(x.sigmoid()[None], 4); y = nn.BCEWithLogitsLoss()(p, torch.ones(1, 6, 4))",
]
SQUASHED_ONCE = [
    "y = F.cross_entropy(x.log_softmax(1), labels)",
    "y = F.cross_entropy(x, x.softmax(1))",
    "p = torch.zeros(6, 2); p[:3] = x[:3].softmax(1); p[3] = x[3]; y = F.cross_entropy(p, labels)",
    "y = F.cross_entropy(10 * x.softmax(1), labels)",
    "y = F.nll_loss((x.softmax(1) + eps).log(), labels)",
    "p = x.softmax(1).clone(); p.add_(eps).log_(); y = F.nll_loss(p, labels)",
    "y = -F.nll_loss(x.softmax(1), labels, reduction='none')",
    "y = F.binary_cross_entropy(x.sigmoid(), torch.ones(6, 2))",
    "y = F.binary_cross_entropy_with_logits(x, x.sigmoid())",
    "y = x * 1; print(F.cross_entropy(x.softmax(1), labels))",
]


def program(code):
    return PROGRAM.format(code.replace("; ", "\n"))


def codes(code):
    return [each.code for each in lint_text(program(code), {"AG601", "AG602", "AG603"})]


def is_finite(code):
    variables = {"DATA": DATA}
    exec(program(code), variables)
    return variables["x"].grad.isfinite().all()


@pytest.mark.parametrize(
    ("code", "rule"),
    [*((each, "AG601") for each in GUARDED), *((each, "AG602") for each in AT_THE_EDGE)],
)
def test_a_gradient_that_goes_bad_is_reported(code, rule):
    assert not is_finite(code)
    assert codes(code) == [rule]


@pytest.mark.parametrize("code", [*FINITE, *SQUASHED_ONCE])
def test_a_sound_gradient_is_not(code):
    assert is_finite(code)
    assert codes(code) == []


@pytest.mark.parametrize("code", SQUASHED)
def test_probabilities_for_logits_are_reported_in_any_spelling(code):
    assert is_finite(code)
    assert codes(code) == ["AG603"]


@pytest.mark.parametrize("strict", ["false", "true"])
@pytest.mark.parametrize(
    ("code", "rule"),
    [
        ("y = (x * x).sum(1).sqrt()", "AG602"),
        ("y = torch.where(x > 1, 1 / x, x)", "AG601"),
        ("y = 1 / x; y[torch.isinf(y)] = 0", "AG601"),
        ("y = x.abs().sum(1).pow(-0.5); y = y.masked_fill(y == math.inf, 0)", "AG601"),
    ],
)
def test_what_only_unlucky_data_spoils_needs_the_strict_setting(code, rule, strict, tmp_path):
    found = [rule] if strict == "true" else []
    assert not is_finite(code)
    (tmp_path / "pyproject.toml").write_text(f"[tool.autolint]\nstrict = {strict}\n")
    (tmp_path / "train.py").write_text(program(code))
    command = [sys.executable, "-m", "autolint", "--no-cache", "--output-format", "concise", "."]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert re.findall(r" (AG\d+) ", output.stdout) == found


def test_a_choice_between_two_branches_that_fail_alike_is_no_guard():
    assert codes("y = torch.where(x < 0.5, torch.expm1(x), torch.exp(x) - 1)") == []
    assert codes("y = torch.where(x < 0.5, torch.expm1(x), x)") == ["AG601"]


@pytest.mark.parametrize(
    "body",
    [
        "y = pred / pred.sum(1, keepdim=True); y[torch.isnan(y)] = 0",
        "y = torch.where(pred > 20, pred, pred.expm1().log())",
    ],
)
def test_a_function_that_may_be_for_data_needs_training_in_sight(body):
    function = f"import torch\ndef share(pred):\n    {body}\n    return y\n"
    training = "share(torch.zeros(2, 2, requires_grad=True)).sum().backward()\n"
    assert lint_text(function) == []
    assert [each.code for each in lint_text(function + training)] == ["AG601"]


@pytest.mark.parametrize(("file", "is_reported"), [("losses.py", True), ("metrics.py", False)])
@pytest.mark.parametrize(
    "result", ["torch.where(pred > 0, 1 / pred, 0)", "pred.clamp(min=0) ** 0.5"]
)
def test_a_metric_is_not_assumed_to_be_trained(result, file, is_reported, tmp_path):
    (tmp_path / file).write_text(
        f"import torch\ndef score(pred):\n    return torch.mean({result})\n"
    )
    assert bool(lint_file(tmp_path / file)) == is_reported


@pytest.mark.parametrize(("default", "found"), [("0.0", []), ("1e-9", ["AG602"])])
def test_a_margin_that_the_user_is_to_choose_is_no_bug_unless_it_is_lost(default, found):
    layer = (
        "import torch\n"
        "class Odds(torch.nn.Module):\n"
        f"    def __init__(self, eps={default}):\n"
        "        super().__init__()\n"
        "        self.eps = eps\n"
        "    def forward(self, x):\n"
        "        p = x.clamp(self.eps, 1 - self.eps)\n"
        "        return p.log() - torch.log1p(-p)\n"
    )
    assert [each.code for each in lint_text(layer)] == found


@pytest.mark.parametrize(("result", "found"), [("size", []), ("size.mean()", ["AG602"])])
def test_a_spectrogram_is_assumed_to_be_trained_only_in_a_loss(result, found):
    layer = (
        "import torch\n"
        "class Spectrum(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        size = torch.stft(x, 4, return_complex=False).pow(2).sum(-1).sqrt()\n"
        f"        return {result}\n"
    )
    assert [each.code for each in lint_text(layer)] == found


def test_a_value_that_a_long_loop_carries_has_no_bounds():
    loop = "s = x.clamp(min=0)\nfor _ in range(100):\n    s = s * 1\ny = s.sqrt()"
    assert codes(loop) == []
    assert codes(loop.replace("100", "2")) == ["AG602"]


def test_the_ranges_and_singular_points_match_the_installed_torch():
    assert render_edges(probe_edges()) == EDGES.read_text()


@pytest.mark.parametrize(
    "spellings",
    ["relu relu_ ReLU", "log_softmax LogSoftmax", "acos arccos_", "nll_loss NLLLoss NLLLoss2d"],
)
def test_a_layer_its_function_and_its_method_are_one_op(spellings):
    assert {canonical(each) for each in spellings.split()} == {spellings.split()[0]}


@pytest.mark.parametrize(
    "number", ["1" + "0" * 400, "1e308", "math.inf", "math.nan", "1j", "torch.tensor(-1)", "None"]
)
def test_an_extreme_constant_gets_no_verdict_on_a_guard_about_something_else(number):
    code = f"n = {number}; y = torch.where(labels > n, (x.abs() + 1) ** n / n, x.exp().clamp(n))"
    assert codes(code) == []


def test_an_epsilon_outside_a_root_needs_training_in_sight():
    layer = (
        "import torch\n"
        "class Unit(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        return x / (torch.sqrt(torch.sum(x**2, dim=1)) + 1e-10)\n"
    )
    training = "Unit()(torch.nn.Linear(2, 2)(torch.ones(2, 2))).sum().backward()\n"
    assert lint_text(layer) == []
    assert [each.code for each in lint_text(layer + training)] == ["AG602"]


GUARDED_ROOT = """\
import torch


def safe_root(values: torch.Tensor):
    return torch.where(values > 0, values.sqrt(), 0.0)
"""
DIFFERENTIATES_IT = "safe_root(torch.zeros(3, requires_grad=True)).sum().backward()\n"


@pytest.mark.parametrize(
    ("caller", "setting", "codes"),
    [
        ("", "", []),
        ("", 'select = ["AG6"]', []),
        ("", 'extend-select = ["AG601"]', ["AG601"]),
        ("", 'select = ["nan-in-where"]', ["AG601"]),
        ("", "strict = true", ["AG601"]),
        (DIFFERENTIATES_IT, "", ["AG601"]),
    ],
)
def test_a_nan_with_no_training_in_sight_is_opt_in(caller, setting, codes, tmp_path):
    (tmp_path / "roots.py").write_text(GUARDED_ROOT + caller)
    (tmp_path / "pyproject.toml").write_text(f"[tool.autolint]\n{setting}\n")
    assert [each.code for each in check_paths([tmp_path])] == codes
