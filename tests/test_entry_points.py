"""What is left unexecuted to save time holds no finding, and causes none."""

import pytest

from autolint.analysis.exploration import Explorer
from autolint.config.options import Wrappers
from autolint.project.workspace import Workspace
from autolint.source.reading import source_from_text
from tests.linting import lint_text

LIBRARY = "import torch\nfrom . import registry\nSIZES = dict(small=1)\nregistry.register(SIZES)\n"


def traces(text, folder):
    workspace = Workspace()
    module = workspace.parse(source_from_text(text, folder / "module.py"))
    return list(Explorer(module, workspace, Wrappers()).all())


@pytest.mark.parametrize(
    ("more", "runs"),
    [
        ("", False),
        ("registry.train(SIZES)\n", True),
        ("if __name__ == '__main__':\n    result = registry.train(SIZES)\n", True),
        ("weight = torch.ones(2, requires_grad=True)\n", True),
    ],
)
def test_the_body_of_a_packages_module_runs_if_it_does_any_work(more, runs, tmp_path):
    assert bool(traces(LIBRARY + more, tmp_path)) == runs


@pytest.mark.parametrize(("test", "iterations"), [("print(i)", 3), ("optimizer.step()", 4)])
def test_a_periodic_test_gets_a_fourth_iteration_unless_it_only_logs(test, iterations, tmp_path):
    text = f"import torch\nfor i in range(99):\n    f().backward()\n    if i % 9 == 0: {test}\n"
    assert traces(text, tmp_path)[0].loops[0].iterations == iterations


@pytest.mark.parametrize("layers", [1, 400])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_large_model_is_built_for_a_method_that_uses_it(layers, frozen):
    text = (
        "from torch import nn\n"
        "class Net(nn.Module):\n"
        "    def __init__(self):\n"
        "        self.first = nn.Linear(2, 2)\n"
        + "        self.other = nn.ReLU()\n" * layers
        + "        self.first.requires_grad_(False)\n" * frozen
        + "    def weights(self):\n"
        "        self.eval()\n"
        "        return self.first.weight.numpy()\n"
        "    def clear(self):\n"
        "        self.first.bias.detach().zero_()\n"
    )
    assert [each.code for each in lint_text(text)] == ([] if frozen else ["AG301"])
