"""The hand-written models of modules and optimizers give the answers that torch gives.

Each question is evaluated by torch. The linter then sees a branch on that answer, with a certain
bug in each arm, and must report the right arm alone.
"""

import inspect
import textwrap
import warnings

import pytest
import torch

from autolint.models.nn import module_methods, optimizers
from tests.linting import lint_text

HEAD = """\
import copy, torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize
layer, drop = nn.Linear(3, 3), nn.Dropout()
net = nn.Sequential(layer, drop, nn.Linear(3, 3))
x = torch.rand(2, 3)
seen = []
def names(module):
    return [name for name, _ in module.named_parameters()]
def note(word):
    return lambda *args: seen.append(word)
class Shift(nn.Module):
    def __init__(self):
        super().__init__()
        self.by = nn.Parameter(torch.rand(3, 3))
    def forward(self, weight):
        return weight + self.by
"""
TRAP = "torch.ones(1, requires_grad=True).numpy()"
WEIGHT = "layer.weight.is_leaf; layer(x).requires_grad; len(names(layer))"
# What is done, and the questions about it.
SCENES = {
    "a layer deleted by its place": ("del net[-1]", "len(net); len(names(net))"),
    "a layer popped by its name": ("net._modules.pop('2')", "len(net); len(names(net))"),
    "a bias deleted": ("delattr(layer, 'bias')", "len(names(layer))"),
    "named layers": (
        """
        from collections import OrderedDict
        net = nn.Sequential(OrderedDict(body=layer, last=drop))
        del net.last
        """,
        "len(net); names(net)[0]; net.get_submodule('body') is layer",
    ),
    "a buffer by its name": (
        "layer.register_buffer('mean', x)",
        "net.get_buffer('0.mean') is x",
    ),
    "the bases of criteria": (
        """
        from torch.nn.modules.loss import _Loss, _WeightedLoss
        plain, weighted = _Loss(), _WeightedLoss(x, None, None, 'sum')
        """,
        "plain.reduction; weighted.reduction; weighted.get_buffer('weight') is x",
    ),
    "two stacks joined": ("both = net + nn.Sequential(nn.Tanh())", "len(both); len(net)"),
    "attributes by their special methods": (
        "layer.__setattr__('shift{}_{n}'.format(1, n=2), Shift())",
        "len(names(layer)); layer.__getattr__('shift1_2') is layer.shift1_2",
    ),
    "a method bound by hand": (
        """
        import types
        layer.forward = types.MethodType(lambda self, x: x, layer)
        drop.forward = (lambda self, x: x * layer.bias).__get__(drop)
        """,
        "layer(x).requires_grad; drop(x).requires_grad",
    ),
    "sets of parameters": (
        "every, own = set(net.parameters()), set(layer.parameters())",
        "len(every - own); len(every & own); len(own | own); len(every.difference([layer.bias]))",
    ),
    "parameters told apart by their ids": (
        "taken = list(map(id, layer.parameters()))",
        "len([each for each in net.parameters() if id(each) not in taken])",
    ),
    "types": (
        "from collections.abc import Iterable",
        "type('a') is str; type(x) is torch.Tensor; isinstance('a', Iterable); callable(net); "
        "hasattr((x,), 'detach'); hasattr(x, 'item'); hasattr({}, 'items'); {1: 2} == {}",
    ),
    "texts and dicts": (
        "import operator\nkinds = dict.fromkeys(sorted(['b', 'a']), 'CBR')",
        "list(kinds)[0]; kinds['b'][:-1]; operator.itemgetter('a')(kinds)[0]",
    ),
    "a list of unknown length": (
        "widths = [3] + eval('[]') + [1]",
        "len(widths) <= 1; 0 < len(widths)",
    ),
    "the handler of an error": (
        """
        try:
            raise ValueError('no')
        except KeyError:
            seen.append('first')
        except (OSError, ValueError):
            seen.append('second')
        except Exception:
            seen.append('third')
        """,
        "seen[0]",
    ),
    "weight_norm": ("nn.utils.weight_norm(layer)", f"{WEIGHT}; 'weight_g' in names(layer)"),
    "weight_norm from its module": (
        "from torch.nn.utils.weight_norm import weight_norm\nweight_norm(layer)",
        f"{WEIGHT}; 'weight_g' in names(layer)",
    ),
    "spectral_norm": (
        "nn.utils.spectral_norm(layer)\nlayer(x)",
        f"{WEIGHT}; 'weight_orig' in names(layer)",
    ),
    "a norm of the bias": (
        "nn.utils.weight_norm(layer, 'bias', None)",
        f"{WEIGHT}; layer.bias.is_leaf",
    ),
    "remove_weight_norm": ("nn.utils.remove_weight_norm(nn.utils.weight_norm(layer))", WEIGHT),
    "remove_spectral_norm": (
        "nn.utils.remove_spectral_norm(nn.utils.spectral_norm(layer))",
        WEIGHT,
    ),
    "orthogonal": ("parametrizations.orthogonal(layer)", WEIGHT),
    "a parametrization of a frozen layer": (
        "layer.requires_grad_(False)\n"
        "parametrize.register_parametrization(layer, 'weight', Shift())",
        f"{WEIGHT}; layer.parametrizations.weight.original.requires_grad",
    ),
    "a parametrization removed": (
        """
        parametrize.register_parametrization(layer, 'weight', Shift())
        parametrize.remove_parametrizations(layer, 'weight')
        """,
        WEIGHT,
    ),
    "a copy of a parametrized layer": (
        "twin = copy.deepcopy(parametrizations.spectral_norm(layer)).requires_grad_(False)",
        "twin(x).requires_grad; layer(x).requires_grad",
    ),
    "hooks in order": (
        """
        layer.register_forward_hook(note('second'))
        layer.register_forward_hook(note('first'), prepend=True)
        layer.register_forward_pre_hook(note('before'))
        layer(x)
        """,
        "seen[0]; seen[1]; seen[2]",
    ),
    "hooks removed": (
        """
        layer.register_forward_hook(note('removed')).remove()
        with layer.register_forward_hook(note('within')):
            layer(x)
        layer(x)
        """,
        "len(seen); seen[0]",
    ),
    "hooks that replace values": (
        """
        drop.register_forward_pre_hook(lambda module, args: args[0].detach())
        layer.register_forward_hook(lambda m, args, kwargs, out: out.detach(), with_kwargs=True)
        """,
        "drop(net[2](x)).requires_grad; layer(x).requires_grad",
    ),
    "a hook that replaces keywords": (
        """
        def cut(module, args, kwargs):
            return args, {'input': kwargs['input'].detach()}
        drop.register_forward_pre_hook(cut, with_kwargs=True)
        """,
        "drop(input=layer(x)).requires_grad",
    ),
    "hooks of an optimizer": (
        """
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        optimizer.register_step_post_hook(note('after'))
        optimizer.register_step_pre_hook(note('removed')).remove()
        optimizer.register_step_pre_hook(note('before'))
        net(x).sum().backward()
        optimizer.step()
        """,
        "len(seen); seen[0]",
    ),
    "containers of parameters": (
        "many, named = nn.ParameterList([x]), nn.ParameterDict({'a': x})\nnamed['b'] = x",
        "x.requires_grad; many[0].requires_grad; named['b'].requires_grad; len(names(named))",
    ),
    "listings": (
        "net.register_parameter('extra', nn.Parameter(x))",
        "len(list(net.parameters(recurse=False))); len(list(net.named_parameters(recurse=False)));"
        "len(list(net.modules())); len(list(net.children())); isinstance(net.parameters(), list)",
    ),
    "modes": ("net.eval()\nlayer.train()", "net.training; drop.training; layer.training"),
    "an overridden train": (
        """
        class Held(nn.Sequential):
            def train(self, mode=True):
                seen.append(mode)
                return super().train(False)
        outer = nn.Sequential(Held(drop), layer).eval().train()
        outer[0].eval()
        """,
        "drop.training; layer.training; len(seen); seen[1]",
    ),
    "a state dict": ("state = net.state_dict()", "state['0.weight'].requires_grad"),
    "scalers": (
        "on, off = torch.amp.GradScaler('cpu'), torch.amp.GradScaler('cpu', enabled=False)",
        "on.is_enabled(); off.is_enabled(); off.scale(x) is x; on.scale(layer(x)).requires_grad",
    ),
    "LBFGS with one iteration": (
        """
        def closure():
            seen.append(None)
            loss = layer(x).square().sum()
            loss.backward()
            return loss
        torch.optim.LBFGS(layer.parameters(), max_iter=1).step(closure)
        """,
        "len(seen)",
    ),
}
QUESTIONS = [
    pytest.param(HEAD + textwrap.dedent(scene) + "\n", question.strip(), id=f"{name}:{question}")
    for name, (scene, questions) in SCENES.items()
    for question in questions.split(";")
]


@pytest.mark.parametrize(("scene", "question"), QUESTIONS)
def test_the_model_answers_as_torch_does(scene, question):
    space = {}
    with warnings.catch_warnings(), torch.enable_grad():
        warnings.simplefilter("ignore")
        exec(scene, space)
        answer = eval(question, space)
    program = f"{scene}if ({question}) == {answer!r}:\n    {TRAP}\nelse:\n    {TRAP}\n"
    lines = [each.span.line for each in lint_text(program, ["AG301"])]
    assert lines == [scene.count("\n") + 2]


@pytest.mark.parametrize(
    ("cls", "signatures"),
    [(torch.nn.Module, module_methods.SIGNATURES), (torch.optim.Optimizer, optimizers.SIGNATURES)],
)
def test_the_known_parameters_are_torchs_own_in_its_order(cls, signatures):
    for name, known in signatures.items():
        _, *real = inspect.signature(getattr(cls, name)).parameters
        assert real[: len(known.split())] == known.split(), name


@pytest.mark.parametrize(
    "call",
    [
        "nn.Linear(3, 3{})(x)",
        "layer(x{})",
        "next(layer.parameters(True{}))",
        "copy.deepcopy(layer).requires_grad_(True{})(x)",
    ],
)
def test_an_option_that_a_model_does_not_know_makes_the_call_opaque(call):
    def codes(option):
        return [each.code for each in lint_text(f"{HEAD}{call.format(option)}.numpy()")]

    assert codes("") == ["AG301"]
    assert codes(", of_a_later_release=True") == []
