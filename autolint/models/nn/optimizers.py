"""Optimizers: what they are given, how they step, and how they clear."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from autolint.autograd.events import Backward, Clear, Contribution, NonLeafUse, Optimizer, Step
from autolint.autograd.graph import ASSUMED, CERTAIN, Leaf
from autolint.interpreter import loops
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import (
    ITERATED,
    MISSING,
    Args,
    Kwargs,
    Native,
    Plain,
    Unknown,
    Val,
    argument,
    likely,
    positional,
)
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.nn import hooks
from autolint.models.nn.modules import Method, guarded, is_module, methods, note_overlooked
from autolint.models.opaque.names import Hint, head_word, hints
from autolint.models.opaque.origins import include_any, origins_of
from autolint.models.state import state, tape
from autolint.models.tensor import gradients
from autolint.models.tensor.values import (
    TensorValue,
    contents,
    known_usage,
    tensors_in,
    tracked,
    usage,
)
from autolint.syntax.blocks import identifier

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_CLOSURE_RUNS_OF_LBFGS = 3
_EACH = ("each",)
_ADDED = "added groups"
# Marks a class whose `step` goes through `.data`, and so leaves versions alone as a fused one does.
WRITES_DATA = "writes through data"


def optimizer_of(value: Val) -> Optimizer | None:
    if isinstance(value, Instance):
        return value.payload if isinstance(value.payload, Optimizer) else None
    return known.optimizer if (known := known_usage(value)) else None


def looks_like_one(value: Unknown, alias: str = "") -> bool:
    """Whether an opaque value that steps is an optimizer, and not a scheduler or the like."""
    known, named = usage(value), hints(value.name) | hints(alias) | _hints_of_collection(value)
    if known.optimizer is not None:
        return True
    is_named = Hint.OPTIMIZER in named and Hint.STEPPER not in named
    if is_named and known.given:
        return not known.called  # A module that holds it has only taken it for a layer.
    return (is_named or bool(known.given)) and not known.is_module


def _hints_of_collection(item: Unknown) -> frozenset[Hint]:
    """`optimizers["generator"]` is an optimizer, but `opt["generator"]` may be a setting."""
    whole = item.owner
    if type(whole) is not Unknown or whole.parts.get(("item", item.key)) is not item:
        return frozenset()
    named = hints(head_word(whole.name))
    return frozenset() if Hint.SETTINGS in named else named & {Hint.OPTIMIZER}


def one_of(collection: Unknown) -> Val:
    """An opaque list of optimizers keeps its items, unlike a loader. One stands for all."""
    if not (collection.name.endswith("s") and Hint.OPTIMIZER in hints(head_word(collection.name))):
        return MISSING
    is_indexed = any(isinstance(slot, tuple) and slot[0] == "item" for slot in collection.parts)
    return MISSING if is_indexed else collection.part(_EACH, "", ITERATED)


def listed_in(values: Args) -> Args:
    """The optimizers that stand for the items of any such lists among the values."""
    return [e.parts[_EACH] for e in values if type(e) is Unknown and _EACH in e.parts]


def adopt(vm: Machine, value: Unknown) -> Optimizer:
    """Take an unknown value for an optimizer, of the parameters that went into making it."""
    known = usage(value)
    if known.optimizer is None:
        optimizer = known.optimizer = tape(vm).add_optimizer(vm.site())
        optimizer.leaves, optimizer.value = list(known.given), value
        optimizer.complete, optimizer.opaque = False, True
        backwards, clears = tape(vm).events(Backward), tape(vm).events(Clear)
        if backwards and backwards[-1].accumulates:
            if not clears or clears[-1].site.clock < backwards[-1].site.clock:
                pending = Contribution(optimizer.stand_in, backwards[-1], ASSUMED)
                optimizer.stand_in.contributions.append(pending)
                backwards[-1].contributions.append(pending)
    return known.optimizer


def step(vm: Machine, optimizer: Optimizer, closure: Val = None, implied: bool = False) -> Val:
    node, result = vm.node, None
    if closure is not None:
        mode, tape(vm).chosen_mode = tape(vm).chosen_mode, CERTAIN
        try:
            result = vm.call(closure, [], {})
        finally:
            tape(vm).chosen_mode, vm.node = mode, node
    vm.note_effect()
    vm.want_more_iterations()
    event: Step = tape(vm).step(_site_of_step(vm, optimizer), optimizer)
    event.implied = implied
    if optimizer.opaque:
        # It may own any parameter that no other optimizer has.
        claimed = {leaf for other in tape(vm).events(Optimizer) for leaf in other.leaves}
        for leaf in tape(vm).leaves:
            may_own = leaf not in claimed and not tape(vm).is_passing(leaf)
            for contribution in leaf.contributions if may_own else ():
                contribution.read = True
    return result


def _site_of_step(vm: Machine, optimizer: Optimizer) -> Site:
    """A subclass's `super().step()` counts as the call that the program makes of that subclass."""
    site, running = vm.site(), vm.frame.activation
    is_override = running.receiver is optimizer.value and identifier(running.function) == "step"
    return replace(running.caller, clock=site.clock) if is_override and running.caller else site


def zero_grad(vm: Machine, optimizer: Optimizer, args: Args, kwargs: Kwargs) -> None:
    if isinstance(optimizer.given, Unknown) and optimizer.given.key == "param_groups":
        gradients.clear_opaque(vm)  # It wraps an opaque optimizer, and has the same parameters.
    elif not optimizer.complete:
        gradients.clear_opaque(vm, by=optimizer)
        for other in tape(vm).events(Optimizer):
            if other is not optimizer and _may_share_weights(optimizer, other):
                tape(vm).havoc_gradients(vm.site(), other.all_leaves)
    gradients.clear(vm, [*optimizer.leaves, optimizer.stand_in], args, kwargs, optimizer)


def _may_share_weights(cleared: Optimizer, other: Optimizer) -> bool:
    """An item of an opaque list may be one that the program also has by name."""
    is_an_item = isinstance(cleared.value, Unknown) and cleared.value.key is ITERATED
    return (is_an_item and other.opaque) or include_any(cleared.origins, other.origins)


def _items_of(vm: Machine, given: Val) -> tuple[Args, bool]:
    node = vm.node
    found = ([given], True) if isinstance(given, TensorValue) else vm.collect(given)
    vm.node = node
    return list(found[0]), found[1]


def _add_group(vm: Machine, owner: Instance, optimizer: Optimizer, group: Map) -> None:
    items, exact = _items_of(vm, group.get_item(vm, "params"))
    if optimizer.differentiable:  # Its step is part of the graph, and it takes any tensor.
        vm.domain.escape(vm, items)
        items, exact = [], False
    items = [each.items[-1] if isinstance(each, Seq) and each.items else each for each in items]
    optimizer.origins += origins_of(items)
    items = [tensor if (tensor := tracked(each)) and tensor.leaf else each for each in items]
    tensors = [each for each in items if isinstance(each, TensorValue)]
    for tensor in tensors:
        node = tensor.node
        if node is not None and node.parents and node.exists == CERTAIN and not tensor.retains_grad:
            tape(vm).emit(NonLeafUse(vm.site(), tensor, node, "optimised", node.exists))
            exact = False
        elif node is not None and _is_only_kept_moved(tensor):
            tape(vm).emit(NonLeafUse(vm.site(), tensor, node, "optimised", CERTAIN))
        elif tensor.leaf is None:  # It may be made to require grad later.
            exact &= node is None
            tensor.leaf = Leaf(vm.site(), tensor)
            tape(vm).leaves.append(tensor.leaf)
    leaves = [tensor.leaf for tensor in tensors if tensor.leaf]
    optimizer.leaves += leaves
    optimizer.complete &= exact and len(tensors) == len(items)
    chosen = set(leaves)
    for module, handed in state(vm).listed.items():
        if handed and chosen.issuperset(handed):
            optimizer.groups.append(handed)
            if isinstance(module, Unknown):
                usage(module).trainable = True
        is_all_hidden = exact and not items and not handed
        if is_module(module) and (is_all_hidden or not chosen.isdisjoint(handed)):
            note_overlooked(vm, module)
    unseen: Args = [] if exact and len(tensors) == len(items) else [Unknown("p")]
    group.set_item(vm, "params", Seq("list", [*tensors, *unseen], not unseen, vm.clock))
    group.exact = False
    owner.noted(_ADDED).append(group)
    vm.call_method(owner.get_attr(vm, "param_groups"), "append", group)


def _is_only_kept_moved(tensor: TensorValue) -> bool:
    """Whether it is a leaf of which, on a GPU, the program would have only the moved copy."""
    if tensor.moved is None or tensor.leaf is None:
        return False
    move, targets = tensor.moved.site.statement, [each.site for each in tensor.leaf.bindings]
    if move is tensor.site.statement:
        return True
    is_rebound = len({identifier(each.node) for each in targets}) == 1
    return is_rebound and any(each.statement is move for each in targets)


def _state_of_parameters(vm: Machine) -> Unknown:
    """What it holds is not known, but to look a parameter up does nothing to that parameter."""
    held = Unknown("state")
    held.parts["get"] = Native(lambda vm, args, kwargs: held.get_item(vm, *positional(args, 1)))
    vm.owners.append(held)  # It now refers to itself, so the machine must take it apart.
    return held


def _initialise(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> None:
    optimizer = owner.payload = tape(vm).add_optimizer(owner.site)
    optimizer.value, optimizer.fused = owner, "fused" in kwargs and vm.flag(kwargs["fused"])
    optimizer.fused |= owner.cls.find(WRITES_DATA) is True
    held = _state_of_parameters(vm)
    owner.attrs.update(param_groups=Seq("list", []), defaults=Plain(), state=held)
    optimizer.differentiable = vm.flag(kwargs.get("differentiable", False))
    if any(cls.name == "LBFGS" for cls in owner.cls.mro):
        once = likely(argument(args, kwargs, 2, "max_iter", None)) == 1
        optimizer.repeats_closure = not once or kwargs.get("line_search_fn") is not None
    optimizer.given = argument(args, kwargs, 0, "params")
    items, exact = _items_of(vm, optimizer.given)
    groups = [each for each in items if isinstance(each, Map)]
    if not items or len(groups) < len(items):
        groups = [Map.of({"params": Seq("list", items, exact)})]
    for group in groups:
        _add_group(vm, owner, optimizer, group)
    optimizer.complete &= exact
    if optimizer.is_empty:  # A loop over its groups must meet the parameters that were missed.
        groups[0].set_item(vm, "params", Seq("list", [Unknown("p")], False, vm.clock))


def _step(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
    closure = argument(args, kwargs, 0, "closure", None)
    if (optimizer := optimizer_of(owner)) is None:
        return Unknown()
    if closure is not None and optimizer.repeats_closure:
        loops.repeat(vm, vm.node, _CLOSURE_RUNS_OF_LBFGS - 1, _stepping(vm, optimizer, closure))
    if _has_lost_a_group(owner):
        tape(vm).havoc_gradients(vm.site(), optimizer.all_leaves)
    _take_up_replacements(vm, owner, optimizer)
    _run_hooks(vm, owner, "before")
    result = step(vm, optimizer, closure)
    options = contents([*args, *kwargs.values()])
    if any(isinstance(each, Function) and each is not closure for each in options):
        # A subclass's `step` may call it, as a line search does, and so may clear them.
        tape(vm).havoc_gradients(vm.site(), optimizer.all_leaves)
    _run_hooks(vm, owner, "after")
    return result


def _has_lost_a_group(owner: Instance) -> bool:
    groups = owner.attrs.get("param_groups")
    return (
        isinstance(groups, Seq) and groups.shrinks and len(groups.items) < len(owner.noted(_ADDED))
    )


def _take_up_replacements(vm: Machine, owner: Instance, optimizer: Optimizer) -> None:
    """A program may put new parameters in a group, as when it adds points to a scene."""
    groups = (each for each in owner.noted(_ADDED) if isinstance(each, Map))
    lists = (each.get_item(vm, "params") for each in groups)
    items = (item for each in lists if isinstance(each, Seq) for item in each.items)
    held = (each.leaf for each in items if type(each) is TensorValue and each.leaf)
    known = set(optimizer.leaves)
    optimizer.leaves += [each for each in held if each not in known]


def _run_hooks(vm: Machine, owner: Instance, when: hooks.When) -> None:
    node = vm.node
    for hook in hooks.hooks_of(owner, when):
        vm.call(hook.function, [owner, Plain(), Plain()], {})
    vm.node = node


def _stepping(vm: Machine, optimizer: Optimizer, closure: Val) -> Callable[[], None]:
    node = vm.node

    def once() -> None:
        vm.node = node
        step(vm, optimizer, closure)

    return once


def _zero_grad(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> None:
    if optimizer := optimizer_of(owner):
        zero_grad(vm, optimizer, args, kwargs)
        return
    # A wrapper that skips `__init__` borrows the groups of the optimizer within.
    groups = owner.get_attr(vm, "param_groups")
    for each in tape(vm).events(Optimizer):
        if isinstance(each.value, Instance) and each.value.attrs.get("param_groups") is groups:
            zero_grad(vm, each, args, kwargs)
            return
    leaves = [tensor.leaf for tensor in tensors_in([groups, owner], objects=True)]
    tape(vm).havoc_gradients(vm.site(), list(filter(None, leaves)))
    gradients.clear_opaque(vm)


def _add_param_group(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> None:
    group = argument(args, kwargs, 0, "param_group")
    if optimizer := optimizer_of(owner):
        _add_group(vm, owner, optimizer, group if isinstance(group, Map) else Map(exact=False))


SIGNATURES = {"zero_grad": "set_to_none", "add_param_group": "param_group"}
_METHODS: dict[str, Method] = {
    "__init__": _initialise,
    "step": _step,
    "zero_grad": _zero_grad,
    "register_step_pre_hook": hooks.registrar("before"),
    "register_step_post_hook": hooks.registrar("after"),
    "add_param_group": _add_param_group,
    "state_dict": lambda vm, owner, args, kwargs: Plain(),
    "load_state_dict": lambda vm, owner, args, kwargs: None,
}
OPTIMIZER = Class.modelled("torch.optim.Optimizer", [], methods(guarded(_METHODS, SIGNATURES)))
