"""A training step is run by the loop that its class inherits, though no script starts that."""

import pytest

from tests.sight.projects import findings, write

PROJECT = """
from base import Trainer
class Regression(Trainer):
    def update(self, x):
        loss = self.model(x).sum()
        {clear}
        loss.backward()
        self.optimizer.step()
        return {result}
--- base.py
class Trainer:
    def __init__(self):
        self.model = nn.Linear(3, 1)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1)
    def fit(self, batches):
        {before}
        total = 0
        for x in batches:
            total += self.update(x)
"""
CLEAR = "self.optimizer.zero_grad()"


@pytest.mark.parametrize(
    ("clear", "result", "before", "codes"),
    [
        (CLEAR, "loss", "pass", ["AG104"]),
        (CLEAR, "loss.item()", "pass", []),
        ("pass", "loss.item()", "pass", ["AG401"]),
        ("pass", "loss.item()", "raise ValueError", ["AG401"]),
    ],
    ids=["the loop keeps the loss", "correct", "nothing clears", "the loop cannot be followed"],
)
def test_the_step_and_the_loop_are_checked_together(clear, result, before, codes, tmp_path):
    project = PROJECT.format(clear=clear, result=result, before=before)
    assert [code for code, _ in findings(write(tmp_path, project))] == codes
