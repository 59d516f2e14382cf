"""Where executions start: a file's body, each `forward`, and functions that could go wrong."""

from __future__ import annotations

import re
from collections import Counter
from typing import NamedTuple

from autolint.analysis.hidden_weights import adds_loose_layers, may_hide_weights
from autolint.analysis.inheritance import inherited_caller, inherited_forward
from autolint.analysis.library_code import LibraryCode
from autolint.interpreter.effects import Effect
from autolint.interpreter.modules import Program
from autolint.models import conventions
from autolint.models.conventions import WITHOUT_GRAD
from autolint.models.opaque.arguments import (
    Prediction,
    is_named_a_loss,
    layer_parameters,
    predictions,
)
from autolint.models.registry import has_harness
from autolint.syntax import ir
from autolint.syntax.blocks import (
    blocks_of,
    called_name,
    class_around,
    functions_of,
    statements_of,
)

_OF_GRADIENTS = Effect.TRAIN | Effect.STEP | Effect.GRADIENT | Effect.RESCALE
# These are bugs only where a graph is being recorded.
_ON_GRAPHS = Effect.CONVERT | Effect.CUT | Effect.MUTATE
_SHOWS_A_GRAPH = Effect.SET_MODE | Effect.BUILD
_THROUGH_NUMBERS = ("item", "tensor", "new_tensor", "FloatTensor")
_OF_RISKY_HOOKS = (*_THROUGH_NUMBERS, "append", "numpy", "detach")
_OF_WEIGHTS = ("weight", "bias", "parameters", "named_parameters")
_CALL = re.compile(r"\b(\w+)\(")


class EntryPoint(NamedTuple):
    """`function` is None for the file's body. `owners` are the definitions around it.

    If it `has_callers` in its file, one that no execution reached may have turned grad mode off.
    Unless it `needs_self`, a method is not worth building a large model for. A loss or a layer has
    `predictions`: the arguments that are taken to require grad. One that `is_for_training`, by its
    name, is differentiated even if it has none. A hook is run through the inherited method that
    is its `driver`. A `forward` may be one that the class among its `owners` only inherits.
    """

    function: ir.Function | None = None
    owners: tuple[ir.Function | ir.Class, ...] = ()
    has_callers: bool = False
    needs_self: bool = True
    predictions: tuple[Prediction, ...] = ()
    is_for_training: bool = False
    driver: str = ""

    @property
    def cls(self) -> ir.Class | None:
        return self.owners[-1] if self.owners and isinstance(self.owners[-1], ir.Class) else None

    @property
    def is_forward(self) -> bool:
        return self.cls is not None and conventions.is_forward(self.function)

    @property
    def is_inherited(self) -> bool:
        owner = class_around(self.function) if self.function and self.is_forward else None
        return owner is not None and owner is not self.cls

    @property
    def is_constructor(self) -> bool:
        return (
            self.cls is not None and self.function is not None and self.function.name == "__init__"
        )

    @property
    def is_library_code(self) -> bool:
        return self.is_forward or self.is_for_training or bool(self.predictions)

    @property
    def constructor(self) -> ir.Function | None:
        methods = functions_of(self.cls.body) if self.cls else ()
        return next((method for method, _ in methods if method.name == "__init__"), None)


def candidates(program: Program) -> list[EntryPoint]:
    """The body and the functions that may need an execution, callers before their callees."""
    functions = list(functions_of(program.main.body))
    library = LibraryCode(program)
    wanted = []
    for function, owners in reversed(functions):
        entry = EntryPoint(function, owners)
        is_suspect = _may_go_wrong(entry, program) or library.uses_custom_function(function)
        if is_suspect or _is_delicate(entry, function, program):
            entry = entry._replace(
                predictions=library.predictions(function),
                is_for_training=library.is_for_training(function),
            )
            if is_suspect or entry.is_library_code:
                wanted.append(entry)
        if driver := _driver(entry, function, program):
            wanted.append(EntryPoint(function, owners, driver=driver.name))
        if forward := _inherited_pass(entry, program):
            wanted.append(forward)
    calls = Counter(_CALL.findall(program.main.source.text) if wanted else ())
    calls.subtract(function.name for function, _ in functions)
    ordered = sorted(
        (
            entry._replace(has_callers=calls[f.name] > 0, needs_self=_uses_model(entry, f, program))
            for entry in wanted
            if (f := entry.function)
        ),
        key=lambda entry: (_turn(entry, program), entry.has_callers, len(entry.owners)),
    )
    return [EntryPoint(), *ordered] if _body_does_work(program) else ordered


def _driver(entry: EntryPoint, hook: ir.Function, program: Program) -> ir.Function | None:
    """The inherited training method that calls a hook which may keep, change or cut a value."""
    if entry.cls is None or hook.name.startswith("__") or entry.is_forward:
        return None
    words = program.mentions.of(hook)
    is_risky = Effect.MUTATE in program.effects.own(hook) or not words.isdisjoint(_OF_RISKY_HOOKS)
    if not is_risky or program.effects.may_train((hook,)):
        return None
    caller = inherited_caller(program, entry.cls, hook)
    return None if conventions.is_forward(caller) else caller


def _inherited_pass(entry: EntryPoint, program: Program) -> EntryPoint | None:
    """A subclass that builds other layers makes another network of its base's `forward`."""
    forward = inherited_forward(program, entry.cls) if entry.cls and entry.is_constructor else None
    if forward is None:
        return None
    return EntryPoint(forward, entry.owners, predictions=predictions(program, forward, True))


def _uses_model(entry: EntryPoint, function: ir.Function, program: Program) -> bool:
    if entry.driver or conventions.is_forward(function) or has_harness(function):
        return True
    if adds_loose_layers(function, program):
        return True
    signs = _OF_GRADIENTS | Effect.CONVERT | Effect.SET_MODE
    return bool(program.effects.own(function) & signs) or program.effects.may_train((function,))


def _turn(entry: EntryPoint, program: Program) -> int:
    """A `forward` is best seen from its callers, and runs the methods that set its layers up."""
    constructor = entry.constructor
    if entry.driver or entry.is_inherited:
        return 3
    if entry.function and constructor and constructor is not entry.function:
        if entry.function.name in program.mentions.of(constructor):
            return 1 if program.effects.may_train((entry.function,)) else 2
    return 1 if entry.is_forward else 2 * entry.is_library_code


def _body_does_work(program: Program) -> bool:
    """A script's body always does. That of a package's module mostly just defines things."""
    body = program.main.body
    if not any(isinstance(each, ir.Import) and each.level for each in body):
        return True
    loose = [each for each in statements_of(body) if not isinstance(each, ir.Define)]
    tests = (each.test for each in loose if isinstance(each, ir.If))
    if "__name__" in program.mentions.of_block(tests):
        return True
    simple = [each for each in loose if not blocks_of(each)]
    signs = _OF_GRADIENTS | Effect.CONVERT | Effect.SET_MODE
    if any(program.effects.own(each) & signs for each in simple):
        return True
    calls = (each for each in simple if isinstance(each, ir.Evaluate) and called_name(each.value))
    if any(program.effects.of(each) & (signs | Effect.BUILD) for each in calls):
        return True
    return program.effects.may_train(simple)


def _may_go_wrong(entry: EntryPoint, program: Program) -> bool:
    function, effects = entry.function, program.effects
    # Even a plain chain of layers may go wrong, through the helpers and the layers that it uses.
    if function is None or entry.is_forward or has_harness(function):
        return True
    if function.name == "backward" and "ctx" in function.local_names:
        return False
    own = effects.own(function)
    if conventions.is_test(function) and Effect.STEP not in own:
        return Effect.BACKWARD in own
    if own & _OF_GRADIENTS or effects.may_train((function,)):
        return True
    if function.name == "__init__":
        return _initialises_by_hand(entry, function, program) or may_hide_weights(
            entry.cls, program
        )
    if adds_loose_layers(function, program):
        return True
    if Effect.MUTATE in own and layer_parameters(program, function):
        return True
    # Outside a loop, nothing piles up: such a method only replaces a layer.
    piles_up = Effect.STORE in own and (
        Effect.LOOP in own or "Parameter" in program.mentions.of(function)
    )
    return bool(own & _SHOWS_A_GRAPH) and (bool(own & _ON_GRAPHS) or piles_up)


def _initialises_by_hand(entry: EntryPoint, constructor: ir.Function, program: Program) -> bool:
    """Whether it, or a method that it calls, writes to weights without `nn.init` or `.data`."""
    words = program.mentions.of(constructor)
    methods = (each for each, _ in functions_of(entry.cls.body)) if entry.cls else ()
    helpers = (each for each in methods if each.name in words and each is not constructor)
    careless = (each for each in helpers if WITHOUT_GRAD.isdisjoint(program.mentions.of(each)))
    return any(_writes_to_weights(each, words, program) for each in (constructor, *careless))


def _writes_to_weights(function: ir.Function, built: frozenset[str], program: Program) -> bool:
    mentions = program.mentions
    has_weights = "Parameter" in built or not mentions.of(function).isdisjoint(_OF_WEIGHTS)
    return has_weights and any(
        Effect.MUTATE in program.effects.own(each)
        and mentions.of(each).isdisjoint(("init", "data", "inplace"))
        for each in statements_of(function.body)
        if not blocks_of(each)
    )


def _is_delicate(entry: EntryPoint, function: ir.Function, program: Program) -> bool:
    """Whether it could go wrong if it were differentiated."""
    if program.effects.of(function) & (Effect.MUTATE | Effect.FRAGILE | Effect.CONVERT):
        return True
    if is_named_a_loss(function) or not program.mentions.of(function).isdisjoint(_THROUGH_NUMBERS):
        return True
    built = program.mentions.of(entry.constructor) if entry.constructor else frozenset()
    return any(word.endswith("Loss") and word in conventions.EFFECTS for word in built)
