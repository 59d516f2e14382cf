"""`nn.Module`: its tree of submodules and parameters, its modes, its hooks and its call."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeGuard

from autolint.autograd.events import ModuleCall, Overlooked
from autolint.autograd.graph import CERTAIN, Leaf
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
from autolint.interpreter.values.objects import Attributes, Class, Descriptor, Instance
from autolint.interpreter.values.sequences import Seq, tuple_of
from autolint.models.conventions import FORWARD
from autolint.models.opaque.graph_inference import parameter_of
from autolint.models.state import state, tape
from autolint.models.tensor import boundary, gradients
from autolint.models.tensor.values import TensorValue, contents, may_be_tensor, tensors_in, usage

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

Method = Callable[["Machine", Instance, Args, Kwargs], Val]

FORWARD_HOOKS = "forward hooks"
_BUFFER_NAMES = "buffer names"
_LARGEST_KNOWN_STATE = 24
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
    known = value.usage
    return known is None or not known.is_tensor


def tree(vm: Machine, root: Instance) -> Tree:
    found = Tree()
    seen: set[Val] = {root}

    def visit(module: Instance, prefix: str) -> None:
        found.modules[prefix.removesuffix(".")] = module
        held = module.payload
        if module.partial or module.cls.unknown_bases or not getattr(held, "exact", True):
            found.exact = False
        for name, value in members(module):
            if not isinstance(value, _MAY_BE_MEMBERS) or value in seen:
                continue
            seen.add(value)
            if isinstance(value, TensorValue):
                if value.is_parameter:
                    found.parameters[prefix + name] = value
            elif is_module(value):
                visit(value, f"{prefix}{name}.")  # type: ignore[arg-type]
            elif isinstance(value, Instance):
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
    parameter = value.usage.parameter if type(value) is Unknown and value.usage else None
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
            is_object = isinstance(value, Instance)
            if is_object and (value.cls.unknown_bases or value.cls.node is None):
                continue  # It may be a module after all.
            held = list(value.attrs.values()) if is_object else contents([value])
            leaves = [leaf for each in held if is_module(each) for leaf in leaves_of(vm, each)]
            leaves += [each.leaf for each in held if getattr(each, "is_parameter", 0) and each.leaf]
            own = [leaf for leaf in leaves if leaf.site.clock > module.site.clock]
            if own and registered.isdisjoint(own):
                why: Literal["plain object", "plain container"]
                why = "plain object" if is_object else "plain container"
                tape(vm).emit(Overlooked(site, own, why, value))


def _call(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    context, node = state(vm), vm.node
    is_outermost = not context.module_depth
    context.module_depth += 1
    try:
        if is_outermost and context.call_summaries is not None and vm.iteration is not None:
            run = functools.partial(_with_hooks, vm, module, args, kwargs)
            result = context.call_summaries.call(vm, module, args, kwargs, run)
        else:
            result = _with_hooks(vm, module, args, kwargs)
    finally:
        context.module_depth -= 1
    if is_outermost:
        vm.node = node
        outputs = [each for tensor in tensors_in([result]) if (each := tensor.node)]
        training = module.get_attr(vm, "training") is not False
        tape(vm).emit(ModuleCall(vm.site(), module, outputs, training))
    return result


def _with_hooks(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    node, hooks = vm.node, module.notes.get(FORWARD_HOOKS, ())
    for kind, hook in hooks:
        if kind == "before":
            changed = vm.call(hook, [module, tuple_of(*args)], {})
            if changed is not None:
                args = changed.items if isinstance(changed, Seq) else [changed]
    vm.node = node
    result = MISSING if FORWARD in module.attrs else module.special(vm, FORWARD, args, kwargs)
    if result is MISSING:
        result = vm.call(module.get_attr(vm, FORWARD), args, kwargs)
    for kind, hook in hooks:
        if kind == "after":
            changed = vm.call(hook, [module, tuple_of(*args), result], {})
            result = result if changed is None else changed
    return result


def _hook(kind: str) -> Method:
    def register(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
        entry = (kind, argument(args, kwargs, 0, "hook"))
        hooks = module.noted(FORWARD_HOOKS)
        hooks.append(entry)
        handle = Instance(_HANDLE, vm)
        handle.attrs["remove"] = Native(lambda *_: hooks.remove(entry) if entry in hooks else None)
        return handle

    return register


def _backward_hook(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    tape(vm).has_hooks = True
    return Plain()


def set_training(vm: Machine, module: Val, mode: Val) -> Val:
    if state(vm).making_shows_mode:
        tape(vm).ambient_mode = CERTAIN
    for each in tree(vm, module).modules.values() if is_module(module) else [module]:
        if isinstance(each, Instance):
            each.attrs["training"] = mode
        else:
            usage(each).training = mode is not False
    return module


def _parameters(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    found = tree(vm, module)
    tensors: Args = list(found.parameters.values())
    if not vm.flag(argument(args, kwargs, 0, "recurse", True), prefer=True):
        tensors = [tensor for name, tensor in found.parameters.items() if "." not in name]
    state(vm).listed[module] = found.leaves()
    return Seq("list", tensors, found.exact, vm.clock)


def _named(pick: Callable[[Tree], dict[str, Val]]) -> Method:
    def method(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
        found = tree(vm, module)
        pairs = [
            tuple_of(Plain() if name.endswith("*") else name, value)
            for name, value in pick(found).items()
        ]
        return Seq("list", pairs, found.exact, vm.clock)

    return method


def _unnamed(named: Method) -> Method:
    def method(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
        pairs = named(vm, module, args, kwargs)
        return pairs.like(vm, [pair.items[1] for pair in pairs.items])

    return method


def _children(found: Tree) -> dict[str, Val]:
    return {name: module for name, module in found.modules.items() if name and "." not in name}


def _buffers(found: Tree) -> dict[str, Val]:
    return {
        f"{prefix}.{name}".removeprefix("."): module.attrs[name]
        for prefix, module in found.modules.items()
        if isinstance(module, Instance)
        for name in module.notes.get(_BUFFER_NAMES, ())
        if isinstance(module.attrs.get(name), TensorValue)
    }


def _submodules(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """`module._modules`, for reading."""
    found = tree(vm, args[0])
    result = Map.of(_children(found), vm.clock)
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
    function, done = argument(args, kwargs, 0, "fn"), set()
    callee = function.function if isinstance(function, Bound) else function
    effects = vm.program.effects.of(callee.node) if isinstance(callee, Function) else ~Effect.NONE
    initialises = Effect.MUTATE in effects and not effects & _SINGLES_OUT
    for each in reversed(tree(vm, module).modules.values()):
        # An initialiser does the same to every layer of a class, so one of each shows it all.
        if is_module(each) and not (initialises and each.cls in done):
            done.add(each.cls)
            vm.call(function, [each], {})
    return module


def _state_dict(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    parameters = tree(vm, module).parameters
    if "keep_vars" in kwargs or len(parameters) > _LARGEST_KNOWN_STATE:
        return Unknown()
    result = Map.of({name: boundary.alias(vm, p, "state_dict") for name, p in parameters.items()})
    result.exact = False
    return result


def _load_state_dict(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    site = vm.site()
    for tensor in tree(vm, module).parameters.values() if "assign" not in kwargs else ():
        tape(vm).write(site, boundary.alias(vm, tensor, "detach"), "load_state_dict")
    return Plain()


def _register(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
    name = likely(argument(args, kwargs, 0, "name"))
    value = argument([*args, *kwargs.values()], {}, 1, "", None)
    if isinstance(name, str):
        module.attrs[name] = value
    else:
        module.attrs[f"<{len(module.attrs)}>"] = value
        module.partial = True


def _move(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    for tensor in tree(vm, module).parameters.values():
        tensor.dtype = tensor.device = None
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
_HANDLE = Class("torch.utils.hooks.RemovableHandle", [], {})
_NAMED_MODULES = _named(lambda found: found.modules)

MODULE = Class.modelled(
    "torch.nn.Module",
    [],
    methods(
        {
            "__init__": lambda vm, module, args, kwargs: None,
            "__call__": _call,
            "parameters": _parameters,
            "named_parameters": _named(lambda found: found.parameters),
            "named_buffers": _named(_buffers),
            "buffers": _unnamed(_named(_buffers)),
            "named_modules": _NAMED_MODULES,
            "modules": _unnamed(_NAMED_MODULES),
            "named_children": _named(_children),
            "children": _unnamed(_named(_children)),
            "train": lambda vm, module, args, kwargs: set_training(
                vm, module, argument(args, kwargs, 0, "mode", True)
            ),
            "eval": lambda vm, module, args, kwargs: set_training(vm, module, False),
            "zero_grad": _zero_grad,
            "requires_grad_": _requires_grad_,
            "apply": _apply,
            "state_dict": _state_dict,
            "load_state_dict": _load_state_dict,
            "register_forward_hook": _hook("after"),
            "register_forward_pre_hook": _hook("before"),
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
        "property", Native(lambda vm, args, _: Attributes(args[0]))
    )


# mypy: disable-error-code="arg-type"
# mypy: disable-error-code="attr-defined"
# mypy: disable-error-code="comparison-overlap"
# mypy: disable-error-code="index"
# mypy: disable-error-code="misc"
# mypy: disable-error-code="no-any-return"
# mypy: disable-error-code="return-value"
# mypy: disable-error-code="str-bytes-safe"
# mypy: disable-error-code="str-unpack"
# mypy: disable-error-code="union-attr"
# mypy: disable-error-code="unused-ignore"
