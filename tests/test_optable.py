"""The op table says what torch does, and `select` claims no more than its arguments show."""

import json
import random

import pytest

from autolint.models.tensor.optable import TABLE, Operand, Output, has, layer, select
from tools.probing.table import probe_rows, render

F = "torch.nn.functional."
T, P, UNKNOWN = "tensor", "plain", "unknown"
EVERYDAY = ["Tensor.add_", "Tensor.mul", "Tensor.max", "torch.cat", F + "relu_", "Linear", "LSTM"]


def op(name, *args, **keywords):
    return select(name, args, keywords)


def stored_rows():
    rows = json.loads(TABLE.read_text())
    return {name: rows[row] if isinstance(row, str) else row for name, row in rows.items()}


def test_a_sample_of_rows_matches_the_installed_torch():
    stored = stored_rows()
    names = {*EVERYDAY, *random.Random(0).sample(sorted(stored), 100)}
    assert probe_rows(names) == {name: stored[name] for name in names}


def test_the_file_is_as_the_generator_writes_it():
    assert render(stored_rows()) == TABLE.read_text()


def test_every_row_decodes_and_saves_only_what_it_has():
    for name in stored_rows():
        if "." in name:
            ops = [op(name, *[UNKNOWN] * count) for count in range(1, 6)]
        else:
            ops = [layer(name).op, layer(name).inplace_op]
        for found in filter(None, ops):
            known = {*found.operands, *(f"out{i}" for i in range(len(found.outputs)))}
            for operand in found.operands.values():
                assert set(operand.saves) <= known, name
                assert operand.holds or not operand.saves, name


@pytest.mark.parametrize(
    ("names", "args", "holds", "saves"),
    [
        ("add sub add_ sub_ copy_", (T, T), False, ""),
        ("neg sum mean clone tril zero_ float t", (T,), False, ""),
        ("remainder cumsum repeat flip roll view fill_", (T, P), False, ""),
        ("mul div __rtruediv__ mul_ div_ pow_ clamp_", (T, P), True, ""),
        ("log_ abs_", (T,), True, ""),
        ("max topk sort", (T, P), True, "out1"),
        ("mul matmul dot div mul_ div_", (T, T), True, "other"),
        ("exp expm1 sqrt rsqrt reciprocal tanh tan sigmoid relu inverse", (T,), True, "out0"),
        ("softmax log_softmax", (T, P), True, "out0"),
        ("relu_ sigmoid_ exp_", (T,), True, "out0"),
        ("log log1p abs sin cos erf square nan_to_num var", (T,), True, "input"),
        ("pow clamp", (T, P), True, "input"),
        ("norm std prod max median", (T,), True, "input out0"),
        ("__rpow__ cumprod logsumexp amax", (T, P), True, "input out0"),
        ("pow", (T, T), True, "input exponent out0"),
        ("maximum", (T, T), True, "input other"),
        ("index_select", (T, P, T), True, "index"),
        ("gather", (T, P, T), True, "input index"),
        ("masked_fill masked_fill_", (T, T, P), True, "mask"),
        ("masked_select", (T, T), True, "input mask"),
    ],
)
def test_what_methods_save_for_their_receiver(names, args, holds, saves):
    for name in names.split():
        found = op(f"Tensor.{name}", *args)
        assert found.operands["input"] == Operand(True, holds, tuple(saves.split())), name
        assert found.inplace == (name.endswith("_") and not name.startswith("__")), name


@pytest.mark.parametrize(
    ("names", "args", "saves"),
    [
        ("gelu silu leaky_relu elu relu6 hardtanh hardswish softplus normalize", (T,), "input"),
        ("relu relu_ leaky_relu_", (T,), "out0"),
        ("dropout silu_ relu6_ dropout_", (T,), ""),
        ("max_pool2d avg_pool2d", (T, P), "input"),
        ("mse_loss smooth_l1_loss nll_loss binary_cross_entropy", (T, T), "input target"),
        ("cross_entropy", (T, T), "target"),
        ("l1_loss", (T, T), ""),
        ("linear", (T, T), "weight"),
    ],
)
def test_what_functional_ops_save_for_their_input(names, args, saves):
    for name in names.split():
        assert op(F + name, *args).operands["input"] == Operand(True, True, tuple(saves.split()))


@pytest.mark.parametrize(
    ("name", "args", "alias"),
    [
        *((name, (T, P), "view") for name in ("view", "permute", "unsqueeze", "expand")),
        *((name, (T, P), "split") for name in ("chunk", "split", "unbind")),
        *((name, (T,), "maybe") for name in ("flatten", "contiguous", "float", "to", "long")),
        ("reshape", (T, P), "maybe"),
        ("clone", (T,), "fresh"),
        ("__pos__", (T,), "self"),
    ],
)
def test_aliases(name, args, alias):
    assert op(f"Tensor.{name}", *args).outputs[0].alias == alias


def test_where_the_gradient_stops():
    for name in ("round", "floor", "ceil", "sign", "bernoulli"):
        assert op(f"torch.{name}", T).outputs == (Output("zero", "fresh"),)
    assert op("Tensor.argmax", T).outputs == (Output("no", "fresh", integral=True),)
    assert not op("Tensor.lt", T, P).operands["input"].flows
    assert not op("Tensor.type_as", T, T).operands["other"].flows
    assert not op("torch.where", T, P, P).outputs[0].integral


def test_argument_kinds_choose_the_form():
    assert op("torch.max", T).result == op("torch.max", T, T).result == "tensor"
    assert op("torch.max", T, P).fields == ("values", "indices")
    assert op("torch.max", T, axis=UNKNOWN).result == "tuple"
    assert op("Tensor.view", T, P, UNKNOWN, P).outputs[0].alias == "view"
    assert op("Tensor.size", T, P).result == "python"
    assert list(op(F + "linear", T, T, "none").operands) == ["input", "weight"]
    assert list(op(F + "linear", T, T, bias=T).operands) == ["input", "weight", "bias"]
    assert op("torch.cat", "tensors", dim=P).operands == {"tensors": Operand(True, False, ())}
    assert op("torch.einsum", P, T, T).operands["*operands"].holds
    assert not op("torch.einsum", P, T).operands["*operands"].holds


def test_an_unknown_argument_leaves_what_all_forms_agree_on():
    assert op("Tensor.mul", T, UNKNOWN).operands == {
        "input": Operand(True, True, ()),
        "other": Operand(True, True, ("input",)),
    }
    assert op("torch.max", T, UNKNOWN) is None


def test_nothing_is_claimed_that_values_decide():
    dropout = op(F + "dropout", T, P, training=P)
    assert (dropout.outputs[0].alias, dropout.operands["input"].holds) == ("maybe", False)
    assert op(F + "dropout_", T, training=P) is None
    assert not op(F + "adaptive_avg_pool2d", T, P).operands["input"].holds
    assert op(F + "pad", T, P, mode=P).operands["input"].saves == ()
    assert op(F + "max_pool2d", T, P, return_indices=P) is None


def test_calls_that_fit_no_form():
    assert has("torch.linalg.norm") and not has("torch.zeros")
    assert op("torch.zeros", P) is None
    assert op("torch.exp", T, out=T) is None
    assert op("torch.exp", T, T) is None
    assert op("torch.mul", T) is None
    assert op("Linear", T) is None
    assert layer("Sequential") is None and layer("torch.exp") is None


def test_layers():
    linear = layer("Linear")
    assert linear.arguments[:3] == ("in_features", "out_features", "bias")
    assert linear.defaults["bias"] is True
    assert linear.op.operands == {
        "input": Operand(True, True, ("weight",)),
        "weight": Operand(True, True, ("input",)),
        "bias": Operand(True, False, ()),
    }
    assert layer("Conv2d").op.operands["bias"].saves == ("input", "weight")
    assert layer("LayerNorm").op.operands["input"].saves == ("input", "weight", "bias")
    assert layer("Embedding").op.operands["weight"].saves == ("input",)
    assert "running_mean" in layer("BatchNorm2d").buffers
    assert "running_mean" in layer("BatchNorm2d").op.operands["input"].saves
    assert layer("Identity").op.outputs[0].alias == "self"
    assert layer("ReLU").inplace_op.inplace and not layer("ReLU").op.inplace
    assert layer("Sigmoid").inplace_op is None


def test_recurrent_layers():
    counts = {name: len(layer(name).op.outputs) for name in ("GRU", "LSTM", "GRUCell", "LSTMCell")}
    assert counts == {"GRU": 2, "LSTM": 3, "GRUCell": 1, "LSTMCell": 2}
    assert layer("LSTM").op.parameters == ("input", "hx")
    assert layer("GRUCell").op.operands["hx"].saves == ("weight_hh",)
    assert "out0" in layer("RNNCell").op.operands["input"].saves
    assert layer("RNN").arguments[3] == "nonlinearity"
