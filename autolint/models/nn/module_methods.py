"""The methods of `nn.Module`: its call, its listings, and what changes its members."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from autolint.autograd.events import ModuleCall, Optimizer, Overlooked
from autolint.autograd.graph import Binding
from autolint.autograd.weights import Moved
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Bound,
    Kwargs,
    Native,
    Plain,
    Val,
    argument,
    likely,
)
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Descriptor, Instance
from autolint.interpreter.values.one_shot import OneShot
from autolint.interpreter.values.sequences import tuple_of
from autolint.models.conventions import FORWARD
from autolint.models.nn import hooks, modes, state_dicts
from autolint.models.nn.modules import (
    BUFFER_NAMES,
    Method,
    Tree,
    evaluate,
    guarded,
    is_module,
    leaves_of,
    methods,
    opaque_call,
    set_training,
    tree,
)
from autolint.models.state import state, tape
from autolint.models.tensor import factories, gradients
from autolint.models.tensor.values import (
    TensorValue,
    tensors_in,
    tracked,
)

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

# What `apply` must do to each layer, and not just to one of each class.
_SINGLES_OUT = Effect.GRADIENT | Effect.STORE | Effect.CUT | Effect.SET_MODE


def _call(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    context, node = state(vm), vm.node
    is_outermost, switches = not context.module_depth, modes.switches_of(vm, module)
    if not (is_outermost or switches or module.notes):  # Nine calls in ten.
        return _forward(vm, module, args, kwargs)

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
    if switches and module.attrs.get("training") is False:  # Its `forward` may call `train()`.
        vm.node = node
        modes.note_call(vm, module, switches, result)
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


def _parameters(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    found = tree(vm, module)
    tensors: Args = list(found.parameters.values())
    if not vm.flag(argument(args, kwargs, 0, "recurse", True), prefer=True):
        tensors = [tensor for name, tensor in found.parameters.items() if "." not in name]
    leaves = state(vm).listed[module] = found.leaves()
    state(vm).enumerated.update(leaves)
    return OneShot(vm, tensors, found.exact)


def _listing(pick: Callable[[Tree], Mapping[str, Val]], named: bool) -> Method:
    def method(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
        found = tree(vm, module)
        state(vm).enumerated.update(found.leaves())
        picked = pick(found).items()
        recurse = argument(args, kwargs, int(named), "recurse", True)
        if not vm.flag(recurse, prefer=True):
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
        for name in module.notes.get(BUFFER_NAMES, ())
        if isinstance(name, str) and isinstance(module.attrs.get(name), TensorValue)
    }


class _Submodules(Map):
    """`module._modules`. What is stored in it is registered."""

    owner: Val = None

    def get_item(self, vm: Machine, index: Val) -> Val:
        opaque = super().get_item(vm, index)
        layer = self.owner.numbered(index) if is_module(self.owner) else MISSING
        return opaque if layer is MISSING else layer

    def set_item(self, vm: Machine, index: Val, value: Val) -> None:
        super().set_item(vm, index, value)
        vm.call_method(self.owner, "add_module", index, value)

    def remove(self, vm: Machine, name: str) -> None:
        if is_module(self.owner) and name in self.entries:
            self.owner.guessed[name] = self.find(name)
            self.owner.delete_attr(vm, name)
        super().remove(vm, name)

    def delete_item(self, vm: Machine, index: Val) -> None:
        self.remove(vm, str(likely(index)))


def _submodules(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    result = _Submodules(vm.clock, exact=False)
    result.owner = args[0]
    result.entries = Map.of(_children(tree(vm, args[0])) if is_module(args[0]) else {}).entries
    return result


def _by_dotted_name(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    name, whole = likely(argument(args, kwargs, 0, "target")), tree(vm, module)
    found = {**whole.modules, **whole.parameters, **_buffers(whole)}.get(str(name))
    return found or opaque_call(vm, "get_submodule", module, args, kwargs)


def _set_submodule(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    target = likely(argument(args, kwargs, 0, "target"))
    path, _, name = str(target).rpartition(".")
    parent = tree(vm, module).modules.get(path)
    if not (isinstance(target, str) and is_module(parent)):
        return opaque_call(vm, "set_submodule", module, args, kwargs)
    parent.set_attr(vm, name, argument(args, kwargs, 1, "module"))
    return None


def _register_buffer(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
    _register(vm, module, args, kwargs)
    if isinstance(tensor := argument(args, kwargs, 1, "tensor"), TensorValue) and tensor.leaf:
        # A move of the module replaces a buffer by a computed copy, even if it is a `Parameter`.
        tensor.is_parameter, tensor.may_be_copy = False, True
    module.noted(BUFFER_NAMES).append(likely(argument(args, kwargs, 0, "name")))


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
            tape(vm).bind(node, Binding(vm.site(), value, module.attrs.get(name)))
        module.attrs[name] = value
    else:
        module.add_unnamed(argument(args, kwargs, 0, "name"), value)


def _move(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    found = tree(vm, module)
    for tensor in found.parameters.values():
        tensor.dtype = tensor.device = None
        tensor.placed = argument(args, kwargs, 0, "device", tensor.placed)
    tape(vm).emit(Moved(vm.site(), found.leaves()))
    return module


_MOVES = ("to", "cuda", "xpu", "cpu", "float", "double", "half", "bfloat16", "type", "to_empty")
_LISTINGS: dict[str, Callable[[Tree], Mapping[str, Val]]] = {
    "buffers": _buffers,
    "modules": lambda found: found.modules,
    "children": _children,
}

# The parameters that the models know.
SIGNATURES = {
    "parameters": "recurse",
    "named_parameters": "prefix recurse",
    "named_buffers": "prefix recurse",
    "named_modules": "",
    "train": "mode",
    "zero_grad": "set_to_none",
    "requires_grad_": "requires_grad",
    "apply": "fn",
    "load_state_dict": "state_dict strict assign",
    "register_buffer": "name tensor persistent",
    "register_forward_hook": "hook prepend with_kwargs always_call",
    "register_forward_pre_hook": "hook prepend with_kwargs",
}
_METHODS: dict[str, Method] = {
    "__init__": lambda vm, module, args, kwargs: None,
    "__call__": _call,
    "parameters": _parameters,
    "named_parameters": _named_parameters,
    **{name: _listing(pick, named=False) for name, pick in _LISTINGS.items()},
    **{f"named_{name}": _listing(pick, named=True) for name, pick in _LISTINGS.items()},
    "train": lambda vm, module, args, kwargs: set_training(
        vm, module, argument(args, kwargs, 0, "mode", True)
    ),
    "eval": lambda vm, module, args, kwargs: evaluate(vm, module),
    "zero_grad": _zero_grad,
    **dict.fromkeys(("get_submodule", "get_parameter", "get_buffer"), _by_dotted_name),
    "set_submodule": _set_submodule,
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
    "register_full_backward_pre_hook": _backward_hook,
    "register_buffer": _register_buffer,
    "register_parameter": _register,
    "register_module": _register,
    "add_module": _register,
    **dict.fromkeys(("share_memory", "compile", "flatten_parameters"), lambda *_: None),
    **dict.fromkeys(_MOVES, _move),
}
_OWN_DICT = Descriptor("property", Native(lambda vm, args, _: vm.get_attr(args[0], "__dict__")))
ATTRIBUTES: dict[str, Val] = {
    **{name: Native(handler) for name, handler in methods(guarded(_METHODS, SIGNATURES)).items()},
    "training": True,
    "_modules": Descriptor("property", Native(_submodules)),
    "_buffers": _OWN_DICT,
    "_parameters": _OWN_DICT,
}
