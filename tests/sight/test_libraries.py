"""The libraries that models are made of: what has parameters, and what passes the gradient on."""

import pytest

from tests.linting import lint_text

IMPORTS = """
import dgl, diffusers, lpips, mmcv, timm, torch, torch_scatter, torchmetrics, torchvision
import torch_geometric.nn as geometric
from torch import nn
x, trained = torch.ones(2, 4), nn.Linear(4, 4)(torch.ones(2, 4))
"""


def codes(text):
    return [finding.code for finding in lint_text(IMPORTS + text)]


@pytest.mark.parametrize(
    ("expression", "has_graph"),
    [
        ("torchvision.models.resnet18()(x)", True),
        ("torchvision.models.__dict__[input()]()(x)", True),
        ("torchvision.models.segmentation.fcn_resnet50()(x)", True),
        ("torchvision.ops.MLP(4, [4])(x)", True),
        ("torchvision.ops.sigmoid_focal_loss(trained, x)", True),
        ("torchvision.transforms.Normalize(0, 1)(trained)", True),
        ("torchvision.transforms.Normalize(0, 1)(x)", False),
        ("torchvision.utils.make_grid(trained)", False),
        ("timm.create_model('resnet18')(x)", True),
        ("timm.layers.Mlp(4)(x)", True),
        ("timm.layers.DropPath(0.1)(x)", False),
        ("timm.loss.SoftTargetCrossEntropy()(trained, x)", True),
        ("diffusers.UNet2DModel()(x, 1)", True),
        ("diffusers.DDPMScheduler().add_noise(trained, x, 1)", True),
        ("diffusers.DDPMScheduler.from_pretrained('a').step(trained, 1, x).prev_sample", True),
        ("diffusers.DDPMScheduler().add_noise(x, x, 1)", False),
        ("geometric.GCNConv(4, 4)(x, x)", True),
        ("geometric.GINConv(nn.Linear(4, 4))(x, x)", True),
        ("torch_scatter.scatter_mean(trained, x, dim=0)", True),
        ("torch_scatter.scatter_mean(x, x, dim=0)", False),
        ("lpips.LPIPS()(x, x)", True),
        ("mmcv.cnn.ConvModule(4, 4, 1)(x)", True),
        ("geometric.APPNP(2, 0.1)(x, x)", False),
        ("geometric.global_mean_pool(trained, x)", True),
        ("dgl.nn.pytorch.GATConv(4, 4, 1)(graph, x)", True),
        ("dgl.nn.GraphConv(4, 4, weight=False, bias=False)(graph, x)", False),
        ("torchmetrics.MeanSquaredError()(trained, x)", True),
        ("torchmetrics.classification.MulticlassAccuracy(4)(trained, x)", False),
        ("torchmetrics.functional.accuracy(trained, x)", False),
    ],
)
def test_a_result_has_a_graph_or_has_none(expression, has_graph):
    assert codes(f"print({expression}.numpy())") == ["AG301"] * has_graph


GRAPH_NETWORK = """
class Passing(geometric.MessagePassing):
    def __init__(self):
        super().__init__(aggr="add")
        self.layer = nn.Linear(4, 4)
    def forward(self, x, edges):
        return self.propagate(edges, x=x)
    def message(self, x_j):
        return self.layer(x_j)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = {}([geometric.GCNConv(4, 4), geometric.SAGEConv(4, 4)])
        self.last = Passing()
    def forward(self, x, edges):
        for layer in self.layers:
            x = layer(x, edges).relu()
        return self.last(x, edges)
model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for epoch in range(9):
    optimizer.zero_grad()
    model(x, x).sum().backward()
    optimizer.step()
"""


@pytest.mark.parametrize(("holder", "found"), [("list", ["AG304"]), ("nn.ModuleList", [])])
def test_a_librarys_layers_must_be_registered_too(holder, found):
    assert codes(GRAPH_NETWORK.format(holder)) == found


@pytest.mark.parametrize(("line", "found"), [("pass", ["AG401"]), ("optimizer.zero_grad()", [])])
def test_timms_scaler_runs_the_backward_and_the_step(line, found):
    text = "model, scaler = nn.Linear(4, 4), timm.utils.NativeScaler()\n"
    text += "optimizer = torch.optim.SGD(model.parameters(), lr=0.1)\n"
    text += f"for epoch in range(9):\n    {line}\n    scaler(model(x).sum(), optimizer)\n"
    assert codes(text) == found


@pytest.mark.parametrize(
    ("call", "found"), [("glorot(each)", ["AG304"]), ("glorot(self.weights)", [])]
)
def test_a_librarys_initialiser_does_not_keep_the_one_weight_that_it_gets(call, found):
    text = f"""
from torch_geometric.nn.inits import glorot
class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = [nn.Parameter(torch.empty(4)), nn.Parameter(torch.empty(4))]
        for each in self.weights:
            {call}
"""
    assert codes(text) == found


@pytest.mark.parametrize(
    ("layer", "found"),
    [("GCNConv(4, 4)", []), ("GATConv(4, 4, dropout=0.5)", ["AG503"]), ("MLP([4, 4])", ["AG503"])],
)
def test_a_graph_convolution_has_a_mode_only_with_dropout(layer, found):
    program = f"""
net = geometric.{layer}
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for epoch in range(9):
    optimizer.zero_grad()
    net(x, x).sum().backward()
    optimizer.step()
    net.eval()
    with torch.no_grad():
        print(net(x, x))
"""
    assert codes(program) == found


LINK_PREDICTION = """
import contextlib
def score(graph, features):
    with {}:
        graph.ndata["h"] = features
        return features.pow(2).sum()
graph, encoder = dgl.graph(([0], [1])), nn.Linear(4, 4)
graph.ndata["h"] = x
optimizer = torch.optim.SGD(encoder.parameters(), lr=0.1)
for epoch in range(100):
    optimizer.zero_grad()
    score(graph, encoder(graph.ndata["h"]).tanh()).backward()
    optimizer.step()
"""


def test_features_set_in_a_local_scope_are_gone_after_it():
    assert codes(LINK_PREDICTION.format("graph.local_scope()")) == []
    assert codes(LINK_PREDICTION.format("contextlib.nullcontext()")) == ["AG101"]


@pytest.mark.parametrize(("value", "found"), [("loss", ["AG104"]), ("loss.item()", [])])
def test_timms_meter_keeps_the_graph_of_what_it_sums(value, found):
    text = f"""
model, meter = nn.Linear(4, 4), timm.utils.AverageMeter()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(100):
    loss = model(x).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    meter.update({value}, len(x))
print(meter.avg)
"""
    assert codes(text) == found


@pytest.mark.parametrize(("holder", "found"), [("list", ["AG304"]), ("nn.ModuleList", [])])
def test_a_layer_of_transformers_has_weights(holder, found):
    text = f"""
from transformers.models.bert.modeling_bert import BertLayer
class Encoder(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.layers = {holder}([BertLayer(config) for _ in range(2)])
    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x
"""
    assert codes(text) == found


@pytest.mark.parametrize(
    ("use", "found"), [("torch.max(trained, bound) * 2", ["AG301"]), ("trained.max(bound)[1]", [])]
)
def test_its_use_tells_a_bound_of_max_from_an_axis(use, found):
    assert codes(f"import elsewhere\nbound = elsewhere.bound()\nprint(({use}).numpy())") == found
