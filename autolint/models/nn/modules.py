"""`nn.Module`: its tree of submodules and parameters, its modes, its hooks and its call."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeGuard

from autolint.autograd.events import ModuleCall, Optimizer, Overlooked
from autolint.autograd.graph import CERTAIN, Binding, Leaf
from autolint.autograd.modes import ModeSet
from autolint.autograd.weights import Moved
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Bound,
    Handler,
    Kwargs,
    Native,
    Plain,
    Unknown,
    Val,
    Value,
    argument,
    likely,
)
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Descriptor, Instance
from autolint.interpreter.values.one_shot import OneShot
from autolint.interpreter.values.sequences import Seq, tuple_of
from autolint.models.conventions import FORWARD
from autolint.models.nn import hooks, modes, state_dicts
from autolint.models.opaque.graph_inference import parameter_of
from autolint.models.state import state, tape
from autolint.models.tensor import factories, gradients
from autolint.models.tensor.values import (
    TensorValue,
    contents,
    known_usage,
    may_be_tensor,
    tensors_in,
    tracked,
)

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

Method = Callable[["Machine", Instance, Args, Kwargs], Val]

_BUFFER_NAMES = "buffer names"
# What `apply` must do to each layer, and not just to one of each class.
_SINGLES_OUT = Effect.GRADIENT | Effect.STORE | Effect.CUT | Effect.SET_MODE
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
    if isinstance(held, Seq):
        return [*own, *((str(index), item) for index, item in enumerate(held.items))]
    if isinstance(held, Map):
        named = ((str(likely(key)), value) for key, value in held.entries.values())
        return [*own, *(entry for entry in named if entry[0] not in module.attrs)]
    return own


def _may_be_module(value: Val) -> bool:
    """Whether an unknown attribute came from a call, or has itself been called."""
    if not may_be_tensor(value) or value.hint is not MISSING:
        return False
    known = known_usage(value)
    return known is None or not known.is_tensor


def tree(vm: Machine, root: Instance) -> Tree:
    found = Tree()
    seen: set[Val] = {root}

    def visit(module: Instance, prefix: str) -> None:
        found.modules[prefix.removesuffix(".")] = module
        held = module.payload
        has_more = isinstance(held, Seq | Map) and not held.exact
        if module.partial or module.cls.unknown_bases or has_more:
            found.exact = False
        for name, value in members(module):
            if not isinstance(value, _MAY_BE_MEMBERS) or value in seen:
                continue
            seen.add(value)
            if isinstance(value, TensorValue):
                if value.is_parameter:
                    found.parameters[prefix + name] = value
            elif isinstance(value, Instance):
                if value.is_a(MODULE):
                    visit(value, f"{prefix}{name}.")
                else:
                    found.exact &= not value.cls.unknown_bases
            elif _may_be_module(value):
                found.exact = False
                if value.usage is not None:
                    found.modules[prefix + name] = value
                    found.parameters[f"{prefix}{name}.*"] = parameter_of(vm, value)

    visit(root, "")
    return found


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
            if site is None or module.partial:
                continue
            own = [leaf for leaf in _held_by(vm, value) if leaf.site.clock > module.site.clock]
            if own and registered.isdisjoint(own):
                why: Literal["plain object", "plain container"]
                why = "plain object" if isinstance(value, Instance) else "plain container"
                tape(vm).emit(Overlooked(site, own, why, value))


def _held_by(vm: Machine, holder: Val) -> list[Leaf]:
    if not isinstance(holder, Instance):
        held = contents([holder])
    elif holder.cls.unknown_bases or holder.cls.node is None:
        return []  # It may be a module after all.
    else:
        held = list(holder.attrs.values())
    loose = (each for each in held if isinstance(each, TensorValue) and each.is_parameter)
    in_layers = [leaf for each in held if is_module(each) for leaf in leaves_of(vm, each)]
    return in_layers + [each.leaf for each in loose if each.leaf]


def _call(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    context, node = state(vm), vm.node
    is_outermost, switches = not context.module_depth, modes.switches_of(vm, module)

    def run() -> Val:
        forward = functools.partial(_forward, vm, module)
        return hooks.around_forward(vm, module, args, kwargs, forward)

    context.module_depth += 1
    context.within_eval_call |= bool(switches)
    try:
        if is_outermost and context.call_summaries is not None and vm.iteration is not None:
            result = context.call_summaries.call(vm, module, args, kwargs, run)
        else:
            result = run()
    finally:
        context.module_depth -= 1
        context.within_eval_call &= not switches
    if switches:
        vm.node = node
        modes.note_call(vm, vm.site(), switches, result)
    if is_outermost:
        vm.node = node
        outputs = [each for tensor in tensors_in([result]) if (each := tensor.node)]
        training = module.get_attr(vm, "training") is not False
        tape(vm).emit(ModuleCall(vm.site(), module, outputs, training))
    return result


def _forward(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    result = MISSING if FORWARD in module.attrs else module.special(vm, FORWARD, args, kwargs)
    return vm.call(module.get_attr(vm, FORWARD), args, kwargs) if result is MISSING else result


def _backward_hook(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    tape(vm).has_hooks = True
    return Plain()


def set_training(vm: Machine, module: Val, mode: Val) -> Val:
    """`module.train(mode)`, through the `train` methods that the project has overridden."""
    return _switching(vm, module, mode, lambda: _train(vm, module, mode))


def _switching(vm: Machine, module: Val, mode: Val, action: Callable[[], object]) -> Val:
    """Whatever the action does to the modes is the work of this one call."""
    context = state(vm)
    if context.switching is not None:
        action()
        return module
    if context.making_shows_mode:
        tape(vm).ambient_mode = CERTAIN
    event = ModeSet(vm.site(), module, mode if isinstance(mode, bool) else None)
    event.is_layer = modes.is_layer(module)
    if mode is False:
        whole = tree(vm, module) if is_module(module) else Tree({"": module})
        event.leaves = whole.leaves() or leaves_of(vm, module)
        modes.weigh(vm, event, whole.modules.values())
    context.switching = tape(vm).emit(event)
    try:
        action()
    finally:
        context.switching = None
    return module


def _train(vm: Machine, root: Val, mode: Val) -> None:
    node = vm.node
    overridden: tuple[str, ...] = ()
    for name, each in tree(vm, root).modules.items() if is_module(root) else [("", root)]:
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


def _eval(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    if _overrides_train(module):
        return _switching(vm, module, False, lambda: vm.call_method(module, "train", False))
    return set_training(vm, module, False)


def _parameters(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    found = tree(vm, module)
    tensors: Args = list(found.parameters.values())
    if not vm.flag(argument(args, kwargs, 0, "recurse", True), prefer=True):
        tensors = [tensor for name, tensor in found.parameters.items() if "." not in name]
    state(vm).listed[module] = found.leaves()
    return OneShot(vm, tensors, found.exact)


def _listing(pick: Callable[[Tree], Mapping[str, Val]], named: bool) -> Method:
    def method(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
        found = tree(vm, module)
        picked = pick(found).items()
        if not vm.flag(kwargs.get("recurse", True), prefer=True):
            picked = {name: value for name, value in picked if "." not in name}.items()
        prefix = argument(args, kwargs, 0, "prefix", "")
        items: Args = [
            tuple_of(Plain() if prefix or name.endswith("*") else name, value) if named else value
            for name, value in picked
        ]
        return OneShot(vm, items, found.exact)

    return method


def _named_parameters(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    def pick(found: Tree) -> Mapping[str, Val]:
        state(vm).listed[module] = found.leaves()
        return found.parameters

    return _listing(pick, named=True)(vm, module, args, kwargs)


def _children(found: Tree) -> dict[str, Val]:
    return {name: module for name, module in found.modules.items() if name and "." not in name}


def _buffers(found: Tree) -> dict[str, Val]:
    return {
        f"{prefix}.{name}".removeprefix("."): module.attrs[name]
        for prefix, module in found.modules.items()
        if isinstance(module, Instance)
        for name in module.notes.get(_BUFFER_NAMES, ())
        if isinstance(name, str) and isinstance(module.attrs.get(name), TensorValue)
    }


def _submodules(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """`module._modules`, for reading."""
    result = Map.of(_children(tree(vm, args[0])) if is_module(args[0]) else {}, vm.clock)
    result.exact = False
    return result


def _register_buffer(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
    _register(vm, module, args, kwargs)
    module.noted(_BUFFER_NAMES).append(likely(argument(args, kwargs, 0, "name")))


def _zero_grad(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
    found = tree(vm, module)
    if not found.exact:
        gradients.clear_opaque(vm)
    gradients.clear(vm, found.leaves(), args, kwargs)


def _requires_grad_(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    flag = argument(args, kwargs, 0, "requires_grad", True)
    for tensor in tree(vm, module).parameters.values():
        gradients.set_requires_grad(vm, tensor, flag)
    return module


def _apply(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    function = argument(args, kwargs, 0, "fn")
    done: set[Class] = set()
    callee = function.function if isinstance(function, Bound) else function
    effects = vm.program.effects.of(callee.node) if isinstance(callee, Function) else ~Effect.NONE
    initialises = Effect.MUTATE in effects and not effects & _SINGLES_OUT
    for each in reversed(tree(vm, module).modules.values()):
        # An initialiser does the same to every layer of a class, so one of each shows it all.
        if is_module(each) and not (initialises and each.cls in done):
            done.add(each.cls)
            vm.call(function, [each], {})
    return module


def _load_state_dict(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    found = tree(vm, module)
    is_whole = argument(args, kwargs, 1, "strict", True) is True
    if is_whole and argument(args, kwargs, 2, "assign", False) is True:
        _renew_parameters(vm, module, found)
        found = tree(vm, module)
    return state_dicts.load(vm, found.parameters, args, kwargs)


def _renew_parameters(vm: Machine, root: Instance, found: Tree) -> None:
    """Give each layer new parameters. An optimizer that exists already keeps the old ones."""
    for module in filter(is_module, found.modules.values()):
        for name, old in module.attrs.items():
            if isinstance(old, TensorValue) and old.is_parameter:
                module.attrs[name] = factories.parameter(vm, [None, old.node is not None], {})
    stale = set(found.leaves())
    for optimizer in tape(vm).events(Optimizer):
        if not stale.isdisjoint(optimizer.leaves):
            renewed = [leaf for leaf in leaves_of(vm, root) if leaf not in stale]
            tape(vm).emit(Overlooked(vm.site(), renewed, "replaced", None, optimizer))


def _register(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
    name = likely(argument(args, kwargs, 0, "name"))
    value = argument([*args, *kwargs.values()], {}, 1, "", None)
    if isinstance(name, str):
        if (tensor := tracked(value)) and (node := tensor.node) and node.parents:
            node.bindings += (Binding(vm.site(), value, module.attrs.get(name)),)
        module.attrs[name] = value
    else:
        module.attrs[f"<{len(module.attrs)}>"] = value
        module.partial = True


def _move(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    found = tree(vm, module)
    for tensor in found.parameters.values():
        tensor.dtype = tensor.device = None
    tape(vm).emit(Moved(vm.site(), found.leaves()))
    return module


def methods(table: dict[str, Method]) -> dict[str, Handler]:
    """Handlers for a modelled class, which ignore a call on anything but an instance."""

    def handler(method: Method) -> Handler:
        return lambda vm, args, kwargs: (
            method(vm, args[0], args[1:], kwargs)
            if args and isinstance(args[0], Instance)
            else Unknown()
        )

    return {name: handler(method) for name, method in table.items()}


_MOVES = ("to", "cuda", "cpu", "float", "double", "half", "bfloat16", "type", "to_empty")
_LISTINGS: dict[str, Callable[[Tree], Mapping[str, Val]]] = {
    "buffers": _buffers,
    "modules": lambda found: found.modules,
    "children": _children,
}

MODULE = Class.modelled(
    "torch.nn.Module",
    [],
    methods(
        {
            "__init__": lambda vm, module, args, kwargs: None,
            "__call__": _call,
            "parameters": _parameters,
            "named_parameters": _named_parameters,
            **{name: _listing(pick, named=False) for name, pick in _LISTINGS.items()},
            **{f"named_{name}": _listing(pick, named=True) for name, pick in _LISTINGS.items()},
            "train": lambda vm, module, args, kwargs: set_training(
                vm, module, argument(args, kwargs, 0, "mode", True)
            ),
            "eval": _eval,
            "zero_grad": _zero_grad,
            "requires_grad_": _requires_grad_,
            "apply": _apply,
            "state_dict": lambda vm, module, args, kwargs: state_dicts.take(
                vm, tree(vm, module).parameters, args, kwargs
            ),
            "load_state_dict": _load_state_dict,
            "register_forward_hook": hooks.registrar("after"),
            "register_forward_pre_hook": hooks.registrar("before"),
            "register_backward_hook": _backward_hook,
            "register_full_backward_hook": _backward_hook,
            "register_buffer": _register_buffer,
            "register_parameter": _register,
            "register_module": _register,
            "add_module": _register,
            **dict.fromkeys(("share_memory", "compile", "flatten_parameters"), lambda *_: None),
            **dict.fromkeys(_MOVES, _move),
        }
    ),
)
MODULE.attrs["training"] = True
MODULE.attrs["_modules"] = Descriptor("property", Native(_submodules))
for _registry in ("_buffers", "_parameters"):
    MODULE.attrs[_registry] = Descriptor(
        "property", Native(lambda vm, args, _: vm.get_attr(args[0], "__dict__"))
    )
