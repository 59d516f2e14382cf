"""accelerate, Fabric, DeepSpeed and apex, which all leave the loop to the user."""

import pytest
from framework_support import check, program

SCRIPT = """
import torch
{imports}

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = torch.utils.data.DataLoader(torch.load("data.pt"))
{setup}
for batch in loader:
    {body}
"""
LOSS = "loss = model(batch).square().mean()\n"
CYCLES = [
    "optimizer.zero_grad()\nWALK\noptimizer.step()",
    "WALK\noptimizer.step()  # expect: AG401",
    "WALK\noptimizer.zero_grad()  # expect: AG402\noptimizer.step()",
]


def accelerated(body, options=""):
    setup = f"""
    accelerator = Accelerator({options})
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    """
    imports = "from accelerate import Accelerator, DeepSpeedPlugin"
    return program(SCRIPT, imports=imports, setup=setup, body=body)


@pytest.mark.parametrize("cycle", CYCLES)
def test_accelerate_leaves_the_cycle_to_the_user(cycle):
    walk = """accelerator.backward(loss)
accelerator.clip_grad_norm_(model.parameters(), 1.0)
accelerator.log({"loss": loss})"""
    check(accelerated(LOSS + cycle.replace("WALK", walk)))


def accumulating(cycle, steps):
    lines = (LOSS + cycle.replace("WALK", "accelerator.backward(loss)")).replace("\n", "\n    ")
    body = f"with accelerator.accumulate(model), accelerator.autocast():\n    {lines}"
    return accelerated(body, f"gradient_accumulation_steps={steps}")


@pytest.mark.parametrize(
    ("steps", "cycle"),
    [
        (4, "WALK\noptimizer.step()\noptimizer.zero_grad()"),
        (4, "WALK\noptimizer.step()\nif accelerator.sync_gradients:\n    model.zero_grad()"),
        (4, "WALK\noptimizer.step()\nmodel.zero_grad()  # expect: AG402"),
        (4, "optimizer.zero_grad()  # expect: AG402\nWALK\noptimizer.step()"),
        (4, "WALK\noptimizer.step()  # expect: AG401"),
        (1, "optimizer.zero_grad()\nWALK\noptimizer.step()"),
        (1, "WALK\noptimizer.step()\nmodel.zero_grad()"),
    ],
)
def test_accumulate_gates_the_prepared_optimizer_only(steps, cycle):
    check(accumulating(cycle, steps))


@pytest.mark.parametrize("rest", ["", "optimizer.step()", "optimizer.zero_grad()"])
def test_with_a_deepspeed_plugin_the_backward_steps_and_clears(rest):
    body = f"{LOSS}accelerator.backward(loss)\n{rest}"
    check(accelerated(body, "deepspeed_plugin=DeepSpeedPlugin()"))


def test_an_unwrapped_model_has_a_graph_and_so_has_a_tensor_gathered_in_one_process():
    check(accelerated("accelerator.unwrap_model(model)(batch).numpy()  # expect: AG301"))
    check(accelerated("accelerator.gather(model(batch)).numpy()  # expect: AG301"))
    check(accelerated("accelerator.gather(model(batch).detach()).numpy()"))


def with_fabric(cycle, options=""):
    setup = f"""
    fabric = Fabric({options})
    fabric.launch()
    model, optimizer = fabric.setup(model, optimizer)
    loader = fabric.setup_dataloaders(loader)
    """
    walk = "with fabric.no_backward_sync(model, enabled=False):\n    fabric.backward(loss)"
    body = LOSS + cycle.replace("WALK", walk)
    return program(SCRIPT, imports="from lightning.fabric import Fabric", setup=setup, body=body)


@pytest.mark.parametrize("cycle", CYCLES)
def test_fabric_leaves_the_cycle_to_the_user(cycle):
    check(with_fabric(cycle))


def test_fabrics_deepspeed_step_clears():
    check(with_fabric("WALK\noptimizer.step()", "strategy='deepspeed_stage_2'"))


@pytest.mark.parametrize(
    "given", ["optimizer=optimizer", "model_parameters=model.parameters()", "config='ds.json'"]
)
@pytest.mark.parametrize(
    "body",
    [
        "engine.backward(engine(batch).square().mean())\nengine.step()",
        "h = engine(h).tanh()  # expect: AG101\nengine.backward(h.sum())\nengine.step()",
    ],
)
def test_a_deepspeed_engine_steps_and_clears(given, body):
    setup = f"engine, _, _, _ = deepspeed.initialize(model=model, {given})\nh = torch.ones(4)"
    check(program(SCRIPT, imports="import deepspeed", setup=setup, body=body))


def test_a_deepspeed_engine_must_still_be_stepped():
    setup = "engine, _, _, _ = deepspeed.initialize(model=model, optimizer=optimizer)"
    body = "engine.backward(engine(batch).sum())  # expect: AG403"
    check(program(SCRIPT, imports="import deepspeed", setup=setup, body=body))


@pytest.mark.parametrize("cycle", CYCLES)
def test_apex_leaves_the_cycle_to_the_user(cycle):
    setup = """
    optimizer = optimizers.FusedAdam(model.parameters())
    model, optimizer = amp.initialize(model, optimizer, opt_level="O1")
    """
    walk = """with amp.scale_loss(loss, optimizer) as scaled:
    scaled.backward()
torch.nn.utils.clip_grad_norm_(amp.master_params(optimizer), 1.0)"""
    body = LOSS + cycle.replace("WALK", walk)
    check(program(SCRIPT, imports="from apex import amp, optimizers", setup=setup, body=body))
