"""A product saves a piece of a tensor as a view or as a copy, by where the piece leaves gaps."""

import pytest

from autolint.cli import main
from tests.generated.verdicts import torch_error
from tests.linting import lint_text

RECURRENCE = """\
import torch
layer = torch.nn.Linear(3, 3)
states = {states}
states[...] = layer.bias.sum()
for t in range(1, 4):
    states[{now}] = {update}
states.sum().backward()
"""
# The shape, the index, and whether a linear layer saves the piece itself.
PIECES = [
    ("2, 5, 3", ":, t", True),
    ("2, 5, 3", "..., t, :", True),
    ("5, 2, 3", "t, :, :", True),
    ("5, 2, 3", "t, ...", True),
    ("2, 3, 5", ":, :, t", True),
    ("2, 4, 5, 3", ":, :, t, :", True),
    ("2, 4, 9", "..., t : t + 3", True),
    ("2, 9", ":, t : t + 3", True),
    ("2, 5, 3, 3", ":, t", False),
    ("2, 5, 3, 3", ":, t, :", False),
    ("2, 4, 5, 3, 3", "..., t, :, :", False),
    ("2, 9, 3", ":, t : t + 2", False),
]


def recurrence(states, index, update):
    before, now = (f"states[{each}]" for each in (index.replace("t", "(t - 1)"), index))
    return RECURRENCE.format(states=states, now=index, update=update.format(before, now))


def assert_both_say(fails, program):
    assert bool(torch_error(program)) == fails
    assert [each.code for each in lint_text(program)] == ["AG201"] * fails


@pytest.mark.parametrize("update", ["layer({})", "{} @ layer.weight"])
@pytest.mark.parametrize(("shape", "index", "is_saved"), PIECES)
def test_a_layer_saves_the_piece_unless_it_must_copy(shape, index, is_saved, update):
    assert_both_say(is_saved, recurrence(f"torch.zeros({shape})", index, update))


@pytest.mark.parametrize(
    "states",
    [
        "torch.zeros((2, 5, 3)).to('cpu').float()",
        "torch.full((2, 5, 3), 0.5).clone()",
        "torch.ones(1).new_zeros(2, 5, 3)",
        "torch.zeros_like(torch.empty(2, 5, 3))",
    ],
)
def test_the_number_of_axes_is_known_from_the_factory(states):
    assert_both_say(True, recurrence(states, ":, t", "layer({})"))


@pytest.mark.parametrize("states", ["torch.zeros(2, 5, *SIZE)", "torch.zeros((2, 5) + SIZE)"])
def test_axes_that_are_not_in_sight_may_take_a_copy(states):
    program = recurrence(states, ":, t", "layer({})")
    assert_both_say(False, f"import torch\nSIZE = torch.eye(3).shape\n{program}")


@pytest.mark.parametrize(
    ("index", "fails"), [("..., t, :, :", True), (":, :, t", True), (":, t", False)]
)
def test_a_chain_of_matrices_is_saved_as_it_lies(index, fails):
    assert_both_say(fails, recurrence("torch.zeros(2, 4, 5, 3, 3)", index, "{} @ {}"))


INDEXED = """\
import numpy, torch
layer, x = torch.nn.Linear(3, 3), torch.rand(2, 4, 3)
_, steps, _ = x.shape
states = torch.zeros(2, 20, 3)
for t in range(steps):
    states[:, t] = layer(states[:, {}]).view(2, 3)
states.sum().backward()
"""


@pytest.mark.parametrize(
    "index", ["2 * t + 1", "steps - 1 - t", "-t", "t // 2", "x.size(1)", "len(x) - 1"]
)
def test_arithmetic_on_sizes_and_counters_gives_a_view(index):
    assert_both_say(True, INDEXED.format(index))


@pytest.mark.parametrize("index", ["numpy.array([t])", "[t] * 1", "list(x.shape[:1])"])
def test_a_list_of_positions_gives_a_copy(index):
    assert_both_say(False, INDEXED.format(index))


def test_the_fix_also_clones_a_piece_at_an_unknown_position(tmp_path):
    (script := tmp_path / "chain.py").write_text("""\
import torch
poses = torch.rand(2, 4, 3, 3, requires_grad=True) * 2
for joint, parent in enumerate(torch.tensor([3, 0, 1, 2]).tolist()):
    poses[..., joint, :, :] = poses[..., parent, :, :] @ poses[..., joint, :, :]
poses.sum().backward()
""")
    assert torch_error(script.read_text())
    assert main(["--isolated", "--no-cache", "--fix", str(script)]) == 0
    assert not torch_error(script.read_text())


@pytest.mark.parametrize("shape", ["x.shape", "x.size()"])
@pytest.mark.parametrize(
    ("names", "axes", "fails"),
    [
        ("a, b, c", "2, 5, 3", True),
        ("a, b, c, d", "2, 5, 3, 3", False),
        ("a, *b", "2, 5, 3, 3", False),
    ],
)
def test_the_number_of_axes_is_known_from_an_unpacked_shape(shape, names, axes, fails):
    start = f"import torch\nx = torch.rand({axes}) + 1\n{names} = {shape}\n"
    assert_both_say(fails, start + recurrence("x.clone()", ":, t", "layer({})"))


BANK = """\
import torch
layer, bank = torch.nn.Linear(3, 3), torch.rand({bank})
scores = {product}
bank[0] = 1.0
scores.sum().backward()
"""
# The shape of the bank, its product with a layer's output, and whether that saves the bank itself.
PRODUCTS = [
    ("5, 3", "layer(torch.rand(2, 3)) @ bank.t()", True),
    ("5, 3", "layer(torch.rand(2, 4, 3)) @ bank.T", True),
    ("5, 3", "torch.matmul(layer(torch.rand(2, 2, 4, 3)), bank.transpose(0, 1))", True),
    ("3, 5", "layer(bank.t())", True),
    ("2, 3, 5", "layer(bank.transpose(1, 2))", False),
    ("3, 4, 5", "layer(bank.T)", False),
    ("6, 2, 3", "layer(bank[::2])", False),
    ("3, 5", "layer.weight @ bank", True),
    ("15", "layer(torch.rand(2, 3)) @ bank.view(3, 5)", True),
    ("30", "layer.weight @ bank.view(2, 3, 5)", False),
    ("2, 3, 5", "layer.weight @ bank", False),
    ("2, 3, 5", "torch.rand(2, 2, 4, 3, requires_grad=True) @ bank", False),
    ("2, 4, 2, 3", "layer(torch.rand(2, 2, 4, 3)) @ bank.permute(0, 2, 3, 1)", False),
    ("2, 4, 3", "torch.einsum('btd,de->bte', bank, layer.weight)", True),
    ("2, 4, 3", "torch.einsum('btd,de->tbe', bank, layer.weight)", False),
    ("2, 3, 4", "torch.einsum('bdt,de->bte', bank, layer.weight)", False),
    ("2, 2, 4, 3", "torch.einsum('bhid,bhjd->bhij', layer(torch.rand(2, 2, 4, 3)), bank)", True),
    ("2, 4, 2, 3", "torch.einsum('bhid,bjhd->bhij', layer(torch.rand(2, 2, 4, 3)), bank)", False),
]


@pytest.mark.parametrize(("bank", "product", "is_saved"), PRODUCTS)
def test_a_product_saves_its_factor_unless_it_must_copy(bank, product, is_saved):
    assert_both_say(is_saved, BANK.format(bank=bank, product=product))


@pytest.mark.parametrize(
    ("computed", "is_saved"),
    [
        ("x[:, 1:] + 1", True),
        ("torch.cat(x.split(2, 1), 0)", True),
        ("torch.nn.LayerNorm(3)(x.transpose(0, 1))", True),
        ("x.transpose(0, 1) + 1", False),
        ("x.transpose(0, 1)[:, 1:] + 1", False),
    ],
)
def test_a_new_tensor_keeps_the_order_of_its_axes_but_no_gaps(computed, is_saved):
    program = f"""\
import torch
layer, x = torch.nn.Linear(3, 3), torch.rand(4, 4, 3, requires_grad=True)
hidden = {computed}
hidden += layer(hidden)
hidden.sum().backward()
"""
    assert_both_say(is_saved, program)
