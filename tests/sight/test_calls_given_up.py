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


TRAINING = """
net = nn.GRUCell(3, 3)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
box = helpers.Box()
for x in torch.randn(8, 2, 3):
    {}
    optimizer.step()
    helpers.tidy(net, box)
"""
CLEARED = "optimizer.zero_grad(); "
TIDYING = """
class Box:
    def __init__(self):
        self.state, self.total, self.kept, self.by_name = None, 0, [], {{"state": None}}
state = None
def tidy(net, box):
    global state
    total = 0
    if True:
{}
    {}
"""


@pytest.mark.parametrize(
    ("training", "ending", "code"),
    [
        (
            CLEARED + "box.state = net(x, box.state); box.state.sum().backward()",
            "box.state = box.state.detach()",
            "AG101",
        ),
        (
            CLEARED + "h = box.by_name['state'] = net(x, box.by_name['state']); h.sum().backward()",
            "box.by_name['state'] = box.by_name['state'].detach()",
            "AG101",
        ),
        (
            CLEARED + "helpers.state = net(x, helpers.state); helpers.state.sum().backward()",
            "state = state.detach()",
            "AG101",
        ),
        (
            CLEARED + "loss = net(x).sum(); loss.backward(); box.total += loss",
            "box.total = 0",
            "AG104",
        ),
        ("net(x).sum().backward()", "for each in net.parameters(): each.grad = None", "AG401"),
    ],
)
def test_it_may_do_what_its_source_shows_and_no_more(training, ending, code, tmp_path):
    script = TRAINING.format(training)
    assert codes_of(tmp_path, TIDYING.format(TOO_LONG, ending), script) == []
    idle = TIDYING.format(TOO_LONG, "pass").replace("global state", "")
    assert codes_of(tmp_path, idle, script) == [code]


@pytest.mark.parametrize("switch", ["torch.set_grad_enabled(False)", "net.requires_grad_(False)"])
def test_it_may_set_up_for_inference(switch, tmp_path):
    helpers = f"def load(net):\n    total = 0\n    if True:\n{TOO_LONG}    {{}}\n"
    script = "net = nn.Linear(3, 1)\nhelpers.load(net)\nnet(torch.ones(3)).numpy()\n"
    assert codes_of(tmp_path, helpers.format(switch), script) == []
    assert codes_of(tmp_path, helpers.format("pass"), script) == ["AG301"]
