"""Other views of an instance: its `__dict__`, and `super()`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Bound,
    Kwargs,
    Native,
    Unknown,
    Val,
    Value,
    argument,
    defaulted,
    likely,
)
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Instance, bind, store_plainly
from autolint.interpreter.values.sequences import Seq

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


class Attributes(Value):
    """An instance's `__dict__`."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance

    def get_item(self, vm: Machine, index: Val) -> Val:
        name = likely(index)
        return self.instance.get_attr(vm, name) if isinstance(name, str) else Unknown()

    def set_item(self, vm: Machine, index: Val, value: Val) -> None:
        if isinstance(index, str):
            self.instance.attrs[index] = value
        elif isinstance(value, Instance) and vm.frame.activation.receiver is self.instance:
            self.instance.add_unnamed(index, value)
        else:
            self.instance.partial = True
            vm.domain.escape(vm, [value])
            vm.domain.forget(vm, self.instance)
            # Options are set this way, so each flag is now only a default.
            for name, flag in self.instance.attrs.items():
                if isinstance(flag, bool) and name != "training":
                    self.instance.attrs[name] = defaulted(flag, name)

    def mapping(self, vm: Machine) -> Value:
        found = Map.of(self.instance.attrs, vm.clock)
        found.exact = False
        return found

    def get_attr(self, vm: Machine, name: str) -> Val:
        if name in ("get", "update"):
            return Native(self._get if name == "get" else self._update)
        self.instance.partial = True
        if name in ("pop", "clear"):
            vm.domain.forget(vm, self.instance)
        return Unknown(name, self)

    def contains(self, vm: Machine, item: Val) -> Val:
        known = self._has(vm, item)
        return super().contains(vm, item) if known is None else known

    def _has(self, vm: Machine, name: Val) -> bool | None:
        """Only what the project's own class sets is known to be absent until then."""
        instance = self.instance
        if not isinstance(name, str) or name in instance.attrs:
            return isinstance(name, str) or None
        is_own = instance.cls.stores(vm, name)
        return False if is_own and not (instance.partial or instance.has_unnamed) else None

    def _get(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        name = argument(args, {}, 0, "")
        if (known := self._has(vm, name)) is None:
            return Unknown()
        return self.instance.attrs[str(name)] if known else argument(args, {}, 1, "", None)

    def _update(self, vm: Machine, args: Args, kwargs: Kwargs) -> None:
        given = Map(vm.clock)
        given.update(vm, args, kwargs)
        if not given.exact:
            self.set_item(vm, Unknown(), Seq("list", args))
        for name, value in given.entries.values():
            self.set_item(vm, name, value)


class Super(Value):
    def __init__(self, owner: Val, receiver: Val) -> None:
        self.owner = owner
        self.receiver = receiver

    def get_attr(self, vm: Machine, name: str) -> Val:
        receiver = self.receiver
        cls = receiver.cls if isinstance(receiver, Instance) else receiver
        if not isinstance(cls, Class):
            return Unknown(name)
        found = cls.find(name, after=self.owner if isinstance(self.owner, Class) else None)
        if found is not MISSING:
            return bind(vm, found, MISSING if receiver is cls else receiver, cls)
        if name == "__setattr__" and isinstance(receiver, Instance):
            return Bound(Native(store_plainly), [receiver])
        if cls.unknown_bases or not name.startswith("__init"):
            return Unknown(name, receiver)
        return Native(lambda vm, args, kwargs: None)
