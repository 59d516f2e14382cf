"""LightningModule under automatic and manual optimization."""

import pytest
from framework_support import check, program

MODULE = """
import torch
from torch import nn
{imports}

class Model(Base):
    def __init__(self):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Linear(4, 4)
        self.cell = nn.GRUCell(4, 4)
        self.hidden = torch.zeros(2, 4)
        self.seen = []
        {init}

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters())
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1)]

    def training_step(self, batch, batch_idx):
        {step}

    {methods}
"""
GAN = """
import torch
import pytorch_lightning as pl

class GAN(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.g = torch.nn.Linear(4, 4)
        self.d = torch.nn.Linear(4, 1)
        {init}

    def configure_optimizers(self):
        return torch.optim.Adam(self.g.parameters()), torch.optim.Adam(self.d.parameters())

    {step}
"""
MANUAL = "self.automatic_optimization = False"
PLAIN = "return self.net(batch).sum()"
CARRIED = "self.hidden = self.cell(batch, self.hidden){}\nreturn self.hidden.sum()"


def module(step, init="", methods="", imports="from lightning import LightningModule as Base"):
    return program(MODULE, step=step, init=init, methods=methods, imports=imports)


@pytest.mark.parametrize(
    "package", ["lightning", "lightning.pytorch", "pytorch_lightning", "pytorch_lightning.core"]
)
def test_state_carried_across_steps(package):
    imports = f"from {package} import LightningModule as Base"
    check(module(CARRIED.format("  # expect: AG101"), imports=imports))


def test_the_class_is_executed_though_a_trainer_fits_it():
    fit = "import lightning\nlightning.Trainer().fit(Model())\n"
    check(module(CARRIED.format("  # expect: AG101")) + fit)


@pytest.mark.parametrize(("kind", "mark"), [("list", "  # expect: AG304"), ("nn.ModuleList", "")])
def test_layers_that_setup_makes_must_be_registered(kind, mark):
    setup = f"def setup(self, stage):\n    self.heads = {kind}([nn.Linear(4, 1), nn.Linear(4, 1)])"
    check(module("return sum(h(self.net(batch)) for h in self.heads)", methods=setup + mark))


def test_detached_state_is_right():
    check(module("self.hidden = self.cell(batch, self.hidden.detach())\nreturn self.hidden.sum()"))


@pytest.mark.parametrize(
    "hook", ["on_train_batch_start", "on_train_batch_end", "on_after_backward", "on_new_sequence"]
)
def test_a_hook_may_cut_the_state_between_batches(hook):
    cut = f"def {hook}(self, *args):\n    self.hidden = self.hidden.detach()"
    check(module(CARRIED.format(""), methods=cut))


@pytest.mark.parametrize("hook", ["on_train_epoch_start", "on_train_epoch_end"])
def test_a_reset_once_an_epoch_is_too_rare(hook):
    reset = f"def {hook}(self):\n    self.hidden = torch.zeros(2, 4)"
    check(module(CARRIED.format("  # expect: AG101"), methods=reset))


@pytest.mark.parametrize(
    "step",
    [
        PLAIN,
        "loss = self.net(batch).sum()\nself.log('loss', loss)\nreturn {'loss': loss}",
        "loss = self.net(batch).sum()\nself.seen.append(loss.detach())\nreturn loss",
        "self.net(batch)\nreturn None",
    ],
)
def test_automatic_optimization_misses_nothing(step):
    check(module(step))


@pytest.mark.parametrize(
    "step",
    [
        "loss = self.net(batch).sum()\nself.seen.append(loss)  # expect: AG104\nreturn loss",
        "return {'loss': self.net(batch).sum().detach()}  # expect: AG302",
        "out = self.net(batch).sigmoid()\nout += 1  # expect: AG201\nreturn out.sum()",
        "out = self.net(batch)\nprint(out.numpy())  # expect: AG301\nreturn out.sum()",
    ],
)
def test_the_result_goes_to_a_backward(step):
    check(module(step))


@pytest.mark.parametrize(
    "name", ["validation_step", "test_step", "predict_step", "on_validation_epoch_end"]
)
def test_evaluation_runs_without_grad(name):
    method = f"def {name}(self, batch):\n    self.eval()\n    return self.net(batch).numpy()"
    check(module(PLAIN, methods=method))


@pytest.mark.parametrize(
    "cycle",
    [
        "opt.zero_grad()\nself.manual_backward(loss)\nopt.step()\nself.lr_schedulers().step()",
        "self.manual_backward(loss)\nopt.step()  # expect: AG401",
        "self.manual_backward(loss)\nopt.zero_grad()  # expect: AG402\nopt.step()",
        "opt.zero_grad()\nself.manual_backward(loss)  # expect: AG403",
        "opt.zero_grad()\nopt.step()  # expect: AG403",
        "self.manual_backward(loss)\nif batch_idx % 4 == 3:\n    opt.step()\n    opt.zero_grad()",
    ],
)
def test_manual_optimization_is_the_users(cycle):
    start = "opt = self.optimizers()\nloss = self.net(batch).square().sum()\n"
    check(module(f"{start}{cycle}\nreturn loss", init=MANUAL))


def test_batch_idx_counts_the_batches():
    reset = "if batch_idx == 0:\n    self.hidden = torch.zeros(2, 4)\n"
    check(module(reset + CARRIED.format("  # expect: AG101")))
    window = """
    opt = self.optimizers()
    opt.zero_grad()  # expect: AG402
    self.manual_backward(self.net(batch).sum())
    if (batch_idx + 1) % 4 == 0:
        opt.step()
    """
    check(module(window, init=MANUAL))


def test_a_hook_may_clear_for_manual_optimization():
    step = "self.manual_backward(self.net(batch).sum())\nself.optimizers().step()"
    clear = "def on_train_batch_start(self, batch, index):\n    self.optimizers().zero_grad()"
    check(module(step, init=MANUAL, methods=clear))


TURNS = """
def training_step(self, batch, batch_idx):
    opt_g, opt_d = self.optimizers()
    {toggle}
        self.manual_backward(self.d(self.g(batch)).mean())
        opt_g.step()
        opt_g.zero_grad()
        {untoggle}
    self.manual_backward(self.d(self.g(batch).detach()).mean())
    opt_d.step(){mark}
    opt_d.zero_grad()
"""


@pytest.mark.parametrize(
    ("toggle", "untoggle", "mark"),
    [
        ("with self.toggled_optimizer(opt_g):", "", ""),
        ("if True:\n        self.toggle_optimizer(opt_g)", "self.untoggle_optimizer(opt_g)", ""),
        ("if True:", "", "  # expect: AG404"),
    ],
)
def test_toggling_keeps_gradients_from_the_other_network(toggle, untoggle, mark):
    step = TURNS.format(toggle=toggle, untoggle=untoggle, mark=mark)
    check(program(GAN, init=MANUAL, step=step))


@pytest.mark.parametrize(("cut", "mark"), [(".detach()", ""), ("", "  # expect: AG102")])
@pytest.mark.parametrize("default", ["", "=None"])
def test_old_versions_call_the_step_for_each_optimizer(cut, mark, default):
    step = f"""
    def training_step(self, batch, batch_idx, optimizer_idx{default}):
        if optimizer_idx == 0:
            self.fake = self.g(batch).tanh(){mark}
            return self.d(self.fake).mean()
        return self.d(self.fake{cut}).mean()
    """
    check(program(GAN, step=step))


def test_a_training_step_may_be_defined_under_a_condition():
    check(
        """
import lightning, torch

class Model(lightning.LightningModule):
    if not FAST:
        def training_step(self, batch, batch_idx):
            return torch.nn.Linear(1, 1)(batch).numpy()  # expect: AG301
"""
    )


def test_a_helpers_manual_backward_shows_that_the_optimization_is_manual():
    helper = (
        "def update(self, batch):\n    loss = self.net(batch).exp().sum()\n"
        "    self.manual_backward(loss)\n    self.optimizers().step()\n"
        "    self.optimizers().zero_grad()\n    return loss"
    )
    check(module("return self.update(batch)", methods=helper))
