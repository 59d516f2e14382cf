"""A call that cannot be followed to its end is opaque, but its source still says something."""

import pytest

from tests.linting import lint_file

TOO_LONG = "        total += 1\n" * 4_000
HEAD = "import torch, helpers\nfrom torch import nn\n"


def codes_of(tmp_path, helpers, script):
    (tmp_path / "helpers.py").write_text("import torch\nfrom torch import nn\n" + helpers)
    (tmp_path / "train.py").write_text(HEAD + script)
    return [each.code for each in lint_file(tmp_path / "train.py")]


@pytest.mark.parametrize(("fake", "codes"), [("fake.detach()", []), ("fake", ["AG102"])])
def test_a_loss_may_detach_its_argument(fake, codes, tmp_path):
    helpers = f"""
def critic_loss(fake):
    total, fake = 0, {fake}
    if True:
{TOO_LONG}
    return fake.sum()
"""
    script = """
maker = nn.Sequential(nn.Linear(3, 3), nn.Tanh())
for z in torch.randn(8, 2, 3):
    fake = maker(z)
    fake.mean().backward()
    helpers.critic_loss(fake).backward()
"""
    assert codes_of(tmp_path, helpers, script) == codes


def test_a_forward_replaces_what_its_layers_keep(tmp_path):
    helpers = f"""
class Watched(nn.Linear):
    def forward(self, x):
        self.penalty = super().forward(x).exp().sum()
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = Watched(3, 3)
    def forward(self, x):
        self.layer(x)
        total = 0
{TOO_LONG}
"""
    script = """
net = helpers.Net()
for x in torch.randn(8, 2, 3):
    net(x)
    net.layer.penalty.backward()
"""
    assert codes_of(tmp_path, helpers, script) == []


def test_a_launcher_in_another_file_does_not_limit_the_main_that_it_calls(tmp_path):
    helpers = """
def launch(main):
    main()
class Runner:
    def fit(self):
        net = nn.Linear(3, 1)
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        for x in torch.randn(8, 2, 3):
            net(x).sum().backward()
            optimizer.step()
"""
    script = f"""
def main():
    total = 0
    if True:
{TOO_LONG}
    helpers.Runner().fit()
helpers.launch(main)
"""
    assert codes_of(tmp_path, helpers, script) == ["AG401"]


@pytest.mark.parametrize(("line", "codes"), [("pass", ["AG503"]), ("NETS[0].train()", [])])
def test_a_function_that_raises_may_switch_modes_only_if_its_source_says_so(line, codes, tmp_path):
    helpers = f"""
NETS = []
def report(score):
    if not NETS:
        raise ValueError(score)
    {line}
"""
    script = """
net = nn.Sequential(nn.Linear(3, 3), nn.Dropout())
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.randn(8, 2, 3):
    optimizer.zero_grad()
    net(x).sum().backward()
    optimizer.step()
    net.eval()
    with torch.no_grad():
        helpers.report(net(x).mean().item())
"""
    assert codes_of(tmp_path, helpers, script) == codes


@pytest.mark.parametrize("ending", [TOO_LONG, "        raise KeyError\n"], ids=["long", "raises"])
@pytest.mark.parametrize("switch", ["torch.set_grad_enabled({})", "net.requires_grad_({})"])
def test_its_rest_may_undo_what_it_has_switched_off(switch, ending, tmp_path):
    helpers = f"""
def score(net):
    {switch.format(False)}
    total = 0
    if True:
{ending}
    {switch.format(True)}
"""
    script = """
net = nn.Linear(3, 1)
for x in torch.randn(8, 2, 3):
    net(x).sum().backward()
    helpers.score(net)
"""
    assert codes_of(tmp_path, helpers, script) == []
