"""What recurrent and attention layers save depends on their options, and on the device."""

import pytest
import torch

from tests.generated.verdicts import torch_error
from tests.linting import lint_text

PROGRAM = """\
import torch
from torch import nn
layer = nn.{layer}
x = nn.Linear(4, 4)(torch.rand(3, 2, 4)){view}
y = layer({arguments})
y = y[0] if isinstance(y, tuple) else y
{target} += 1
(y.sum() + x.sum()).backward()
"""
LAYERS = {
    **{f"{name}(4, 4{{}})": "x" for name in ("LSTM", "GRU", "RNN")},
    "LSTM(4, 4, 2{})": "x",
    "LSTM(4, 4, bidirectional=True{})": "x",
    "LSTM(4, 4, proj_size=2{})": "x",
    "MultiheadAttention(4, 2{})": "x, x, x",
    "TransformerEncoderLayer(4, 2, 8{})": "x",
    "TransformerDecoderLayer(4, 2, 8{})": "x, x * 2",
}


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("target", ["x", "y"])
@pytest.mark.parametrize("view", ["", ".transpose(0, 1)"])
@pytest.mark.parametrize("option", ["", ", batch_first=True"])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_write_is_reported_only_where_torch_fails(layer, option, view, target):
    built = layer.format(option)
    text = PROGRAM.format(layer=built, arguments=LAYERS[layer], view=view, target=target)
    is_reported = [each.code for each in lint_text(text)] == ["AG201"]
    # Transposed twice, the input is as it was. The model does not follow that.
    if not (view and option and target == "x"):
        assert is_reported == bool(torch_error(text))
    else:
        assert not is_reported


def test_the_output_of_a_gru_is_saved_only_on_a_gpu():
    text = PROGRAM.format(layer="GRU(4, 4)", arguments="x", view="", target="y")
    assert not lint_text(text)
    (finding,) = lint_text(text.replace("GRU(4, 4)", "GRU(4, 4).cuda()"))
    assert "cuDNN" in finding.assumption


def test_cudnn_needs_the_output_as_it_was():
    """The meta device runs no kernel, but autograd saves and checks just as on a GPU."""
    x, state = torch.empty(3, 2, 4, device="meta"), torch.empty(1, 2, 4, device="meta")
    weights = [*torch.nn.GRU(4, 4, device="meta").parameters()]
    gru, sizes = 3, (4, 0, 1)  # cuDNN's number for it; hidden units, projection and layers
    flags = (False, 0.0, True, False, [], None)
    output = torch._cudnn_rnn(x, weights, 4, None, state, None, gru, *sizes, *flags)[0]
    output += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        output.sum().backward()
