"""State that is cut by code which Python calls for the program, or reaches in a roundabout way."""

import textwrap

import pytest

from tests.generated.verdicts import torch_error
from tests.linting import lint_text

PROGRAM = """\
import copy, dataclasses, functools, weakref
import torch
from torch import nn

class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(2, 2)
        self.h = torch.zeros(2)

    def forward(self, x):
        y = torch.tanh(self.mix(x + self.h))
        self.h = y
        return y

net, batches = Cell(), torch.rand(6, 2)
def after_step(): pass
{case}
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in batches:
    optimizer.zero_grad()
    net(x).sum().backward()
    optimizer.step()
    after_step()
"""
CASES = {
    "a descriptor": """
        class Kept:
            def __set_name__(self, owner, name): self.name = "_" + name
            def __get__(self, owner, cls): return getattr(owner, self.name)
            def __set__(self, owner, value): owner.__dict__[self.name] = value.detach()
        class Sub(Cell):
            h = Kept()
        net = Sub()
    """,
    "__setattr__": """
        class Sub(Cell):
            def __setattr__(self, name, value):
                nn.Module.__setattr__(self, name, value.detach() if name == "h" else value)
        net = Sub()
    """,
    "a new class": """
        class Sub(Cell):
            def forward(self, x):
                self.h = self.h.detach()
                return super().forward(x)
        net.__class__ = Sub
    """,
    "__next__": """
        class Batches:
            left = 6
            def __iter__(self): return self
            def __next__(self):
                self.left -= 1
                if not self.left: raise StopIteration
                net.h = net.h.detach()
                return torch.rand(2)
        batches = Batches()
    """,
    "a weak reference": """
        alive = weakref.ref(net)
        def after_step(): alive().h = net.h.detach()
    """,
    "a weak set": """
        alive = weakref.WeakSet([net])
        def after_step():
            for each in alive: each.h = each.h.detach()
    """,
    "partialmethod": """
        class Sub(Cell):
            def cut(self, name): setattr(self, name, self.h.detach())
            rest = functools.partialmethod(cut, "h")
        net = Sub()
        after_step = net.rest
    """,
    "__post_init__ after replace": """
        @dataclasses.dataclass
        class State:
            h: torch.Tensor
            def __post_init__(self): self.h = self.h.detach()
        blank = State(net.h)
        def after_step(): net.h = dataclasses.replace(blank, h=net.h).h
    """,
    "__copy__": """
        class State:
            def __init__(self, h): self.h = h
            def __copy__(self): return State(self.h.detach())
        def after_step(): net.h = copy.copy(State(net.h)).h
    """,
}
DISPATCH = """
    @functools.singledispatch
    def cut(value): return value
    @cut.register
    def _(value: torch.Tensor): return value.detach()
    def after_step(): net.h = cut(net.h)
"""


def program(case):
    return PROGRAM.format(case=textwrap.dedent(case))


@pytest.mark.parametrize("case", [*CASES.values(), DISPATCH], ids=[*CASES, "singledispatch"])
def test_a_cut_is_seen(case):
    assert not torch_error(program(case))
    assert not lint_text(program(case))


@pytest.mark.parametrize("name", CASES)
def test_a_copy_in_its_place_is_reported(name):
    text = program(CASES[name]).replace(".detach()", ".clone()")
    assert torch_error(text)
    assert {each.code for each in lint_text(text)} == {"AG101"}
