"""Where rehearsals start: a file's body, and each function that nothing in sight calls."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

from autolint.interpreter.mentions import (
    AUGMENTS,
    LOOPS,
    STORES_ATTRIBUTE,
    STORES_ITEM,
    Mentions,
    blocks_of,
    functions_of,
    statements_of,
)
from autolint.interpreter.modules import Program
from autolint.syntax import ir

_NUMPY = frozenset({"numpy", "np", "plt", "pd", "sklearn", "scipy"})
_TRAINS = frozenset("backward step zero_grad optim requires_grad requires_grad_ grad".split())
_SHOWS_MODE = frozenset({"eval", "train", "nn", "Parameter", "Variable"})
_STORES = frozenset({STORES_ATTRIBUTE, "append"})
_KEEPS = _STORES | {"detach"}
_USES_MODEL = _NUMPY | {"step", "grad", "optim", "eval", "train", "forward"}
_IN_PLACE = re.compile(r"[a-z]\w*[a-z\d]_")
_SETS_UP = re.compile(r"^_?(init|reset_param|make_)")
_CALL = re.compile(r"\b(\w++)\(")


@dataclass(frozen=True)
class EntryPoint:
    """`function` is None for the file's body. `owners` are the definitions around it.

    If it `has_callers` in its file, one that no rehearsal reached may have turned grad mode off.
    Unless it `needs_self`, a method is not worth building a large model for.
    """

    function: ir.Function | None = None
    owners: tuple[ir.Function | ir.Class, ...] = ()
    has_callers: bool = False
    needs_self: bool = True

    @property
    def cls(self) -> ir.Class | None:
        return self.owners[-1] if self.owners and isinstance(self.owners[-1], ir.Class) else None

    @property
    def is_forward(self) -> bool:
        return bool(self.cls and self.function and self.function.name == "forward")


def candidates(program: Program) -> list[EntryPoint]:
    """The body and the functions that may need a rehearsal, callers before those that they call."""
    functions = list(functions_of(program.main.body))
    wanted = [each for each in reversed(functions) if _is_worth_a_visit(EntryPoint(*each), program)]
    calls = Counter(_CALL.findall(program.main.source.text) if wanted else ())
    calls.subtract(function.name for function, _ in functions)
    ordered = sorted(
        (EntryPoint(f, owners, calls[f.name] > 0, _needs_self(f, program)) for f, owners in wanted),
        key=lambda entry: (_turn(entry), entry.has_callers, len(entry.owners)),
    )
    return ordered if _only_defines(program) else [EntryPoint(), *ordered]


def _needs_self(function: ir.Function, program: Program) -> bool:
    if function.name in ("forward", "compute_loss") or function.name.endswith("_step"):
        return True
    signs = _USES_MODEL | program.mentions.leading_words(program.main)
    return not program.mentions.of(function).isdisjoint(signs)


def _turn(entry: EntryPoint) -> int:
    """A `forward` is best seen from its callers, and it runs the methods that set its layers up."""
    sets_up = entry.cls and entry.function and _SETS_UP.search(entry.function.name)
    return 2 if sets_up else entry.is_forward


def _only_defines(program: Program) -> bool:
    """Whether the file is part of a package, and its body shows no sign of doing any work."""
    body, mentions = program.main.body, program.mentions
    if not any(isinstance(each, ir.Import) and each.level for each in body):
        return False
    loose = [each for each in statements_of(body) if not isinstance(each, ir.Define)]
    if any(_does_work(each, mentions) for each in loose):
        return False
    words = mentions.of_block(each for each in loose if not blocks_of(each))
    signs = _TRAINS | _NUMPY | mentions.leading_words(program.main)
    return words.isdisjoint(signs) and not changes_in_place(words - {STORES_ITEM})


def _does_work(statement: ir.Stmt, mentions: Mentions) -> bool:
    match statement:
        case ir.Evaluate(value=ir.Call(function=function)):
            return "register" not in getattr(function, "name", "")
        case ir.If(test=test):
            return "__name__" in mentions.of(test)
    return isinstance(statement, ir.For | ir.While | ir.With)


def changes_in_place(words: frozenset[str]) -> bool:
    if not words.isdisjoint((AUGMENTS, STORES_ITEM, "inplace")):
        return True
    return any(word[-1:] == "_" and _IN_PLACE.fullmatch(word) for word in words)


def _could_go_wrong(words: frozenset[str]) -> bool:
    return not words.isdisjoint(_TRAINS | _NUMPY | _KEEPS) or changes_in_place(words)


def _is_worth_a_visit(entry: EntryPoint, program: Program) -> bool:
    """Whether its words show that it could do what a rule looks for."""
    function, mentions = entry.function, program.mentions
    if function is None or function.name.endswith("_step") or function.name == "compute_loss":
        return True
    if entry.is_forward and entry.cls is not None:
        return _forward_could_go_wrong(function, entry.cls, mentions)
    if function.name == "backward" and "ctx" in function.local_names:
        return False
    words = mentions.of(function)
    if function.name.startswith("test_") and "step" not in words:
        return "backward" in words
    if not words.isdisjoint(_TRAINS) or not words.isdisjoint(mentions.leading_words(program.main)):
        return True
    if function.name == "__init__":  # Building layers is all that most of them do.
        simple = (each for each in statements_of(function.body) if not blocks_of(each))
        return not words.isdisjoint(("weight", "bias")) and any(
            changes_in_place(its - {"inplace"}) and its.isdisjoint(("init", "data"))
            for its in map(mentions.of, simple)
        )
    if words.isdisjoint(_SHOWS_MODE):
        return False
    # Outside a loop, nothing piles up: such a method only replaces a layer.
    return _could_go_wrong(words if LOOPS in words or "Parameter" in words else words - _STORES)


def _forward_could_go_wrong(forward: ir.Function, cls: ir.Class, mentions: Mentions) -> bool:
    methods = {function.name: function for function, _ in functions_of(cls.body)}
    built = mentions.of(methods.pop("__init__")) if "__init__" in methods else frozenset()
    words = mentions.of(forward)
    while used := [methods.pop(name) for name in list(methods) if name in words]:
        words |= mentions.of_block(used)
    plain_list = not built.isdisjoint((LOOPS, "append")) and built.isdisjoint(
        ("ModuleList", "Sequential")
    )
    return _could_go_wrong(words) or LOOPS in words or "inplace" in built or plain_list
