"""The rules about custom functions agree with torch, with a caller in sight and without one."""

import warnings
from pathlib import Path

import pytest

from tests.linting import lint_text

CLASS = """\
import torch
from torch import nn
from torch.autograd import Function
from torch.autograd.function import once_differentiable

class Op(Function):
    @staticmethod
    def forward(ctx, {parameters}):
        {forward}
    @staticmethod
    {decorator}
    def backward(ctx, grad, *more):
        {backward}
"""
CALL = """
net = nn.Linear(3, 3)
h = net(torch.rand(2, 3))
{call}
y.sum().backward()
"""
SCALE = {"parameters": "x, k=2.0", "forward": "ctx.k = k; return x * k", "decorator": ""}
PAIR = {
    "parameters": "a, b",
    "forward": "ctx.save_for_backward(a, b); return a * b",
    "decorator": "@once_differentiable",
}
TWO_OUT = {"parameters": "x, n", "forward": "return x * n, x + n", "decorator": ""}
MANY = {"parameters": "k, *xs", "forward": "ctx.n = len(xs); return k * sum(xs)", "decorator": ""}
FITTING = "return grad * ctx.k, None"
SEPARATE = """\
import torch
from torch import nn
class Op(torch.autograd.Function):
    @staticmethod
    def forward(x, k=2.0):
        return x * k
    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.k = inputs[1]
    @staticmethod
    def backward(ctx, grad):
        return {}
"""

PROGRAMS = [
    *(
        CLASS.format(**shape, backward=backward) + CALL.format(call=call)
        for shape, backward, call in [
            (SCALE, "return grad * ctx.k", "y = Op.apply(h)"),
            (SCALE, "return grad * ctx.k", "y = Op.apply(h, 3)"),
            (SCALE, "return grad.neg() * ctx.k,", "y = Op.apply(*[h, 3])"),
            (SCALE, "return grad.clone()", "f = lambda v: Op.apply(v, None or 1); y = f(h)"),
            (SCALE, "return grad, grad.sum()", "y = Op.apply(h, 3)"),
            (SCALE, "return grad, grad.sum()", "y = Op.apply(h, net.bias.sum())"),
            (SCALE, "return None, grad", "y = Op.apply(h, 0.5)"),
            (SCALE, "return grad, None, grad", "y = Op.apply(h, 0.5)"),
            (SCALE, "return grad, None, None", "y = Op.apply(h, 0.5)"),
            (SCALE, "out = grad * ctx.k", "y = Op.apply(h, 0.5)"),
            (SCALE, "return None", "y = Op.apply(h, 0.5)"),
            (SCALE, "return (grad,) + (None,) * 1", "y = Op.apply(h, 0.5)"),
            (SCALE, "return tuple([grad])", "y = Op.apply(h, 0.5)"),
            (SCALE, "return [grad, None]", "y = Op.apply(h, 0.5)"),
            (
                SCALE,
                "return grad, grad.sum() if ctx.needs_input_grad[1] else None",
                "y = Op.apply(h, 3)",
            ),
            (SCALE, "g = grad.clone(); g[g > 1] = 0; return g", "y = Op.apply(h, 3)"),
            (SCALE, "return torch.from_numpy(grad.numpy() * 2)", "y = Op.apply(h, 3)"),
            (PAIR, "a, b = ctx.saved_tensors; return grad * b", "y = Op.apply(h, h.detach())"),
            (PAIR, "a, b = ctx.saved_tensors; return grad * b, grad * a", "y = Op.apply(h, h)"),
            (TWO_OUT, "return grad + more[0]", "y, z = Op.apply(h, 2)"),
            (MANY, "return tuple(grad for _ in range(ctx.n))", "y = Op.apply(2, h, h)"),
            (MANY, "return (None,) + (grad,) * ctx.n", "y = Op.apply(2, h, h)"),
            (MANY, "return None, grad", "y = Op.apply(2, h, h)"),
            (SCALE, FITTING, "y = Op()(h)"),
            (SCALE, FITTING, "net.op = Op(); y = net.op(h, 2)"),
            (SCALE, FITTING, "ops = {'a': Op()}; y = ops['a'](h)"),
            (SCALE, FITTING, "y = Op().apply(h, 2)"),
        ]
    ),
    SEPARATE.format("grad") + CALL.format(call="y = Op.apply(h)"),
    SEPARATE.format("grad, None") + CALL.format(call="y = Op.apply(h)"),
]


def codes(program):
    return [each.code for each in lint_text(program)]


@pytest.mark.parametrize("program", PROGRAMS, ids=range(len(PROGRAMS)))
def test_a_finding_names_the_error_that_torch_raises(program):
    error = ""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            exec(program, {})
        except RuntimeError as raised:
            error = str(raised)
    findings = lint_text(program)
    assert len(findings) == bool(error)
    assert all(each.torch_error and each.torch_error in error for each in findings)


@pytest.mark.parametrize(
    ("forward", "call", "expected"),
    [
        ("return x.sign()", "y = Op.forward(None, h)", ["AG701"]),
        ("return x.view_as(x)", "y = Op().forward(Op(), h) + h", ["AG701"]),
        ("return (x > 0).float()", "y = Op.forward(None, h)", ["AG701"]),
        ("return torch.from_numpy(x.numpy())", "y = Op.forward(None, h)", ["AG701"]),
        ("return x.sign()", "y = h * Op.forward(None, h.detach())", []),
        ("return x.sign()", "y = h; print(Op.forward(None, h))", []),
    ],
)
def test_a_direct_forward_matters_where_it_is_differentiated(forward, call, expected):
    text = CLASS.format(parameters="x", forward=forward, decorator="", backward="return grad")
    assert codes(text + CALL.format(call=call)) == expected


@pytest.mark.parametrize(
    ("parameters", "forward", "backward", "expected"),
    [
        ("x, k", "return x * k", "return grad", ["AG702"]),
        ("x, k", "return x * k", "return grad, None", []),
        ("x, k=1", "return x * k", "return grad", []),
        ("x, k", "return kernel(x, k)", "return kernel(grad)", []),
        ("x, k", "return kernel(x, k)", "return None", []),
        ("x, k", "return kernel(x, k)", "raise NotImplementedError", []),
        *(
            (
                "mode, size, *xs",
                "ctx.mode, ctx.size = mode, size; ctx.save_for_backward(*xs); return kernel(*xs)",
                f"return ({nones} *[grad * x for x in kernel(ctx.size)])",
                expected,
            )
            for nones, expected in [("None,", ["AG702"]), ("None, None,", [])]
        ),
        (
            "mode, x, *xs",
            "ctx.mode = mode; ctx.save_for_backward(x, *xs); return kernel(x, *xs)",
            "return (None, *kernel(grad))",
            [],
        ),
    ],
)
def test_a_function_with_no_caller(parameters, forward, backward, expected):
    text = CLASS.format(parameters=parameters, forward=forward, decorator="", backward=backward)
    assert codes(f"from extension import kernel\n{text}") == expected


def test_a_gradient_that_a_kernel_may_leave_out_is_not_reported_among_many_guesses():
    """Validation negates only so many decisions, so the rule must not rest on this one."""
    folder = Path(__file__).parents[1] / "fixtures/clean/custom-functions"
    text = (folder / "kernel-gives-none-for-what-is-left-out/good.py").read_text()
    guesses = "".join(f"        if kernels.flag{n}: grad = grad * 1\n" for n in range(30))
    assert not lint_text(text.replace("        of_x, flat", f"{guesses}        of_x, flat"))
