"""transformers: pretrained models, schedulers, optimizers, and subclasses of its `Trainer`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from autolint.interpreter.values.base import (
    MISSING,
    UNKNOWN_REST,
    Args,
    Handler,
    Kwargs,
    Model,
    Unknown,
    Val,
    argument,
)
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import Seq, tuple_of
from autolint.models.harness import Harness, Subject
from autolint.models.libraries import _frameworks as shared
from autolint.models.libraries._stand_ins import layer
from autolint.models.libraries.accelerate import ACCELERATOR
from autolint.models.libraries.torch_optim import SCHEDULER
from autolint.models.nn.loading import QUANTISING
from autolint.models.nn.modules import methods, set_training
from autolint.models.nn.optimizers import OPTIMIZER
from autolint.models.opaque.inference import become_module
from autolint.models.opaque.worst_case import havoc_all_gradients
from autolint.models.tensor import gradients
from autolint.models.tensor.values import may_be_tensor, tracked, usage

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

# TensorFlow and Flax models have the same names behind a prefix.
_MODEL = re.compile(r"(?!TF[A-Z]|Flax)\w*(Model|For[A-Z]|LMHead)\w*(?<!Config)")
# The classes that build a model from a configuration.
_CONSTRUCTOR = re.compile(r"(?!TF[A-Z]|Flax|Auto|DataCollator)\w+(Model|For[A-Z]\w*)(?<!Output)")
# One layer of a stack, such as `BertLayer` or `GPT2Block`, from the module that defines its model.
_LAYER = re.compile(r".*\.modeling_(?!tf_|flax_)\w+\.(?!\w*Cache)\w+(Layer|Block)")
# The fields of a `ModelOutput` that are computed from the weights. Its first one always is.
_OUTPUTS = (0, "loss", "logits", "start_logits", "end_logits", "last_hidden_state", "pooler_output")
_WITH_GRAPH: frozenset[tuple[int, object]] = frozenset((1, key) for key in _OUTPUTS)
_SCHEDULE = re.compile(r"get_\w*schedule\w*")
# Copies of the Trainer's loop ask these, and step in another way where the answer is yes.
_OTHER_PLATFORM = re.compile(r"is_(torch_(tpu|xla)_available|sagemaker_[dm]p_enabled)")
# A subclass may turn grad mode off in one of these, around `prediction_step`.
_EVALUATING = ("evaluate", "predict", "evaluation_loop", "prediction_loop")


def new_model(vm: Machine, *, trainable: bool, training: bool) -> Unknown:
    model = Unknown()
    model.opaque_because = "is a model of transformers"
    become_module(vm, model, trainable=trainable)
    usage(model).is_network = trainable
    usage(model).graph_parts, usage(model).training = _WITH_GRAPH, training
    return model


def _builder(training: bool) -> Handler:
    return lambda vm, args, kwargs: new_model(
        vm, trainable=kwargs.keys().isdisjoint(QUANTISING), training=training
    )


def _initialise(vm: Machine, trainer: Instance, args: Args, kwargs: Kwargs) -> None:
    vm.domain.escape(vm, [*args, *kwargs.values()])
    trainer.attrs["accelerator"] = Instance(ACCELERATOR, vm)
    if (model := argument(args, kwargs, 0, "model", None)) is not None:
        trainer.guessed["model"] = model


def _compute_loss(vm: Machine, trainer: Instance, args: Args, kwargs: Kwargs) -> Val:
    outputs = vm.call(argument(args, kwargs, 0, "model"), [], {UNKNOWN_REST: "**"})
    loss = vm.get_item(outputs, 0 if isinstance(outputs, Seq) else "loss")
    with_outputs = vm.flag(argument(args, kwargs, 2, "return_outputs", False))
    return tuple_of(loss, outputs) if with_outputs else loss


def _training_step(vm: Machine, trainer: Instance, args: Args, kwargs: Kwargs) -> Val:
    given = argument(args, kwargs, 0, "model"), argument(args, kwargs, 1, "inputs")
    node, loss = vm.node, vm.call_method(trainer, "compute_loss", *given)
    vm.node = node
    _backward(vm, loss)
    return vm.call_method(loss, "detach")


def _backward(vm: Machine, loss: Val) -> None:
    # A pair is the answer to `return_outputs`, which only evaluation asks for.
    if tracked(loss) is not None:
        gradients.backward(vm, loss, implied=True)
    else:
        vm.domain.escape(vm, [loss])


def _drive(vm: Machine, subject: Subject) -> bool:
    trainer, name, call = subject.receiver, subject.function.name, subject.call
    own = shared.own_methods(vm, trainer)
    predicts = name == "prediction_step" and own.keys().isdisjoint(_EVALUATING)
    if not predicts and name not in ("compute_loss", "training_step"):
        return False
    model = trainer.get_attr(vm, "model")
    if may_be_tensor(model):
        become_module(vm, model, trainable=True)
        usage(model).graph_parts |= _WITH_GRAPH
        set_training(vm, model, not predicts)

    def one_batch(index: Val) -> None:
        result = vm.call(call, [model, Unknown("inputs")], {})
        vm.node = own[name]
        if name == "compute_loss":
            _backward(vm, result)
        # The Trainer steps and clears when its arguments say so; nothing is missing.
        havoc_all_gradients(vm)

    shared.for_each_batch(vm, own[name], one_batch)
    return True


_TRAINER = Class.modelled(
    "transformers.Trainer",
    [],
    methods(
        {
            "__init__": _initialise,
            "compute_loss": _compute_loss,
            "training_step": _training_step,
            "_prepare_inputs": shared.unchanged,
            "compute_loss_context_manager": shared.autocast,
            "autocast_smart_context_manager": shared.autocast,
            "log": shared.harmless,
        }
    ),
)
_STEPS = frozenset({"compute_loss", "training_step", "prediction_step"})
HARNESSES = [Harness(_TRAINER, _drive, _STEPS)]
_CLASSES = {
    "Trainer": _TRAINER,
    "Seq2SeqTrainer": _TRAINER,
    **{name: Class(f"transformers.{name}", [OPTIMIZER], {}) for name in ("AdamW", "Adafactor")},
}


def resolve(path: str) -> Model:
    if not path.startswith("transformers."):
        return MISSING
    owner, name = path.split(".")[-2:]
    if name in ("from_pretrained", "from_config") and _MODEL.fullmatch(owner):
        return _builder(training=name == "from_config")
    if _CONSTRUCTOR.fullmatch(name):
        return _builder(training=True)
    if _OTHER_PLATFORM.fullmatch(name):
        return lambda vm, args, kwargs: False
    if _LAYER.fullmatch(path):
        return layer(path, weights=True)
    return SCHEDULER if _SCHEDULE.fullmatch(name) else _CLASSES.get(name, MISSING)
