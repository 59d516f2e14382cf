"""Hooks of modules and optimizers: their order, their arguments, and the handles that end them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from autolint.interpreter.values.base import Args, Kwargs, Native, Plain, Val, Value, argument
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq, tuple_of

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

When = Literal["before", "after"]

_HOOKS = "hooks"


@dataclass(eq=False)
class Hook(Value):
    """As a value it is its own handle, which a `with` block also removes."""

    function: Val
    when: When
    with_kwargs: bool
    siblings: list[Val]

    def get_attr(self, vm: Machine, name: str) -> Val:
        return Native(lambda vm, args, kwargs: self.exit(vm)) if name == "remove" else Plain()

    def exit(self, vm: Machine) -> None:
        if self in self.siblings:
            self.siblings.remove(self)


def registrar(when: When) -> Callable[[Machine, Instance, Args, Kwargs], Val]:
    def register(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
        siblings = owner.noted(_HOOKS)
        with_kwargs = vm.flag(kwargs.get("with_kwargs", False))
        hook = Hook(argument(args, kwargs, 0, "hook"), when, with_kwargs, siblings)
        siblings.insert(0 if vm.flag(kwargs.get("prepend", False)) else len(siblings), hook)
        return hook

    return register


def hooks_of(owner: Instance, when: When | None = None) -> list[Hook]:
    found = owner.notes.get(_HOOKS, ())
    return [each for each in found if isinstance(each, Hook) and when in (each.when, None)]


def around_forward(
    vm: Machine, module: Instance, args: Args, kwargs: Kwargs, run: Callable[[Args, Kwargs], Val]
) -> Val:
    """Run a module's `forward` between its hooks, each of which may replace what it is given."""
    if not module.notes:
        return run(args, kwargs)
    node = vm.node
    for hook in hooks_of(module, "before"):
        changed = vm.call(hook.function, _given(hook, module, args, kwargs), {})
        if hook.with_kwargs and isinstance(changed, Seq) and len(changed.items) == 2:
            changed, named = changed.items
            pairs = named.entries.values() if isinstance(named, Map) else ()
            kwargs = {key: value for key, value in pairs if isinstance(key, str)}
        if changed is not None:
            is_tuple = isinstance(changed, Seq) and changed.kind == "tuple"
            args = vm.collect(changed)[0] if is_tuple else [changed]
    vm.node = node
    result = run(args, kwargs)
    for hook in hooks_of(module, "after"):
        changed = vm.call(hook.function, [*_given(hook, module, args, kwargs), result], {})
        result = result if changed is None else changed
    return result


def _given(hook: Hook, module: Instance, args: Args, kwargs: Kwargs) -> Args:
    return [module, tuple_of(*args), *([Map.of(kwargs)] if hook.with_kwargs else [])]
