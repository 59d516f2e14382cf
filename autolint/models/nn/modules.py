"""`nn.Module`: its tree of submodules and parameters, and the spread of a mode through it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeGuard

from autolint.autograd.events import Overlooked
from autolint.autograd.graph import CERTAIN, Leaf
from autolint.autograd.modes import ModeSet
from autolint.interpreter.values.base import (
    MISSING,
    UNKNOWN_REST,
    Args,
    Handler,
    Kwargs,
    Native,
    Unknown,
    Val,
    Value,
    likely,
)
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.nn import modes
from autolint.models.opaque.graph_inference import parameter_of
from autolint.models.state import state, tape
from autolint.models.tensor.values import (
    CONSTANTS,
    CONTAINERS,
    TensorValue,
    contents,
    known_usage,
    may_be_tensor,
)

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

Method = Callable[["Machine", Instance, Args, Kwargs], Val]

# Its methods are in `module_methods`, since they need all that is defined here.
MODULE = Class("torch.nn.Module", [], {})
# The subject of a module's notes on what it has registered as buffers.
BUFFER_NAMES = "buffer names"
_MAY_BE_MEMBERS = (TensorValue, Instance, Unknown)


@dataclass
class Tree:
    """A module's submodules and parameters by dotted name. If not `exact`, it has more."""

    modules: dict[str, Val] = field(default_factory=dict)
    parameters: dict[str, TensorValue] = field(default_factory=dict)
    exact: bool = True

    def leaves(self) -> list[Leaf]:
        return [tensor.leaf for tensor in self.parameters.values() if tensor.leaf]


def is_module(value: Val) -> TypeGuard[Instance]:
    return isinstance(value, Instance) and MODULE in value.cls.mro


def members(module: Instance) -> Iterable[tuple[str, Val]]:
    """What is registered on the module itself."""
    own, held = module.attrs.items(), module.payload
    if held is None:
        return own
    if isinstance(held, Seq):
        settle_replacements(module, held)
        names = {layer: name for name, layer in module.guessed.items()}
        return [*own, *((names.get(e) or str(index), e) for index, e in enumerate(held.items))]
    if isinstance(held, Map):
        named = ((str(likely(key)), value) for key, value in held.entries.values())
        return [*own, *(entry for entry in named if entry[0] not in module.attrs)]
    return own


def replace_layer(container: Instance, held: Seq, name: str, layer: Val) -> bool:
    """Put the layer in the place of the one that has this name or number, if there is one."""
    named = container.guessed.get(name, MISSING)
    for index, old in enumerate(held.items):
        if old is named or name == str(index):
            held.items[index] = layer
            container.guessed.update({k: layer for k, v in container.guessed.items() if v is old})
            return True
    return False


def settle_replacements(container: Instance, held: Seq) -> None:
    """An attribute that has been set under a layer's name replaces that layer."""
    for name in [name for name in container.attrs if name.isdigit() or name in container.guessed]:
        if replace_layer(container, held, name, container.attrs[name]):
            container.guessed[name] = container.attrs.pop(name)


def _may_be_module(value: Val) -> bool:
    """Whether an unknown attribute came from a call, or has itself been called."""
    if not may_be_tensor(value) or value.hint is not MISSING:
        return False
    known = known_usage(value)
    return known is None or not (known.is_tensor or known.is_size)


def _has_only_been_cleared(value: Val) -> bool:
    """What has had a `zero_grad` or a `step`, and has not been run, is likelier an optimizer."""
    known = known_usage(value)
    return known is not None and not known.is_module and bool(known.cleared or known.optimizer)


def tree(vm: Machine, root: Instance) -> Tree:
    found = Tree()
    _add_to_tree(vm, found, {root}, root, "")
    return found


def _add_to_tree(vm: Machine, found: Tree, seen: set[Val], module: Instance, prefix: str) -> None:
    found.modules[prefix.removesuffix(".")] = module
    held = module.payload
    has_more = isinstance(held, CONTAINERS) and not held.exact
    if module.partial or module.has_unnamed or module.cls.unknown_bases or has_more:
        found.exact = False
    for name, value in members(module):
        if type(value) in CONSTANTS or not isinstance(value, _MAY_BE_MEMBERS) or value in seen:
            continue
        seen.add(value)
        if isinstance(value, TensorValue):
            if value.is_parameter:
                found.parameters[prefix + name] = value
        elif isinstance(value, Instance):
            if value.is_a(MODULE):
                _add_to_tree(vm, found, seen, value, f"{prefix}{name}.")
            else:
                found.exact &= not value.cls.unknown_bases
        elif _may_be_module(value):
            found.exact = False
            if value.usage is not None and not _has_only_been_cleared(value):
                found.modules[prefix + name] = value
                found.parameters[f"{prefix}{name}.*"] = parameter_of(vm, value)


def leaves_of(vm: Machine, value: Val) -> list[Leaf]:
    """The leaves of a module, whether or not it is in sight."""
    if is_module(value):
        return tree(vm, value).leaves()
    parameter = known.parameter if (known := known_usage(value)) else None
    return [parameter.leaf] if parameter and parameter.leaf else []


def note_overlooked(vm: Machine, root: Instance) -> None:
    """Record the layers that a module keeps where `parameters()` does not look."""
    if not isinstance(root.cls.find("parameters"), Native):
        return
    whole = tree(vm, root)
    registered = set(whole.leaves())
    for module in filter(is_module, whole.modules.values()):
        for value in module.attrs.values():
            site = state(vm).stored_at.get(value) if isinstance(value, Value) else None
            if site is None or (module.partial and module is not state(vm).built_in_sight):
                continue
            held, is_object = _held_by(vm, value), isinstance(value, Instance)
            since = (module if is_object else root).site.clock
            own = [leaf for leaf in held if leaf.site.clock > since]
            if not is_object and _are_all_outside(value, whole):
                own = [leaf for leaf in own if leaf not in registered]  # They may share a part.
            if own and registered.isdisjoint(own):
                why: Literal["plain object", "plain container"]
                why = "plain object" if is_object else "plain container"
                tape(vm).emit(Overlooked(site, own, why, value))
            elif held and not is_object and registered.isdisjoint(held):
                tape(vm).emit(Overlooked(site, held, "given container", value))


def _are_all_outside(container: Val, whole: Tree) -> bool:
    """Whether it holds the project's own layers, none of which is registered anywhere."""
    layers = list(filter(is_module, contents([container])))
    is_own = bool(layers) and all(each.cls.node for each in layers)
    return is_own and set(whole.modules.values()).isdisjoint(layers)


def _held_by(vm: Machine, holder: Val) -> list[Leaf]:
    if isinstance(holder, Seq) and holder.may_be_another_kind:
        return []
    if not isinstance(holder, Instance):
        held = contents([holder])
    elif holder.cls.unknown_bases or holder.cls.node is None:
        return []  # It may be a module after all.
    else:
        held = list(holder.attrs.values())
    loose = (each for each in held if isinstance(each, TensorValue) and each.is_parameter)
    in_layers = [leaf for each in held if is_module(each) for leaf in leaves_of(vm, each)]
    return in_layers + [each.leaf for each in loose if each.leaf]


def set_training(vm: Machine, module: Val, mode: Val) -> Val:
    """`module.train(mode)`, through the `train` methods that the project has overridden."""
    return _switching(vm, module, mode, lambda whole: _train(vm, whole, mode))


def _switching(vm: Machine, module: Val, mode: Val, action: Callable[[Tree], object]) -> Val:
    """Whatever the action does to the modes is the work of this one call."""
    context = state(vm)
    whole = tree(vm, module) if is_module(module) else Tree({"": module})
    if context.switching is not None:
        action(whole)
        return module
    if context.making_shows_mode:
        tape(vm).ambient_mode = CERTAIN
    event = ModeSet(vm.site(), module, mode if isinstance(mode, bool) else None)
    event.is_layer = modes.is_layer(module)
    if mode is False:
        event.leaves = whole.leaves() or leaves_of(vm, module)
        modes.weigh(vm, event, whole.modules.values())
    context.switching = tape(vm).emit(event)
    try:
        action(whole)
    finally:
        context.switching = None
    return module


def _train(vm: Machine, whole: Tree, mode: Val) -> None:
    node = vm.node
    overridden: tuple[str, ...] = ()
    for name, each in whole.modules.items():
        if name.startswith(overridden):
            continue
        if name and is_module(each) and _overrides_train(each):
            overridden += (f"{name}.",)
            vm.call_method(each, "train", mode)
            vm.node = node
        else:
            modes.switch(vm, each, mode)


def _overrides_train(module: Instance) -> bool:
    """A `train` that takes more than the mode is a training loop, which shares only the name."""
    method = module.attrs.get("train") or module.cls.find("train")
    return isinstance(method, Function) and len(method.node.parameters) == 2


def evaluate(vm: Machine, module: Instance) -> Val:
    """`module.eval()`, which calls `train(False)`."""
    if _overrides_train(module):
        return _switching(vm, module, False, lambda _: vm.call_method(module, "train", False))
    return set_training(vm, module, False)


def opaque_call(vm: Machine, name: str, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
    """A call of a modelled method in a form that its model does not know."""
    callee = owner.guessed.setdefault(f"{name}()", Unknown(name))
    return vm.call(callee, [owner, *args], kwargs)


def guarded(table: dict[str, Method], signatures: Mapping[str, str]) -> dict[str, Method]:
    """The methods, each opaque if it is given more than the parameters that are listed for it."""

    def guard(name: str, method: Method) -> Method:
        parameters = signatures[name].split()
        known = {*parameters, UNKNOWN_REST}

        def call(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
            if len(args) > len(parameters) or not known.issuperset(kwargs):
                return opaque_call(vm, name, owner, args, kwargs)
            return method(vm, owner, args, kwargs)

        return call

    return {name: guard(name, each) if name in signatures else each for name, each in table.items()}


def methods(table: dict[str, Method]) -> dict[str, Handler]:
    """Handlers for a modelled class, which ignore a call on anything but an instance."""

    def handler(method: Method) -> Handler:
        return lambda vm, args, kwargs: (
            method(vm, args[0], args[1:], kwargs)
            if args and isinstance(args[0], Instance)
            else Unknown()
        )

    return {name: handler(method) for name, method in table.items()}
