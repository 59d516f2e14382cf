"""Classes and their instances, whether the project or a model defines them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING

from autolint.interpreter.effects import Effect
from autolint.interpreter.mentions import stored
from autolint.interpreter.signals import Raised
from autolint.interpreter.values.base import (
    MISSING,
    UNSUPPORTED,
    Args,
    Bound,
    Handler,
    Items,
    Kwargs,
    Native,
    Plain,
    Unknown,
    Val,
    Value,
    positional,
)
from autolint.interpreter.values.counts import as_counted
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.sequences import Seq
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

DICT_PATH = "builtins.dict"
_OF_A_CYCLE = Effect.TRAIN | Effect.STEP | Effect.CUT | Effect.SET_MODE
_ACCESSORS = {
    "__getattr__": "getattr",
    "__getattribute__": "getattr",
    "__setattr__": "setattr",
    "__delattr__": "delattr",
}


class Descriptor(Value):
    """A property, perhaps a cached one; a static method or a class method."""

    def __init__(self, kind: str, function: Val, setter: Val = None) -> None:
        self.kind = kind
        self.function = function
        self.setter = setter

    def get_attr(self, vm: Machine, name: str) -> Val:
        if name == "setter":
            return Native(lambda vm, args, kwargs: Descriptor(self.kind, self.function, *args[:1]))
        return Native(lambda vm, args, kwargs: self)

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        if isinstance(self.function, Native):  # A model counts on what `bind` passes to it.
            return super().call(vm, args, kwargs)
        return vm.call(self.function, args, kwargs)


class Class(Value):
    """A class with no `node` comes from a model. It outlives the execution, so it never changes."""

    is_dataclass = False
    metaclass: Class | None = None

    def __init__(
        self, path: str, bases: Iterable[Val], attrs: dict[str, Val], node: ir.Class | None = None
    ) -> None:
        self.path = path
        self.name = path.rpartition(".")[2]
        self.attrs = attrs
        self.node = node
        bases = list(bases)
        bases = [Unknown(base.path) if isinstance(base, Native) else base for base in bases]
        known = [base for base in bases if isinstance(base, Class)]
        # Keeping each class's last place gives Python's order for all but contrived hierarchies.
        inherited = [each for base in known for each in base.mro]
        self.mro: list[Class] = [self, *reversed(dict.fromkeys(reversed(inherited)))]
        self.unknown_bases: list[Unknown] = [base for base in bases if isinstance(base, Unknown)]
        self.unknown_bases += [each for base in known for each in base.unknown_bases]
        self.is_dict: bool = path == DICT_PATH or any(base.is_dict for base in known)

    @classmethod
    def modelled(cls, path: str, bases: Iterable[Class], methods: Mapping[str, Handler]) -> Class:
        return cls(path, bases, {name: Native(handler) for name, handler in methods.items()})

    def find(self, name: str, after: Class | None = None) -> Val:
        order = self.mro
        if after is not None and after in order:
            order = order[order.index(after) + 1 :]
        for each in order:
            if name in each.attrs:
                return each.attrs[name]
        return MISSING

    def stores(self, vm: Machine, name: str) -> bool:
        """Whether its source, or that of a base, assigns to an attribute of that name."""
        bodies = (each.node for each in self.mro if each.node)
        return any(stored(name) in vm.program.mentions.of(each) for each in bodies)

    def get_attr(self, vm: Machine, name: str) -> Val:
        found = self.find(name)
        if found is MISSING:
            if name == "__setattr__":
                return Native(store_plainly)
            if name == "__subclasses__" and self.node is not None:
                return Native(lambda vm, args, kwargs: vm.subclasses_of(self))
            if self.metaclass and isinstance(shared := self.metaclass.find(name), Map):
                return shared
            return self.name if name in ("__name__", "__qualname__") else Unknown(name, self)
        owner = next(each for each in self.mro if name in each.attrs)
        if type(found) is Native and owner.node is None:
            return owner._unbound(name, found)
        return bind(vm, found, MISSING, self)

    def _unbound(self, name: str, method: Native) -> Native:
        """A model's method is followed only on a receiver of its own class."""

        def call(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
            first = args[0] if args else None
            cls = first.cls if isinstance(first, Instance) and name != "__new__" else first
            if isinstance(cls, Class) and self in cls.mro:
                return method.call(vm, args, kwargs)
            return vm.domain.call_unknown(vm, Unknown(name), args, kwargs)

        return Native(call, method.path)

    def set_attr(self, vm: Machine, name: str, value: Val) -> None:
        if self.node is not None:
            self.attrs[name] = value

    def get_item(self, vm: Machine, index: Val) -> Val:
        look_up = self.find("__class_getitem__")
        return look_up.call(vm, [self, index], {}) if isinstance(look_up, Native) else self

    def iterate(self, vm: Machine) -> Items:
        """A model gives `__class_iter__` where Python has a metaclass."""
        members = self.find("__class_iter__")
        return vm.iterate(members.call(vm, [self], {})) if isinstance(members, Native) else Items()

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        if isinstance(maker := self.find("__new__"), Native):
            return maker.call(vm, [self, *args], kwargs)
        if isinstance(maker, Function) and "__new__" not in vm.program.mentions.of(maker.node):
            return vm.call(maker, [self, *args], kwargs)  # A factory, which makes no instance.
        return self.instantiate(vm, args, kwargs)

    def instantiate(self, vm: Machine, args: Args, kwargs: Kwargs) -> Instance:
        instance = Instance(self, vm)
        if instance.special(vm, "__init__", args, kwargs) is MISSING and self.unknown_bases:
            vm.domain.escape(vm, [*args, *kwargs.values()])
        return instance

    def type_names(self) -> tuple[str, ...]:
        return "builtins.type", "Callable"

    def is_code(self) -> bool:
        return True


def _defines(value: Val, method: str) -> bool:
    return type(value) is Instance and type(value.cls.find(method)) is Function


def bind(vm: Machine, found: Val, instance: Val, cls: Class) -> Val:
    """What reading a class's attribute gives, through an instance or, if MISSING, directly."""
    if isinstance(found, Descriptor):
        if found.kind == "staticmethod":
            return found.function
        if found.kind == "classmethod":
            return Bound(found.function, [cls])
        return found if instance is MISSING else vm.call(found.function, [instance], {})
    if instance is not MISSING and _defines(found, "__get__"):
        return vm.call_method(found, "__get__", instance, cls)
    if instance is not MISSING and isinstance(found, Value) and found.binds:
        return Bound(found, [instance])
    return found


class Instance(Value):
    """If it is `partial`, it may have more attributes.

    `guessed` has the attributes that it only lends: those read without being set, and those that
    it does not own. `payload` and `notes` are for the model of its class.
    """

    payload: object = None
    notes: Mapping[str, list[Val]] = MappingProxyType({})
    partial = False
    # Whether some of its attributes were set under names that are not known.
    has_unnamed = False
    # Whether it is a dict that has made itself its own `__dict__`.
    _is_own_dict = False
    # The variable or attribute that first held it.
    name = ""

    def __init__(self, cls: Class, vm: Machine) -> None:
        self.cls = cls
        self.attrs: dict[str, Val] = {}
        self.guessed: dict[str, Val] = {}
        self.site = vm.site()
        # Where it was constructed; for a copy, where the original was.
        self.built = self.site
        vm.owners.append(self)

    def noted(self, subject: str) -> list[Val]:
        """A list to add to, such as that of its hooks."""
        self.notes = {subject: [], **self.notes}
        return self.notes[subject]

    def is_a(self, cls: Class) -> bool:
        return cls in self.cls.mro

    def special(self, vm: Machine, name: str, args: Args, kwargs: Kwargs | None = None) -> Val:
        """Call a method of the class; MISSING if there is none."""
        found = self.cls.find(name)
        if type(found) is Native:
            return found.handler(vm, [self, *args], kwargs or {})
        if found is MISSING:
            return MISSING
        return vm.call(bind(vm, found, self, self.cls), args, kwargs or {})

    def mapping(self, vm: Machine) -> Value:
        if self.cls.is_dict and self.payload is None:
            self.payload = Map(self.site.clock)
        return self.payload if self.cls.is_dict and isinstance(self.payload, Map) else self

    def add_unnamed(self, name: Val, value: Val) -> None:
        """Set an attribute whose name is not known."""
        self.attrs[f"<{as_counted(name) or len(self.attrs)}>"] = value
        self.has_unnamed = True
        self.partial |= not isinstance(value, Instance)

    def numbered(self, name: Val) -> Val:
        """The object under a name such as `f"layer{i}"` in a shortened loop; else MISSING."""
        text = as_counted(name)
        found = self.attrs.get(text, self.attrs.get(f"<{text}>"))
        return found if isinstance(found, Instance) else MISSING

    def has_attr(self, name: str) -> bool | None:
        if name in self.attrs or self.cls.find(name) is not MISSING:
            return True
        unsure = self.partial or self.has_unnamed or self._is_own_dict or self.cls.unknown_bases
        return None if unsure or self.cls.find("__getattr__") is not MISSING else False

    def get_attr(self, vm: Machine, name: str) -> Val:
        if name in self.attrs:
            return self.attrs[name]
        found = self.cls.find(name)
        if found is not MISSING:
            value = bind(vm, found, self, self.cls)
            if isinstance(found, Descriptor) and found.kind == "cached":
                self.attrs[name] = value
            return value
        if name == "__class__":
            return self.cls
        if name == "__dict__":
            return vm.attributes_of(self)
        if name in _ACCESSORS:
            return Bound(vm.builtin(_ACCESSORS[name]), [self])
        if self._is_own_dict:
            return self.mapping(vm).get_item(vm, name)
        if name not in self.guessed:
            fallback = self.special(vm, "__getattr__", [name])
            if fallback is not MISSING:
                return fallback
            self.guessed[name] = Unknown(name, self)
        return self.guessed[name]

    def set_attr(self, vm: Machine, name: str, value: Val) -> None:
        found = self.cls.find(name)
        vm.note_effect(self.site.clock)
        if isinstance(found, Descriptor) and found.setter is not None:
            vm.call(found.setter, [self, value], {})
        elif _defines(found, "__set__"):
            vm.call_method(found, "__set__", self, value)
        elif name == "__class__" and isinstance(value, Class):
            self.cls = value
        elif self.cls.is_dict and name == "__dict__":
            self._is_own_dict = value is self
        elif name == "__dict__":
            vm.call_method(vm.attributes_of(self), "update", value)
        elif self._is_own_dict:
            self.mapping(vm).set_item(vm, name, value)
        elif not self._has_hook(vm) or self.special(vm, "__setattr__", [name, value]) is MISSING:
            self.attrs[name] = value

    def _has_hook(self, vm: Machine) -> bool:
        """Whether its `__setattr__` keeps values elsewhere, or cuts them. Most only check them."""
        hook = self.cls.find("__setattr__")
        if type(hook) is not Function:
            return self.cls.is_dict
        is_elsewhere = self.cls.is_dict or _defines(self, "__getattr__")
        return is_elsewhere or Effect.CUT in vm.program.effects.of(hook.node)

    def delete_attr(self, vm: Machine, name: str) -> None:
        """A container's model keeps its named items in the payload."""
        self.attrs.pop(name, None)
        item = self.guessed.pop(name, MISSING)
        if isinstance(self.payload, Seq) and item in self.payload.items:
            self.payload.items.remove(item)

    def _or_unknown(self, vm: Machine, name: str, args: Args, kwargs: Kwargs | None = None) -> Val:
        result = self.special(vm, name, args, kwargs)
        if result is MISSING:
            return vm.call(
                self.guessed.setdefault(name, Unknown(self.name, self)), args, kwargs or {}
            )
        return result

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        return self._or_unknown(vm, "__call__", args, kwargs)

    def get_item(self, vm: Machine, index: Val) -> Val:
        return self._or_unknown(vm, "__getitem__", [index])

    def set_item(self, vm: Machine, index: Val, value: Val) -> None:
        self._or_unknown(vm, "__setitem__", [index, value])

    def delete_item(self, vm: Machine, index: Val) -> None:
        self.special(vm, "__delitem__", [index])

    def iterate(self, vm: Machine) -> Items:
        iterator = self.special(vm, "__iter__", [])
        if isinstance(iterator, Instance):
            return Items(make=lambda index, last: iterator._next(vm))
        return Items() if iterator is MISSING else vm.iterate(iterator)

    def _next(self, vm: Machine) -> Val:
        """Most iterators only load data, which would cost many steps and tell nothing."""
        method, node = self.cls.find("__next__"), vm.node
        if type(method) is not Function or not vm.program.effects.of(method.node) & _OF_A_CYCLE:
            return Unknown()
        try:
            return self.special(vm, "__next__", [])
        except Raised:
            return Unknown()
        finally:
            vm.node = node

    def length(self, vm: Machine) -> Val:
        result = self.special(vm, "__len__", [])
        return self.guessed.setdefault("__len__", Plain()) if result is MISSING else result

    def contains(self, vm: Machine, item: Val) -> Val:
        result = self.special(vm, "__contains__", [item])
        return super().contains(vm, item) if result is MISSING else result

    def truth(self, vm: Machine) -> bool | None:
        for name in ("__bool__", "__len__"):
            if (result := self.special(vm, name, [])) is not MISSING:
                return None if isinstance(result, Value) else bool(result)
        return True

    def binary(self, vm: Machine, op: str, other: Val, reflected: bool) -> Val:
        result = self.special(vm, f"__{'r' * reflected}{op}__", [other])
        if result is MISSING and op in ("eq", "ne") and other is not None:
            has_equality = self.cls.is_dataclass or self.cls.find("__eq__") is not MISSING
            return Plain() if has_equality and other is not self else UNSUPPORTED
        return UNSUPPORTED if result is MISSING else result

    def unary(self, vm: Machine, op: str) -> Val:
        result = self.special(vm, f"__{op}__", [])
        return Unknown() if result is MISSING else result

    def augment(self, vm: Machine, op: str, other: Val) -> Val:
        result = self.special(vm, f"__i{op}__", [other])
        return UNSUPPORTED if result is MISSING else result

    def enter(self, vm: Machine) -> Val:
        result = self.special(vm, "__enter__", [])
        return self if result is MISSING else result

    def exit(self, vm: Machine) -> None:
        self.special(vm, "__exit__", [None, None, None])


def store_plainly(vm: Machine, args: Args, kwargs: Kwargs) -> None:
    """`object.__setattr__`."""
    owner, name, value = positional(args, 3)
    if isinstance(owner, Instance):
        vm.attributes_of(owner).set_item(vm, name, value)
    else:
        vm.domain.escape(vm, [value])
