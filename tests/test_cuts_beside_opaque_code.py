"""A cut is found though settings, batches or a part of the network are opaque."""

import textwrap

import pytest

from tests.judge import run_text
from tests.linting import lint_text

# The linter does not follow a value through this; torch gets the value itself.
PROGRAM = """
import queue
import types
import torch
import torch.nn.functional as F
from torch import nn

def fetched(value):
    box = queue.Queue()
    box.put(value)
    return box.get()

torch.manual_seed(0)
settings = fetched(types.SimpleNamespace(weight=0.5))
{network}
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x, y in fetched([(torch.randn(4, 3), torch.rand(4, 3)) for _ in range(6)]):
    out = net(x)
{term}
    loss = F.mse_loss(out, y) + term
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print([each.tolist() for each in net.parameters()])
"""
LINEAR = "net = nn.Linear(3, 3)"
TERMS = {
    "an opaque weight": "term = settings.weight * out.abs().mean().item()",
    "an opaque function": "term = fetched(torch.dist)(out, y).item()",
    "an opaque loss": """
        penalties = fetched(types.SimpleNamespace(size_loss=lambda: net.weight.abs().sum()))
        term = penalties.size_loss().item()
    """,
    "scipy": """
        import scipy.stats
        term = float(scipy.stats.moment(out.detach().numpy().ravel(), 2))
    """,
    "opaque labels": "term = ((out > 0).float() * y).sum() / y.sum()",
    "an opaque network under no_grad": """
        features = fetched(nn.Tanh()).eval()
        with torch.no_grad():
            ours, theirs = features(out), features(y)
        term = F.l1_loss(ours, theirs)
    """,
}
TEMPERED = """
class Tempered(nn.Module):
    def __init__(self):
        super().__init__()
        self.temperature = nn.Parameter(torch.ones(()))
        self.trunk = fetched(nn.Linear(3, 3))
    def forward(self, x):
        return self.trunk(x) / self.temperature{}
net = Tempered()
"""


def program(term="term = 0", network=LINEAR):
    return PROGRAM.format(network=network, term=textwrap.indent(textwrap.dedent(term), "    "))


@pytest.mark.parametrize("term", TERMS.values(), ids=TERMS)
def test_a_term_trains_nothing_despite(term):
    assert [each.code for each in lint_text(program(term))] == ["AG302"]
    with_it, without_it = run_text(program(term)), run_text(program())
    assert (with_it.error, with_it.last_line) == ("", without_it.last_line)


@pytest.mark.parametrize(("reading", "codes"), [(".item()", ["AG302"]), ("", [])])
def test_a_parameter_beside_an_opaque_trunk_is_starved(reading, codes):
    text = program(network=TEMPERED.format(reading))
    assert [each.code for each in lint_text(text)] == codes
    assert run_text(text).last_line.startswith("[1.0, ") == bool(codes)


UPDATE = """\
import torch
def update(optimizer, log_probs, returns):
    losses = [-log_prob * gain for log_prob, gain in zip(log_probs, returns)]
    optimizer.zero_grad()
    ({}).backward()
    optimizer.step()
"""
EPISODE = """\
scores = torch.zeros(3, requires_grad=True)
update(torch.optim.SGD([scores], lr=0.1), scores.log_softmax(0), [1.0, 2.0, 3.0])
"""


@pytest.mark.parametrize(
    ("loss", "is_cut"),
    [
        ("torch.tensor(losses).sum()", True),
        ("-0.5 * torch.FloatTensor(losses).to('cpu').mean() / len(returns)", True),
        ("torch.stack(losses).sum()", False),
        ("torch.tensor(returns).sum() * log_probs[0]", False),
    ],
)
def test_a_loss_that_is_the_total_of_a_copied_list_has_no_graph(loss, is_cut):
    program = UPDATE.format(loss)
    assert ("does not require grad" in run_text(program + EPISODE).error) is is_cut
    assert [each.code for each in lint_text(program)] == ["AG302"] * is_cut
