"""Small programs run under the real frameworks, which must agree with the linter.

They need the `frameworks` extra. Every model is built from a configuration, so nothing is fetched.
"""

import warnings

import pytest
import torch
from framework_support import program

from tests.linting import lint_text

LIGHTNING = """
import lightning as L
import torch
from torch import nn


class Fit(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
        {setup}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def training_step(self, batch, index):
        {step}


model = Fit()
trainer = L.Trainer(
    max_epochs=1, accelerator="cpu", logger=False, enable_checkpointing=False,
    enable_progress_bar=False, enable_model_summary=False,
)
trainer.fit(model, torch.utils.data.DataLoader(torch.randn(8, 4), batch_size=2))
"""
ACCELERATE = """
import torch
from accelerate import Accelerator

accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model, optimizer = accelerator.prepare(model, optimizer)
for batch in torch.randn(8, 2, 4):
    with accelerator.accumulate(model):
        loss = model(batch).square().mean()
        {step}
"""
TRAINER = """
import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments


class Tuner(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        outputs = model(**inputs)
        {step}
        return outputs.loss


config = BertConfig(
    vocab_size=8, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4
)
model = BertForSequenceClassification(config)
rows = [{"input_ids": torch.tensor([1, 2, 3]), "labels": torch.tensor(n % 2)} for n in range(4)]
arguments = TrainingArguments(
    "out", max_steps=2, use_cpu=True, report_to="none", save_strategy="no", disable_tqdm=True
)
Tuner(model, arguments, train_dataset=rows).train()
"""
PEFT = """
import torch
from peft import LoraConfig, get_peft_model
from transformers import BertConfig, BertModel

config = BertConfig(
    vocab_size=8, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4
)
model = get_peft_model(BertModel(config), LoraConfig(target_modules=["query"]))
{step}
"""
MANUAL = "self.automatic_optimization = False"
CLIP = "accelerator.clip_grad_norm_(model.parameters(), 0.01)"
# Lines that start with "-" have the bug, and those with "+" its repair.
BUGS = {
    "lightning-carried-state": (
        "lightning", LIGHTNING, "self.state = torch.zeros(2, 4)", "AG101",
        "-state = self.state\n+state = self.state.detach()\n"
        "self.state = self.net[:2](batch + state)\nreturn self.net[2](self.state).mean()",
    ),
    "lightning-manual-without-clearing": (
        "lightning", LIGHTNING, MANUAL, "AG401",
        "optimizer = self.optimizers()\n+optimizer.optimizer.zero_grad()\n"
        "self.manual_backward(self.net(batch).square().mean())\noptimizer.step()",
    ),
    "lightning-manual-clips-late": (
        "lightning", LIGHTNING, MANUAL, "AG405",
        "optimizer = self.optimizers()\noptimizer.zero_grad()\n"
        "self.manual_backward(self.net(batch).square().mean())\n-optimizer.step()\n"
        "self.clip_gradients(optimizer, 0.01, 'norm')\n+optimizer.step()",
    ),
    "accelerate-clears-first": (
        "accelerate", ACCELERATE, "", "AG402",
        "-optimizer.zero_grad()\naccelerator.backward(loss)\noptimizer.step()\n"
        "+optimizer.zero_grad()",
    ),
    "accelerate-clips-late": (
        "accelerate", ACCELERATE, "", "AG405",
        "accelerator.backward(loss)\n-optimizer.step()\n"
        f"if accelerator.sync_gradients:\n    {CLIP}\n"
        "+optimizer.step()\noptimizer.zero_grad()",
    ),
    "trainer-converts-logits": (
        "transformers", TRAINER, "", "AG301",
        "-print(outputs.logits.numpy())\n+print(outputs.logits.detach().numpy())",
    ),
    "peft-converts-its-output": (
        "peft", PEFT, "", "AG301",
        "hidden = model(torch.tensor([[1, 2]])).last_hidden_state\n"
        "-hidden.numpy()\n+hidden.detach().numpy()",
    ),
}  # fmt: skip


def version(step, keep, drop):
    lines = (line for line in step.splitlines() if not line.startswith(drop))
    return "\n".join(line.removeprefix(keep) for line in lines)


def trained_weights(text):
    space = {"__name__": "__main__"}
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]), torch.enable_grad():
        warnings.simplefilter("ignore")
        torch.manual_seed(0)
        exec(text, space)
    return torch.nn.utils.parameters_to_vector(space["model"].parameters())


@pytest.mark.parametrize("name", BUGS)
def test_the_framework_shows_what_the_linter_says(name, tmp_path, monkeypatch):
    library, template, setup, code, step = BUGS[name]
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pytest.importorskip(library)
    bad, good = (program(template, setup=setup, step=version(step, *m)) for m in ("-+", "+-"))
    assert lint_text(good) == []
    (finding,) = lint_text(bad)
    assert finding.code == code
    repaired = trained_weights(good)
    if finding.torch_error:
        with pytest.raises(RuntimeError) as raised:
            trained_weights(bad)
        assert finding.torch_error in str(raised.value)
    else:
        assert torch.equal(trained_weights(good), repaired)
        assert not torch.allclose(trained_weights(bad), repaired)
