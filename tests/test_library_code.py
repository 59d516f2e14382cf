"""Losses, layers and trainers with no script around them. torch judges each through a caller."""

import textwrap

import pytest

from tests.judge import run_text
from tests.linting import lint_file, lint_text

HEAD = """
import torch
import torch.nn.functional as F
from torch import nn
"""
CALLER = """
net = nn.Linear(3, 3)
x = net(torch.randn(4, 3))
y = torch.ones(4, 3)
"""
SAME_GRADIENT = "print(torch.equal(*(torch.autograd.grad(f(x, y), x)[0] for f in ({}, {}))))"
JOIN_A_GROUP = "dist.init_process_group('gloo', store=dist.HashStore(), rank=0, world_size=1)\n"
NO_GRAPH = "does not require grad"
MODIFIED = "modified by an inplace operation"

# The rule, the code, a caller that keeps the assumption, and what torch then says or prints.
BUGS = {
    "the first of two losses is gathered by torch.tensor": (
        "AG302",
        """
        def semantic_loss(scores, targets):
            errors, sizes = [], []
            for row, target in zip(scores, targets):
                errors.append(F.cross_entropy(row, target))
                sizes.append(row.softmax(0).pow(2).mean())
            return torch.tensor(errors).mean(), torch.stack(sizes).mean()
        """,
        "semantic_loss(x, y)[0].backward()",
        NO_GRAPH,
    ),
    "a loss calls its network in a loop": (
        "AG302",
        """
        def noisy_loss(critic, v, draws):
            errors = []
            for _ in range(draws):
                errors.append(F.mse_loss(critic(v + torch.randn_like(v)), v))
            return torch.mean(torch.tensor(errors))
        """,
        "noisy_loss(net, y, 3).backward()",
        NO_GRAPH,
    ),
    "the sizes of the layers are all that a constructor takes": (
        "AG304",
        """
        class Stack(nn.Module):
            def __init__(self, *sizes):
                super().__init__()
                self.layers = [nn.Linear(sizes[i], sizes[i + 1]) for i in range(len(sizes) - 1)]
            def forward(self, v):
                for layer in self.layers:
                    v = layer(v)
                return v
        """,
        "print(len(list(Stack(3, 3, 3).parameters())))",
        "0",
    ),
    "each pass stores a new head": (
        "AG304",
        """
        class Classifier(nn.Module):
            def forward(self, v):
                self.head = nn.Linear(v.size(1), 2)
                return self.head(v)
        """,
        "m = Classifier()\nprint(torch.equal(m(y), m(y)))",
        "False",
    ),
    "a loss keeps a history of what it returns": (
        "AG104",
        """
        class LoggedLoss(nn.Module):
            def __init__(self):
                super().__init__()
                self.history = []
            def forward(self, v, target):
                loss = F.mse_loss(v, target)
                self.history.append(loss)
                return loss
        """,
        "m = LoggedLoss()\nm(x, y).backward()\nprint(m.history[0].grad_fn.name())",
        "MseLossBackward0",
    ),
    "a method of a loss's own layer keeps a running mean": (
        "AG101",
        """
        class Running(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("mean", torch.ones(()))
            def update(self, v):
                self.mean = 0.9 * self.mean + 0.1 * v
        class BalancedLoss(nn.Module):
            def __init__(self):
                super().__init__()
                self.running = Running()
            def forward(self, v, target):
                loss = F.mse_loss(v, target)
                self.running.update(loss)
                return loss / self.running.mean
        """,
        "m = BalancedLoss()\nfor _ in 'ab': m(net(y), y).backward()",
        "a second time",
    ),
    "a centre is summed in one statement and scaled in the next": (
        "AG104",
        """
        class CentredLoss(nn.Module):
            def __init__(self):
                super().__init__()
                self.centre = torch.zeros(3)
            def forward(self, v):
                total = 9 * self.centre + v.mean(0)
                self.centre = total / 10
                return (v - self.centre.detach()).pow(2).mean()
        """,
        "m = CentredLoss()\nm(x), m(x)\nprint(m.centre.grad_fn.name())",
        "DivBackward0",
    ),
    "a loss subtracts a running mean that keeps its graph": (
        "AG101",
        """
        class DistillLoss(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("centre", torch.zeros(3))
            def forward(self, student):
                loss = (student - self.centre).pow(2).mean()
                self.centre = 0.9 * self.centre + 0.1 * student.mean(0)
                return loss
        """,
        "m = DistillLoss()\nfor _ in 'ab': m(net(y)).backward()",
        "a second time",
    ),
    "a layer converts its input only if it is no tensor": (
        "AG201",
        """
        class Gate(nn.Module):
            def forward(self, v):
                if not torch.is_tensor(v):
                    v = torch.tensor(v)
                gate = torch.sigmoid(v)
                gate *= 2
                return gate
        """,
        "Gate()(x).sum().backward()",
        MODIFIED,
    ),
    "a network decodes a draw that is a constant": (
        "AG302",
        """
        class Autoencoder(nn.Module):
            def __init__(self):
                super().__init__()
                self.encode, self.decode = nn.Linear(3, 3), nn.Linear(3, 3)
            def forward(self, v):
                return self.decode(torch.distributions.Normal(self.encode(v), 1).sample())
        """,
        "m = Autoencoder()\nm(x).sum().backward()\nprint(m.encode.weight.grad)",
        "None",
    ),
    "a residual takes its derivative as a constant": (
        "AG302",
        """
        def residual_loss(model, t):
            t.requires_grad_()
            u = model(t)
            (slope,) = torch.autograd.grad(u.sum(), t, retain_graph=True)
            return (slope + u).pow(2).mean()
        """,
        "def loss(): return residual_loss(net, y)\n"
        "whole = (net.weight.sum(0) + net(y)).pow(2).mean()\n"
        "print(torch.allclose(*(torch.autograd.grad(e, net.weight)[0] for e in (loss(), whole))))",
        "False",
    ),
    "a criterion returns a Python number": (
        "AG302",
        """
        class DistanceLoss(nn.Module):
            def forward(self, outputs, targets):
                return (outputs - targets).abs().mean().item()
        """,
        "DistanceLoss()(x, y).backward()",
        "has no attribute 'backward'",
    ),
    "a running mean is kept three calls deep, behind another name": (
        "AG104",
        """
        class MarginLoss(nn.Module):
            def __init__(self):
                super().__init__()
                self.mean, self.chosen = torch.ones(1), self.hinge
            def update(self, v):
                self.mean = 0.99 * self.mean + 0.01 * v.abs().mean()
            def margin(self, v):
                self.update(v)
                return self.mean.detach()
            def hinge(self, v):
                return F.relu(self.margin(v) - v)
            def forward(self, v):
                return self.chosen(v).mean()
        """,
        "m = MarginLoss()\nm(x), m(x)\nprint(m.mean.grad_fn.next_functions[0][0].name())",
        "MulBackward0",
    ),
    "a mask is applied to a copy of what opaque code gives": (
        "AG305",
        """
        class Attend(nn.Module):
            def forward(self, v, split, mask=None):
                query, key = split(v)
                scores = query @ key.T
                if mask is not None:
                    scores.masked_fill(mask, -1e9)
                return scores.softmax(1)
        """,
        "m, two = Attend(), lambda v: (v, v)\nprint(m(x, two, x[:, :1] > 0).equal(m(x, two)))",
        "True",
    ),
    "labels are changed after a criterion has saved them": (
        "AG201",
        """
        class MixedLoss(nn.Module):
            def forward(self, logits, target):
                entropy = F.binary_cross_entropy_with_logits(logits, target)
                target[target > 0] = 1
                return entropy + (logits.sigmoid() * target).mean()
        """,
        "MixedLoss()(x, y).backward()",
        MODIFIED,
    ),
    "a contrastive loss uses only the gathered copies": (
        "AG302",
        """
        import torch.distributed as dist
        class PairLoss(nn.Module):
            def forward(self, v):
                copies = [torch.zeros_like(v) for _ in range(dist.get_world_size())]
                dist.all_gather(copies, v)
                both = torch.cat(copies)
                return F.cross_entropy(both @ both.T, torch.arange(len(both)))
        """,
        JOIN_A_GROUP + "PairLoss()(x).backward()",
        NO_GRAPH,
    ),
    "a distribution is built once from a weight": (
        "AG102",
        """
        class Prior(nn.Module):
            def __init__(self):
                super().__init__()
                self.spread = nn.Parameter(torch.zeros(3))
                self.density = torch.distributions.Normal(0, self.spread.exp())
            def forward(self, v):
                return self.density.log_prob(v)
        """,
        "m = Prior()\nm(y).sum().backward()\nm(y).sum().backward()",
        "a second time",
    ),
    "a matrix is written out from a weight": (
        "AG302",
        """
        class Shear(nn.Module):
            def __init__(self):
                super().__init__()
                self.slant = nn.Parameter(torch.zeros(1))
            def forward(self, v):
                return v @ v.new_tensor([[1, self.slant[0], 0], [0, 1, 0], [0, 0, 1]])
        """,
        "m = Shear()\nm(x).sum().backward()\nprint(m.slant.grad)",
        "None",
    ),
    "a tensor is filled with the number of a weight": (
        "AG302",
        """
        class Gain(nn.Module):
            def __init__(self):
                super().__init__()
                self.gain = nn.Parameter(torch.ones(1))
            def forward(self, v):
                return v * torch.full((3,), self.gain.item())
        """,
        "m = Gain()\nm(x).sum().backward()\nprint(m.gain.grad)",
        "None",
    ),
    "a sum of opaque distances is wrapped in a new leaf": (
        "AG302",
        """
        class SumLoss(nn.Module):
            def forward(self, pred, target, measure):
                loss = torch.zeros(1)
                for row in range(pred.shape[0]):
                    loss += measure(pred[row], target[row])[0]
                return torch.autograd.Variable(loss, requires_grad=True)
        """,
        "SumLoss()(x, y, torch.sub).backward()\nprint(net.weight.grad)",
        "None",
    ),
    "a loss that is no module wraps its result": (
        "AG302",
        """
        class EnergyLoss:
            def forward(self, pred, target):
                return torch.autograd.Variable((pred - target).pow(2).mean(), requires_grad=True)
        """,
        "EnergyLoss().forward(x, y).backward()\nprint(net.weight.grad)",
        "None",
    ),
    "a loss is computed in numpy, and made a tensor again": (
        "AG302",
        """
        class SpreadLoss(nn.Module):
            def forward(self, pred, target):
                gaps = abs(pred.detach().numpy() - target.numpy())
                return torch.from_numpy(gaps).mean()
        """,
        "SpreadLoss()(x, y).backward()",
        NO_GRAPH,
    ),
    "a term of a loss is a number from numpy": (
        "AG302",
        """
        class SmoothLoss(nn.Module):
            def forward(self, pred, target):
                roughness = pred.detach().numpy().std()
                return F.l1_loss(pred, target) + 0.1 * roughness
        """,
        SAME_GRADIENT.format("SmoothLoss()", "F.l1_loss"),
        "True",
    ),
    "a term of a loss is made of the predicted classes": (
        "AG302",
        """
        class DiceLoss(nn.Module):
            def forward(self, logits, target):
                chosen = F.one_hot(logits.argmax(1), 3).float()
                return F.cross_entropy(logits, target) + (1 - (chosen * target).mean())
        """,
        SAME_GRADIENT.format("DiceLoss()", "F.cross_entropy"),
        "True",
    ),
    "losses are copied into one tensor, for learned weights": (
        "AG302",
        """
        class TasksLoss(nn.Module):
            def __init__(self):
                super().__init__()
                self.spread = nn.Parameter(torch.zeros(2))
            def forward(self, pred, target):
                losses = torch.tensor([F.mse_loss(pred, target), F.l1_loss(pred, target)])
                return (losses * torch.exp(-self.spread) + self.spread).sum()
        """,
        "TasksLoss()(x, y).backward()\nprint(net.weight.grad)",
        "None",
    ),
    "a learned temperature goes through math": (
        "AG302",
        """
        import math
        class Scaled(nn.Module):
            def __init__(self):
                super().__init__()
                self.heat = nn.Parameter(torch.ones(1))
            def forward(self, v):
                return v / math.exp(self.heat)
        """,
        "m = Scaled()\nm(x).sum().backward()\nprint(m.heat.grad)",
        "None",
    ),
    "layers are stored into a list of blanks": (
        "AG304",
        """
        class Stack(nn.Module):
            def __init__(self, depth):
                super().__init__()
                self.layers = [None] * depth
                for index in range(depth):
                    self.layers[index] = nn.Linear(3, 3)
        """,
        "print(len(list(Stack(2).parameters())))",
        "0",
    ),
    "an annotated list of layers is stored as it is": (
        "AG304",
        """
        class Chain(nn.Module):
            def __init__(self, layers: list[nn.Module]):
                super().__init__()
                self.layers = layers
            def forward(self, v):
                for layer in self.layers:
                    v = layer(v)
                return v
        """,
        "print(len(list(Chain([net, net]).parameters())))",
        "0",
    ),
    "a cached property keeps what it computes from weights": (
        "AG101",
        """
        import functools
        class Table(nn.Module):
            def __init__(self):
                super().__init__()
                self.rows = nn.Parameter(torch.zeros(3))
            @functools.cached_property
            def bias(self):
                return self.rows.exp()
            def forward(self, v):
                return v + self.bias
        """,
        "m = Table()\nm(y).sum().backward()\nm(y).sum().backward()",
        "a second time",
    ),
    "a memoised method keeps what it computes from weights": (
        "AG101",
        """
        import functools
        class Table(nn.Module):
            def __init__(self):
                super().__init__()
                self.rows = nn.Parameter(torch.zeros(3))
            @functools.lru_cache(maxsize=None)
            def bias(self):
                return self.rows.exp()
            def forward(self, v):
                return v + self.bias()
        """,
        "m = Table()\nm(y).sum().backward()\nm(y).sum().backward()",
        "a second time",
    ),
    "a helper keeps what it computes from weights in a dict": (
        "AG101",
        """
        class Table(nn.Module):
            def __init__(self):
                super().__init__()
                self.rows, self.known = nn.Parameter(torch.zeros(3)), {}
            def bias(self, size):
                if size not in self.known:
                    self.known[size] = self.rows[:size].exp()
                return self.known[size]
            def forward(self, v):
                return v + self.bias(v.size(1))
        """,
        "m = Table()\nm(y).sum().backward()\nm(y).sum().backward()",
        "a second time",
    ),
    "the helper that should cut a state drops its results": (
        "AG101",
        """
        class Table(nn.Module):
            def __init__(self):
                super().__init__()
                self.rnn, self.state = nn.LSTM(3, 3), None
            def cut(self):
                if self.state is not None:
                    [each.detach() for each in self.state]
            def forward(self, v):
                self.cut()
                out, self.state = self.rnn(v, self.state)
                return out
        """,
        "m = Table()\nm(y).sum().backward()\nm(y).sum().backward()",
        "a second time",
    ),
    "a buffer that is found by its name is written over with a graph": (
        "AG104",
        """
        class Normed(nn.Linear):
            def __init__(self):
                super().__init__(3, 3)
                self.register_buffer("norm0", torch.ones(1))
            @property
            def norms(self):
                return [getattr(self, "norm%d" % index) for index in range(1)]
            def scaled(self):
                norm = self.weight.norm()
                self.norms[0][:] = norm
                return self.weight / norm
            def forward(self, v):
                return F.linear(v, self.scaled())
        """,
        "m = Normed()\nm(y), m(y)\nprint(m.norm0.grad_fn.next_functions[0][0] is not None)",
        "True",
    ),
    "an optional mask is applied to a copy that is dropped": (
        "AG305",
        """
        class Attend(nn.Module):
            def forward(self, v, mask=None):
                scores = v * 2
                if mask is not None:
                    scores.masked_fill(mask, -1e9)
                return scores.softmax(1)
        """,
        "print(Attend()(x, x > 0).equal(Attend()(x)))",
        "True",
    ),
    "a loss function masks its sigmoid": (
        "AG201",
        """
        def overlap(a, b):
            p = torch.sigmoid(b)
            p[a < 0] = 0
            return (p * a).sum()
        """,
        "overlap(y, x).backward()",
        MODIFIED,
    ),
    "a layer without parameters normalises in place": (
        "AG201",
        """
        class Unit(nn.Module):
            def forward(self, v):
                v = v * 2
                v /= v.norm()
                return v
        """,
        "Unit()(x).sum().backward()",
        MODIFIED,
    ),
    "a kernel divides its exponential": (
        "AG201",
        """
        def window(distance, width=2.0):
            bell = torch.exp(-(distance / width) ** 2)
            bell /= width
            return bell
        """,
        "window(x).sum().backward()",
        MODIFIED,
    ),
    "a method beside the forward shifts its sigmoid": (
        "AG201",
        """
        class Flow(nn.Module):
            def __init__(self):
                super().__init__()
                self.net = nn.Linear(3, 3)
            def inverse(self, z):
                scale = torch.sigmoid(self.net(z))
                scale += 0.5
                return z / scale
        """,
        "Flow().inverse(y).sum().backward()",
        MODIFIED,
    ),
    "a hook of an inherited forward divides its exponential": (
        "AG201",
        """
        class Kernel(nn.Module):
            def forward(self, v):
                return self.weigh(v)
        class Bell(Kernel):
            def __init__(self):
                super().__init__()
                self.width = nn.Parameter(torch.ones(3))
            def weigh(self, v):
                k = torch.exp(-v * self.width)
                k /= 2
                return k
        """,
        "Bell()(y).sum().backward()",
        MODIFIED,
    ),
    "a function scales a field of its argument": (
        "AG201",
        """
        def overlap(out, y):
            p = torch.sigmoid(out.values)
            p *= 2
            return p.mean()
        """,
        "overlap(x.sort(), y).backward()",
        MODIFIED,
    ),
    "a loss gathers its terms with torch.tensor": (
        "AG302",
        """
        def overlap_loss(p, target):
            terms = [(p[i] * target[i]).sum() for i in range(len(p))]
            return 1 - torch.tensor(terms).mean()
        """,
        "overlap_loss(x, y).backward()",
        NO_GRAPH,
    ),
    "a loss thresholds its prediction": (
        "AG302",
        """
        class OverlapLoss(nn.Module):
            def forward(self, scores, target):
                p = (torch.sigmoid(scores) > 0.5).float()
                return 1 - (p * target).mean()
        """,
        "OverlapLoss()(x, y).backward()",
        NO_GRAPH,
    ),
    "a running mean is reset only with the parameters": (
        "AG104",
        """
        class Centre(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("mean", torch.zeros(3))
                self.reset_parameters()
            def reset_parameters(self):
                self.mean.zero_()
            def forward(self, v):
                self.mean.mul_(0.9).add_(0.1 * v.mean(0))
                return v - v.mean(0)
        """,
        "layer = Centre()\nlayer(x)\nprint(layer.mean.requires_grad)",
        "True",
    ),
    "a weight is made to require grad after it is stored": (
        "AG304",
        """
        class Mix(nn.Module):
            def __init__(self):
                super().__init__()
                self.matrix = torch.eye(3)
                self.matrix.requires_grad_()
            def forward(self, v):
                return v @ self.matrix
        """,
        "print(list(Mix().parameters()))",
        "[]",
    ),
    "a layer shifts each of a list of features": (
        "AG201",
        """
        class Lift(nn.Module):
            def forward(self, features: list[torch.Tensor]):
                lifted = []
                for each in features:
                    h = torch.relu(each)
                    h += 1
                    lifted.append(h)
                return lifted
        """,
        "Lift()([x])[0].sum().backward()",
        MODIFIED,
    ),
    "a criterion scales an entry of its dict": (
        "AG201",
        """
        class Criterion(nn.Module):
            def forward(self, outputs):
                p = outputs["scores"].softmax(1)
                p *= 2
                return p.sum()
        """,
        "Criterion()({'scores': x}).backward()",
        MODIFIED,
    ),
    "features of an opaque encoder are normalised in place": (
        "AG201",
        """
        class Score(nn.Module):
            def __init__(self, towers):
                super().__init__()
                self.towers = towers
            def forward(self, image):
                features = self.towers.image(image)
                features /= features.norm(dim=-1, keepdim=True)
                return features.sum(-1)
        """,
        "Score(nn.ModuleDict({'image': net}))(y).sum().backward()",
        MODIFIED,
    ),
    "an annotated layer has its bias set": (
        "AG203",
        """
        def set_prior(layer: nn.Linear):
            layer.bias[0] += 1.0
        """,
        "set_prior(net)",
        "leaf Variable that requires grad",
    ),
    "a loss goes through numpy, and is patched": (
        "AG302",
        """
        def through_numpy(scores):
            p = torch.sigmoid(scores).detach().numpy()
            return torch.tensor(1 - p.mean(), requires_grad=True)
        """,
        "through_numpy(x).backward(); print(net.weight.grad)",
        "None",
    ),
    "a term of a loss is a number": (
        "AG302",
        """
        class Penalised(nn.Module):
            def forward(self, v, goal):
                penalty = v.abs().mean().item()
                return F.mse_loss(v, goal) + penalty
        """,
        "grad = lambda loss: torch.autograd.grad(loss, x)[0]\n"
        "print(grad(Penalised()(x, y)).equal(grad(F.mse_loss(x, y))))",
        "True",
    ),
    "a number is weighted by a setting": (
        "AG302",
        """
        class Penalised(nn.Module):
            def __init__(self, weight):
                super().__init__()
                self.weight = weight
            def forward(self, v, goal):
                return F.mse_loss(v, goal) + (1 - self.weight) * v.abs().mean().item()
        """,
        "grad = lambda loss: torch.autograd.grad(loss, x)[0]\n"
        "print(grad(Penalised(0.1)(x, y)).equal(grad(F.mse_loss(x, y))))",
        "True",
    ),
    "a number is weighted by an argument that is a float": (
        "AG302",
        """
        def penalised_loss(v, goal, weight: float):
            return F.mse_loss(v, goal) + weight * v.abs().mean().item()
        """,
        "grad = lambda loss: torch.autograd.grad(loss, x)[0]\n"
        "print(grad(penalised_loss(x, y, 0.1)).equal(grad(F.mse_loss(x, y))))",
        "True",
    ),
    "numbers are weighted by the items of a setting": (
        "AG302",
        """
        class Penalised(nn.Module):
            def __init__(self, weights):
                super().__init__()
                self.weights = weights
            def forward(self, v, goal):
                total = F.mse_loss(v, goal)
                for weight in self.weights:
                    total = total + weight * torch.tensor([v.min(), v.max()]).var()
                return total
        """,
        "grad = lambda loss: torch.autograd.grad(loss, x)[0]\n"
        "print(grad(Penalised([0.1])(x, y)).equal(grad(F.mse_loss(x, y))))",
        "True",
    ),
    "a number is scaled by the labels": (
        "AG302",
        """
        def penalised_loss(v, target):
            return F.mse_loss(v, target) + torch.tensor([v.min(), v.max()]).var() / target.sum()
        """,
        "grad = lambda loss: torch.autograd.grad(loss, x)[0]\n"
        "print(grad(penalised_loss(x, y)).equal(grad(F.mse_loss(x, y))))",
        "True",
    ),
    "a constant term is replaced if it is NaN": (
        "AG302",
        """
        def penalised_loss(v, goal):
            spread = torch.tensor([v.min(), v.max()]).var()
            if torch.isnan(spread).any():
                spread = 0
            return F.mse_loss(v, goal) + spread
        """,
        "grad = lambda loss: torch.autograd.grad(loss, x)[0]\n"
        "print(grad(penalised_loss(x, y)).equal(grad(F.mse_loss(x, y))))",
        "True",
    ),
    "a perceptual loss runs a given network without gradients": (
        "AG302",
        """
        class PerceptualLoss(nn.Module):
            def __init__(self, features):
                super().__init__()
                self.features = features
            def forward(self, v, target):
                with torch.no_grad():
                    ours, theirs = self.features(v), self.features(target)
                return F.l1_loss(ours, theirs)
        """,
        "PerceptualLoss(nn.Tanh())(x, y).backward()",
        NO_GRAPH,
    ),
    "a temperature is read as a number beside a given trunk": (
        "AG302",
        """
        class Tempered(nn.Module):
            def __init__(self, trunk):
                super().__init__()
                self.trunk = trunk
                self.temperature = nn.Parameter(torch.ones(()))
            def forward(self, v):
                return self.trunk(v) / self.temperature.item()
        """,
        "layer = Tempered(nn.Tanh()); layer(x).sum().backward(); print(layer.temperature.grad)",
        "None",
    ),
    "an angle is gathered by torch.tensor": (
        "AG302",
        """
        class Turn(nn.Module):
            def __init__(self):
                super().__init__()
                self.angle = nn.Parameter(torch.tensor(1.0))
            def forward(self, v):
                return v * torch.tensor([self.angle.cos(), self.angle.sin(), 1.0])
        """,
        "turn = Turn(); turn(x).sum().backward(); print(turn.angle.grad)",
        "None",
    ),
    "a parameter is moved after it is wrapped": (
        "AG303",
        """
        class Scale(nn.Module):
            def __init__(self, device):
                super().__init__()
                self.gain = nn.Parameter(torch.ones(3)).to(device)
        """,
        "print(len(list(Scale('meta').parameters())))",
        "0",
    ),
    "layers are kept in a list, with no forward in sight": (
        "AG304",
        """
        class Towers(nn.Module):
            def __init__(self):
                super().__init__()
                self.towers = [nn.Linear(3, 3), nn.Linear(3, 3)]
        """,
        "print(len(list(Towers().parameters())))",
        "0",
    ),
    "a weight is a plain tensor": (
        "AG304",
        """
        class Gain(nn.Module):
            def __init__(self):
                super().__init__()
                self.gain = torch.rand(3).requires_grad_(True)
            def forward(self, v):
                return v * self.gain
        """,
        "print(len(list(Gain().parameters())))",
        "0",
    ),
    "a running mean keeps each batch's graph": (
        "AG104",
        """
        class Centre(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("seen", torch.zeros(3))
            def forward(self, v):
                self.seen.mul_(0.9).add_(v.mean(0) * 0.1)
                return v - v.mean(0)
        """,
        "layer = Centre(); layer(x); print(layer.seen.requires_grad)",
        "True",
    ),
    "a frozen parameter serves as a running mean": (
        "AG104",
        """
        class Centre(nn.Module):
            def __init__(self):
                super().__init__()
                self.seen = nn.Parameter(torch.zeros(3), requires_grad=False)
            def forward(self, v):
                self.seen.mul_(0.9).add_(v.mean(0), alpha=0.1)
                return v - v.mean(0)
        """,
        "layer = Centre(); layer(x); print(layer.seen.requires_grad)",
        "True",
    ),
    "a batch is changed before the backward of an opaque model": (
        "AG201",
        """
        def train(model, optimizer, batches):
            for batch in batches:
                optimizer.zero_grad()
                loss = model(batch).sum()
                batch += 1
                loss.backward()
                optimizer.step()
        """,
        "train(net, torch.optim.SGD(net.parameters()), [y])",
        MODIFIED,
    ),
    "the entries of an opaque dict of losses are summed up": (
        "AG104",
        """
        def train(model, optimizer, batches):
            total = 0
            for batch in batches:
                losses = model(batch)
                optimizer.zero_grad()
                sum(losses.values()).backward()
                optimizer.step()
                for name, value in losses.items():
                    total = total + value
            return total
        """,
        "model = lambda batch: {'fit': net(batch).sum()}\n"
        "print(train(model, torch.optim.SGD(net.parameters()), [y, y]).requires_grad)",
        "True",
    ),
}

SILENT = {
    "the method that resets a state reads its size from an opaque configuration": """
        class Reader(nn.Module):
            def __init__(self, config):
                super().__init__()
                self.rnn = nn.GRU(3, 3)
                self.init_hidden(config)
            def init_hidden(self, config):
                self.hidden = torch.zeros(1, config.getint("size") * config.getint("rows"), 3)
            def forward(self, v):
                out, self.hidden = self.rnn(v, self.hidden)
                return out
    """,
    "a function cannot save a list, so its backward is not to blame": """
        class Scale(torch.autograd.Function):
            @staticmethod
            def forward(ctx, v, weight):
                ctx.save_for_backward(v, weight)
                return weight * 2
            @staticmethod
            def backward(ctx, grad):
                return grad * 1, grad * 2
        class Head(nn.Module):
            def __init__(self):
                super().__init__()
                self.weight = nn.Parameter(torch.ones(3))
            def forward(self, v):
                return Scale.apply([v], self.weight)
    """,
    "a loss gives its parts as numbers too": """
        def semantic_loss(scores, targets):
            errors = [F.cross_entropy(row, target) for row, target in zip(scores, targets)]
            return torch.tensor(errors).mean(), torch.stack(errors).mean()
    """,
    "a loss hands back the leaf that it has made of its input": """
        class Constraint:
            def loss(self, scores):
                point = scores.clone().detach().requires_grad_(True)
                condition = self.condition(point, self.model(point))
                return condition.loss(), point
    """,
    "an attack projects its result after a backward of its own": """
        class Slope:
            def __call__(self, net, point):
                net(point).sum().backward()
                return point.grad.detach()
        class Attack(nn.Module):
            def __init__(self):
                super().__init__()
                self.net, self.slope = nn.Linear(3, 1), Slope()
            def forward(self, x):
                point = x.clone().detach().requires_grad_(True)
                delta = point + 0.1 * self.slope(self.net, point) - x
                length = torch.norm(delta, 2, 1)
                factor = 0.1 / length
                factor[length <= 0.1] = 1
                return x + delta * factor[:, None]
    """,
    "a network decodes when it is asked for no loss": """
        class Localizer(nn.Module):
            def __init__(self):
                super().__init__()
                self.head = nn.Linear(4, 2)
            def decode(self, x):
                scores = self.head(x).sigmoid().cpu().numpy()
                return [{"score": scores.max()}]
            def forward(self, x, labels=None, return_loss=False):
                if return_loss:
                    return {"loss": F.mse_loss(self.head(x), labels)}
                return self.decode(x)
    """,
    "an opaque decorator is named for `no_grad`": """
        import elsewhere
        class A(nn.Module):
            @elsewhere.no_grad_wrapper
            def forward(self, x):
                y = x.sigmoid()
                y *= 2
                return y
    """,
    "the constructor wraps `forward` in `no_grad`": """
        class A(nn.Module):
            def __init__(self):
                super().__init__()
                self.forward = torch.no_grad()(self.forward)
            def forward(self, x):
                y = x.sigmoid()
                y *= 2
                return y
    """,
    "the class wraps `forward` in inference mode": """
        class A(nn.Module):
            def forward(self, x):
                y = x.sigmoid()
                y *= 2
                return y
            forward = torch.inference_mode()(forward)
    """,
    "a class is named for export": """
        class OnnxWrapper(nn.Module):
            def __init__(self, m):
                super().__init__()
                self.m = m
            def forward(self, x):
                y = self.m(x).sigmoid()
                y[..., :2] *= 2
                return y
    """,
    "a class is named as an augmentation": """
        class SpecAugment(nn.Module):
            def forward(self, spec):
                spec = spec.abs().sqrt()
                spec[:, :3] = 0
                return spec
    """,
    "a method beside the forward saves memory as it decodes": """
        class Adaptive(nn.Linear):
            def get_log_prob(self, hidden, priors):
                return F.log_softmax(self(hidden), 1).add_(priors)
    """,
    "losses are summed by the old form of `add`": """
        class SumLoss(nn.Module):
            def __init__(self, losses, weights):
                super().__init__()
                self.losses, self.weights = losses, weights
            def forward(self, prediction, target):
                for at, loss in enumerate(self.losses):
                    term = loss(prediction, target)
                    if at == 0:
                        total = term
                    else:
                        total = total.add(self.weights[at], term)
                return total
    """,
    "a helper normalises its argument with an in-place method": """
        def first_centres(points):
            points.div_(points.norm(dim=0, keepdim=True))
            return (points.t() @ points).exp()
    """,
    "`named_parameters` lists the layers of a plain list": """
        class A(nn.Module):
            def __init__(self, n):
                super().__init__()
                self.ls = [nn.Linear(3, 3) for _ in range(n)]
            def named_parameters(self, *a, **k):
                for i, l in enumerate(self.ls):
                    yield from l.named_parameters(str(i))
            def forward(self, x):
                for l in self.ls:
                    x = l(x)
                return x
    """,
    "a method gives out the weights of a plain list": """
        class A(nn.Module):
            def __init__(self, n):
                super().__init__()
                self.ls = [nn.Linear(3, 3) for _ in range(n)]
            def get_params(self):
                return [p for l in self.ls for p in l.parameters()]
            def forward(self, x):
                for l in self.ls:
                    x = l(x)
                return x
    """,
    "`__setattr__` registers lists": """
        class A(nn.Module):
            def __setattr__(self, k, v):
                super().__setattr__(k, nn.ModuleList(v) if isinstance(v, list) else v)
            def __init__(self, n):
                super().__init__()
                self.ls = [nn.Linear(3, 3) for _ in range(n)]
            def forward(self, x):
                for l in self.ls:
                    x = l(x)
                return x
    """,
    "a later method registers a plain list": """
        class A(nn.Module):
            def __init__(self, n):
                super().__init__()
                self.ls = [nn.Linear(3, 3) for _ in range(n)]
            def finalize(self):
                self.ls = nn.ModuleList(self.ls)
            def forward(self, x):
                for l in self.ls:
                    x = l(x)
                return x
    """,
    "the owner registers its part's list": """
        class Part(nn.Module):
            def __init__(self, n):
                super().__init__()
                self.ls = [nn.Linear(3, 3) for _ in range(n)]
            def forward(self, x):
                for l in self.ls:
                    x = l(x)
                return x
        class Whole(nn.Module):
            def __init__(self):
                super().__init__()
                self.p = Part(3)
                self.reg = nn.ModuleList(self.p.ls)
            def forward(self, x):
                return self.p(x)
    """,
    "a write is only for deployment": """
        class A(nn.Module):
            def __init__(self, deploy=False):
                super().__init__()
                self.deploy = deploy
                self.l = nn.Linear(3, 3)
            def forward(self, x):
                y = self.l(x).sigmoid()
                if self.deploy:
                    y *= 2
                return y
    """,
    "a layer asserts that it is not training": """
        class A(nn.Module):
            def forward(self, x):
                assert not self.training
                y = x.sigmoid()
                y *= 2
                return y
    """,
    "a layer asserts that grad mode is off": """
        class A(nn.Module):
            def forward(self, x):
                assert not torch.is_grad_enabled()
                y = x.sigmoid()
                y *= 2
                return y
    """,
    "a class is named for post-processing": """
        class PostProcess(nn.Module):
            def forward(self, out):
                p = out["logits"].softmax(-1)
                p[..., 0] = 0
                return p.max(-1)
    """,
    "a module decodes scores to an array": """
        class GreedyCTCDecoder(nn.Module):
            def forward(self, logits):
                return logits.softmax(-1).cpu().numpy().argmax(-1)
    """,
    "an opaque base class may reset the state": """
        import elsewhere
        class LIF(elsewhere.MemoryModule):
            def __init__(self):
                super().__init__()
                self.v = 0.0
            def forward(self, x):
                self.v = self.v * 0.5 + x
                return self.v.sigmoid()
    """,
    "a neuron starts afresh after its time steps": """
        class LIF(nn.Module):
            def __init__(self, T):
                super().__init__()
                self.l = nn.Linear(3, 3)
                self.v = 0
                self.t = 0
                self.T = T
            def forward(self, x):
                if self.t == self.T:
                    self.v = 0
                    self.t = 0
                self.t += 1
                self.v = self.v * 0.5 + self.l(x)
                return self.v.sigmoid()
    """,
    "a neuron starts afresh every few calls": """
        class LIF(nn.Module):
            def __init__(self, T=8):
                super().__init__()
                self.l = nn.Linear(3, 3)
                self.v = 0
                self.t = 0
                self.T = T
            def forward(self, x):
                if self.t % self.T == 0:
                    self.v = 0
                self.t += 1
                self.v = self.v * 0.5 + self.l(x)
                return self.v.sigmoid()
    """,
    "an autoregressive flow is inverted to draw samples": """
        class Flow(nn.Module):
            def __init__(self):
                super().__init__()
                self.shift = nn.Linear(3, 3)
            def forward(self, x):
                return x - self.shift(x)
            def inverse(self, u):
                x = torch.zeros_like(u)
                for i in range(u.shape[1]):
                    x[:, i] = u[:, i] + self.shift(x)[:, i]
                return x
    """,
    "a mask is made boolean again only if it was so": """
        def warp(mask, grid):
            dtype = mask.dtype
            warped = F.grid_sample(mask.float(), grid)
            if dtype == torch.bool:
                warped = warped == 1.0
            return warped
        def warp_loss(mask, flow):
            return (mask - warp(mask.flip(0), flow.transpose(1, 2))).abs().mean()
    """,
    "batch norm is called for its running statistics": """
        class Estimate(nn.Module):
            def forward(self, x, mean, var):
                F.batch_norm(x, mean, var, training=True)
                return x - mean
    """,
    "a running normaliser counts the observations": """
        class Running(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("mean", torch.zeros(3))
                self.register_buffer("count", torch.ones(()))
            def forward(self, x):
                spread = (x.mean(0) - self.mean).pow(2) * self.count
                self.count += 1
                return x * spread.rsqrt()
    """,
    "an argument resets the state": """
        class Recurrent(nn.Module):
            def __init__(self):
                super().__init__()
                self.cell, self.state = nn.GRUCell(3, 3), None
            def forward(self, x, afresh=False):
                if afresh:
                    self.state = None
                self.state = self.cell(x, self.state)
                return self.state
    """,
    "a layer is made once, when its size has been computed": """
        class Lazy(nn.Module):
            def __init__(self, channels):
                super().__init__()
                self.channels, self.size = channels, None
            def forward(self, x):
                if self.size is None:
                    self.size = self.channels * x.shape[1]
                    self.layer = nn.Linear(self.size, 3)
                return self.layer(x)
    """,
    "rows are scaled on the way to a suppression of boxes": """
        class Head(nn.Linear):
            def forward(self, x):
                return self.decode(super().forward(x))
            def decode(self, prediction):
                for row in prediction:
                    row[:, 4:5] *= 2
                return prediction[self.batched_nms(prediction)]
    """,
    "a table of activations by name has one with a weight": """
        class Builder(nn.Module):
            def __init__(self):
                super().__init__()
                self.activations = {
                    "relu": nn.ReLU(), "elu": nn.ELU(), "tanh": nn.Tanh(), "prelu": nn.PReLU()
                }
    """,
    "copies in eval mode are kept out of the parameters": """
        import copy
        class Inverter(nn.Module):
            def __init__(self, count):
                super().__init__()
                decoder = nn.Linear(3, 3).eval()
                self.decoders = []
                for _ in range(count):
                    self.decoders.append(copy.deepcopy(decoder))
    """,
    "a forward that samples by default is trained with that flag off": """
        class Flow(nn.Linear):
            def forward(self, x, infer=True):
                if not infer:
                    return super().forward(x).pow(2).mean()
                x = x.clone()
                x += super().forward(x)
                return x
    """,
    "a sampler's step is repeated only for inference": """
        class Flow(nn.Linear):
            def sample_euler(self, x):
                x += super().forward(x) * 0.1
                return x
            def forward(self, x, steps):
                x = x.clone()
                for _ in range(steps):
                    x = self.sample_euler(x)
                return x
    """,
    "a setting whose name says that it is for evaluation was only guessed": """
        class Streamed(nn.Linear):
            def forward(self, x):
                if self.args.evaluate_only:
                    x = x.clone()
                    x += super().forward(x)
                    return x
                return super().forward(x)
    """,
    "six's range ends as the builtin does": """
        import six
        class Stack(nn.Module):
            def forward(self, x):
                for layer in six.moves.range(self.depth):
                    x = x + 1
                    if layer < self.depth - 1:
                        x = torch.tanh(x)
                return x.masked_fill_(x < 0, 0.0)
    """,
    "a model that a layer is only handed may be frozen": """
        class Prompts(nn.Module):
            def __init__(self, templates):
                super().__init__()
                self.templates = templates
            def forward(self, names: list[str], clip_model: nn.Module):
                bucket = []
                for template in self.templates:
                    features = clip_model.encode_text(torch.cat([template(names)]))
                    features /= features.norm(dim=-1, keepdim=True)
                    bucket.append(features)
                return torch.stack(bucket).mean(0)
    """,
    "a constructor makes a new weight of a layer's first one": """
        class Equalised(nn.Module):
            def __init__(self):
                super().__init__()
                self.raw = nn.Parameter(torch.tensor(nn.Linear(3, 3).weight))
            def forward(self, x):
                return F.linear(x, self.raw * 0.5)
    """,
    "each pass stores a new layer, and fills it with the weights that it is given": """
        class Applied(nn.Module):
            def forward(self, v, weight):
                self.layer = nn.Linear(3, 3, bias=False)
                self.layer.weight.data.copy_(weight)
                return self.layer(v)
    """,
    "a head stores thresholded scores in the batch for the proposals": """
        class Head(nn.Linear):
            def forward(self, batch):
                batch["logits"] = logits = super().forward(batch["features"])
                if not self.training or self.proposes:
                    scores = logits.sigmoid()
                    scores[scores < 0.1] = 0
                    batch["scores"] = scores
                return batch
    """,
    "a loss reads its labels and their bins from the batch": """
        def depth_loss(batch):
            distance = (batch["bins"] - batch["depth_gt"]).abs()
            soft = torch.exp(-distance)
            soft /= soft.sum()
            return (soft * batch["cost"]).sum()
    """,
    "a pass sets the weights from its batch, if its caller asks for that": """
        class Normalised(nn.Linear):
            def rescale(self, v):
                self.weight.div_(v.std())
            def forward(self, v, calibrate=False):
                if calibrate:
                    self.rescale(v)
                return super().forward(v)
    """,
    "a method clears the parts that a caller has added": """
        class Tuner:
            def __init__(self):
                self.parts = nn.ModuleDict()
            def clear(self):
                for part in self.parts.values():
                    part.zero_grad()
            def fit(self, model, batches):
                optimizer = elsewhere.AdamW(self.parts.parameters())
                for batch in batches:
                    model(batch).sum().backward()
                    optimizer.step()
                    self.clear()
    """,
    "an augmentation gives an inherited forward its operation": """
        class Transform(nn.Module):
            def forward(self, v):
                return self.operation(v.softmax(-1))
        def _filtered(v):
            return torch.as_tensor(v.numpy() * 2)
        class Filter(Transform):
            def __init__(self):
                super().__init__()
                self.operation = _filtered
    """,
    "a layer's own normaliser keeps statistics of what the layer is given": """
        class Standardise(nn.Module):
            def __init__(self):
                super().__init__()
                self.deviation = None
            def forward(self, v):
                if self.deviation is None:
                    self.deviation = v.std(0)
                return v / self.deviation
        class Features(nn.Module):
            def __init__(self):
                super().__init__()
                self.rates = nn.Parameter(torch.rand(3), requires_grad=False)
                self.standardise = Standardise()
            def forward(self, v):
                return torch.sin(self.rates * self.standardise(v))
    """,
    "a loss keeps another term than it returns, for its caller to collect": """
        class RouterLoss(nn.Module):
            def __init__(self):
                super().__init__()
                self.penalties = []
            def forward(self, v, target):
                self.penalties.append(v.abs().mean())
                return F.mse_loss(v, target)
    """,
    "the weights of a meta-learner are buffers that require grad": """
        class Applied(nn.Module):
            def __init__(self, weight):
                super().__init__()
                self.weight = weight
            def forward(self, v):
                return F.linear(v, self.weight)
        class MetaLinear(nn.Module):
            def __init__(self):
                super().__init__()
                start = nn.Linear(3, 3).weight.data
                self.register_buffer("weight", torch.autograd.Variable(start, requires_grad=True))
                self.layers = [Applied(self.weight)]
            def forward(self, n_id):
                return self.layers[0](n_id)
    """,
    "the owner calls a method that registers the layers": """
        class Stem(nn.Module):
            def __init__(self):
                super().__init__()
                self.stages = {"first": nn.Linear(3, 3), "second": nn.Linear(3, 3)}
            def build(self):
                for name, stage in self.stages.items():
                    self.add_module(name, stage)
    """,
    "the best of what is left is picked until none is": """
        def suppress(segments):
            scores = segments[:, 2]
            waiting = scores > 0.1
            while waiting.sum() > 1:
                best = scores[waiting].argmax()
                scores[waiting] *= torch.exp(-segments[waiting, 0] / segments[best, 1])
                waiting[scores < 0.1] = False
            return torch.stack([segments[:, 0], scores], -1)
    """,
    "a threshold is a share of the largest error": """
        def reverse_huber_loss(depth, truth):
            error = (depth - truth).abs()
            limit = 0.2 * error.max().item()
            far = (error * error + limit * limit) / (2 * limit)
            return (error * error.le(limit).float()).sum() + (far * error.gt(limit).float()).sum()
    """,
    "a learned size is rounded to count with": """
        class Budget(nn.Module):
            def __init__(self):
                super().__init__()
                self.size, self.price = nn.Parameter(torch.ones(())), nn.Parameter(torch.ones(()))
            def forward(self, v):
                least = torch.topk(v.detach(), int(self.size.ceil().item()))[0].sum().item()
                return self.price * least
    """,
    "a threshold that is only compared may be loaded": """
        class Prune(nn.Module):
            def __init__(self):
                super().__init__()
                self.threshold = nn.Parameter(torch.zeros(1))
            def forward(self, v):
                return v * (v.abs() > self.threshold).float()
    """,
    "a draw is scored by its probability": """
        class Policy(nn.Module):
            def __init__(self):
                super().__init__()
                self.actor, self.critic = nn.Linear(3, 3), nn.Linear(3, 1)
            def forward(self, v):
                spread = torch.distributions.Normal(self.actor(v), 1)
                action = spread.sample()
                return self.critic(action), spread.log_prob(action)
    """,
    "a scaled number is returned for the log": """
        class MelLoss(nn.Module):
            def __init__(self, config):
                super().__init__()
                self.config = config
            def forward(self, outputs, targets):
                loss = F.l1_loss(outputs, targets)
                return loss, {"mel": loss.item() / self.config.weight}
    """,
    "positions are data": """
        class Sinusoid(nn.Module):
            def forward(self, positions):
                table = positions[:, None] / torch.arange(1, 5)
                table[:, 0::2] = torch.sin(table[:, 0::2])
                return table
    """,
    "a helper stands beside nothing but a dataset": """
        def filled(images):
            means = torch.nanmean(images, dim=1, keepdim=True)
            images[torch.isnan(images)] = 0
            return images * means
        class Pictures(torch.utils.data.Dataset):
            def __len__(self):
                return 1
    """,
    "each layer hands its result on through an opaque batch": """
        class Cells(nn.Module):
            def __init__(self, depth):
                super().__init__()
                self.layers = nn.ModuleList(nn.Linear(3, 3) for _ in range(depth))
            def forward(self, batch):
                for layer in self.layers:
                    features = layer(batch.read())
                    batch.set_features(features)
                return features
    """,
    "a process puts its own features back among the gathered ones": """
        import torch.distributed as dist
        class PairLoss(nn.Module):
            def forward(self, v):
                copies = [torch.zeros_like(v) for _ in range(dist.get_world_size())]
                dist.all_gather(copies, v)
                copies[dist.get_rank()] = v
                both = torch.cat(copies)
                return F.cross_entropy(both @ both.T, torch.arange(len(both)))
    """,
    "losses are gathered for the log": """
        import torch.distributed as dist
        def gathered_loss(loss):
            copies = [torch.zeros_like(loss) for _ in range(dist.get_world_size())]
            dist.all_gather(copies, loss)
            return torch.stack(copies).mean()
    """,
    "each record of attrs has its own fields": """
        import attr
        @attr.s(frozen=True)
        class Result:
            scores: torch.Tensor = attr.ib(default=None)
        class Net(nn.Module):
            def forward(self, v):
                self.calls = 1
                return Result(scores=v).scores
    """,
    "a 0-1 loss counts errors": """
        def zero_one_loss(logits, target):
            return (logits.argmax(1) != target).float().mean()
    """,
    "copied losses only weight the samples": """
        class HardLoss(nn.Module):
            def forward(self, pred, target):
                errors = torch.tensor([F.l1_loss(p, t) for p, t in zip(pred, target)])
                return (errors.softmax(0) * (pred - target).pow(2).mean(1)).sum()
    """,
    "a criterion of the labels alone is an offset": """
        class ExcessLoss(nn.Module):
            def forward(self, logits, target):
                least = F.binary_cross_entropy(target, target).item()
                return F.binary_cross_entropy_with_logits(logits, target) - least
    """,
    "a map of distances from numpy weights the errors": """
        class EdgeLoss(nn.Module):
            def forward(self, pred, target):
                far = torch.from_numpy(abs(pred.detach().numpy()))
                return ((pred - target) ** 2 * far).mean() + F.mse_loss(pred, target)
    """,
    "an annotated list holds parts of a network that is given too": """
        class Tap(nn.Module):
            def __init__(self, model: nn.Module, watched: list[nn.Module]):
                super().__init__()
                self.model = model
                self.watched = watched
    """,
    "an annotated list holds criteria": """
        class Combined(nn.Module):
            def __init__(self, losses: list[nn.Module]):
                super().__init__()
                self.losses = losses
    """,
    "a memory that is only read detached is handed back beside the result": """
        class Memory(nn.Module):
            def __init__(self):
                super().__init__()
                self.gate, self.items = nn.Linear(3, 3), torch.rand(3, 3)
            def forward(self, v):
                self.items = torch.sigmoid(self.gate(self.items))
                return {"read": v @ self.items.detach(), "items": self.items}
    """,
    "a helper scales arrays by their maximum": """
        def prepared(image, stack):
            rows, columns = image.shape
            stack = stack.astype("float32")
            image /= image.max()
            return image, stack, image.mean()
        """,
    "a number weights a field of another argument": """
        def actor_critic_loss(value, step):
            advantage = (step.reward - value).mean().item()
            return F.mse_loss(value, step.reward) - step.log_prob * advantage
    """,
    "a number weights what another method has stored": """
        class Agent(nn.Module):
            def __init__(self, log_prob):
                super().__init__()
                self.log_prob = log_prob
            def act(self, log_prob):
                self.log_prob = log_prob
            def forward(self, value, reward):
                advantage = (reward - value).mean().item()
                return F.mse_loss(value, reward) - self.log_prob * advantage
    """,
    "a number weights another loss that is handed in": """
        def balanced_loss(v, goal, auxiliary):
            main = F.mse_loss(v, goal)
            return main + v.abs().mean().item() * auxiliary
    """,
    "an inherited method may use the parameter that is read as a number": """
        import elsewhere
        class Tempered(elsewhere.Base, nn.Module):
            def __init__(self):
                super().__init__()
                self.temperature = nn.Parameter(torch.ones(()))
            def forward(self, v):
                return self.scaled(v) * self.temperature.item()
    """,
    "a pipeline rescales an image": """
        def stretch(image):
            image = image - image.min()
            image /= image.max()
            return image
    """,
    "a metric ends in a number": """
        def overlap(scores, truth):
            p = torch.sigmoid(scores)
            p[p < 0.5] = 0
            return (p * truth).sum().item()
    """,
    "a sampler ends in indices": """
        def pick(scores):
            p = scores.softmax(-1)
            p /= p.sum()
            return torch.multinomial(p, 1)
    """,
    "a helper runs without gradients": """
        @torch.no_grad()
        def balance(scores):
            q = torch.exp(scores)
            q /= q.sum()
            return q
    """,
    "a helper's only caller turns gradients off": """
        def balance(scores):
            q = torch.exp(scores)
            q /= q.sum()
            return q
        def evaluate(model, batch):
            with torch.no_grad():
                print(balance(model(batch)))
    """,
    "a buffer stores what it is given": """
        class Replay:
            def add(self, state):
                self.states[self.size] = state.cpu().numpy()
                self.size += 1
                return self.size
    """,
    "a network converts its own input": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.head = nn.Linear(3, 3)
            def forward(self, v):
                return self.head(torch.from_numpy(v.cpu().numpy() * 2))
    """,
    "a method runs the network for inference": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.head = nn.Linear(3, 3)
            def confident(self, v):
                p = self.head(v.view(-1, 3)).softmax(1)
                p[p < 0.5] = 0
                return p
    """,
    "a sampler takes its own gradients": """
        class Guide(nn.Module):
            def forward(self, v):
                energy = v.tanh()
                (slope,) = torch.autograd.grad(energy.sum(), v)
                return energy - slope
    """,
    "an assertion looks at the gradient of a result": """
        def check(v):
            out = nn.Linear(3, 3)(v)
            out.sum().backward()
            assert out.grad is None
    """,
    "an option may not go with a setting that is unknown": """
        import argparse, elsewhere
        parser = argparse.ArgumentParser()
        parser.add_argument("--agent", default="plain", choices=["plain", "soft"])
        args = parser.parse_args()
        net = nn.Linear(3, 3)
        if args.agent == "plain":
            action = net(torch.ones(3)).detach()
        else:
            action = net(torch.ones(3))
            action.sum().backward()
        if elsewhere.settings(args.agent).on_policy:
            elsewhere.step(action.numpy())
    """,
    "a mask is narrowed after an opaque model has used it": """
        def train(model, optimizer, batches):
            for batch in batches:
                mask = F.pad(torch.ones(3) > 0, (1, 1))
                loss = model(batch, mask).sum()
                mask &= torch.rand(5) > 0.5
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
    """,
    "an opaque model hands back its running baseline": """
        def train(model, optimizer, batches):
            baseline = None
            for batch in batches:
                optimizer.zero_grad()
                loss, baseline = model(batch, baseline)
                loss.backward()
                optimizer.step()
    """,
    "only a second result, which is for the log, needs the old value": """
        def embed(v):
            points = v @ v.T
            sizes = points.norm(dim=1)
            points[0] = 0
            return points, sizes
    """,
    "a recurrent model keeps a state only while it acts": """
        class Agent(nn.Module):
            def __init__(self):
                super().__init__()
                self.cell, self.state = nn.GRUCell(3, 3), torch.zeros(3)
            def forward(self, v, is_acting):
                if is_acting:
                    self.state = self.cell(v, self.state)
                    return self.state
                return self.cell(v)
    """,
    "one network is hidden in a list on purpose": """
        class Student(nn.Module):
            def __init__(self):
                super().__init__()
                self.hidden = [nn.Linear(3, 3)]
    """,
    "a constant is made once by opaque code": """
        import elsewhere
        class Project(nn.Module):
            def __init__(self):
                super().__init__()
                basis = torch.einsum("ij,j->ij", elsewhere.grid(), torch.ones(3))
                self.register_buffer("basis", basis)
            def forward(self, v):
                self.last = v.shape
                return elsewhere.transform(v) @ self.basis
    """,
    "each batch keeps one loss for each of several heads": """
        def train(rates, batches):
            heads = [nn.Linear(3, 1) for _ in range(8)]
            optimizers = [torch.optim.SGD(head.parameters()) for head in heads]
            for batch in batches:
                losses = []
                for head, optimizer in zip(heads, optimizers):
                    loss = head(batch).sum()
                    optimizer.zero_grad()
                    loss.backward()
                    optimizer.step()
                    losses.append(loss)
    """,
    "a method that only predicts writes in place": """
        class Flow(nn.Module):
            def __init__(self):
                super().__init__()
                self.net = nn.Linear(3, 3)
            def predict_prob(self, z):
                p = torch.sigmoid(self.net(z))
                p += 0.5
                return p
    """,
    "a module that is no loss thresholds its scores": """
        class Overlap(nn.Module):
            def forward(self, scores, target):
                return ((torch.sigmoid(scores) > 0.5).float() * target).mean()
    """,
    "a hook of an inherited forward computes a metric": """
        class Metric(nn.Module):
            def forward(self, p, q):
                return self.compute_metric(p, q)
        class Divergence(Metric):
            def compute_metric(self, p, q):
                return torch.tensor([F.kl_div(p[i].softmax(0), q[i]) for i in range(2)]).mean()
    """,
    "a function makes a mask for a loss": """
        def loss_mask(scores):
            return (torch.sigmoid(scores) > 0.5).float().clone()
    """,
    "a helper picks numpy or torch by the type of the data": """
        import numpy as np
        def error(target, p):
            lib = np if isinstance(target, np.ndarray) else torch
            return lib.square(p - target).mean()
        model = nn.Linear(3, 3)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for batch, target in torch.load("batches.pt"):
            optimizer.zero_grad()
            error(target, model(batch)).backward()
            optimizer.step()
    """,
    "a helper picks numpy or torch by the type of its argument": """
        import numpy as np
        def error(p, target):
            lib = np if isinstance(p, np.ndarray) else torch
            return lib.square(p - target).mean()
        def train(model, optimizer, batches):
            for batch, target in batches:
                optimizer.zero_grad()
                error(model(batch), target).backward()
                optimizer.step()
    """,
    "the outputs of one accumulation window are handed to a callback": """
        def train(model, optimizer, groups, callback):
            for group in groups:
                outputs = []
                optimizer.zero_grad()
                for batch in group:
                    output = model(batch)
                    outputs.append(output)
                    output["loss"].backward()
                optimizer.step()
                callback(outputs)
    """,
}


def program(text):
    return HEAD + textwrap.dedent(text)


@pytest.mark.parametrize("name", BUGS)
def test_the_bug_is_a_warning_that_states_its_assumption(name):
    code, text, _, _ = BUGS[name]
    (finding,) = lint_text(program(text))
    assert (finding.code, finding.severity) == (code, "warning")
    assert finding.assumption


@pytest.mark.parametrize("name", BUGS)
def test_torch_shows_the_bug_once_there_is_a_caller(name):
    _, text, call, symptom = BUGS[name]
    run = run_text(program(text) + CALLER + call)
    assert symptom in run.error if run.error else run.last_line == symptom


@pytest.mark.parametrize("name", SILENT)
def test_what_is_no_loss_or_layer_is_left_alone(name):
    assert lint_text(program(SILENT[name])) == []


def test_the_assumption_names_the_argument_that_is_used_as_scores():
    (finding,) = lint_text(program(BUGS["a loss function masks its sigmoid"][1]))
    assert finding.assumption == "`b` requires grad, and the result of `overlap` goes to a backward"


def test_an_error_in_the_constructor_assumes_only_the_mode_in_which_it_is_built():
    text = program("""
        class Shift(nn.Module):
            def __init__(self):
                super().__init__()
                self.bias = nn.Parameter(torch.zeros(3))
                self.start = self.bias.exp().numpy()
            def forward(self, x):
                x += self.bias
                return x
    """)
    (finding,) = lint_text(text)
    assert (finding.code, finding.assumption) == ("AG301", "the module is built with grad mode on")
    assert "requires grad" in run_text(text + "Shift()").error
    assert not run_text(text + "with torch.no_grad(): Shift()").error


@pytest.mark.parametrize(("name", "codes"), [("affinity", ["AG201"]), ("_affinity", [])])
def test_a_private_helper_that_its_file_never_uses_is_not_taken_for_a_layer(name, codes):
    text = program(f"""
        def {name}(costs):
            scores = costs * 2
            scores -= scores.logsumexp(1, keepdim=True)
            return (scores.exp() * costs).sum()
    """)
    assert [each.code for each in lint_text(text)] == codes


def test_a_helper_of_the_constructor_may_not_write_to_a_weight():
    text = program("""
        class Table(nn.Module):
            def __init__(self):
                super().__init__()
                self.rows = nn.Embedding(3, 3)
                self.blank()
            def blank(self):
                self.rows.weight[0] = 0
    """)
    assert [each.code for each in lint_text(text)] == ["AG203"]
    assert "leaf Variable" in run_text(text + "Table()").error


@pytest.mark.parametrize(("file", "codes"), [("losses.py", ["AG301"]), ("metric.py", [])])
def test_a_module_among_the_metrics_may_convert_its_scores(file, codes, tmp_path):
    text = """
        class Area(nn.Module):
            def forward(self, logits):
                return torch.softmax(logits, 1).numpy().mean()
    """
    (tmp_path / file).write_text(program(text))
    assert [each.code for each in lint_file(tmp_path / file)] == codes


@pytest.mark.parametrize(
    ("name", "expected"), [("log_add", ["AG201"]), ("log_add_", []), ("log_add_inplace", [])]
)
def test_a_function_that_is_named_as_in_place_is_not_taken_to_be_differentiated(name, expected):
    findings = lint_text(
        f"import torch\ndef {name}(first: torch.Tensor, second):\n"
        "    return first.exp().add_(second.exp()).log_()\n"
    )
    assert [each.code for each in findings] == expected


HELPER_THAT_NORMALISES_IN_PLACE = """
import torch


def similarities(queries, keys):
    scores = torch.exp(queries @ keys.T)
    scores /= scores.sum(0)
    return scores
"""


@pytest.mark.parametrize(
    ("marks", "head", "codes"),
    [
        ([], "", ["AG201"]),
        ([".git"], "from torch import nn", []),
        (["setup.py", "__init__.py"], "from torch import nn", ["AG201"]),
        (["setup.py", "__init__.py"], "", []),
    ],
    ids=["a lone file", "an application", "a library of layers", "a numerical library"],
)
def test_a_project_shows_whether_its_helpers_are_differentiated(marks, head, codes, tmp_path):
    for mark in marks:
        (tmp_path / mark).touch()
    helper = tmp_path / "scores.py"
    helper.write_text(head + HELPER_THAT_NORMALISES_IN_PLACE)
    assert [each.code for each in lint_file(helper)] == codes


@pytest.mark.parametrize(("mark", "codes"), [("__init__.py", ["AG201"]), ("notes.txt", [])])
def test_a_folder_that_is_no_package_is_not_on_offer(mark, codes, tmp_path):
    folder = tmp_path / "motion" / "data"
    folder.mkdir(parents=True)
    for each in (tmp_path / "setup.py", folder.with_name("__init__.py"), folder / mark):
        each.touch()
    helper = folder / "scores.py"
    helper.write_text("from torch import nn" + HELPER_THAT_NORMALISES_IN_PLACE)
    assert [each.code for each in lint_file(helper)] == codes


NETWORK_THAT_SCALES_IN_PLACE = """
import torch


class Forecaster(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)

    def forward(self, series):
        centred = {start} - 1
        centred /= centred.std(1, keepdim=True)
        return self.head(centred)
"""


@pytest.mark.parametrize(
    ("mark", "start", "codes"),
    [
        (".git", "series", []),
        (".git", "self.embed(series)", ["AG201"]),
        ("setup.py", "series", []),
        ("setup.py", "self.embed(series)", ["AG201"]),
    ],
)
def test_a_network_may_prepare_its_data_in_place(mark, start, codes, tmp_path):
    (tmp_path / mark).touch()
    network = tmp_path / "forecaster.py"
    network.write_text(NETWORK_THAT_SCALES_IN_PLACE.format(start=start))
    assert [each.code for each in lint_file(network)] == codes


@pytest.mark.parametrize(("mark", "codes"), [(".git", []), ("setup.py", ["AG201"])])
def test_a_librarys_single_layer_may_come_after_any_other(mark, codes, tmp_path):
    (tmp_path / mark).touch()
    text = NETWORK_THAT_SCALES_IN_PLACE.format(start="series")
    (layer := tmp_path / "layer.py").write_text(text.replace("torch.nn.Linear(4, 4)", "None"))
    assert [each.code for each in lint_file(layer)] == codes


def test_a_layer_that_fails_with_its_defaults_is_not_excused_by_an_optional_argument():
    text = program("""
        from einops import rearrange

        class Attention(nn.Module):
            def __init__(self):
                super().__init__()
                self.project = nn.Linear(3, 8)
            def forward(self, x, mask=None):
                q, k = self.project(x).chunk(2, dim=-1)
                q = rearrange(q, "n (h d) -> h n d", h=2)
                if mask is not None:
                    q = q * mask
                q *= 0.5
                return q.sum() + k.sum()
    """)
    assert [each.code for each in lint_text(text)] == ["AG204"]
    assert "returns multiple views" in run_text(text + CALLER + "Attention()(x)").error
    assert lint_text(text.replace("h n d", "(h n) d")) == []


def test_a_regulariser_that_runs_a_backward_of_its_own_only_measures():
    text = program("""
        def curvature_penalty(net, x):
            net(x).pow(2).mean().backward(create_graph=True)
            (slope,) = torch.autograd.grad(net(x).pow(2).mean(), net.weight)
            return slope.norm()
    """)
    assert lint_text(text) == []
    without = text.replace("net(x).pow(2).mean().backward(create_graph=True)", "pass")
    assert [each.code for each in lint_text(without)] == ["AG302"]


def test_a_parameter_of_a_leaf_that_forward_makes_is_no_cut():
    layer = """\
import torch


class Shifted(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(4, 1)

    def forward(self, x):
        return self.head(self.shifted(x))

    def shifted(self, x):
        offsets = torch.nn.Parameter(torch.randn(4, requires_grad=True)).to(x.device)
        return x + offsets
"""
    assert [each.code for each in lint_text(layer)] == ["AG304"]


@pytest.mark.parametrize(("file", "codes"), [("maths.py", ["AG201"]), ("metrics.py", [])])
def test_an_application_does_not_train_through_its_metrics(file, codes, tmp_path):
    text = """
        def scale_error(depth, truth):
            error = torch.sqrt((depth.log() - truth.log()).var(1))
            error[torch.isnan(error)] = 0
            return error.mean()
    """
    (tmp_path / ".git").mkdir()
    (tmp_path / "train.py").write_text(HEAD + CALLER + "x.sum().backward()\n")
    (tmp_path / file).write_text(program(text))
    assert [each.code for each in lint_file(tmp_path / file)] == codes


@pytest.mark.parametrize(("base", "codes"), [("object", []), ("Codec", ["AG201"])])
def test_a_class_that_derives_only_from_object_has_no_pass_beside_a_forward(base, codes, tmp_path):
    (tmp_path / "setup.py").touch()
    (package := tmp_path / "detection").mkdir()
    (package / "__init__.py").touch()
    (package / "coders.py").write_text(f"""\
import torch
class BoxCoder({base}):
    def encode(self, boxes, anchors):
        boxes[:, 2:] = torch.clamp_min(boxes[:, 2:], 1e-5)
        return torch.log(boxes / anchors)
""")
    assert [each.code for each in lint_file(package / "coders.py")] == codes


def test_a_pass_that_has_had_its_inherited_backward_gets_no_second_one(tmp_path):
    (tmp_path / "base.py").write_text(
        "from torch import nn\nclass Base(nn.Module):\n"
        "    def finish(self, loss):\n        self.go_back(loss)\n"
        "    def go_back(self, loss):\n        loss.backward()\n"
    )
    (tmp_path / "student.py").write_text(
        "from base import Base\nclass Student(Base):\n"
        "    def forward_backward(self, x):\n"
        "        loss = self.head(x).exp().sum()\n"
        "        loss += self.head(x).tanh().sum()\n"
        "        self.finish(loss)\n        return loss\n"
    )
    assert lint_file(tmp_path / "student.py") == []


@pytest.mark.parametrize("norm", ["batch_norm", "instance_norm"])
def test_a_norm_updates_the_statistics_that_it_is_given(norm):
    call = f"F.{norm}(torch.ones(2, 3, 4), mean, torch.ones(3), None, None, True)"
    run = run_text(f"{HEAD}mean = torch.zeros(3)\n{call}\nprint(mean.all().item())")
    assert run.last_line == "True"


@pytest.mark.parametrize("method", ["reset_parameters", "penalty"])
def test_a_method_that_only_reads_the_weights_of_a_plain_list_is_no_excuse(method):
    text = SILENT["a method gives out the weights of a plain list"].replace("get_params", method)
    assert [each.code for each in lint_text(program(text))] == ["AG304"]


QUEUE = """
    class Bank(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("queue", torch.randn(4, 3))
        def forward(self, query, key):
            logits = torch.mm(query, self.queue.t())
            self.queue[:] = key.detach()
            return F.cross_entropy(logits, torch.zeros(4, dtype=torch.long))
"""


def test_a_module_that_ends_in_a_criterion_is_a_loss_whatever_its_name(tmp_path):
    assert MODIFIED in run_text(program(QUEUE) + CALLER + "Bank()(x, y).backward()").error
    (tmp_path / ".git").touch()
    (bank := tmp_path / "bank.py").write_text(program(QUEUE))
    assert [each.code for each in lint_file(bank)] == ["AG201"]
