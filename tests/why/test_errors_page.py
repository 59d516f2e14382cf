"""The page of errors is as the rules have it, and torch really says each text."""

import pytest

from autolint.config.catalogue import all_rules
from autolint.why.known_errors import known_errors, recognise
from tests.judge import run_text
from tools.error_catalogue import PAGE, page

SETUP = """\
import copy, warnings
import torch
import torch.multiprocessing.reductions as sharing

w = torch.ones(4, requires_grad=True)
h = w.exp()
scaler, optimizer = torch.amp.GradScaler("cpu"), torch.optim.SGD([w], lr=0.1)

def doubling(gradients):
    class Double(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x, factor: x * factor)
        backward = staticmethod(lambda ctx, gradient: gradients(gradient))
    return Double
"""
SCALED = "scaler.scale(h.sum()).backward(); "
PROVOCATIONS = [
    "h.sum().backward(); h.sum().backward()",
    "h += 1; h.sum().backward()",
    "h.detach().sum().backward()",
    "h.numpy()",
    "w[0] = 1",
    "h.chunk(2)[0].add_(1)",
    "piece = h.chunk(2)[0]; h += 1; piece * 2",
    "torch.optim.SGD([h])",
    "warnings.simplefilter('error'); h.grad",
    "torch.optim.SGD([])",
    "torch.autograd.set_detect_anomaly(True); ((w * 0).sqrt() * 0).sum().backward()",
    "h.backward()",
    "torch.autograd.grad(h.sum(), torch.ones(1))",
    "torch.autograd.grad(h.sum(), w[:1])",
    "h.requires_grad = False",
    "copy.deepcopy(h)",
    "sharing.reduce_tensor(h)",
    "torch.tensor([1], requires_grad=True)",
    "torch.add(w, w, out=torch.ones(4))",
    "torch.ones(1).register_hook(print)",
    "w[:1].detach_()",
    "loss = h.sin().sum(); h.detach_(); loss.backward()",
    "view = torch.no_grad()(lambda: h[:1])(); view += w[:1]",
    "torch.inference_mode()(torch.ones)(4) * w",
    "doubling(lambda g: (g, None))()(w, 2)",
    "doubling(lambda g: g).apply(w, 2).sum().backward()",
    "doubling(lambda g: (g, g)).apply(w, 2).sum().backward()",
    "doubling(lambda g: (g[:2], None)).apply(w, 2).sum().backward()",
    "scaler.step(optimizer)",
    SCALED + "scaler.update()",
    SCALED + "scaler.step(optimizer); scaler.step(optimizer)",
    SCALED + "scaler.unscale_(optimizer); scaler.unscale_(optimizer)",
    SCALED + "scaler.step(optimizer); scaler.unscale_(optimizer)",
]


def test_the_page_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == page(), "run `python -m tools.error_catalogue`"


def test_torch_says_every_text_that_is_described():
    messages = [run_text(SETUP + each).error for each in PROVOCATIONS]
    recognised = list(map(recognise, messages))
    assert recognised == [each for each in known_errors() if each.meaning]
    assert all(error.text in message for error, message in zip(recognised, messages, strict=True))


@pytest.mark.parametrize(
    "rule", [r for r in all_rules().values() if r.errors], ids=lambda r: r.code
)
def test_every_error_that_a_rule_declares_leads_back_to_it(rule):
    for text in rule.errors:
        assert any(error.is_worded(text) and rule in error.rules for error in known_errors())
