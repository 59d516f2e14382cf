"""Write training loops with a scaler, clipping, freezing, modes and a custom function.

Most of their bugs are silent, so torch judges them by experiment: see `symptoms`.
"""

import random
import textwrap
from dataclasses import dataclass, field

import torch

HEAD = """\
import torch
from torch import nn

class Shift(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, by):
        return x + by
    @staticmethod
    def backward(ctx, grad):
        return {gradients}

trunk, drop, head = nn.Linear(4, 4), nn.Dropout(0.1), nn.Linear(4, 1)
net = nn.Sequential(trunk, drop, head)
"""
CLIPS = (
    "nn.utils.clip_grad_norm_(net.parameters(), LIMIT)",
    "nn.utils.clip_grad_value_(net.parameters(), LIMIT)",
    "nn.utils.clip_grad_norm_(optimizer.param_groups[0]['params'], LIMIT)",
    "for p in head.parameters():\n    p.grad.clamp_(-LIMIT, LIMIT)",
    "for p in head.parameters():\n    p.grad = p.grad.clamp(-LIMIT, LIMIT)",
)
FREEZES = (
    "trunk.requires_grad_(False)",
    "for p in trunk.parameters():\n    p.requires_grad = False",
    "for p in trunk.parameters():\n    p.requires_grad_(False)",
)
IDLE_FREEZES = (
    "trunk.requires_grad = False",
    "for p in trunk.parameters():\n    p.require_grad = False",
    "for p in trunk.parameters():\n    p.requires_grad_ = False",
)
FILTERED = "[p for p in net.parameters() if p.requires_grad]"
EVALUATION = "net.eval()\nwith torch.no_grad():\n    net(torch.rand(2, 4))"
SLIPS = (
    "clip early", "clip late", "no unscale", "no update", "plain step", "plain loss",
    "unscale twice", "idle freeze", "thaw late", "no train", "few gradients",
)  # fmt: skip


def indented(text):
    return textwrap.indent(text, "    ")


@dataclass
class Recipe:
    """A program with at most one slip, which may be harmless among its other choices."""

    random: random.Random
    helpers: list = field(default_factory=list)

    def __post_init__(self):
        self.slip = self.random.choice(SLIPS) if self.chance(0.7) else ""
        self.scales, self.clips, self.evaluates = (self.chance(0.7) for _ in range(3))
        self.freezes, self.thaws = self.chance(0.6), self.chance(0.5)
        self.text = self.write()

    def chance(self, probability):
        return self.random.random() < probability

    def maybe_in_helper(self, lines):
        if not self.chance(0.4):
            return lines
        name = f"helper{len(self.helpers)}"
        self.helpers.append(f"def {name}():\n{indented(lines)}")
        return f"{name}()"

    def update(self):
        # With no gradient at all, `clip_grad_value_` trips over its empty list.
        call = CLIPS[0] if self.slip == "clip early" else self.random.choice(CLIPS)
        clip = [self.maybe_in_helper(call)] * self.clips
        lines = []
        if self.scales and self.clips and self.slip != "no unscale":
            lines += ["scaler.unscale_(optimizer)"] * (1 + (self.slip == "unscale twice"))
        lines += clip * (self.slip not in ("clip early", "clip late"))
        if self.scales and (self.slip != "plain step" or self.clips):
            lines += ["scaler.step(optimizer)"] + ["scaler.update()"] * (self.slip != "no update")
        else:
            lines += ["optimizer.step()"]
        lines += [*clip * (self.slip == "clip late"), "optimizer.zero_grad()"]
        return self.maybe_in_helper("\n".join(lines)), clip * (self.slip == "clip early")

    def iteration(self):
        update, early = self.update()
        shifted = (
            "Shift.apply(net(x), 9)"
            if self.slip == "few gradients" or self.chance(0.5)
            else "net(x) + 9"
        )
        scaled = self.scales and self.slip != "plain loss"
        if not early and self.chance(0.4):
            update = f"if index % 2 == 1:\n{indented(update)}"
        backward = "scaler.scale(loss).backward()" if scaled else "loss.backward()"
        return "\n".join([f"loss = ({shifted}).square().mean()", *early, backward, update])

    def write(self):
        setup = []
        if self.freezes:
            freezes = IDLE_FREEZES if self.slip == "idle freeze" and not self.thaws else FREEZES
            setup.append(self.maybe_in_helper(self.random.choice(freezes)))
        filters = self.slip == "thaw late" or (not self.thaws and self.chance(0.5))
        given = FILTERED if filters else "net.parameters()"
        setup.append(f"optimizer = torch.optim.SGD({given}, lr=0.001)")
        enabled = self.random.choice(("", "", "", ", enabled=False"))
        setup.append(f"scaler = torch.amp.GradScaler('cpu', init_scale=SCALE{enabled})")
        if self.freezes and self.thaws:
            setup.append(self.maybe_in_helper("trunk.requires_grad_(True)"))
        epoch = ["net.train()"] * (self.slip != "no train")
        epoch.append(
            f"for index, x in enumerate(torch.rand(4, 2, 4)):\n{indented(self.iteration())}"
        )
        epoch += [self.maybe_in_helper(EVALUATION)] * self.evaluates
        head = HEAD.format(gradients="grad" if self.slip == "few gradients" else "grad, None")
        loop = "for epoch in range(2):\n" + indented("\n".join(epoch))
        return "\n".join([head, *self.helpers, *setup, loop, ""])

    def program(self, scale=4.0, limit=0.01):
        return self.text.replace("SCALE", str(scale)).replace("LIMIT", str(limit))


@dataclass
class Outcome:
    weights: torch.Tensor
    trunk_moved: bool
    trained_in_eval: bool


def run(program):
    before, after = program.split("net = nn.Sequential")
    space, modes = {}, []
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        exec(before, space)
        start = space["trunk"].weight.detach().clone()
        space["drop"].register_forward_hook(
            lambda layer, *_: modes.append(torch.is_grad_enabled() and not layer.training)
        )
        exec("net = nn.Sequential" + after, space)
    weights = torch.nn.utils.parameters_to_vector(space["net"].parameters()).detach()
    return Outcome(weights, not torch.equal(start, space["trunk"].weight), any(modes))


def symptoms(recipe):
    """torch's error, if any; or else what it shows to be wrong, as the codes that may name it."""
    try:
        outcome = run(recipe.program())
    except (RuntimeError, AssertionError) as error:
        return str(error), []

    def depends_on(**change):
        return not torch.equal(outcome.weights, run(recipe.program(**change)).weights)

    tests = {
        # Scaling by a power of two is exact, so a correct program does not notice it.
        ("AG406", "AG407"): depends_on(scale=2.0),
        ("AG405",): recipe.clips and not depends_on(limit=0.02),
        ("AG307",): recipe.freezes and not recipe.thaws and outcome.trunk_moved,
        ("AG308",): recipe.freezes and recipe.thaws and not outcome.trunk_moved,
        ("AG503",): outcome.trained_in_eval,
    }
    return "", [codes for codes, shows in tests.items() if shows]
