"""Grad mode, where a function only seems to have it on, and a caller in another file turns it off.

The callers are read from the text, since no execution need reach them.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from autolint.analysis.trace import Trace
from autolint.diagnostics.results import Presumption
from autolint.interpreter.modules import Program
from autolint.models.conventions import WITHOUT_GRAD
from autolint.models.state import state
from autolint.models.tensor import protocol
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing
from autolint.syntax.walk import walk


def presumed_recording(trace: Trace) -> Presumption | None:
    """The function, if only its making or switching a model has shown that grad mode is on."""
    function = trace.entry.function
    if function is None or trace.effects.may_train((function,)):
        return None
    is_inferred = state(trace.machine).making_shows_mode and not trace.is_library_code
    return _recording(function.module.source.path, function.name) if is_inferred else None


def called_without_grad(program: Program) -> list[Presumption]:
    """The imported functions that the program's own file calls under `no_grad`.

    A method, or a function after a dot, may be that of any file which it imports.
    """
    if not any(word in program.main.source.text for word in WITHOUT_GRAD):
        return []
    calls = (each for each in walk(program.main.body) if type(each) is ir.Call)
    callees = [each.function for each in calls if _is_unrecorded(program, each)]
    names = {each.name for each in callees if isinstance(each, ir.Name)}
    dotted = {each.name for each in callees if isinstance(each, ir.Attribute)}
    methods = {name for name in dotted if not protocol.has_method(name)}
    bindings = program.outline(program.main).bindings
    found: set[Presumption] = set()
    imports = ((name, e) for name in bindings for e in bindings[name] if isinstance(e, ir.Import))
    for name, statement in imports:
        called = methods | {statement.member} if name in names and statement.member else methods
        if called:
            found.update(_recording(path, e) for path in _files(program, statement) for e in called)
    return sorted(found)


def _files(program: Program, statement: ir.Import) -> Iterator[Path]:
    """What is imported from a package may be a module too."""
    inner = ".".join(filter(None, (statement.path, statement.member)))
    for dotted in dict.fromkeys((statement.path, inner)):
        if path := program.find(program.main.source.path, dotted, statement.level):
            yield path


def _recording(path: Path, function: str) -> Presumption:
    return Presumption(str(path), function, "grad mode is on")


def _is_unrecorded(program: Program, call: ir.Call) -> bool:
    managers = [each.manager for each in enclosing(call) if isinstance(each, ir.With)]
    managers += [d for e in enclosing(call) if isinstance(e, ir.Function) for d in e.decorators]
    return not WITHOUT_GRAD.isdisjoint(program.mentions.of_block(managers))
