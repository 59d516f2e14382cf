"""Graphs that are kept only a limited number of times are no leak."""

import pytest

from tests.judge import run_text
from tests.linting import lint_text

PROGRAM = """\
import torch
net = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
kept, left, shown = [], 4, 0
for i, x in enumerate(torch.utils.data.DataLoader(torch.ones(50, 3))):
    optimizer.zero_grad()
    loss = net(x).sum()
    loss.backward()
    optimizer.step()
    {}
print(len(kept))
"""


@pytest.mark.parametrize(
    ("keeping", "count"),
    [
        ("if i < 4: kept.append(loss)", 4),
        ("if 4 > i and left: kept.append(loss)", 4),
        ("if len(kept) < 4: kept.append(loss)", 4),
        ("if left > 0: kept.append(loss); left -= 1", 4),
        ("if shown < 4: kept.append(loss); shown += 1", 4),
        ("if i in (0, 10, 20, 30): kept.append(loss)", 4),
        ("if i >= 4: continue\n    kept.append(loss)", 4),
        ("if i >= 4: pass\n    else: kept.append(loss)", 4),
        ("if i >= 1: kept.append(loss)", 49),
        ("if i < 1: continue\n    kept.append(loss)", 49),
        ("if i < 4 or left: kept.append(loss)", 50),
        ("if len(x) < 4: kept.append(loss)", 50),
        ("if shown < 4: kept.append(loss)", 50),
    ],
)
def test_only_a_pile_without_a_cap_is_reported(keeping, count):
    text = PROGRAM.format(keeping)
    assert run_text(text).last_line == str(count)
    assert [each.code for each in lint_text(text)] == ["AG104"] * (count > 4)


def test_a_limit_on_the_training_is_no_cap():
    text = PROGRAM.replace(
        "    optimizer.zero_grad()", "    if i > 9999: continue\n    net.zero_grad()"
    )
    assert [each.code for each in lint_text(text.format("kept.append(loss)"))] == ["AG104"]
