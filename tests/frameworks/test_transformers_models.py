"""Pretrained models in a loop of the user's, and subclasses of the Trainer."""

import pytest
from framework_support import check, program

SCRIPT = """
import transformers
from transformers import AdamW, get_linear_schedule_with_warmup

model = transformers.AutoModelForCausalLM.from_pretrained("name")
optimizer = AdamW(model.parameters())
schedule = get_linear_schedule_with_warmup(optimizer, 10, 100)
total = 0
for batch in load():
    loss = model(**batch).loss
    loss.backward()
    {rest}
    schedule.step()
"""
TRAINER = """
import torch
from transformers import Trainer

class Custom(Trainer):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.head = torch.nn.GRUCell(4, 4)
        self.state_of_head = torch.zeros(2, 4)

    {method}
"""


@pytest.mark.parametrize(
    "rest",
    [
        "optimizer.step()\noptimizer.zero_grad()\ntotal += loss.item()",
        "optimizer.step()  # expect: AG401",
        "optimizer.step()\nmodel.zero_grad()\ntotal += loss  # expect: AG104",
    ],
)
def test_a_pretrained_model_is_trainable(rest):
    check(program(SCRIPT, rest=rest))


@pytest.mark.parametrize(
    ("name", "mark"),
    [("BertModel", "  # expect: AG301"), ("TFBertModel", ""), ("AutoTokenizer", "")],
)
def test_only_torch_models_build_graphs(name, mark):
    check(f"import transformers\nf = transformers.{name}.from_pretrained('x')\nf(x).numpy(){mark}")


@pytest.mark.parametrize(("cut", "mark"), [(".detach()", ""), ("", "  # expect: AG101")])
def test_the_result_of_compute_loss_is_walked_for_each_batch(cut, mark):
    method = f"""
    def compute_loss(self, model, inputs, return_outputs=False):
        outputs = model(**inputs)
        self.state_of_head = self.head(outputs.logits, self.state_of_head{cut}){mark}
        loss = self.state_of_head.sum()
        return (loss, outputs) if return_outputs else loss
    """
    check(program(TRAINER, method=method))


@pytest.mark.parametrize(
    "body",
    [
        "return super().training_step(model, inputs)",
        "self.accelerator.backward(self.compute_loss(model, self._prepare_inputs(inputs)))",
        "model(**inputs).loss.backward()\n    self.optimizer.step()",
    ],
)
def test_the_trainer_steps_and_clears_around_training_step(body):
    check(program(TRAINER, method=f"def training_step(self, model, inputs):\n    {body}"))


@pytest.mark.parametrize(
    ("block", "mark"),
    [("torch.no_grad()", ""), ("self.compute_loss_context_manager()", "  # expect: AG301")],
)
def test_prediction_step_must_turn_grad_off_itself(block, mark):
    method = f"""
    def prediction_step(self, model, inputs, prediction_loss_only):
        with {block}:
            return self.head(inputs["x"]).numpy(){mark}
    """
    check(program(TRAINER, method=method))


def test_the_trainers_model_is_trainable():
    method = """
    def compute_loss(self, model, inputs, return_outputs=False):
        logits = model(**inputs).logits.detach()  # expect: AG302
        return logits.square().mean()
    """
    check(program(TRAINER, method=method))


def test_a_copy_of_the_trainers_loop_runs_on_no_tpu():
    rest = """if transformers.file_utils.is_torch_tpu_available():
    xm.optimizer_step(optimizer)
    loss.numpy()
else:
    optimizer.step()  # expect: AG401"""
    check(program(SCRIPT, rest=rest))
