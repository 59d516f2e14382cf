"""Command lines that are declared on a function or a dataclass: click, typer, tyro and fire."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from autolint.interpreter.definitions import Factory, annotated_fields
from autolint.interpreter.options import Constant, Option, choices_of
from autolint.interpreter.values.base import (
    MISSING,
    UNKNOWN_REST,
    Args,
    Kwargs,
    Model,
    Native,
    Plain,
    Unknown,
    Val,
    Value,
    argument,
)
from autolint.interpreter.values.functions import Frame, Function
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import Seq, tuple_of
from autolint.models.libraries.command_line import Flag, choose_command, constants
from autolint.syntax import ir
from autolint.syntax.blocks import identifier
from autolint.syntax.walk import walk

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_DEEPEST_DATACLASS = 4


class _Declared(Value):
    """What `typer.Option(...)` gives, as a parameter's default."""

    def __init__(self, vm: Machine, args: Args, kwargs: Kwargs) -> None:
        default = args[0] if args else kwargs.get("default", MISSING)
        # `...` marks one that is required.
        self.default = default if isinstance(default, Value | Constant) else MISSING


class _Command(Value):
    """A function with click's options, or a group of such commands."""

    def __init__(self, function: Val = None) -> None:
        self.function = function
        self.flags: dict[str, Flag] = {}
        self.commands: dict[str, Val] = {}
        self.node: ir.Node | None = None

    def get_attr(self, vm: Machine, name: str) -> Val:
        if name in ("command", "group", "add_command"):
            return Native(self._subcommand)
        return self.function if name == "callback" and self.function else Unknown(name)

    def _subcommand(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        if not args or not isinstance(command := args[0], Function | _Command):
            return Native(self._subcommand)
        function = command.function if isinstance(command, _Command) else command
        if isinstance(function, Function):
            self.commands[function.node.name] = command
            self.node = self.node or function.node
        return command

    def call(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        if self.function is not None:
            given = {name: flag.value(vm, name) for name, flag in self.flags.items()}
            vm.call(self.function, [], {**given, UNKNOWN_REST: "**"})
        if self.node is not None:
            name = choose_command(vm, Option(self.node, "command"), list(self.commands))
            _run(vm, [self.commands[name]], {})
        return None


def _as_command(value: Val) -> _Command:
    return value if isinstance(value, _Command) else _Command(value)


def _click_command(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    is_applied = args and isinstance(args[0], Value) and not isinstance(args[0], Plain)
    return _as_command(args[0]) if is_applied else Native(_click_command)


def _click_parameter(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    names = [name for name in args if isinstance(name, str)] or [""]
    on, _, off = max(names, key=lambda name: name.startswith("--")).partition("/")
    dest = next((name for name in names if name.isidentifier()), on.strip("- ").replace("-", "_"))
    bare = bool(off) or kwargs.get("is_flag") is True
    is_required = kwargs.get("required") or not on.startswith("-")
    default = kwargs.get("default", False if bare else MISSING if is_required else None)
    kind = kwargs.get("type")
    choices = constants(vm, kind) if isinstance(kind, Seq) else choices_of(default)
    flag = Flag(Option(vm.node, off if off and default else on, choices, bare), default)

    def decorate(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        command = _as_command(argument(args, kwargs, 0, "f"))
        command.flags[dest] = flag
        return command

    return Native(decorate)


def _flag(
    vm: Machine, node: ir.Node, name: str, default: Val, annotation: ir.Expr | None, frame: Frame
) -> Flag:
    default = default.default if isinstance(default, _Declared) else default
    spelling = name.replace("_", "-")
    choices = tuple(_literals(annotation)) or choices_of(default)
    is_switch = isinstance(default, bool)
    option = Option(node, f"--{'no-' * (default is True)}{spelling}", choices, is_switch)
    return Flag(option, default, _class_named(vm, annotation, frame))


def _literals(annotation: ir.Expr | None) -> Iterator[Constant]:
    for node in walk(annotation or ()):
        if isinstance(node, ir.Subscript) and identifier(node.owner) == "Literal":
            values = (each.value for each in walk(node.index) if isinstance(each, ir.Const))
            yield from (each for each in values if isinstance(each, str | int))


def _class_named(vm: Machine, annotation: ir.Expr | None, frame: Frame) -> Val:
    if isinstance(annotation, ir.Subscript) and identifier(annotation.owner) == "Annotated":
        annotation = annotation.index.items[0] if type(annotation.index) is ir.Display else None
    return vm.evaluate_in(frame, annotation) if isinstance(annotation, ir.Name) else None


def _value(vm: Machine, flag: Flag, name: str, depth: int) -> Val:
    """A dataclass's fields are flags in their turn."""
    kind = flag.default.cls if isinstance(flag.default, Instance) else flag.kind
    if isinstance(kind, Class) and kind.is_dataclass and depth < _DEEPEST_DATACLASS:
        return _filled(vm, kind, flag.default, f"{name}.", depth + 1)
    return flag.value(vm, name.rpartition(".")[2])


def _filled(vm: Machine, cls: Class, defaults: Val = None, prefix: str = "", depth: int = 0) -> Val:
    given: Kwargs = {}
    for name, field in annotated_fields(cls).items():
        default = defaults.attrs.get(name) if isinstance(defaults, Instance) else cls.find(name)
        default = vm.call(default.make, [], {}) if isinstance(default, Factory) else default
        frame = Frame(vm.namespace_at(field.module.source.path), None, vm.frame.activation)
        # The annotation is the option's node, since an assignment may be a switch as well.
        flag = _flag(vm, field.annotation or field, prefix + name, default, field.annotation, frame)
        given[name] = _value(vm, flag, prefix + name, depth)
    return vm.call(cls, [], given or {UNKNOWN_REST: "**"})


def _run(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """Call a function or a dataclass with what the command line gives for its parameters."""
    target = argument(args, kwargs, 0, "f")
    if isinstance(target, Class):
        return _filled(vm, target, kwargs.get("default"))
    if not isinstance(target, Function):
        return (
            Unknown() if isinstance(target, Unknown) else vm.call(target, [], {UNKNOWN_REST: "**"})
        )
    node, given = vm.node, {}
    for each in target.node.parameters:
        if "star" not in each.kind:
            default = target.default(vm, each) if each.default else MISSING
            flag = _flag(vm, each, each.name, default, each.annotation, target.frame)
            given[each.name] = _value(vm, flag, each.name, 0)
    vm.node = node
    return vm.call(target, [], given)


def _dataclass_parser(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """transformers' `HfArgumentParser`."""
    given = argument(args, kwargs, 0, "dataclass_types")
    classes = given.items if isinstance(given, Seq) else [given]
    parser = Unknown()
    parser.parts["parse_args_into_dataclasses"] = Native(
        lambda vm, args, kwargs: tuple_of(*(_run(vm, [each], {}) for each in classes))
    )
    return parser


def _wrapping(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """`pyrallis.wrap()`: the decorated function is called with its configuration."""
    return Native(lambda vm, given, _: Native(lambda vm, args, kwargs: _run(vm, given, {})))


MODELS: dict[str, Model] = {
    "click.command": _click_command,
    "click.group": _click_command,
    "click.option": _click_parameter,
    "click.argument": _click_parameter,
    "click.Choice": lambda vm, args, kwargs: Seq(
        "list", *vm.collect(argument(args, kwargs, 0, "choices"))
    ),
    "typer.Typer": lambda vm, args, kwargs: _Command(),
    "typer.Option": _Declared,
    "typer.Argument": _Declared,
    "typer.run": _run,
    "tyro.cli": _run,
    "fire.Fire": _run,
    "pyrallis.wrap": _wrapping,
    "draccus.wrap": _wrapping,
    "transformers.HfArgumentParser": _dataclass_parser,
}
