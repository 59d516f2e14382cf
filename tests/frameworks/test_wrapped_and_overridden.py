"""What a framework wraps is reachable through the wrapper, and what a subclass overrides counts."""

import pytest
from framework_support import check, program

from tests.linting import lint_text

MODULE = """
import lightning as L
import torch
from torch import nn


class Fit(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
        self.automatic_optimization = False

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    {methods}
"""
TWO_LOSSES = """
def training_step(self, batch, index):
    optimizer = self.optimizers()
    optimizer.zero_grad()
    out = self.net(batch)
    self.manual_backward(out.mean())
    self.manual_backward(out.square().mean())
    optimizer.step()
"""
EXPORT = "def test_step(self, batch, index):\n    print(self.net(batch).numpy())"


def test_manual_backward_goes_through_an_overridden_backward():
    retains = "def backward(self, loss):\n    loss.backward(retain_graph=True)\n"
    check(program(MODULE, methods=retains + TWO_LOSSES))
    assert [each.code for each in lint_text(program(MODULE, methods=TWO_LOSSES))] == ["AG102"]


@pytest.mark.parametrize("hook", ["on_test_model_eval", "on_test_start", "on_test_epoch_start"])
def test_an_earlier_hook_may_turn_grad_mode_on(hook):
    turns_on = f"def {hook}(self):\n    torch.set_grad_enabled(True)\n"
    check(program(MODULE, methods=f"{turns_on}{EXPORT}  # expect: AG301"))
    check(program(MODULE, methods=turns_on.replace("_test_", "_predict_") + EXPORT))


@pytest.mark.parametrize("clear", ["model.module.zero_grad()", "optimizer.optimizer.zero_grad()"])
@pytest.mark.parametrize("setup", ["Fabric().setup", "Accelerator().prepare"])
def test_what_is_cleared_within_a_wrapper_is_cleared(setup, clear):
    script = f"""
    import torch
    from accelerate import Accelerator
    from lightning import Fabric

    net = torch.nn.Linear(4, 1)
    model, optimizer = {setup}(net, torch.optim.SGD(net.parameters(), lr=0.1))
    for x in torch.randn(8, 2, 4):
        model(x).sum().backward()
        {{cycle}}
    """
    check(program(script, cycle=f"optimizer.step()\n{clear}"))
    check(program(script, cycle=f"{clear}  # expect: AG402\noptimizer.step()"))


@pytest.mark.parametrize(
    ("test", "mark"), [("not model.training", ""), ("model.training", "  # expect: AG301")]
)
def test_the_trainer_computes_its_loss_in_training_mode(test, mark):
    check(
        program(f"""
        from transformers import Trainer

        class Tuner(Trainer):
            def compute_loss(self, model, inputs):
                outputs = model(**inputs)
                if {test}:
                    print(outputs.logits.numpy()){mark}
                return outputs.loss
        """)
    )


@pytest.mark.parametrize(("end", "mark"), [("", ""), (".item()", "  # expect: AG302")])
def test_the_trainer_steps_on_every_term_of_its_loss(end, mark):
    check(
        program(f"""
        from transformers import Trainer

        class Tuner(Trainer):
            def compute_loss(self, model, inputs):
                outputs = model(**inputs)
                return outputs.loss + 0.1 * outputs.logits.pow(2).mean(){end}{mark}
        """)
    )


@pytest.mark.parametrize(
    ("option", "mark"), [("", ""), (", is_trainable=True", "  # expect: AG301")]
)
def test_saved_adapters_are_frozen_unless_asked(option, mark):
    check(
        program(f"""
        import torch
        from peft import PeftModel
        from transformers import AutoModel

        model = PeftModel.from_pretrained(AutoModel.from_pretrained("base"), "adapter"{option})
        model(torch.ones(1, 2)).last_hidden_state.numpy(){mark}
        """)
    )
