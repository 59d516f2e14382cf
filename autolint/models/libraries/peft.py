"""peft: it freezes a model in place, and wraps it with adapters that train."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.autograd.graph import MAYBE
from autolint.interpreter.values.base import MISSING, Args, Kwargs, Model, Unknown, Val, argument
from autolint.models.libraries.transformers import new_model
from autolint.models.nn.modules import leaves_of
from autolint.models.tensor.values import known_usage, usage

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def _take_over(vm: Machine, base: Val) -> None:
    """The configuration says which of the base's weights still train."""
    vm.domain.escape(vm, [base])
    for leaf in leaves_of(vm, base):
        leaf.exists = MAYBE
    if known := known_usage(base):
        known.trainable = False


def _wrap(vm: Machine, base: Val, trainable: bool) -> Unknown:
    _take_over(vm, base)
    model = new_model(vm, trainable=trainable, training=trainable)
    # Its results are those of the base.
    usage(model).graph_parts = known.graph_parts if (known := known_usage(base)) else frozenset()
    return model


def _get_peft_model(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return _wrap(vm, argument(args, kwargs, 0, "model"), trainable=True)


def _from_pretrained(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """Saved adapters are loaded frozen, for inference, unless the call says otherwise."""
    trainable = argument(args, kwargs, 3, "is_trainable", False) is True
    return _wrap(vm, argument(args, kwargs, 0, "model"), trainable)


def _prepare(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    model = argument(args, kwargs, 0, "model")
    _take_over(vm, model)
    return model


def resolve(path: str) -> Model:
    if not path.startswith("peft."):
        return MISSING
    owner, name = path.split(".")[-2:]
    if name == "from_pretrained" and owner.startswith("PeftModel"):
        return _from_pretrained
    functions = {"get_peft_model": _get_peft_model, "prepare_model_for_kbit_training": _prepare}
    return functions.get(name, MISSING)
