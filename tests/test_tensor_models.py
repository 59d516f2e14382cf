"""The hand-written models say what torch does.

Each expression makes `y`. Three programs ask whether it requires grad, whether it survives a second
backward, and whether a write to `h` breaks its backward. Where torch raises, the linter
must say so unless the expression is marked as one that it may miss; elsewhere it must be silent.
"""

import json
import warnings

import pytest

from autolint.models.tensor.distribution_table import DISTRIBUTIONS
from autolint.models.tensor.optable import copied_when_strided
from tests.linting import lint_text
from tools.probing.distributions import probe_distributions
from tools.probing.layouts import probe_layouts

HEAD = """\
import torch
import torch.distributions as D
import torch.nn.functional as F
from torch import func, nn
from torch.autograd import functional
from torch.utils.checkpoint import checkpoint, checkpoint_sequential

net = nn.Linear(4, 4)
x = torch.rand(2, 4, 4)
h = torch.rand(2, 4, 4, requires_grad=True) + 1
"""
FUNCTION = """\
class Twice(torch.autograd.Function):
    @staticmethod
    def forward(ctx, value):
        {forward}
    @staticmethod
    def backward(ctx, grad):
        return {backward}
y = Twice.apply(h)"""
QUESTIONS = {
    "requires grad": ("y.numpy()", "AG301"),
    "holds": ("y.sum().backward()\ny.sum().backward()", "AG102"),
    "saves h": ("h.add_(1)\ny.sum().backward()", "AG201"),
}

EXACT = [
    "y = torch.einsum('bij,bjk->bki', h, net(x))",
    "y = torch.einsum('nc,kc->nk', [net(x)[0], h[0]])",
    "y = torch.einsum('ij,ij->i', h[0].t(), net(x)[0])",
    "y = nn.GRUCell(4, 4)(x[0], h[0])",
    "y = nn.LSTM(4, 4)(x, (h[:1], h[1:]))[0]",
    "y = D.Normal(h, 1.0).mean",
    "y = D.Normal(x, h).mean",
    "y = D.Normal(scale=x + 1, loc=h).stddev",
    "y = D.Normal(h, x + 1).entropy()",
    "y = D.Normal(h, 1.0).rsample()",
    "y = D.Normal(h, h).sample()",
    "y = D.StudentT(x + 4, h).mean",
    "y = D.Categorical(logits=h).sample()",
    "y = D.Independent(D.Normal(h, 1.0), 1).mean",
    "y = D.Bernoulli(logits=h).mode",
    "y = torch.asarray(h, requires_grad=False)",
    "y = torch.as_tensor(h)",
    "y = torch.tensor(h)",
    "y = h.to(torch.float32, copy=True)",
    "y = h.to(torch.int64)",
    "y = h.nonzero(as_tuple=True)[0]",
    "y = torch.unique(x, return_counts=True)[1]",
    "y = h.norm(p=2, dim=1)",
    "y = torch.norm(h, 1, 2)",
    "y = torch.norm(h, p='fro')",
    "y = net(h)",
    "y = net(h.transpose(1, 2))",
    "y = net(h.permute(1, 0, 2))",
    "y = nn.Conv1d(4, 4, 3, padding=1)(h)",
    "y = nn.Conv1d(4, 4, 3, padding=1, padding_mode='reflect')(h.clone())",
    "y = nn.Conv1d(4, 4, 3, padding=1, padding_mode='circular')(h)",
    "y = nn.Conv1d(4, 4, 2, padding='same')(h)",
    "y = nn.GroupNorm(2, 4)(h.transpose(1, 2))",
    "q = h[None]\ny = F.scaled_dot_product_attention(q, q, q)",
    "y = checkpoint(net, h, use_reentrant=False)",
    "y = checkpoint(net, h, use_reentrant=True)",
    "y = checkpoint(net, x, use_reentrant=True)",
    "y = checkpoint(net, x, use_reentrant=False)",
    "y = checkpoint_sequential([net, nn.Tanh()], 2, x, use_reentrant=True)",
    "y = checkpoint_sequential([nn.Tanh(), net], 2, x, use_reentrant=True)",
    "with torch.inference_mode(), torch.enable_grad():\n    y = net(x)",
    "with torch.no_grad(), torch.inference_mode(False):\n    y = net(x)",
    "y = functional.jacobian(net, x)",
    "y = functional.vjp(net, x, x)[0]",
    "y = func.grad(lambda at: at.sin().sum())(x)",
    "y = func.grad_and_value(lambda at: at.sin().sum())(x)[1]",
    "y = func.grad_and_value(lambda at: net(at).sum())(x)[1]",
    "y = func.vmap(net)(h)",
    "y = func.jvp(net, (x,), (x,))[0]",
    "y = func.vjp(torch.sin, x)[0]",
    "y = func.functional_call(net, {k: v.detach() for k, v in net.named_parameters()}, x)",
    "y = func.functional_call(net, dict(net.named_parameters()), (x,))",
    FUNCTION.format(forward="return value * 2", backward="grad * 2"),
    FUNCTION.format(forward="ctx.save_for_backward(value); return value * 2", backward="grad"),
    FUNCTION.format(
        forward="ctx.save_for_backward(value); return value * 2",
        backward="grad * ctx.saved_tensors[0]",
    ),
    FUNCTION.format(forward="ctx.kept = value; return value * 2", backward="grad * ctx.kept"),
    FUNCTION.format(
        forward="out = value * 2; ctx.mark_non_differentiable(out); return out", backward="grad"
    ),
]
# The models claim nothing about what these save, and for some, not that they have a graph.
CAUTIOUS = [
    "y = D.Normal(x, h).variance",
    "y = D.Normal(h, 1.0).log_prob(x)",
    "y = D.Categorical(logits=h).entropy()",
    "y = D.Beta(h, h).rsample()",
    "y = D.RelaxedOneHotCategorical(torch.tensor(0.5), logits=h).probs",
    "y = D.kl_divergence(D.Normal(x, 1.0), D.Normal(h, 1.0))",
    "y = D.TransformedDistribution(D.Normal(h, 1.0), [D.ExpTransform()]).rsample()",
    "with torch.no_grad():\n    d = D.Categorical(logits=h)\ny = d.probs",
    "y = functional.jacobian(lambda at: net(at).tanh(), x, create_graph=True)",
    "y = functional.hvp(lambda at: at.pow(3).sum(), h, x, create_graph=True)[1]",
    "y = func.grad(lambda at: net(at).tanh().sum())(x)",
    "y = func.jacrev(torch.sin)(h)",
    "with torch.no_grad():\n    y = func.jacrev(net)(x)",
    "y = func.vjp(torch.sin, x)[1](h)[0]",
    "y = torch.asarray(h, copy=True)",
]
EINOPS = [
    "y = einops.rearrange(h, 'a b c -> b a c')",
    "y = net(einops.rearrange(h, 'a b c -> b a c'))",
    "y = einops.reduce(h, 'a b c -> a', 'sum')",
    "y = einops.reduce(h, 'a b c -> a b', 'max')",
    "y = einops.einsum(h, h, 'a b c, a b c -> a b c')",
    "y = einops.pack([h, x], 'a * c')[0]",
    "y = einops.unpack(h, [[1], [3]], 'a * c')[1]",
    "y = Rearrange('a b c -> a c b')(h)",
    "y = Reduce('a b c -> a', 'mean')(x)",
]


def raises(program):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            exec(program, {})
        except RuntimeError as error:
            return str(error)
    return ""


def disagreements(code, head=HEAD):
    """The questions with a false alarm, and those with a miss."""
    alarms, misses = [], []
    for name, (question, rule) in QUESTIONS.items():
        program = f"{head}{code}\n{question}\n"
        error, found = raises(program), lint_text(program, {rule})
        if "does not require grad" in error:
            error = ""
        if bool(error) != bool(found):
            (alarms if found else misses).append(name)
    return alarms, misses


@pytest.mark.parametrize("code", EXACT)
def test_the_linter_and_torch_agree(code):
    assert disagreements(code) == ([], [])


@pytest.mark.parametrize("code", CAUTIOUS)
def test_the_linter_claims_nothing_that_torch_does_not_do(code):
    assert disagreements(code)[0] == []


@pytest.mark.parametrize("code", EINOPS)
def test_einops_passes_the_gradient_on(code):
    pytest.importorskip("einops")
    head = f"import einops\nfrom einops.layers.torch import Rearrange, Reduce\n{HEAD}"
    alarms, misses = disagreements(code, head)
    assert alarms == []
    assert "requires grad" not in misses


def test_the_distributions_match_the_installed_torch():
    stored = json.loads(DISTRIBUTIONS.read_text())
    assert probe_distributions() == {
        name: stored[row] if isinstance(row, str) else row for name, row in stored.items()
    }


def test_the_copied_operands_match_the_installed_torch():
    names = ("linear", "Linear", "matmul", "GroupNorm", "Conv2d", "LayerNorm", "log")
    found = probe_layouts(names)
    assert found
    assert {name: tuple(found.get(name, ())) for name in names} == {
        name: copied_when_strided(name) for name in names
    }


@pytest.mark.parametrize("shape", ["2, 2, 1, 4", "(2, 2, 2, 2)", "-1"])
def test_a_reshaped_piece_of_a_split_may_still_be_a_view(shape):
    program = f"{HEAD}y = h.chunk(2, dim=1)[0].reshape({shape})\ny *= 2\n"
    assert bool(raises(program)) == bool(lint_text(program, {"AG204"})) == (shape != "-1")


@pytest.mark.parametrize("place", ["[:2] = h", "[:, 0] = h[:, 0]", "[0, 0, 0] = h.sum()"])
def test_a_slice_of_an_array_converts_what_is_written_to_it(place):
    program = f"import numpy as np\n{HEAD}table = np.zeros((2, 4, 4))\ntable{place}\n"
    assert bool(raises(program)) == bool(lint_text(program, {"AG301"})) == (":" in place)
