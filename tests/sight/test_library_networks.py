"""Bugs around networks that a library builds, or whose class derives from a library's."""

import textwrap

import pytest

from tests.linting import lint_text

HEAD = """
import lightning, timm, torch, torchvision, transformers
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import MessagePassing
import elsewhere
"""
TRAINING = """
for x, y in elsewhere.data():
    loss = {loss}
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
GATE = """
class Gate({base}):
    def __init__(self, config):
        super().__init__(config)
        self.layer = nn.Linear(3, 3)
    def forward(self, x):
        return self.layer(x).sigmoid()
net = Gate.{loader}("checkpoint")
optimizer = torch.optim.Adam(net.parameters())
"""


def codes(text, loss=None):
    program = HEAD + textwrap.dedent(text) + (TRAINING.format(loss=loss) if loss else "")
    return [each.code for each in lint_text(program)]


@pytest.mark.parametrize("base", ["transformers.BertPreTrainedModel", "MessagePassing", "Family"])
@pytest.mark.parametrize(("holder", "found"), [("list", ["AG304"]), ("nn.ModuleList", [])])
def test_a_subclass_must_register_its_layers(base, holder, found):
    subclass = f"""
        class Family(transformers.PreTrainedModel):
            base_model_prefix = "tagger"
        class Tagger({base}):
            def __init__(self):
                super().__init__()
                self.heads = {holder}(nn.Linear(3, 3) for _ in range(2))
            def forward(self, x):
                return [head(x) for head in self.heads]
    """
    assert codes(subclass) == found


@pytest.mark.parametrize(
    ("base", "loader"),
    [
        ("transformers.PreTrainedModel", "from_pretrained"),
        ("lightning.LightningModule", "load_from_checkpoint"),
    ],
)
@pytest.mark.parametrize(("scale", "found"), [("mul_", ["AG201"]), ("mul", [])])
def test_a_network_that_its_base_class_loads_is_followed(base, loader, scale, found):
    assert codes(GATE.format(base=base, loader=loader), f"net(x).{scale}(2).sum()") == found


@pytest.mark.parametrize(("more", "found"), [("[]", ["AG308"]), ("head.parameters()", [])])
def test_the_head_of_a_pretrained_trunk_needs_an_optimizer_too(more, found):
    setup = f"""
        trunk, head = timm.create_model("resnet18"), nn.Linear(3, 3)
        optimizer = torch.optim.Adam([*trunk.parameters(), *{more}])
    """
    assert codes(setup, "F.cross_entropy(head(trunk(x)), y)") == found


@pytest.mark.parametrize(("more", "found"), [("", ["AG102"]), (".requires_grad_(False)", [])])
def test_features_that_are_computed_once_have_a_graph_unless_frozen(more, found):
    setup = f"""
        features = torchvision.models.vgg19().features.eval(){more}
        image = torch.zeros(3, requires_grad=True)
        style = features(torch.ones(3))
        optimizer = torch.optim.Adam([image])
    """
    assert codes(setup, "F.mse_loss(features(image), style)") == found


RESNET = """
net = torchvision.models.resnet18()
optimizer = torch.optim.Adam(net.parameters())
"""


@pytest.mark.parametrize("place", ["net.fc", "net.classifier[6]"])
def test_a_head_that_comes_after_the_optimizer_is_never_updated(place):
    assert codes(f"{RESNET}{place} = nn.Linear(3, 3)", "F.mse_loss(net(x), y)") == ["AG304"]


@pytest.mark.parametrize(
    "remedy",
    [
        "optimizer.add_param_group({'params': net.fc.parameters()})",
        "optimizer = torch.optim.Adam(net.parameters())",
        "elsewhere.extend(optimizer, net)",
    ],
)
def test_a_late_head_may_still_be_handed_over(remedy):
    assert codes(f"{RESNET}net.fc = nn.Linear(3, 3)\n{remedy}", "F.mse_loss(net(x), y)") == []


def test_a_graph_that_only_passes_a_librarys_layers_need_not_be_retained():
    text = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem, self.trunk = nn.Linear(3, 3), torchvision.models.resnet18()
        def forward(self, x):
            return self.trunk.layer1(self.stem(x)) + self.stem(x)
    net = Net()
    optimizer = torch.optim.Adam(net.parameters())
    for x in torch.randn(8, 3):
        optimizer.zero_grad()
        net(x).sum().backward(retain_graph=True)
        optimizer.step()
    """
    assert codes(text) == ["AG103"]


def test_a_weight_that_a_library_initialises_is_still_no_parameter():
    text = """
    class Tokens(nn.Module):
        def __init__(self):
            super().__init__()
            self.token = torch.zeros(3, requires_grad=True)
            elsewhere.trunc_normal_(self.token, std=0.02)
        def forward(self, x):
            return x + self.token
    """
    assert codes(text) == ["AG304"]


def test_a_path_that_returns_nothing_does_not_excuse_a_plain_weight():
    text = """
    class Norm(nn.Module):
        def __init__(self, layout):
            super().__init__()
            self.layout = layout
            self.shift = torch.zeros(4, requires_grad=True)
        def forward(self, x):
            if self.layout == "rows":
                return x + self.shift
            elif self.layout == "columns":
                x += self.shift[:, None]
                return x
    """
    assert codes(text) == ["AG304"]


@pytest.mark.parametrize(("imported", "expected"), [("os", ["AG301"]), ("warp", [])])
def test_an_opaque_array_may_be_another_librarys(imported, expected):
    text = f"""
    import {imported}
    state = eval("simulation()")
    state.angles.requires_grad = True
    state.angles.numpy()
    """
    assert codes(text) == expected


@pytest.mark.parametrize("entry", ["batch['data']", "batch.data.images"])
def test_an_entry_that_is_only_named_data_hides_no_write(entry):
    text = f"""
    net = nn.Linear(3, 3)
    for batch in elsewhere.loader:
        x = {entry}
        loss = net(x).sum()
        x += 1
        loss.backward()
    """
    assert codes(text) == ["AG201"]
