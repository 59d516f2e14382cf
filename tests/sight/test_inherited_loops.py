"""A step or a hook is run by the loop that its class inherits, though no script starts that."""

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
HOOKS = """
from base import Trainer
class Regression(Trainer):
    def objective(self, x):
        return self.model(x).sum() + {penalty}
    def after_batch(self, loss):
        self.history.append({kept})
--- base.py
class Trainer:
    def __init__(self):
        self.model = nn.Linear(3, 1)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1)
        self.history = []
    def fit(self, batches):
        for x in batches:
            loss = self.objective(x)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            self.after_batch(loss)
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


@pytest.mark.parametrize(
    ("penalty", "kept", "codes"),
    [
        ("self.model.weight.norm()", "loss", ["AG104"]),
        ("self.model.weight.norm().item()", "loss.item()", ["AG302"]),
        ("self.model.weight.norm()", "loss.item()", []),
    ],
    ids=["a hook keeps the loss", "a hook cuts a term", "correct"],
)
def test_hooks_are_checked_in_the_loop_of_their_base(penalty, kept, codes, tmp_path):
    project = HOOKS.format(penalty=penalty, kept=kept)
    assert [code for code, _ in findings(write(tmp_path, project))] == codes


def test_a_step_that_the_loop_did_not_reach_does_not_inherit_its_eval_mode(tmp_path):
    project = """
    from base import Trainer
    class Regression(Trainer):
        def train_epoch(self):
            for x in self.batches:
                self.optimizer.zero_grad()
                self.model(x).sum().backward()
                self.optimizer.step()
    --- base.py
    class Trainer:
        def __init__(self, batches, only_validates):
            self.model = nn.Sequential(nn.Dropout(), nn.Linear(3, 1))
            self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1)
            self.batches, self.only_validates = batches, only_validates
        def fit(self):
            for epoch in range(10):
                if self.only_validates:
                    self.validate()
                    continue
                self.model.train()
                self.train_epoch()
        def validate(self):
            self.model.eval()
            with torch.no_grad():
                print([self.model(x) for x in self.batches])
    """
    assert findings(write(tmp_path, project)) == []


@pytest.mark.parametrize(("kept", "codes"), [("loss", ["AG104"]), ("loss.item()", [])])
def test_a_hook_is_run_by_the_lightning_step_that_its_class_inherits(kept, codes, tmp_path):
    project = f"""
    from base import Task
    class Regression(Task):
        def __init__(self):
            super().__init__()
            self.model, self.history = nn.Linear(3, 1), []
        def objective(self, x):
            loss = self.model(x).sum()
            self.history.append({kept})
            return loss
    --- base.py
    import lightning
    class Task(lightning.LightningModule):
        def training_step(self, x, index):
            return self.objective(x)
    """
    assert [code for code, _ in findings(write(tmp_path, project))] == codes
