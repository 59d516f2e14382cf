"""Python's standard library, and progress bars."""

from __future__ import annotations

from functools import partial, reduce
from typing import TYPE_CHECKING

from autolint.interpreter import operators
from autolint.interpreter.builtins import BUILTINS, dict_, exit_, plain
from autolint.interpreter.definitions import Factory, make_dataclass, named_tuple
from autolint.interpreter.effects import Effect
from autolint.interpreter.statements import GeneratorManager
from autolint.interpreter.values import iterators
from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Bound,
    Items,
    Kwargs,
    Model,
    Native,
    Plain,
    Unknown,
    Val,
    Value,
    argument,
)
from autolint.interpreter.values.dict_classes import DICT, METHODS
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Descriptor, Instance
from autolint.interpreter.values.sequences import Seq, from_iterable, tuple_of
from autolint.models.copying import deep_copy, shallow_copy
from autolint.models.opaque.calls import plain_result
from autolint.models.tensor.grad_mode import Switch
from autolint.models.tensor.values import Severed, cut_from, cuts_of, tensors_in

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_ONLY_DATA = ("time.", "os.path.", "logging.", "warnings.", "re.", "datetime.", "glob.", "shutil.")
_MARKERS = ("abc.ABC", "typing.Generic", "typing.Protocol")


def _first(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return argument(args, kwargs, 0, "")


def _math(name: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    if name == "prod" and args and isinstance(args[0], Seq) and tensors_in(args):
        factors: Args = [1, *args[0].items]  # It multiplies tensors as `*` does.
        return reduce(partial(operators.binary, vm, "mul"), factors)
    cuts = cuts_of([*args, Severed(cut_from(vm.site(), f"math.{name}", tensors_in(args)))])
    return Severed(cuts) if cuts and not name.startswith("is") else Plain()


def _deque(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    result = from_iterable(vm, "deque", args[:1])
    result.bounded = argument(args, kwargs, 1, "maxlen", None) is not None
    return result


def _defaultdict(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    result = dict_(vm, args[1:], kwargs)
    result.factory = argument(args, {}, 0, "", None)
    return result


def _namedtuple(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    given = argument(args, kwargs, 1, "field_names")
    fields = given.replace(",", " ").split() if isinstance(given, str) else vm.collect(given)[0]
    names = [name for name in fields if isinstance(name, str)]
    if not names or len(names) < len(fields):
        return Unknown()
    return named_tuple("namedtuple", names)


def _dataclass(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    if not args:
        return Native(_dataclass)
    return make_dataclass(args[0]) if isinstance(args[0], Class) else args[0]


def _field(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    if "default_factory" in kwargs:
        return Factory(kwargs["default_factory"])
    return kwargs.get("default", Unknown())


def _replace(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    result = shallow_copy(vm, _first(vm, args, {}))
    if not isinstance(result, Instance):
        return vm.call(None, args, kwargs)
    result.attrs.update(kwargs)
    result.special(vm, "__post_init__", [])
    return result


def _copied(hook: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """A class's own way to copy is followed only if it cuts a graph."""
    value = _first(vm, args, kwargs)
    method = value.cls.find(hook) if isinstance(value, Instance) else None
    if isinstance(method, Function) and Effect.CUT in vm.program.effects.of(method.node):
        return vm.call(method, [value] if hook == "__copy__" else [value, Map(vm.clock)], {})
    return shallow_copy(vm, value) if hook == "__copy__" else deep_copy(vm, value)


def _partial_method(vm: Machine, given: Args, named: Kwargs) -> Val:
    def call(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        return vm.call(_first(vm, given, {}), [*args[:1], *given[1:], *args[1:]], named | kwargs)

    return Native(call)


def _dispatch(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """The function that is decorated serves only the types for which no other is registered."""
    function = Unknown("dispatch")
    function.opaque_because = "picks a function by the type of its argument"
    return vm.call(function, args, kwargs)


def _as_dict(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    record = _first(vm, args, kwargs)
    return Map.of(record.attrs, vm.clock) if isinstance(record, Instance) else Unknown()


def _cached(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    if not (args and isinstance(args[0], Value) and args[0].binds):
        return Native(_cached)
    function, results = args[0], {}

    def call(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        key = (*args, *kwargs.items())
        if key not in results:
            results[key] = vm.call(function, args, kwargs)
        return results[key]

    return Native(call)


def _context_manager(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    function = _first(vm, args, kwargs)
    return Native(lambda vm, args, kwargs: GeneratorManager(vm.call(function, args, kwargs)))


class _Stack(Value):
    """`contextlib.ExitStack`."""

    def __init__(self) -> None:
        self._entered: list[Value] = []

    def get_attr(self, vm: Machine, name: str) -> Val:
        return Native(self._enter_context) if name == "enter_context" else Unknown(name)

    def _enter_context(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        if not args or not isinstance(args[0], Value):
            return Unknown()
        self._entered.append(args[0])
        return args[0].enter(vm)

    def exit(self, vm: Machine) -> None:
        while self._entered:
            self._entered.pop().exit(vm)


class _Progress(Value):
    """A progress bar: the iterable that it wraps, with methods that only show things."""

    def __init__(self, iterable: Val) -> None:
        self._iterable = iterable

    def iterate(self, vm: Machine) -> Items:
        return vm.iterate(self._iterable)

    def length(self, vm: Machine) -> Val:
        return vm.call(BUILTINS["len"], [self._iterable], {})

    def get_attr(self, vm: Machine, name: str) -> Val:
        return Plain()


def _progress(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return _Progress(argument(args, kwargs, 0, "iterable"))


def _drawn(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """`random.sample`. Drawing the oldest items is one of the ways that the program can go."""
    pool = _first(vm, args, kwargs)
    if not isinstance(pool, Seq) or not pool.items:
        return vm.call(None, [pool], {})
    if not any(isinstance(item, Value) for item in pool.items):
        return Plain()
    vm.want_more_iterations(periodic=True)
    return Seq("list", pool.items[:2], exact=False, born=vm.clock)


def _one_drawn(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return vm.get_item(_drawn(vm, args, kwargs), 0)


def _is_a(kind: type, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    value = _first(vm, args, kwargs)
    return isinstance(value, kind) if isinstance(value, Class | Function) else Plain()


def _operator(op: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return operators.binary(vm, op, *args) if len(args) == 2 else Unknown()


def _from_keys(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    keys, exact = vm.collect(_first(vm, args, kwargs))
    pairs: Args = [tuple_of(key, argument(args, kwargs, 1, "value", None)) for key in keys]
    return dict_(vm, [Seq("list", pairs, exact)], {})


def _item_getter(vm: Machine, keys: Args, kwargs: Kwargs) -> Val:
    def get(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        found = [vm.get_item(_first(vm, args, kwargs), key) for key in keys]
        return found[0] if len(found) == 1 else tuple_of(*found)

    return Bound(Native(get), [])


MODELS: dict[str, Model] = {
    "copy.deepcopy": partial(_copied, "__deepcopy__"),
    "copy.copy": partial(_copied, "__copy__"),
    "collections.deque": _deque,
    "collections.OrderedDict": dict_,
    "collections.defaultdict": _defaultdict,
    "collections.namedtuple": _namedtuple,
    "typing.NamedTuple": named_tuple("typing.NamedTuple"),
    "typing.cast": lambda vm, args, kwargs: argument(args, kwargs, 1, "val"),
    "typing.TYPE_CHECKING": False,
    "dataclasses.dataclass": _dataclass,
    "dataclasses.replace": _replace,
    "dataclasses.field": _field,
    # It stands for each instance's own value, and is not one result that they all share.
    **dict.fromkeys(("attr.ib", "attr.attrib", "attr.field", "attrs.field"), lambda *_: Unknown()),
    "dataclasses.asdict": _as_dict,
    "collections.UserDict": DICT,
    **{f"builtins.dict.{name}": method for name, method in METHODS.items()},
    "builtins.dict.fromkeys": _from_keys,
    "operator.itemgetter": _item_getter,
    "types.MethodType": lambda vm, args, kwargs: Bound(_first(vm, args, {}), args[1:]),
    "functools.partial": lambda vm, args, kwargs: Bound(_first(vm, args, {}), args[1:], kwargs),
    "functools.cached_property": lambda vm, args, kwargs: Descriptor(
        "cached", _first(vm, args, {})
    ),
    "functools.partialmethod": _partial_method,
    "functools.singledispatch": lambda vm, args, kwargs: Native(_dispatch),
    "functools.cache": _cached,
    "functools.lru_cache": _cached,
    "functools.wraps": lambda vm, args, kwargs: Native(_first),
    "contextlib.contextmanager": _context_manager,
    "contextlib.ExitStack": lambda vm, args, kwargs: _Stack(),
    "contextlib.nullcontext": lambda vm, args, kwargs: Switch(),
    "contextlib.suppress": lambda vm, args, kwargs: Switch(),
    **{f"six.moves.{name}": BUILTINS[name] for name in ("range", "zip", "map", "filter")},
    "six.moves.xrange": BUILTINS["range"],
    "weakref.proxy": _first,
    "weakref.ref": lambda vm, args, kwargs: Bound(Native(_first), args[:1]),
    "weakref.WeakSet": BUILTINS["set"],
    "inspect.isclass": partial(_is_a, Class),
    "inspect.isfunction": partial(_is_a, Function),
    "sys.exit": exit_,
    "os._exit": exit_,
    "random.choice": _one_drawn,
    "random.sample": _drawn,
    "random.choices": _drawn,
    "math.pi": 3.141592653589793,
    "math.inf": float("inf"),
    **{f"operator.{op}": partial(_operator, op) for op in ("add", "sub", "mul")},
    **{path: Class(path, [], {}) for path in _MARKERS},
}


def resolve(path: str) -> Model:
    owner, _, name = path.rpartition(".")
    if owner.partition(".")[0] == "tqdm" and name in ("tqdm", "tqdm_notebook"):
        return _progress
    if owner.partition(".")[0] == "tqdm" and name == "trange":
        return lambda vm, args, kwargs: _Progress(iterators.range_(vm, args, {}))
    if path == "rich.progress.track":
        return _progress
    if owner == "math":
        return partial(_math, name)
    if owner == "random":
        return plain
    return plain_result if path.startswith(_ONLY_DATA) else MISSING
