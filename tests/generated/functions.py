"""Write custom autograd functions, and programs that call them in some way, right or wrong."""

import random
import textwrap
from dataclasses import dataclass

import torch

HEAD = """\
import torch
from torch import nn

net, weight = nn.Linear(4, 4), nn.Parameter(torch.ones(4))
x = torch.ones(2, 4)
"""
# What `apply` may be given after its first argument, and the gradient that is right for it.
ARGUMENTS = {"weight": "grad.sum(0)", "x": "None", "2.0": "None", "len(x) / 4": "None"}
# Each gives the callee, and what it takes before the function's own arguments.
APPLYING = (("Op.apply", ""), ("Op().apply", ""))
BYPASSING = (("Op()", ""), ("Op.forward", "None, "), ("Op().forward", "None, "))
SLIPS = ("too few", "too many", "gradient for an option", "no return", "bypass")


@dataclass
class FunctionProgram:
    """A function whose `backward` triples the gradient, so that skipping it shows."""

    random: random.Random

    def __post_init__(self):
        pick = self.random.choice
        self.slip = pick(SLIPS) if self.chance(0.6) else ""
        self.arguments = [pick(list(ARGUMENTS)) for _ in range(pick((0, 1, 2, 3)))]
        self.has_setup, self.inherits = self.chance(0.3), self.chance(0.3)
        self.has_default = self.chance(0.3)
        self.call = pick(BYPASSING if self.slip == "bypass" else APPLYING)
        self.place = pick((self.inline, self.through_an_alias, self.in_a_module))
        self.returned = self.returning(self.gradients())

    def chance(self, probability):
        return self.random.random() < probability

    def gradients(self):
        found = ["3 * grad", *(ARGUMENTS[each] for each in self.arguments)]
        # In the style of `setup_context`, `apply` fills in the defaults.
        found += ["None"] * (self.has_setup and self.has_default)
        found += ["None"] * self.random.choice((0, 0, 1))
        if self.slip == "too few" and len(found) > 1:
            found.pop()
        elif self.slip == "too many":
            found += ["None"] * self.has_default + ["grad"]
        elif self.slip == "gradient for an option" and self.arguments[-1:] != ["x"]:
            found[len(self.arguments)] = "grad.sum(0)" if self.arguments else found[0]
        return found

    def returning(self, gradients):
        first, *rest = gradients
        if self.slip == "no return":
            return f"result = {first}"
        return self.random.choice(
            (
                f"return {', '.join(gradients)}",
                f"results = [{', '.join(gradients)}]\nreturn tuple(results)",
                f"rest = [{', '.join(rest)}]\nreturn ({first}, *rest)",
            )
        )

    def definition(self):
        names = ["h", *(f"a{index}" for index in range(len(self.arguments)))]
        parameters = ["ctx"] * (not self.has_setup) + names + ["flag=False"] * self.has_default
        methods = [f"def forward({', '.join(parameters)}):\n    return {' * '.join(names)} + 1"]
        methods += ["def setup_context(ctx, inputs, output):\n    pass"] * self.has_setup
        methods.append("def backward(ctx, grad):\n" + textwrap.indent(self.returned, "    "))
        *front, backward = (textwrap.indent(f"@staticmethod\n{each}", "    ") for each in methods)
        if not self.inherits:
            return "\n".join(["class Op(torch.autograd.Function):", *front, backward])
        base = "class Base(torch.autograd.Function):"
        return "\n".join([base, *front, "class Op(Base):", backward])

    def inline(self, callee, arguments):
        return f"h = net(x)\ny = {callee}({arguments})"

    def through_an_alias(self, callee, arguments):
        return f"op = {callee}\ndef layer(h):\n    return op({arguments})\ny = layer(net(x))"

    def in_a_module(self, callee, arguments):
        return (
            f"class Layer(nn.Module):\n    def forward(self, h):\n"
            f"        return {callee}({arguments})\ny = nn.Sequential(net, Layer())(x)"
        )

    def program(self, call=None):
        callee, context = call or self.call
        arguments = context * (not self.has_setup) + ", ".join(["h", *self.arguments])
        use = self.place(callee, arguments)
        return "\n".join([HEAD, self.definition(), use, "y.sum().backward()", ""])


def gradient_of(program):
    space = {}
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        exec(program, space)
    gradient = space["net"].bias.grad
    return None if gradient is None else gradient.tolist()


def symptom(generated):
    """torch's error, if any, and whether the function's `backward` fails to give the gradient."""
    try:
        gradient = gradient_of(generated.program())
    except RuntimeError as error:
        return str(error), True
    if gradient is None:
        return "", True
    try:
        return "", gradient != gradient_of(generated.program(APPLYING[0]))
    except RuntimeError:  # It has not even run.
        return "", True
