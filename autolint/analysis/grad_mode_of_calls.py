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
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, enclosing
from autolint.syntax.walk import walk


def presumed_recording(trace: Trace) -> Presumption | None:
    """The function, if only its making or switching a model has shown that grad mode is on."""
    function = trace.entry.function
    if function is None or trace.entry.owners or trace.effects.may_train((function,)):
        return None
    is_inferred = state(trace.machine).making_shows_mode and not trace.is_library_code
    return _recording(function.module.source.path, function.name) if is_inferred else None


def called_without_grad(program: Program) -> list[Presumption]:
    """The imported functions that the program's own file calls under `no_grad`."""
    if not any(word in program.main.source.text for word in WITHOUT_GRAD):
        return []
    calls = (each for each in walk(program.main.body) if type(each) is ir.Call)
    named = (each for each in calls if type(each.function) is ir.Name)
    names = {called_name(each) for each in named if _is_unrecorded(program, each)}
    return sorted({each for name in names for each in _imported(program, name)})


def _imported(program: Program, name: str) -> Iterator[Presumption]:
    for each in program.outline(program.main).bindings.get(name, ()):
        if isinstance(each, ir.Import) and each.member:
            if path := program.find(program.main.source.path, each.path, each.level):
                yield _recording(path, each.member)


def _recording(path: Path, function: str) -> Presumption:
    return Presumption(str(path), function, "grad mode is on")


def _is_unrecorded(program: Program, call: ir.Call) -> bool:
    managers = [each.manager for each in enclosing(call) if isinstance(each, ir.With)]
    managers += [d for e in enclosing(call) if isinstance(e, ir.Function) for d in e.decorators]
    return not WITHOUT_GRAD.isdisjoint(program.mentions.of_block(managers))
