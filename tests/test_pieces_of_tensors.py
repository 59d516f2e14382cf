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
