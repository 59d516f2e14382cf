"""The exact text of each kind of edit, and what torch makes of it."""

import json
from pathlib import Path

import pytest

from autolint.source.reading import source_from_bytes
from tests.cases import case_named
from tests.fixing.repairs import assert_same_state, final_state, repair, repair_source
from tests.fixing.variants import VARIANTS, sides
from tests.generated.verdicts import torch_error
from tests.linting import default_codes, lint_text

NEVER_WRITTEN = ("retain_graph", ".data", "loss.requires_grad")


@pytest.mark.parametrize("title", VARIANTS)
def test_the_edit_is_the_expected_one_and_runs(title):
    code, (before, after) = title.split()[0], sides(VARIANTS[title])
    repaired = repair(before, default_codes() | {code})
    assert repaired.text == after
    if before == after:
        assert [(each.code, each.fix.safety) for each in repaired.left] == [(code, "manual")]
        return
    assert repaired.left == ()
    assert code in {each.code for each in repaired.applied}
    assert torch_error(after) == ""
    assert all(after.count(words) <= before.count(words) for words in NEVER_WRITTEN)


# Moving a write to a parameter changes the training, so those are left out.
WRITES = [each for each in VARIANTS if each.startswith("AG201") and "is clipped" not in each]


@pytest.mark.parametrize("title", WRITES)
def test_a_repaired_write_gives_the_gradients_that_were_meant(title):
    before, after = sides(VARIANTS[title])
    assert "modified by an inplace operation" in torch_error(before)
    assert_same_state(final_state(after), final_state(before, as_meant=True))


def test_a_cut_keeps_the_gradient_of_each_pass():
    before, after = sides(VARIANTS["AG101 state that starts as None"])
    on_the_way_in = before.replace("cell(x, h)", "cell(x, None if h is None else h.detach())")
    assert_same_state(final_state(after), final_state(on_the_way_in))


UPDATE = """\
w = nn.Linear(1, 1).weight
w.sum().backward()
w -= w.grad
"""


@pytest.mark.parametrize(
    ("head", "new_head", "name"),
    [
        ("from torch import nn\n", "import torch\nfrom torch import nn\n", "torch"),
        ("import os, torch.nn as nn\n", "import torch\nimport os, torch.nn as nn\n", "torch"),
        ("import torch as th\nnn = th.nn\n", "import torch as th\nnn = th.nn\n", "th"),
        (
            '"""Doc."""\nfrom __future__ import annotations\nfrom torch import nn\n',
            '"""Doc."""\nfrom __future__ import annotations\nimport torch\nfrom torch import nn\n',
            "torch",
        ),
    ],
)
def test_torch_is_imported_or_called_by_its_alias(head, new_head, name):
    text = repair(head + UPDATE).text
    assert text == new_head + UPDATE.replace("w -=", f"with {name}.no_grad():\n    w -=")
    assert torch_error(text) == ""


def test_line_ends_and_a_missing_final_newline_survive():
    before, after = (
        each.rstrip("\n").replace("\n", "\r\n")
        for each in sides(VARIANTS["AG402 on every micro-batch"])
    )
    assert repair_source(source_from_bytes(before.encode(), Path("a.py").absolute())).text == after


def test_a_notebook_is_edited_cell_by_cell():
    def notebook(*cells):
        listed = [{"cell_type": "code", "source": each.splitlines(True)} for each in cells]
        return json.dumps({"cells": listed, "nbformat": 4}, indent=1)

    first, second = "from torch import nn", "%matplotlib inline\n" + UPDATE.rstrip()
    source = source_from_bytes(notebook(first, second).encode(), Path("a.ipynb").absolute())
    assert json.loads(repair_source(source).text) == json.loads(
        notebook(
            "import torch\n" + first, second.replace("w -=", "with torch.no_grad():\n    w -=")
        )
    )


def test_an_edit_is_held_to_the_rules_that_are_not_selected():
    before, after = sides(VARIANTS["AG303 an update that needs clearing too"])
    assert repair(before, {"AG303"}).text == after


def test_a_function_that_nothing_calls_is_repaired_on_its_own_branch():
    program = (
        "import torch\n"
        "def train(model, loader, optimizer, scaler, half=False):\n"
        "    for x in loader:\n"
        "        loss = model(x).mean()\n"
        "        if half:\n"
        "            scaler.scale(loss).backward()\n"
        "            scaler.step(optimizer)\n"
        "            scaler.update()\n"
        "{}"
        "        else:\n"
        "            optimizer.zero_grad()\n"
        "            loss.backward()\n"
        "            optimizer.step()\n"
    )
    assert repair(program.format("")).text == program.format("            optimizer.zero_grad()\n")


def test_numpy_in_a_loss_that_nothing_calls_is_not_detached():
    program = (
        "import numpy as np\nimport torch\n"
        "class Net(torch.nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.layer = torch.nn.Linear(4, 4)\n"
        "    def forward(self, x):\n"
        "        return torch.from_numpy(np.sort(self.layer(x).numpy()))\n"
    )
    assert [(each.code, each.fix.safety) for each in lint_text(program)] == [("AG301", "manual")]


@pytest.mark.parametrize("layer", ["gru", "lstm"])
def test_a_cut_suits_each_layer_that_a_flag_can_choose(layer):
    program = (case_named("fix-recurrent-layer-chosen-by-flag").folder / "bad.py").read_text()
    fixed = repair(program).text
    assert torch_error(fixed.replace("parse_args()", f"parse_args(['--layer', '{layer}'])")) == ""
