"""Which inherited method runs a subclass's code, told from the project's source alone."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.interpreter.modules import Program
from autolint.models.conventions import is_forward
from autolint.models.registry import has_harness
from autolint.syntax import ir
from autolint.syntax.blocks import functions_of
from autolint.syntax.module import Module

_GENERATIONS = 4
_RE_EXPORTS = 3


def inherited_caller(program: Program, cls: ir.Class, hook: ir.Function) -> ir.Function | None:
    """A `forward` of a base class, or a training step or loop, which calls the hook on `self`."""
    overridden = {method.name for method in _methods(cls)}
    for base in _bases(program, cls, _GENERATIONS):
        if f"self.{hook.name}(" in base.module.source.text:
            for method in _methods(base):
                if method.name not in overridden and hook.name in program.mentions.of(method):
                    is_run = is_forward(method) or has_harness(method)
                    if is_run or program.effects.may_train((method,)):
                        return method
        overridden.update(method.name for method in _methods(base))
    return None


def inherited_forward(program: Program, cls: ir.Class) -> ir.Function | None:
    """The `forward` of a base class, if the class has none of its own."""
    if any(map(is_forward, _methods(cls))):
        return None
    inherited = (each for base in _bases(program, cls, _GENERATIONS) for each in _methods(base))
    return next(filter(is_forward, inherited), None)


def _methods(cls: ir.Class) -> Iterator[ir.Function]:
    return (function for function, owners in functions_of(cls.body) if not owners)


def _bases(program: Program, cls: ir.Class, generations: int) -> Iterator[ir.Class]:
    for each in cls.bases if generations else ():
        if isinstance(each, ir.Name):
            base = _class_named(program, cls.module, each.name, _RE_EXPORTS)
            if base is not None and base is not cls:
                yield base
                yield from _bases(program, base, generations - 1)


def _class_named(program: Program, module: Module, name: str, imports: int) -> ir.Class | None:
    outline = program.outline(module)
    match next(iter(outline.bindings.get(name, ())), None):
        case ir.Define(value=ir.Class() as cls):
            return cls
        case ir.Import(member=str(member)) as statement:
            sources = [(statement, member)]
        case None:
            sources = [(each, name) for each in outline.stars]
        case _:
            return None
    for each, member in sources if imports else ():
        path = program.find(module.source.path, each.path, each.level)
        if path and (source := program.load(path)):
            if found := _class_named(program, source, member, imports - 1):
                return found
    return None
