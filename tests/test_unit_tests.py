"""What a unit test does with autograd is its own affair; the code that it tests is checked."""

import pytest

import autolint

SLOPPY = """\
{}
import torch

def test_it_learns():
    net = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for x in torch.randn(8, 2, 4):
        net(x).square().mean().backward()
        optimizer.step()
"""
LAYER = """\
import torch

class Gate(torch.nn.Module):
    def forward(self, x):
        gate = x.sigmoid()
        gate *= 2
        return gate
"""


def codes(folder, files):
    for name, text in {"pyproject.toml": "", **files}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return [each.code for each in autolint.check_paths([folder])]


@pytest.mark.parametrize(
    ("name", "header", "found"),
    [
        ("tests/test_net.py", "", []),
        ("net_test.py", "import unittest", []),
        ("test_net.py", "", ["AG401"]),
        ("tests/train.py", "import pytest", ["AG401"]),
    ],
)
def test_a_file_of_unit_tests_is_told_by_its_name_and_one_more_sign(tmp_path, name, header, found):
    assert codes(tmp_path, {name: SLOPPY.format(header)}) == found


@pytest.mark.parametrize(("folder", "found"), [("tests", []), ("tools", ["AG301"])])
def test_a_helper_that_stands_with_the_tests_is_part_of_them(tmp_path, folder, found):
    helper = "import torch\ndef doubled(x):\n    return (x.requires_grad_() * 2).numpy()\n"
    test = "import pytest, torch\nfrom helpers import doubled\ndoubled(torch.ones(1))\n"
    files = {f"{folder}/helpers.py": helper, f"{folder}/test_net.py": test}
    assert codes(tmp_path, files) == found


def test_strict_reports_them_too(tmp_path):
    files = {"tests/test_net.py": SLOPPY.format("")}
    assert codes(tmp_path, {**files, "pyproject.toml": "[tool.autolint]\nstrict = true"}) == [
        "AG401"
    ]


def test_a_layer_that_only_a_test_uses_is_still_checked(tmp_path):
    test = "import torch, gate\ngate.Gate()(torch.ones(1, requires_grad=True)).backward()"
    assert codes(tmp_path, {"gate.py": LAYER, "tests/test_gate.py": test}) == ["AG201"]


@pytest.mark.parametrize(("folder", "found"), [("tests", []), ("tools", ["AG401"])])
def test_what_a_test_leaves_out_is_not_blamed_on_the_wrapper_that_it_uses(tmp_path, folder, found):
    wrapper = """\
def update(optimizer, loss):
    loss.backward()
    optimizer.step()
"""
    user = SLOPPY.format("from wrapper import update").rpartition("        net(x)")[0]
    user = user.replace("test_it_learns", "fit") + "        update(optimizer, net(x).sum())\n"
    assert codes(tmp_path, {"wrapper.py": wrapper, f"{folder}/test_net.py": user}) == found
