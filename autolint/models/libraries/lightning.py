"""Lightning's `LightningModule`. `Trainer.fit` stays unknown: each step is an entry of its own."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from autolint.autograd.graph import CERTAIN, MAYBE, NO, Leaf
from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Kwargs,
    Model,
    Unknown,
    Val,
    Value,
    argument,
)
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.harness import Harness, Subject
from autolint.models.libraries import _frameworks as shared
from autolint.models.nn import clipping, optimizers
from autolint.models.nn.loading import LOADER
from autolint.models.nn.modules import MODULE, leaves_of, methods, set_training
from autolint.models.opaque.worst_case import havoc_all_gradients
from autolint.models.state import state, tape
from autolint.models.tensor import gradients
from autolint.models.tensor.grad_mode import Mode, Switch
from autolint.models.tensor.values import tracked

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_WITHOUT_GRAD = re.compile(
    r"(validation|test|predict)_(step|step_end|epoch_end|end)"
    r"|on_(validation|test|predict)_(epoch_|batch_)?(start|end)"
)
# However these change the module, they do not do so between any two batches.
_NOT_EACH_BATCH = re.compile(
    r"(validation|test|predict)_\w+|on_(validation|test|predict|fit|save|load)_\w+"
    r"|on_(train_)?epoch_(start|end)|on_train_(start|end)|training_epoch_end|setup|teardown"
)
# Version 1.0 took that switch from the Trainer, so a call of `manual_backward` is the only sign.
_MANUAL = "optimises by hand"
_BEFORE_AN_EPOCH = ("on_fit_start", "on_train_start", "on_epoch_start", "on_train_epoch_start")
# The Trainer's flags for what it is doing.
_STAGES = ("training", "validating", "testing", "predicting", "evaluating", "sanity_checking")


@dataclass
class _Fit(Value):
    """`optimizers` is None until they are configured, and empty if they are opaque."""

    optimizers: Args | None = None
    toggled_off: list[Leaf] = field(default_factory=list)


def _fit(vm: Machine, module: Instance) -> _Fit:
    if not isinstance(fit := state(vm).notes.get((_Fit, module)), _Fit):
        fit = state(vm).notes[_Fit, module] = _Fit()
    return fit


def attach_optimizers(vm: Machine, module: Instance, given: Args) -> None:
    """Fabric's way to give a module its optimizers."""
    _fit(vm, module).optimizers = given


def _hook(vm: Machine, module: Instance, name: str, *args: Val) -> Val:
    """MISSING if the project does not define it."""
    function, node = shared.own_methods(vm, module).get(name), vm.node
    if function is None:
        return MISSING
    vm.node = function
    result = vm.call_method(module, name, *args)
    vm.node = node
    return result


def _configured(vm: Machine, module: Instance) -> Args:
    fit = _fit(vm, module)
    if fit.optimizers is None:
        fit.optimizers = []
        fit.optimizers = _optimizers_in(vm, _hook(vm, module, "configure_optimizers"))
        for optimizer in fit.optimizers:
            shared.expose_inner(optimizer, "optimizer", "_optimizer")
        if fit.optimizers and isinstance(trainer := module.get_attr(vm, "trainer"), Unknown):
            for holder in (trainer, trainer.get_attr(vm, "strategy")):
                if isinstance(holder, Unknown):
                    holder.parts["optimizers"] = Seq("list", list(fit.optimizers))
    return fit.optimizers


def _optimizers_in(vm: Machine, result: Val) -> Args:
    """`configure_optimizers` gives one, a dict with one, a list of those, or two lists."""
    if isinstance(result, Seq) and result.items and isinstance(result.items[0], Seq):
        result = result.items[0]
    if isinstance(result, Seq) and not result.exact:
        return []
    items = result.items if isinstance(result, Seq) else [result]
    found = [each.get_item(vm, "optimizer") if isinstance(each, Map) else each for each in items]
    if not all(map(shared.may_be_optimizer, found)):
        return []
    for each in found:
        if isinstance(each, Unknown):
            optimizers.adopt(vm, each)
    return found


def _optimizers(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    found = _configured(vm, module)
    if not found:
        return module.guessed.setdefault("<optimizers>", Unknown("optimizers"))
    return found[0] if len(found) == 1 else Seq("list", list(found), born=vm.clock)


def _toggle(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
    """Freeze the parameters that only the other optimizers have."""
    _untoggle(vm, module, [], {})
    chosen = optimizers.optimizer_of(argument(args, kwargs, 0, "optimizer"))
    known = list(filter(None, map(optimizers.optimizer_of, _configured(vm, module))))
    if chosen not in known or not all(each.leaves for each in known):
        for leaf in leaves_of(vm, module):
            leaf.exists = MAYBE
        return
    kept = set(chosen.leaves)
    for leaf in (leaf for each in known for leaf in each.leaves):
        if leaf not in kept and leaf.tensor.own_node is leaf:
            leaf.tensor.own_node = None
            _fit(vm, module).toggled_off.append(leaf)


def _untoggle(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
    frozen = _fit(vm, module).toggled_off
    for leaf in frozen:
        leaf.tensor.own_node = leaf
    frozen.clear()


class _Toggled(Switch):
    def __init__(self, module: Instance, optimizer: Val) -> None:
        self._module = module
        self._optimizer = optimizer

    def enter(self, vm: Machine) -> Val:
        _toggle(vm, self._module, [self._optimizer], {})
        return None

    def exit(self, vm: Machine) -> None:
        _untoggle(vm, self._module, [], {})


def _freeze(vm: Machine, module: Instance, trainable: bool) -> None:
    vm.call_method(module, "requires_grad_", trainable)
    set_training(vm, module, trainable)


def _drive(vm: Machine, subject: Subject) -> bool:
    module, name, call = subject.receiver, subject.function.name, subject.call
    if name == "training_step":
        _train(vm, module, call)
    elif _WITHOUT_GRAD.fullmatch(name):
        _evaluate(vm, module, name, call)
    else:
        return False
    return True


def _evaluate(vm: Machine, module: Instance, name: str, call: Val) -> None:
    """Grad mode is off throughout the stage, unless one of its earlier hooks turns it on."""
    stage = name.removeprefix("on_").partition("_")[0]
    earlier = [
        f"on_{stage}_{each}" for each in ("model_eval", "start", "epoch_start", "batch_start")
    ]
    set_training(vm, module, False)
    mode = Mode(NO)
    mode.enter(vm)
    try:
        for hook in itertools.takewhile(lambda each: each != name, earlier):
            _hook(vm, module, hook)
        vm.call(call, [], {})
    finally:
        mode.exit(vm)


def _manual_backward(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
    """It goes through the module's own `backward`, which a subclass may override."""
    node = vm.node
    module.noted(_MANUAL)
    _hook(vm, module, "on_before_backward", argument(args, kwargs, 0, "loss"))
    vm.call(module.get_attr(vm, "backward"), args, kwargs)
    vm.node = node
    _hook(vm, module, "on_after_backward")


def _train(vm: Machine, module: Instance, call: Val) -> None:
    """One epoch of `Trainer.fit`."""
    own = shared.own_methods(vm, module)
    function = own["training_step"]
    tape(vm).ambient_mode = CERTAIN
    _hook(vm, module, "setup", "fit")
    _hook(vm, module, "configure_model")
    configured = _configured(vm, module)
    if isinstance(trainer := module.get_attr(vm, "trainer"), Unknown):
        trainer.parts.update({name: name == "training" for name in _STAGES})
    for name in _BEFORE_AN_EPOCH:
        _hook(vm, module, name)
    automatic = "manual_backward" not in vm.program.mentions.of(function) and vm.flag(
        module.get_attr(vm, "automatic_optimization"), prefer=True
    )
    turns = [each for each in function.parameters if re.fullmatch(r"opt\w*_(idx|i)", each.name)]
    if turns and turns[0].default is not None:
        call = module.get_attr(vm, "training_step")  # An entry takes only required arguments.

    def one_batch(index: Val) -> None:
        batch = Unknown("batch")
        _hook(vm, module, "on_train_batch_start", batch, index)
        if automatic and turns:
            for turn, optimizer in enumerate(configured or [Unknown(), Unknown()]):
                _toggle(vm, module, [optimizer], {})
                _optimise(vm, module, vm.call(call, [batch, index, turn], {}), [optimizer])
                _untoggle(vm, module, [], {})
        elif automatic:
            _optimise(vm, module, vm.call(call, [batch, index], {}), configured)
        else:
            vm.call(call, [batch, index], {})
        _hook(vm, module, "on_train_batch_end", Unknown("outputs"), batch, index)
        _hook(vm, module, "on_batch_end")

    state(vm).idle_methods = {each for name, each in own.items() if _NOT_EACH_BATCH.fullmatch(name)}
    shared.for_each_batch(vm, function, one_batch)
    _hook(vm, module, "on_train_epoch_end")


def _optimise(vm: Machine, module: Instance, result: Val, chosen: Args) -> None:
    """What automatic optimization does with the result of `training_step`."""
    if _MANUAL in module.notes:
        return
    if (ended := _hook(vm, module, "training_step_end", result)) is not MISSING:
        result = result if ended is None else ended
    loss = result.get_item(vm, "loss") if isinstance(result, Map) else result
    if tracked(loss) is None:
        vm.domain.escape(vm, [result])
    else:
        _hook(vm, module, "on_before_backward", loss)
        if _hook(vm, module, "backward", loss) is MISSING:
            gradients.backward(vm, loss, implied=True)
        _hook(vm, module, "on_after_backward")
        for optimizer in filter(None, map(optimizers.optimizer_of, chosen)):
            _hook(vm, module, "on_before_optimizer_step", optimizer.value)
            _hook(vm, module, "configure_gradient_clipping", optimizer.value, Unknown(), Unknown())
            optimizers.step(vm, optimizer, implied=True)
    # When they are cleared depends on the Trainer's arguments; either way nothing is missing.
    havoc_all_gradients(vm)


LIGHTNING_MODULE = Class.modelled(
    "lightning.pytorch.LightningModule",
    [MODULE],
    methods(
        {
            "optimizers": _optimizers,
            "toggle_optimizer": _toggle,
            "untoggle_optimizer": _untoggle,
            "toggled_optimizer": lambda vm, module, args, kwargs: _Toggled(
                module, argument(args, kwargs, 0, "optimizer")
            ),
            "manual_backward": _manual_backward,
            "backward": lambda vm, module, args, kwargs: shared.backward(vm, args, kwargs),
            "clip_gradients": lambda vm, module, args, kwargs: clipping.clip_for_optimizer(
                vm, args, kwargs
            ),
            "freeze": lambda vm, module, args, kwargs: _freeze(vm, module, False),
            "unfreeze": lambda vm, module, args, kwargs: _freeze(vm, module, True),
            "all_gather": shared.gathered,
            **dict.fromkeys(
                "log log_dict print save_hyperparameters lr_schedulers".split(),
                shared.harmless,
            ),
        }
    ),
)
LIGHTNING_MODULE.attrs.update(automatic_optimization=True, load_from_checkpoint=LOADER)

_STEPS = frozenset({"training_step", "validation_step", "test_step", "predict_step"})
HARNESSES = [Harness(LIGHTNING_MODULE, _drive, _STEPS)]


def resolve(path: str) -> Model:
    ours = path.startswith(("lightning.", "pytorch_lightning."))
    return LIGHTNING_MODULE if ours and path.endswith(".LightningModule") else MISSING
