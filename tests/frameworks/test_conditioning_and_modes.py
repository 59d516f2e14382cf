"""Clipping, scaling, modes and kept weights, under frameworks and on what a caller hands in."""

import textwrap

import pytest
from framework_support import check, program

from tests.linting import lint_file, lint_text

FUNCTION = """
import copy
import torch
from torch import nn


def fit(model, optimizer, amp, loader, args):
    {body}
"""
STEP = "optimizer.zero_grad()\n    model(x).sum().backward()\n    optimizer.step()"
ON_ARGUMENTS = {
    "a scaler known by its use": """
        for x in loader:
            optimizer.zero_grad()
            amp.scale(model(x).sum()).backward()
            nn.utils.clip_grad_norm_(model.parameters(), args.clip)  # expect: AG406
            amp.step(optimizer)
            amp.update()
        """,
    "a scaler that is never updated": """
        for x in loader:
            optimizer.zero_grad()
            amp.scale(model(x).sum()).backward()
            amp.step(optimizer)  # expect: AG407
        """,
    "a scaler that opaque code may update": """
        for x in loader:
            optimizer.zero_grad()
            amp.scale(model(x).sum()).backward()
            amp.step(optimizer)
            args.after_step(amp)
        """,
    "one step, whose caller may update": """
        optimizer.zero_grad()
        amp.scale(model(loader).sum()).backward()
        amp.step(optimizer)
        """,
    "opaque code that may unscale": """
        for x in loader:
            optimizer.zero_grad()
            amp.scale(model(x).sum()).backward()
            args.prepare_gradients(amp, optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            amp.step(optimizer)
            amp.update()
        """,
    "a scaler that opaque code only keeps": """
        scaler = torch.amp.GradScaler()
        args.checkpointer.register(scaler)
        for x in loader:
            optimizer.zero_grad()
            scaler.scale(model(x).sum()).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # expect: AG406
            scaler.step(optimizer)
            scaler.update()
        """,
    "an engine that steps in the scaler's place": """
        for x in loader:
            amp.scale(model(x).sum()).backward()
            amp.unscale_(optimizer)
            if args.on_tpu:
                args.engine_step(optimizer)
            else:
                amp.step(optimizer)
                amp.update()
            optimizer.zero_grad()
        """,
    "an engine that a question about the machine chooses": """
        for x in loader:
            amp.scale(model(x).sum()).backward()
            amp.unscale_(optimizer)
            if has_a_tpu():
                args.engine_step(optimizer)
            else:
                amp.step(optimizer)
                amp.update()
            optimizer.zero_grad()
        """,
    "a scaler that a setting enables": """
        scaler = torch.cuda.amp.GradScaler(enabled=args.amp)
        for x in loader:
            optimizer.zero_grad()
            scaler.scale(model(x).sum()).backward()
            if args.clip:
                nn.utils.clip_grad_norm_(model.parameters(), args.clip)  # expect: AG406
            scaler.step(optimizer)
            scaler.update()
        """,
    "clipping before the only backward": """
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # expect: AG405
        model(loader).sum().backward()
        """,
    "clipping for a caller who steps": """
        model(loader).sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        """,
    "clipping after the step": """
        for x in loader:
            model(x).sum().backward()
            optimizer.step()
            nn.utils.clip_grad_norm_(model.parameters(), args.clip)  # expect: AG405
            optimizer.zero_grad()
        """,
    "clipping between two optimizers' steps": """
        for x in loader:
            model(x).sum().backward()
            args.first_optimizer.step()
            nn.utils.clip_grad_norm_(model.head.parameters(), 1.0)
            optimizer.step()
            model.zero_grad()
        """,
    "an evaluation within the loop": f"""
        model.train()
        for index, x in enumerate(loader):
            {STEP.replace("    ", " " * 12)}
            if index % args.every == 0:
                model.eval()  # expect: AG503
                with torch.no_grad():
                    print(model.generate(x))
        """,
    "an evaluation that sets the mode for each batch": """
        def evaluate():
            for x in args.held_out:
                model.eval()  # expect: AG503
                with torch.no_grad():
                    print(model(x))

        model.train()
        updates = 0
        for index, x in enumerate(loader):
            model(x).sum().backward()
            if (index + 1) % args.window == 0:
                optimizer.step()
                optimizer.zero_grad()
                updates += 1
                if updates % args.period == 0:
                    evaluate()
        """,
    "a linear probe that is part of the network": """
        model.train()
        probe = model.probe
        for x in loader:
            model.eval()
            features = model(x).detach()
            optimizer.zero_grad()
            probe(features).sum().backward()
            optimizer.step()
        """,
    "a period that only finds the last epoch": f"""
        model.train()
        for epoch in range(args.epochs):
            for x in loader:
                {STEP.replace("    ", " " * 16)}
            if (epoch + 1) % args.epochs == 0:
                model.eval()
                with torch.no_grad():
                    print(model(x))
        """,
    "a checkpoint that the network writes itself": f"""
        model.train()
        for x in loader:
            {STEP.replace("    ", " " * 12)}
            model.eval()  # expect: AG503
            model.save_pretrained(args.folder)
        """,
    "an evaluation of what can only be embeddings": f"""
        optimizer = torch.optim.SparseAdam(list(model.parameters()))
        model.train()
        for x in loader:
            {STEP.replace("    ", " " * 12)}
            model.eval()
            with torch.no_grad():
                print(model(x))
        """,
    "an evaluation by opaque code": f"""
        model.train()
        for x in loader:
            {STEP.replace("    ", " " * 12)}
            model.eval()
            args.evaluate(model)
        """,
    "training mode restored under another name": f"""
        for x in loader:
            args.wrapped.train()
            {STEP.replace("    ", " " * 12)}
            model.eval()
            with torch.no_grad():
                print(model(x))
        """,
    "the best weights": f"""
        lowest = float("inf")
        for x in loader:
            {STEP.replace("    ", " " * 12)}
            if (error := args.score()) < lowest:
                lowest, best = error, model.state_dict()  # expect: AG205
        model.load_state_dict(best)
        """,
    "the best weights, copied": f"""
        lowest = float("inf")
        for x in loader:
            {STEP.replace("    ", " " * 12)}
            if (error := args.score()) < lowest:
                lowest, best = error, copy.deepcopy(model.state_dict())
        model.load_state_dict(best)
        """,
    "parameters read twice": """
        weights = filter(lambda p: p.requires_grad, model.parameters())  # expect: AG306
        print(sum(p.numel() for p in weights))
        torch.optim.Adam(weights)
        """,
}


@pytest.mark.parametrize("name", ON_ARGUMENTS)
def test_what_a_caller_hands_in_is_known_by_its_use(name):
    check(program(FUNCTION, body=ON_ARGUMENTS[name]))


LOOP = """
import torch
from accelerate import Accelerator
from lightning import Fabric

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
{setup}
for batch in torch.load("data.pt"):
    runner.backward(model(batch).sum())
    {clip}
    optimizer.step()
    optimizer.zero_grad()
"""
ACCELERATOR = "runner = Accelerator({})\nmodel, optimizer = runner.prepare(model, optimizer)"
FABRIC = "runner = Fabric({})\nmodel, optimizer = runner.setup(model, optimizer)"
TORCH_CLIP = "torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)"


@pytest.mark.parametrize(
    ("setup", "clip"),
    [
        (ACCELERATOR.format("mixed_precision='fp16'"), f"{TORCH_CLIP}  # expect: AG406"),
        (ACCELERATOR.format("mixed_precision='fp16'"), f"runner.unscale_gradients()\n{TORCH_CLIP}"),
        (
            ACCELERATOR.format("mixed_precision='fp16'"),
            "runner.clip_grad_norm_(model.parameters(), 1)",
        ),
        (ACCELERATOR.format("mixed_precision='bf16'"), TORCH_CLIP),
        (ACCELERATOR.format(""), TORCH_CLIP),
        (FABRIC.format("precision='16-mixed'"), f"{TORCH_CLIP}  # expect: AG406"),
        (
            FABRIC.format("precision='16-mixed'"),
            "runner.clip_gradients(model, optimizer, max_norm=1)",
        ),
        (FABRIC.format("precision='bf16-mixed'"), TORCH_CLIP),
    ],
)
def test_a_framework_scales_in_float16_and_unscales_in_its_own_clip(setup, clip):
    check(program(LOOP, setup=setup, clip=clip))


MODULE = """
import lightning as L
import torch
from torch import nn


class Pair(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.maker = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
        self.judge = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
        {setup}

    {methods}
"""
AUTOMATIC = """
def configure_optimizers(self):
    return torch.optim.SGD(self.parameters(), lr=0.1)

def training_step(self, batch, index):
    loss = self.judge(self.maker(batch)).mean()
    {step}
    return loss
"""
OWN_CLIP = "nn.utils.clip_grad_norm_(self.parameters(), 1.0)"
SAMPLE = "with torch.no_grad():\n    print(self.maker(torch.ones(2, 4)))"


@pytest.mark.parametrize(
    ("step", "hook"),
    [
        (f"{OWN_CLIP}  # expect: AG405", ""),
        ("", f"def on_after_backward(self):\n    {OWN_CLIP}"),
        ("", f"def on_before_optimizer_step(self, optimizer):\n    {OWN_CLIP}"),
        (
            "",
            "def on_train_batch_end(self, *args):\n    self.maker.eval()  # expect: AG503\nSAMPLE",
        ),
        ("", "def on_train_batch_end(self, *args):\n    self.eval()\nSAMPLE\n    self.train()"),
        ("", "def validation_step(self, batch, index):\n    self.eval()\nSAMPLE"),
    ],
)
def test_lightning_calls_the_hooks_in_its_own_order(step, hook):
    hook = hook.replace("SAMPLE", textwrap.indent(SAMPLE, "    "))
    check(program(MODULE, methods=f"{program(AUTOMATIC, step=step)}\n{hook}"))


@pytest.mark.parametrize(
    "given", ["self.parameters())", "self.maker.parameters())  # expect: AG308"]
)
def test_lightning_steps_only_what_its_optimizer_has(given):
    methods = f"""
        def configure_optimizers(self):
            return torch.optim.Adam({given}

        def training_step(self, batch, index):
            return nn.functional.cross_entropy(self.judge(self.maker(batch[0])), batch[1])
        """
    check(program(MODULE, methods=methods))


SCRIPT_WITH_A_TRAINER = """
from transformers import AutoModel, Trainer

model = AutoModel.from_pretrained("bert")
for each in model.embeddings.parameters():
    each.require_grad = False{mark}
Trainer(model=model).{method}()
"""


@pytest.mark.parametrize(("method", "mark"), [("train", "  # expect: AG307"), ("evaluate", "")])
def test_a_trainer_updates_what_an_idle_freeze_leaves(method, mark):
    check(SCRIPT_WITH_A_TRAINER.format(method=method, mark=mark))


@pytest.mark.parametrize(
    ("fitter", "mark"),
    [("lightning.Trainer()", "  # expect: AG307"), ("sklearn.svm.SVC()", "")],
)
def test_not_every_fit_trains_the_network(fitter, mark):
    check(
        "import lightning, sklearn, torch\n"
        "net = torch.nn.Linear(4, 4)\n"
        f"net.requires_grad = False{mark}\n"
        f"{fitter}.fit(net)\n"
    )


STAGES = """
import torch
from torch import nn

def lock(module, locked):
    module.requires_grad_(not locked)

trunk, head = nn.Linear(4, 4), nn.Linear(4, 1)
net = nn.Sequential(trunk, head)
lock(trunk, True)
optimizer = torch.optim.Adam([p for p in net.parameters() if p.requires_grad])
for epoch in range(30):
    if epoch == 10:
        lock(trunk, False)
    optimizer.zero_grad()
    net(torch.ones(4)).sum().backward()
    optimizer.step()
"""


def test_an_epoch_that_thaws_is_reached_though_its_helper_has_run():
    assert [each.code for each in lint_text(STAGES)] == ["AG308"]


TRAINING = """
import torch
from scoring import score

net = torch.nn.Sequential(torch.nn.Linear(4, 1), torch.nn.Dropout())
optimizer = torch.optim.Adam(net.parameters())
for epoch in range(30):
    optimizer.zero_grad()
    net(torch.ones(4)).sum().backward()
    optimizer.step()
    score(net)
"""


@pytest.mark.parametrize(
    ("ending", "found"),
    [("pass", ["AG503"]), ("net.train()", []), ("if total: net.train()", [])],
)
def test_an_evaluation_too_long_to_follow_still_sets_the_mode(ending, found, tmp_path):
    work = "    total += 1\n" * 9_000
    scoring = f"def score(net):\n    net.eval()\n    total = 0\n{work}    {ending}\n"
    (tmp_path / "scoring.py").write_text(scoring)
    (tmp_path / "train.py").write_text(TRAINING)
    assert [each.code for each in lint_file(tmp_path / "train.py")] == found


RESTORING = """
def in_eval_mode(method):
    def wrapper(net):
        net.eval()
        method(net)
        net.train()
    return wrapper
@in_eval_mode
def generate(net):
    total = 0
{}
def score(net):
    work = generate
    work(net)
"""


def test_a_call_that_is_given_up_between_eval_and_train_leaves_the_mode_unknown(tmp_path):
    (tmp_path / "generation.py").write_text(RESTORING.format("    total += 1\n" * 9_000))
    scoring = "import generation\ndef score(net):\n    generation.score(net)\n"
    (tmp_path / "scoring.py").write_text(scoring)
    (tmp_path / "train.py").write_text(TRAINING)
    assert lint_file(tmp_path / "train.py") == []


@pytest.mark.parametrize(
    ("loop", "test", "found"),
    [
        ("range(int(n))", "epoch == n - 1", []),
        ("range(n + warmup)", "epoch >= n + warmup - 1", []),
        ("range(n)", "epoch in [n - 1]", []),
        ("range(n)", "epoch >= warmup", ["AG503"]),
        ("range(int(n))", "epoch % warmup == 0 or epoch == n - 1", ["AG503"]),
    ],
)
def test_an_evaluation_that_may_be_the_last_needs_no_train(loop, test, found):
    text = TRAINING.replace("scoring import score", "elsewhere import n, warmup")
    evaluation = f"if {test}:\n        net.eval()\n        print(net(torch.ones(4)))"
    text = text.replace("range(30)", loop).replace("score(net)", evaluation)
    assert [each.code for each in lint_text(text)] == found


SELF_SWITCHING = """
from torch import nn
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 1), nn.Dropout())
    def forward(self, x, is_eval):
        if is_eval:
            self.eval()
{}
        else:
            self.train()
            raise KeyError("a setting that is opaque")
        return self.layers(x)
"""
TRAINING_AND_SCORING = """
import torch, network
net = network.Net()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.randn(8, 2, 4):
    optimizer.zero_grad()
    net(x, False).sum().backward()
    optimizer.step()
    with torch.no_grad():
        net(x, True)
        net(-x, True)
"""


def test_a_forward_too_long_to_follow_may_still_call_train(tmp_path):
    (tmp_path / "network.py").write_text(SELF_SWITCHING.format("            x = x\n" * 9_000))
    (tmp_path / "train.py").write_text(TRAINING_AND_SCORING)
    assert lint_file(tmp_path / "train.py") == []


def test_a_score_from_another_file_is_reached_inside_a_print(tmp_path):
    (tmp_path / "scoring.py").write_text("def score(net):\n    net.eval()\n    return net(None)\n")
    periodic = "    if (epoch + 1) % 10 == 0:\n        print(score(net))"
    (tmp_path / "train.py").write_text(TRAINING.replace("    score(net)", periodic))
    assert [each.code for each in lint_file(tmp_path / "train.py")] == ["AG503"]


ENCODER = """
import torchvision
from torch import nn

class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = torchvision.models.resnet50()
        for each in self.trunk.parameters():
            each.require_grad = False  # expect: AG307

    def forward(self, x):
        return self.trunk(x)
"""
HEAD = """
from torch import nn

class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.scores = nn.Linear(4, 3)
        self.error = nn.CrossEntropyLoss()

    def forward(self, x, labels=None):
        shares = self.scores(x).softmax(1)  # expect: AG603
        if labels is not None:
            return self.error(shares, labels)
        return shares
"""
POOLING = """
import torch
import kernels

class Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, size, aligned=True):
        return kernels.forward(x, size, aligned)

    @staticmethod
    def backward(ctx, grad):
        return kernels.backward(grad), None  # expect: AG702

pool = Pool.apply

class Layer(torch.nn.Module):
    def forward(self, x):
        return pool(x, 7, False)
"""


@pytest.mark.parametrize(
    "text",
    [ENCODER, HEAD, POOLING],
    ids=["a misspelt freeze", "a loss for optional labels", "a function under another name"],
)
def test_a_plain_layer_is_run_if_something_in_it_can_go_wrong(text):
    check(text)


TRUNK = """
from torch import nn

class Encoder(nn.Module):
    def __init__(self, build, dropped):
        super().__init__()
        layers = list(build().children())[:-dropped]
        for layer in layers:
            {freeze}
        self.trunk = nn.Sequential(*layers)

    def forward(self, x):
        return self.trunk(x)
"""


@pytest.mark.parametrize(
    "freeze", ["layer.requires_grad = False  # expect: AG307", "layer.requires_grad_(False)"]
)
def test_the_children_of_an_opaque_network_are_modules(freeze):
    check(program(TRUNK, freeze=freeze))


MANUAL = """
def configure_optimizers(self):
    first = torch.optim.Adam(self.maker.parameters())
    second = torch.optim.Adam(self.judge.parameters())
    {returns}

def training_step(self, batch, index):
    {get}
    self.toggle_optimizer(first)
    self.manual_backward(self.judge(self.maker(batch)).mean())
    self.clip_gradients(first, gradient_clip_val=0.5, gradient_clip_algorithm="norm")
    first.step()
    first.zero_grad()
    self.untoggle_optimizer(first)
    loss = self.judge(self.maker(batch).detach()).mean()
    {update}
    for schedule in self.lr_schedulers():
        schedule.step()
"""
RETURNS = (
    "return [first, second], []",
    "return first, second",
    "return {'optimizer': first}, {'optimizer': second, 'lr_scheduler': self.schedule(second)}",
)
GETS = (
    "first, second = self.optimizers()",
    "first, second = self.optimizers(use_pl_optimizer=False)",
    "first, second = self.trainer.optimizers",
    "first, second = (each.optimizer for each in self.optimizers())",
)
UPDATES = (
    "second.zero_grad()\nself.manual_backward(loss)\nsecond.step()",
    "self.judge.zero_grad()\nself.manual_backward(loss)\nsecond.step()",
    "self.manual_backward(loss)\nsecond.step()  # expect: AG401",
    "self.manual_backward(loss)\nsecond.zero_grad()  # expect: AG402\nsecond.step()",
    "self.manual_backward(loss / 4)\nif (index + 1) % 4 == 0:\n"
    "    second.step()\n    second.zero_grad()",
    "with second.toggle_model():\n    second.zero_grad()\n"
    "    self.manual_backward(loss)\n    second.step()",
    "def closure():\n    second.zero_grad()\n    self.manual_backward(loss)\n"
    "second.step(closure=closure)",
)


@pytest.mark.parametrize(
    ("returns", "get", "update"),
    [
        *((RETURNS[0], GETS[0], update) for update in UPDATES),
        *((returns, GETS[0], update) for returns in RETURNS[1:] for update in UPDATES[0:3:2]),
        *((RETURNS[0], get, update) for get in GETS[1:] for update in UPDATES[0:3:2]),
    ],
)
def test_manual_optimization_as_projects_write_it(returns, get, update):
    methods = program(MANUAL, returns=returns, get=get, update=update)
    check(program(MODULE, setup="self.automatic_optimization = False", methods=methods))


ACCUMULATING = """
import torch
from accelerate import Accelerator


class Trainer:
    def __init__(self, model, args):
        self.accelerator = Accelerator(gradient_accumulation_steps=args.steps)
        optimizer = torch.optim.AdamW(model.parameters())
        {prepare}

    def fit(self, loader):
        self.model.train()
        for batch in loader:
            with self.accelerator.accumulate(self.model), self.accelerator.autocast():
                loss = self.model(**batch).loss
                {cycle}
"""
BACKWARD = "self.accelerator.backward(loss)\n"
CLIP = """if self.accelerator.sync_gradients:
    self.accelerator.clip_grad_norm_(self.model.parameters(), 1)"""
FINISH = "\nself.optimizer.step()\nself.optimizer.zero_grad()"


@pytest.mark.parametrize(
    "prepare",
    [
        "self.model, self.optimizer = self.accelerator.prepare(model, optimizer)",
        "self.model = self.accelerator.prepare(model)\n"
        "self.optimizer = self.accelerator.prepare(optimizer)",
    ],
)
@pytest.mark.parametrize(
    "cycle",
    [
        BACKWARD + CLIP + FINISH,
        BACKWARD + CLIP + textwrap.indent(FINISH, "    "),
        f"{CLIP}  # expect: AG405\n{BACKWARD}{FINISH}",
        f"self.optimizer.zero_grad()  # expect: AG402\n{BACKWARD}self.optimizer.step()",
        f"{BACKWARD}self.optimizer.step()  # expect: AG401",
    ],
)
def test_accumulate_as_projects_write_it(prepare, cycle):
    check(program(ACCUMULATING, prepare=prepare, cycle=cycle))


WRAPPED = """
import torch
from torch import nn

{wrapper}

model = nn.Linear(4, 1)
optimizer = Wrapper(torch.optim.SGD(model.parameters(), lr=0.1))
for x in torch.randn(8, 2, 4):
    {cycle}
"""
WRAPPERS = {
    "delegating": """
        class Wrapper:
            def __init__(self, inner):
                self.inner = inner
            def __getattr__(self, name):
                return getattr(self.inner, name)
        """,
    "sharing its groups": """
        class Wrapper(torch.optim.Optimizer):
            def __init__(self, inner):
                self.inner, self.param_groups = inner, inner.param_groups
            def step(self):
                self.inner.step()  # inner
        """,
    "over the same groups": """
        class Wrapper(torch.optim.Optimizer):
            def __init__(self, inner):
                super().__init__(inner.param_groups, {})
                self.inner = inner
            def step(self):
                self.inner.step()  # inner
        """,
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapper_steps_and_clears_the_optimizer_within(name):
    wrapper, cycle = WRAPPERS[name], "model(x).sum().backward()\noptimizer.step()"
    check(program(WRAPPED, wrapper=wrapper, cycle=cycle + "\noptimizer.zero_grad()"))
    cycle += "" if "# inner" in wrapper else "  # expect: AG401"
    check(program(WRAPPED, wrapper=wrapper.replace("# inner", "# expect: AG401"), cycle=cycle))
