"""Networks that nothing trains, whose bug shows only once their parts are put together.

In each program, `<bug|repair>` stands for the two versions.
"""

import textwrap

import pytest

from tests.judge import run_text
from tests.linting import lint_file, version_of

HEAD = "import math, torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
TRAINING = """
torch.manual_seed(0)
network = {}
before = network(torch.ones(2, 3)).detach().clone()
optimizer = torch.optim.SGD([*network.parameters(), torch.ones(1, requires_grad=True)], lr=0.1)
for _ in range(3):
    optimizer.zero_grad()
    network(torch.randn(2, 3)).sum().backward()
    optimizer.step()
print(torch.equal(before, network(torch.ones(2, 3))))
"""
SYMPTOMS = {
    "AG101": "a second time",
    "AG201": "modified by an inplace operation",
    "AG302": "does not require grad",
    "AG304": "True",
}
NUMBERED = """
class Net(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.depth = depth
        for i in range(depth):
            {store} nn.Sequential(nn.Linear(3, 3), nn.Tanh()))
    def forward(self, x):
        for i in range(self.depth):
            x = {read}(x)
            <x += 1|x = x + 1>
        return x
"""

# The rule, a module of helpers, the checked module, and how a caller builds its network.
BUGS = {
    "a helper gives a plain list of layers": (
        "AG304",
        "",
        """
        def stack(depth):
            return <list|nn.ModuleList>(nn.Linear(3, 3) for _ in range(depth))
        class Net(nn.Module):
            def __init__(self, depth):
                super().__init__()
                self.layers = stack(depth)
            def forward(self, x):
                return self.layers[1](self.layers[0](x))
        """,
        "Net(2)",
    ),
    "a helper gives a plain dict of layers to a module with no forward": (
        "AG304",
        "",
        """
        def towers(names):
            return <dict|nn.ModuleDict>({name: nn.Linear(3, 3) for name in names})
        class Policy(nn.Module):
            def __init__(self, names):
                super().__init__()
                self.heads = towers(names)
            def act(self, x):
                return self.heads["a"](x)
        """,
        "Policy('ab')\nnetwork.forward = network.act",
    ),
    "a subclass keeps what a method of its base builds": (
        "AG304",
        """
        class Stack(nn.Module):
            def build(self, depth):
                return [nn.Linear(3, 3) for _ in range(depth)]
            def forward(self, x):
                return self.layers[1](self.layers[0](x))
        """,
        """
        class Net(Stack):
            def __init__(self, depth):
                super().__init__()
                self.layers = <|nn.ModuleList>(self.build(depth))
        """,
        "Net(2)",
    ),
    "a temperature is scaled, and then made to require grad": (
        "AG304",
        "",
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.temperature = <|nn.Parameter>(torch.ones(1) * 2)
                self.temperature.requires_grad = True
            def forward(self, x):
                return x / self.temperature
        """,
        "Net()",
    ),
    "a list repeats one layer": (
        "AG304",
        "",
        """
        class Net(nn.Module):
            def __init__(self, depth):
                super().__init__()
                self.layers = <|nn.ModuleList>(depth * [nn.Linear(3, 3)])
            def forward(self, x):
                for layer in self.layers:
                    x = layer(x)
                return x
        """,
        "Net(2)",
    ),
    "a setting picks which layers go into a list": (
        "AG304",
        "",
        """
        class Net(nn.Module):
            def __init__(self, wanted):
                super().__init__()
                self.layers = <[]|nn.ModuleList()>
                for is_wanted in wanted:
                    if is_wanted:
                        self.layers.append(nn.Linear(3, 3))
                    else:
                        self.layers.append(nn.Identity())
            def forward(self, x):
                return self.layers[1](self.layers[0](x))
        """,
        "Net([True, False])",
    ),
    "a helper of another file writes in place": (
        "AG201",
        """
        def scaled(weights):
            <weights *= 2|weights = weights * 2>
            return weights
        """,
        """
        class Net(nn.Linear):
            def forward(self, x):
                return scaled(super().forward(x).sigmoid())
        """,
        "Net(3, 3)",
    ),
    "a layer is told to work in place by position": (
        "AG201",
        "",
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.body = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Dropout(0.1, <True|False>))
            def forward(self, x):
                return self.body(x)
        """,
        "Net()",
    ),
    "one block overwrites what the block before it has saved": (
        "AG201",
        "",
        """
        class Block(nn.Linear):
            def forward(self, x):
                <x += 1|x = x + 1>
                return super().forward(x).tanh()
        class Net(nn.Module):
            def __init__(self, block, depth):
                super().__init__()
                self.body = nn.Sequential(*(block(3, 3) for _ in range(depth)))
            def forward(self, x):
                return self.body(x)
        def small():
            return Net(Block, 2)
        """,
        "small()",
    ),
    "a subclass builds other layers for the forward of its base": (
        "AG201",
        """
        class Residual(nn.Module):
            def forward(self, x):
                out = self.body(x)
                out += x
                return out
        """,
        """
        class Net(Residual):
            def __init__(self):
                super().__init__()
                self.body = nn.Sequential(nn.Linear(3, 3), <nn.Sigmoid()|nn.GELU()>)
        """,
        "Net()",
    ),
    "layers are numbered attributes": (
        "AG201",
        "",
        NUMBERED.format(store='setattr(self, "layer" + str(i),', read='getattr(self, f"layer{i}")'),
        "Net(2)",
    ),
    "layers are numbered submodules": (
        "AG201",
        "",
        NUMBERED.format(
            store='self.add_module("layer%d" % i,', read='self._modules["layer%d" % i]'
        ),
        "Net(2)",
    ),
    "a result is handed on in the batch": (
        "AG201",
        "",
        """
        class Head(nn.Linear):
            def forward(self, batch):
                scores = super().forward(batch["features"]).sigmoid()
                <scores *= 2|scores = scores * 2>
                batch["scores"] = scores
                return batch
        """,
        "type('Net', (Head,), {'forward': lambda s, x: Head.forward(s, {'features': x})['scores']})"
        "(3, 3)",
    ),
    "a method makes a number of a weight": (
        "AG302",
        "",
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.log_scale = nn.Parameter(torch.zeros(()))
            def scale(self):
                return <math|torch>.exp(self.log_scale)
            def forward(self, x):
                return x * self.scale()
        """,
        "Net()",
    ),
    "a plain object of another file keeps a running mean": (
        "AG101",
        """
        class Average:
            def __init__(self):
                self.value = 0
            def update(self, new):
                self.value = 0.9 * self.value + 0.1 * <new|new.detach()>
                return self.value
        """,
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer, self.average = nn.Linear(3, 3), Average()
            def forward(self, x):
                out = self.layer(x)
                return out - self.average.update(out.mean())
        """,
        "Net()",
    ),
    "a function builds the loss": (
        "AG201",
        "",
        """
        def focal(power):
            def focal_loss(logits, target):
                error = logits.sigmoid()
                <error -= target|error = error - target>
                return error.abs().pow(power).mean()
            return focal_loss
        """,
        "nn.Linear(3, 3)\nnetwork.register_forward_hook(lambda m, x, out: focal(2)(out, 1))",
    ),
}


def parts(name, buggy):
    return [HEAD + textwrap.dedent(version_of(text, buggy)) for text in BUGS[name][1:3]]


@pytest.mark.parametrize("buggy", [True, False])
@pytest.mark.parametrize("name", BUGS)
def test_the_bug_is_found_and_its_repair_is_clean(name, buggy, tmp_path):
    helpers, module = parts(name, buggy)
    (tmp_path / "helpers.py").write_text(helpers)
    (tmp_path / "networks.py").write_text("from helpers import *\n" + module)
    assert [each.code for each in lint_file(tmp_path / "networks.py")] == [BUGS[name][0]] * buggy


@pytest.mark.parametrize("buggy", [True, False])
@pytest.mark.parametrize("name", BUGS)
def test_torch_shows_the_bug_and_not_after_its_repair(name, buggy):
    code, *_, network = BUGS[name]
    run = run_text("".join(parts(name, buggy)) + TRAINING.format(network))
    if buggy:
        assert SYMPTOMS[code] in (run.error or run.last_line)
    else:
        assert (run.error, run.last_line) == ("", "False")
