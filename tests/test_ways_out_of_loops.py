"""Neither a guess nor a shortened loop keeps training from its second step."""

import textwrap

import pytest

from tests.judge import run_text
from tests.linting import lint_text, version_of

PROGRAM = """\
import torch, types
net, state = torch.nn.Linear(2, 1), types.SimpleNamespace(stop=False)
optimizer = torch.optim.SGD(net.parameters(), lr=1.0)
start = net.bias.item()
def is_low():
    return start - net.bias.item() > 2.5
def main():
{}
main()
print(net.bias.grad.item())
"""
LEARN = "<pass|optimizer.zero_grad()>; net(torch.ones(2)).sum().backward(); optimizer.step()"
LOOPS = {
    "a flag of the test": """
        done = False
        while not done:
            learn()
            if is_low():
                done = True
    """,
    "a flag that is lowered": """
        going = True
        while going == True:
            learn()
            if is_low():
                going = False
    """,
    "an attribute that a helper sets": """
        def watch():
            if is_low():
                state.stop = True
        for _ in range(99):
            learn()
            watch()
            if state.stop:
                break
    """,
    "an entry beside another reason": """
        flags = {"stop": False}
        for index in range(99):
            learn()
            if is_low():
                flags["stop"] = True
            if flags["stop"] or index > 50:
                return
    """,
    "the answer to a first test": """
        def is_over():
            if is_low():
                return True
            else:
                return False
        while not is_over():
            learn()
    """,
    "a size that grows up to a bound": """
        size = 0
        while not is_low():
            size = min(size + 1, 1000)
            if size >= 64:
                learn()
    """,
    "the answer of a helper": """
        def is_over():
            if not is_low():
                return False
            return True
        for _ in range(99):
            learn()
            if is_over():
                break
    """,
}


@pytest.mark.parametrize("buggy", [True, False])
@pytest.mark.parametrize("name", LOOPS)
def test_the_second_iteration_shows_the_bug(name, buggy):
    loop = textwrap.indent(textwrap.dedent(LOOPS[name]), "    ")
    text = PROGRAM.format(loop.replace("learn()", version_of(LEARN, buggy)))
    assert run_text(text).last_line == ("2.0" if buggy else "1.0")
    assert [each.code for each in lint_text(text)] == ["AG401"] * buggy
