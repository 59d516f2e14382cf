"""Python's builtins."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from autolint.interpreter import lookups, operators
from autolint.interpreter.modules import Namespace
from autolint.interpreter.signals import Exited, Raised
from autolint.interpreter.values import iterators, text
from autolint.interpreter.values.base import (
    MISSING,
    UNSUPPORTED,
    Args,
    Bound,
    Condition,
    Handler,
    Kwargs,
    Native,
    Plain,
    Unknown,
    Val,
    Value,
    argument,
    likely,
    positional,
)
from autolint.interpreter.values.counts import Length
from autolint.interpreter.values.files import File
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Descriptor, Instance
from autolint.interpreter.values.reflection import Attributes, Super
from autolint.interpreter.values.sequences import Seq, from_iterable, is_tangled

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_CONVERTERS: dict[str, Callable[..., Val]] = {"float": float, "int": int, "round": round}
_FIRST_ID = 1 << 40
_ABSTRACT = ("Sequence", "Iterable", "Mapping", "Callable", "Number")


def _unary(action: Callable[[Machine, Val], Val]) -> Handler:
    return lambda vm, args, kwargs: action(vm, argument(args, kwargs, 0, ""))


def _is_instance(value: Val, cls: Val) -> bool | None:
    if isinstance(cls, Seq):
        if is_tangled(cls):
            return None
        answers = [_is_instance(value, each) for each in cls.items]
        return True if True in answers else None if None in answers or not cls.exact else False
    path = cls.path if isinstance(cls, Class | Native | Unknown) else ""
    abstract = path.rpartition(".")[2] in _ABSTRACT and not isinstance(cls, Class)
    if isinstance(value, Instance):
        if isinstance(cls, Class) and value.is_a(cls):
            return True
        if value.cls.is_dict and path.rpartition(".")[2] in ("dict", "Mapping"):
            return True
        unsure = value.cls.unknown_bases or abstract or isinstance(cls, Unknown)
        private = isinstance(cls, Unknown) and "._" in path
        foreign = isinstance(cls, Unknown) and path and not private and not abstract
        return False if not unsure or (foreign and not value.cls.unknown_bases) else None
    if isinstance(value, Value):
        names = value.type_names()
    else:
        names = tuple(f"builtins.{each.__name__}" for each in type(value).__mro__)
        names += ("Number",) if isinstance(value, int | float) else ()
        names += ("Sequence", "Iterable") if isinstance(value, str | bytes) else ()
    if names is None:
        return False if isinstance(value, Plain) and isinstance(cls, Class) else None
    if not path or (path.startswith("typing.") and not abstract):
        return None
    if isinstance(cls, Class) and isinstance(value, Seq) and value.fields:
        return None
    if "torch.Tensor" in names and path.endswith("Tensor") and path != "torch.Tensor":
        return None  # Such as `torch.FloatTensor`, which asks about the dtype.
    return (path.rpartition(".")[2] if abstract else path) in names


def isinstance_(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    value, cls = argument(args, kwargs, 0, ""), argument(args, kwargs, 1, "")
    if (known := _is_instance(value, cls)) is not None:
        return known
    if type(value) is Unknown and vm.domain.is_surely_no_instance(value, cls):
        return False
    condition = Condition(value, ("isinstance", tuple(cls.items) if isinstance(cls, Seq) else cls))
    if likely(value) is not value and (hint := _is_instance(likely(value), cls)) is not None:
        if isinstance(value, Plain) and value.option:
            return hint  # Another value of an option has the same type.
        condition.hint = hint
    return condition


class TypeOf(Value):
    """`type(value)`, for a value that is no instance of a known class."""

    is_stand_in_for_a_class = True

    def __init__(self, value: Val) -> None:
        self.value = value

    def binary(self, vm: Machine, op: str, other: Val, reflected: bool) -> Val:
        if op not in ("eq", "ne"):
            return UNSUPPORTED
        return operators.negate_if(op == "ne", isinstance_(vm, [self.value, other], {}))

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        if isinstance(self.value, Seq) and not self.value.fields:
            return from_iterable(vm, self.value.kind, args)
        return super().call(vm, args, kwargs)


def _type(vm: Machine, value: Val) -> Val:
    if isinstance(value, Instance):
        return value.cls
    if isinstance(value, Seq) and not value.fields and value.kind in BUILTINS:
        return BUILTINS[value.kind]
    if isinstance(value, Map) and not value.attribute_class:
        return BUILTINS["dict"]
    if isinstance(value, str | int | float):
        return BUILTINS["int" if isinstance(value, Length) else type(value).__name__]
    return Unknown() if isinstance(value, Unknown) and value.hint is MISSING else TypeOf(value)


def _has_attr(vm: Machine, owner: Val, name: Val) -> Val:
    name = likely(name)
    if isinstance(owner, Map) and owner.attribute_class:
        return owner.contains(vm, name)
    if not isinstance(name, str):
        return owner is not None and Condition(owner, ("hasattr", name))
    known = owner.has_attr(name) if isinstance(owner, Value) else hasattr(owner, name)
    if known is not None:
        return known
    if isinstance(owner, Namespace) and not isinstance(vm.get_attr(owner, name), Unknown):
        return True
    return Condition(owner, ("hasattr", name))


def _getattr(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    owner, name = positional(args, 2)
    if len(args) > 2 and isinstance(likely(name), str) and _has_attr(vm, owner, name) is False:
        return args[2]
    found = lookups.member(vm, owner, name)
    if found is MISSING and isinstance(owner, Instance):
        vm.domain.escape(vm, list(owner.attrs.values()))
        found = owner.numbered(name)
    elif found is MISSING and type(owner) is Unknown and not owner.path:
        found = Unknown("", owner)
    return Unknown() if found is MISSING else found


def _vars(vm: Machine, owner: Val) -> Val:
    if type(owner) is not Unknown or owner.path:
        return vm.get_attr(owner, "__dict__")
    found = Map.of({name: part for name, part in owner.parts.items() if isinstance(name, str)})
    found.exact = False
    return found if found.entries else Unknown()


def _import(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    name = argument(args, kwargs, 0, "name")
    gives_the_last = argument(args, kwargs, 3, "fromlist", None) is not None
    module = lookups.import_by_name(vm, name)
    return module if gives_the_last or "." not in str(likely(name)) else Unknown()


def _exec(vm: Machine, args: Args, kwargs: Kwargs) -> None:
    """The text is not followed. In a method, it may set any attribute of `self`."""
    if isinstance(receiver := vm.frame.activation.receiver, Instance):
        receiver.partial = True
        vm.domain.forget(vm, receiver)
    vm.call(None, args, kwargs)


def _globals(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return lookups.Globals(vm.frame.namespace)


def _is_subclass(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    cls, base = positional(args, 2)
    if isinstance(cls, Class) and isinstance(base, Class):
        return base in cls.mro or (Plain() if cls.unknown_bases else False)
    return Plain()


def _str(vm: Machine, value: Val) -> Val:
    if isinstance(value, TypeOf) and isinstance(value.value, Value):
        if names := value.value.type_names():  # As in `"torch" in str(type(x))`.
            return f"<class '{names[0].removeprefix('builtins.')}'>"
    return value if isinstance(likely(value), str) else text.joined([value])


def _setattr(vm: Machine, args: Args, kwargs: Kwargs) -> None:
    owner, name, value = (argument(args, kwargs, position, "") for position in range(3))
    if isinstance(owner, Value) and isinstance(spelled := likely(name), str):
        vm.domain.attribute_stored(vm, owner, spelled, value)
        owner.set_attr(vm, spelled, value)
    elif isinstance(owner, Instance):
        Attributes(owner).set_item(vm, name, value)
    else:
        vm.domain.escape(vm, [value])


def _delattr(vm: Machine, args: Args, kwargs: Kwargs) -> None:
    owner, name = positional(args, 2)
    if isinstance(owner, Instance) and isinstance(spelled := likely(name), str):
        owner.delete_attr(vm, spelled)
    else:
        vm.call(None, args, kwargs)


def _super(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    if len(args) == 2:
        return Super(*args)
    return Super(vm.frame.owner, vm.frame.activation.receiver)


def dict_(vm: Machine, args: Args, kwargs: Kwargs) -> Map:
    result = Map(vm.clock)
    result.update(vm, args, kwargs)
    return result


def _convert(how: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    value = argument(args, kwargs, 0, "", 0)
    if isinstance(value, Value):
        return vm.domain.convert(vm, value, how)
    try:
        return Plain() if len(args) > 1 else _CONVERTERS[how](value)
    except (TypeError, ValueError, OverflowError):
        return Plain()


def _abs(vm: Machine, value: Val) -> Val:
    if isinstance(value, Value):
        return value.unary(vm, "abs")
    return abs(value) if isinstance(value, int | float) else Plain()


def _len(vm: Machine, value: Val) -> Val:
    if isinstance(value, Value):
        return value.length(vm)
    return len(value) if isinstance(value, str) else Plain()


def _callable(vm: Machine, value: Val) -> Val:
    if isinstance(value, Function | Native | Bound | Class):
        return True
    if isinstance(value, Instance) and value.cls.find("__call__") is not MISSING:
        return True
    return Condition(value, ("callable",)) if isinstance(value, Value) else False


def _id(vm: Machine, value: Val) -> Val:
    """It tells parameters apart, as when a head is left out of a backbone's group."""
    if not isinstance(value, Value) or isinstance(value, Unknown):
        return Plain()
    return vm.identities.setdefault(value, _FIRST_ID + len(vm.identities))


def _print(vm: Machine, args: Args, kwargs: Kwargs) -> None:
    vm.note_effect()


def exit_(vm: Machine, args: Args, kwargs: Kwargs) -> None:
    """To end with an error is to raise, so another path is looked for."""
    status = args[0] if args else None
    if isinstance(status, int | str) and status:
        raise Raised(vm.site().statement)
    raise Exited


def plain(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return Plain()


def _collection(kind: str) -> Handler:
    def make(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        return from_iterable(vm, kind, args[:1])

    return make


def _sorted(vm: Machine, args: Args, kwargs: Kwargs) -> Seq:
    """Only constants of one type are put in order."""
    result, reverse = from_iterable(vm, "list", args[:1]), kwargs.get("reverse") is True
    names = [each for each in result.items if isinstance(each, str)]
    numbers = [each for each in result.items if isinstance(each, int | float)]
    if "key" not in kwargs and len(result.items) in (len(names), len(numbers)):
        result.items = [*sorted(names, reverse=reverse), *sorted(numbers, reverse=reverse)]
    return result


def _descriptor(kind: str) -> Handler:
    return _unary(lambda vm, function: Descriptor(kind, function))


_HANDLERS: dict[str, Handler] = {
    "range": iterators.range_,
    "enumerate": iterators.enumerate_,
    "zip": iterators.zip_,
    "map": iterators.map_,
    "filter": iterators.filter_,
    "reversed": iterators.reversed_,
    "iter": iterators.iter_,
    "next": iterators.next_,
    "sum": iterators.sum_,
    "min": iterators.extreme(min),
    "max": iterators.extreme(max),
    "any": iterators.quantifier(stops_at=True),
    "all": iterators.quantifier(stops_at=False),
    "isinstance": isinstance_,
    "getattr": _getattr,
    "setattr": _setattr,
    "delattr": _delattr,
    "hasattr": lambda vm, args, kwargs: _has_attr(vm, *positional(args, 2)),
    "super": _super,
    "dict": dict_,
    "print": _print,
    "exit": exit_,
    "quit": exit_,
    "type": _unary(_type),
    "bool": _unary(operators.as_bool),
    "abs": _unary(_abs),
    "len": _unary(_len),
    "id": _unary(_id),
    "callable": _unary(_callable),
    "str": _unary(_str),
    "vars": _unary(_vars),
    "issubclass": _is_subclass,
    "globals": _globals,
    "__import__": _import,
    "eval": lookups.eval_,
    "exec": _exec,
    "open": lambda vm, args, kwargs: File(argument(args, kwargs, 0, "file")),
    "pow": lambda vm, args, kwargs: operators.binary(vm, "pow", *(*args, Plain(), Plain())[:2]),
    "sorted": _sorted,
    "frozenset": _collection("set"),
    **{kind: _collection(kind) for kind in ("list", "tuple", "set")},
    **{how: partial(_convert, how) for how in _CONVERTERS},
    **{kind: _descriptor(kind) for kind in ("property", "staticmethod", "classmethod")},
    **dict.fromkeys(("repr", "format", "hash", "input", "ord", "chr", "divmod"), plain),
    **dict.fromkeys(("dir", "bytes"), plain),
}

BUILTINS: dict[str, Val] = {
    **{name: Native(handler, f"builtins.{name}") for name, handler in _HANDLERS.items()},
    "object": Class("builtins.object", [], {}),
}
