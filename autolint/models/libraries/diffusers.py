"""diffusers: its models, and the noise schedulers, whose `step` is no optimizer's."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Kwargs,
    Model,
    Native,
    Unknown,
    Val,
)
from autolint.interpreter.values.objects import Class, Descriptor, Instance
from autolint.models.libraries._stand_ins import computed, differentiable, network
from autolint.models.libraries.torch_optim import SCHEDULER
from autolint.models.nn.modules import Method, methods
from autolint.models.tensor.values import tensors_in

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_MODEL = re.compile(
    r"(?!Flax|Onnx|EMA|Auto[A-Z])\w+Model|(?:Asymmetric)?Autoencoder(?!\w*Output)\w+"
)
_NOISE_SCHEDULER = re.compile(r"(?!Flax)[A-Z]\w+Scheduler")


def _mixing(name: str) -> Method:
    return lambda vm, scheduler, args, kwargs: differentiable(name)(vm, args, kwargs)


def _step(vm: Machine, scheduler: Instance, args: Args, kwargs: Kwargs) -> Val:
    sample = computed(vm, "step", tensors_in([*args, *kwargs.values()]))
    output = Unknown()
    output.parts["prev_sample"] = output.parts["item", 0] = sample
    return output


_SCHEDULER = Class.modelled(
    "diffusers.SchedulerMixin",
    [],
    methods(
        {
            "step": _step,
            "set_timesteps": lambda vm, scheduler, args, kwargs: None,
            **{name: _mixing(name) for name in ("add_noise", "get_velocity", "scale_model_input")},
        }
    ),
)
_SCHEDULER.unknown_bases.append(Unknown("SchedulerMixin"))
for _maker in ("from_pretrained", "from_config"):
    _SCHEDULER.attrs[_maker] = Descriptor(
        "classmethod", Native(lambda vm, args, kwargs: vm.call(args[0], [], {}))
    )


def resolve(path: str) -> Model:
    if not path.startswith("diffusers."):
        return MISSING
    owner, name = path.split(".")[-2:]
    if name in ("from_pretrained", "from_single_file", "from_config") and _MODEL.fullmatch(owner):
        return network("diffusers", training=name == "from_config")
    if _MODEL.fullmatch(name):
        return network("diffusers")
    if name == "get_scheduler" or name.endswith("schedule_with_warmup"):
        return SCHEDULER
    return _SCHEDULER if _NOISE_SCHEDULER.fullmatch(name) else MISSING
