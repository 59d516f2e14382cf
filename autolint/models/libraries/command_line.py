"""argparse. Each flag is an option: its default comes first, and replays try its other values."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from autolint.interpreter.options import Constant, Option, choices_of
from autolint.interpreter.selection import setting
from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Kwargs,
    Model,
    Native,
    Plain,
    Unknown,
    Val,
    Value,
    defaulted,
    likely,
)
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq, tuple_of
from autolint.models.libraries.enumerations import members_of

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_STORED: dict[Val, bool] = {"store_true": True, "store_false": False}


@dataclass
class Flag:
    """Its `default` is MISSING if it must be given. With a `kind`, its values are members."""

    option: Option
    default: Val
    kind: Val = None

    def value(self, vm: Machine, name: str) -> Val:
        option, default, path = self.option, likely(self.default), vm.path_condition
        if members := members_of(self.kind) or members_of(_class_of(default)):
            first = next((key for key, each in members.items() if each is default), None)
            option = replace(option, choices=tuple(members))
            path.offer(option, members)
            chosen = path.configure(option, first or next(iter(members)), assumed=first is None)
            return members[str(chosen)]
        if default is MISSING and option.choices:
            return defaulted(path.configure(option, option.choices[0], assumed=True), name, option)
        if default is not MISSING and isinstance(default, str | int | float | None):
            return setting(vm, option, default, name)
        if isinstance(default, Value) and default.is_code():
            return default
        result = Plain(name)
        if isinstance(default, Seq):
            items = [defaulted(each, name, option) for each in default.items]
            return Seq("list", items, exact=False, born=vm.clock)
        result.hint, result.option = _given(vm, option), option
        return result


def _given(vm: Machine, option: Option) -> Val:
    """The value that a replay gives a flag that has no default, and otherwise MISSING."""
    value = vm.path_condition.configure(option, None)
    return MISSING if value is None else value


def _class_of(value: Val) -> Val:
    return value.cls if isinstance(value, Instance) else None


def constants(vm: Machine, values: Val) -> tuple[Constant, ...]:
    items = map(likely, vm.collect(values)[0]) if values is not None else ()
    return tuple(each for each in items if isinstance(each, str | int | float))


class _Parser(Value):
    """A parser, a group of its arguments, or its table of subcommands."""

    def __init__(self) -> None:
        self._flags: dict[str, Flag] = {}
        self._commands: dict[str, _Parser] = {}
        self._command: Option | None = None

    def get_attr(self, vm: Machine, name: str) -> Val:
        handlers = {
            "add_argument": self._add,
            "set_defaults": self._set_defaults,
            "add_subparsers": self._add_commands,
            "add_parser": self._add_command,
            "parse_args": self._parse,
            "parse_known_args": lambda *given: tuple_of(self._parse(*given), Plain()),
        }
        if name in handlers:
            return Native(handlers[name])
        return Native(lambda vm, args, kwargs: self) if name.startswith("add_") else Plain()

    def inherit(self, vm: Machine, parents: Val) -> _Parser:
        for parent in vm.collect(parents)[0] if parents is not None else ():
            if isinstance(parent, _Parser):
                self._flags.update(parent._flags)
        return self

    def _add(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        names = [name for name in map(likely, args) if isinstance(name, str)]
        if not names:
            return Plain()
        spelling = next((name for name in names if name.startswith("--")), names[0])
        dest = str(kwargs.get("dest") or spelling.lstrip("-").replace("-", "_"))
        action, earlier = kwargs.get("action"), self._flags.get(dest)
        default = kwargs.get("default", not _STORED[action] if action in _STORED else None)
        if kwargs.get("required") or (not spelling.startswith("-") and "default" not in kwargs):
            default = MISSING
        default = earlier.default if earlier else default
        choices, bare = constants(vm, kwargs.get("choices")) or choices_of(default), True
        if isinstance(action, Unknown) and action.name == "BooleanOptionalAction":
            spelling, choices = f"--no-{spelling[2:]}" if default else spelling, (False, True)
        elif action in _STORED:
            choices = (False, True) if default is not None else (_STORED[action],)
        else:
            bare = False
        if earlier is None or (action in _STORED and _STORED[action] != default):
            option = Option(vm.node, spelling, choices, bare)
            self._flags[dest] = Flag(option, default, kwargs.get("type"))
        return Plain()

    def _set_defaults(self, vm: Machine, args: Args, kwargs: Kwargs) -> None:
        for name, default in kwargs.items():
            flag = self._flags.get(name) or Flag(Option(vm.node, name), default)
            self._flags[name] = replace(flag, default=default)

    def _add_commands(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        self._command = Option(vm.node, str(kwargs.get("dest", "command")))
        return self

    def _add_command(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        parser = _Parser().inherit(vm, kwargs.get("parents"))
        if args and isinstance(args[0], str):
            self._commands[args[0]] = parser
        return parser

    def _parse(self, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        result, flags = Unknown("args"), dict(self._flags)
        if self._command and self._commands:
            name = choose_command(vm, self._command, list(self._commands))
            result.parts[self._command.spelling] = name
            flags.update(self._commands[name]._flags)
        result.parts.update({name: flag.value(vm, name) for name, flag in flags.items()})
        return result


def choose_command(vm: Machine, option: Option, names: list[str]) -> str:
    vm.path_condition.offer(option, names)
    chosen = vm.path_condition.configure(option, names[0], assumed=len(names) > 1)
    return str(chosen) if chosen in names else names[0]


def _new_parser(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return _Parser().inherit(vm, kwargs.get("parents"))


def _namespace(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    result = Unknown()
    result.parts.update(kwargs.items())
    return result


MODELS: dict[str, Model] = {
    "argparse.ArgumentParser": _new_parser,
    "configargparse.ArgumentParser": _new_parser,
    "configargparse.ArgParser": _new_parser,
    "argparse.Namespace": _namespace,
    "types.SimpleNamespace": _namespace,
}
