"""Which functions of a file may be losses or layers whose callers are not seen."""

from __future__ import annotations

from autolint.analysis.inheritance import inherited_caller
from autolint.interpreter.effects import Effect
from autolint.interpreter.mentions import stored
from autolint.interpreter.modules import Program
from autolint.models import conventions
from autolint.models.conventions import WITHOUT_GRAD
from autolint.models.opaque import arguments
from autolint.models.opaque.names import Hint, hints
from autolint.syntax import ir
from autolint.syntax.blocks import (
    called_name,
    class_around,
    functions_of,
    identifier,
    statements_of,
)
from autolint.syntax.walk import walk

# With these, a function shows for itself what its tensors are for.
_RUNS_A_MODEL = Effect.TRAIN | Effect.STEP | Effect.SET_MODE
_OF_OTHER_WORK = frozenset({"grad", "optim"})


class LibraryCode:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._owners = dict(functions_of(program.main.body))
        self._custom_functions = {
            owner.name
            for owners in self._owners.values()
            for owner in owners
            if conventions.is_custom_function(owner)
        }
        derived = {o for owners in self._owners.values() for o in owners if _is_derived(o)}
        self._has_no_layers = bool(derived) and all(
            _is_optimizer(o) or _is_data(o) for o in derived
        )
        self._aliases = {
            identifier(each.targets[0])
            for each in (program.main.body if self._custom_functions else ())
            if isinstance(each, ir.Assign)
            and not self._custom_functions.isdisjoint(program.mentions.of(each))
        }

    def uses_custom_function(self, function: ir.Function) -> bool:
        is_outside = self._custom_functions.isdisjoint(each.name for each in self._owners[function])
        words = self._program.mentions.of(function)
        return is_outside and not words.isdisjoint(self._custom_functions | self._aliases)

    def predictions(self, function: ir.Function) -> tuple[arguments.Prediction, ...]:
        """Empty unless the function may be a loss or a layer."""
        owners = self._owners[function]
        if self._is_inner(function):
            return ()
        if self._is_private_to_other_files(function) and not self.is_for_training(function):
            return ()
        is_layer = bool(owners) and conventions.is_forward(function)
        if is_layer or (self._computes_a_value(function) and self._serves_losses(function, set())):
            is_layer = is_layer or arguments.is_named_a_loss(function)
            return arguments.predictions(self._program, function, is_layer)
        return ()

    def is_for_training(self, function: ir.Function) -> bool:
        """Whether its name, or an inherited `forward` that calls it, says that it is trained."""
        if conventions.is_forward(function) or conventions.is_in_metrics(function):
            return False
        if Hint.UNTRAINED in hints(function.name):
            return False
        if self._is_inner(function) or not self._computes_a_value(function):
            return False
        classes = (each for each in self._owners[function] if isinstance(each, ir.Class))
        cls = next(filter(_is_derived, classes), None)
        is_meant = arguments.is_named_for_training(function, is_method=cls is not None) or (
            cls and conventions.is_forward(inherited_caller(self._program, cls, function))
        )
        return bool(is_meant) and self._serves_losses(function, set())

    def _is_inner(self, function: ir.Function) -> bool:
        """A loss that a function builds and hands out is on offer like any other."""
        owners = self._owners[function]
        if len(owners) == 1 and _returns(owners[0], function):
            return not arguments.is_named_a_loss(function)
        return any(isinstance(o, ir.Function) or o.name in self._custom_functions for o in owners)

    def _is_private_to_other_files(self, function: ir.Function) -> bool:
        """It is not on offer as a layer, and nothing in its own file shows what it is for."""
        is_private = function.name.startswith("_") and not function.name.endswith("__")
        users = self._program.users_of(self._program.main, function.name) if is_private else ()
        return is_private and all(each is function for each in users)

    def _computes_a_value(self, function: ir.Function) -> bool:
        is_special = function.name.startswith("__") and function.name != "__call__"
        if is_special or function.is_generator or conventions.is_in_tests(function):
            return False
        if any(map(_is_optimizer, self._owners[function])):
            return False
        is_aside = self._has_no_layers or self._is_among_own_metrics(function)
        is_aside = is_aside or _iterates_a_callable(function) or _picks_greedily(function)
        if is_aside and not arguments.is_named_a_loss(function):
            return False
        if conventions.is_in_place(function) or self._program.effects.of(function) & _RUNS_A_MODEL:
            return False
        other_work = _OF_OTHER_WORK & self._program.mentions.of(function)
        if other_work and not (other_work == {"grad"} and arguments.is_named_a_loss(function)):
            return False  # A gradient penalty takes a gradient, and is a loss all the same.
        return any(isinstance(e, ir.Return) and e.value for e in statements_of(function.body))

    def _is_among_own_metrics(self, function: ir.Function) -> bool:
        """Only a library's metrics may serve others as losses."""
        path, workspace = function.module.source.path, self._program.workspace
        return conventions.is_in_metrics(function) and workspace.is_in_application(path)

    def _serves_losses(self, function: ir.Function, asked: set[ir.Function]) -> bool:
        """Whether nothing in its file uses it for another purpose, as an evaluation would."""
        asked.add(function)
        for user in self._program.users_of(self._program.main, function.name):
            if user is not None and _returns(user, function):
                continue
            if user is None or not WITHOUT_GRAD.isdisjoint(self._program.mentions.of(user)):
                return False
            if user.name == "__init__" and function.name in map(called_name, walk(user.body)):
                return False  # It sets something up, such as a noise schedule.
            if stored(conventions.FORWARD) in self._program.mentions.of(user):
                return False  # One of several ways to run a layer may be for inference alone.
            if conventions.is_forward(user) and not _may_be_a_module(class_around(user)):
                return False  # It belongs to a plain object, such as an augmentation.
            if user in asked or user.name == "__init__" or conventions.is_forward(user):
                continue
            is_loss = self._computes_a_value(user) and self._serves_losses(user, asked)
            is_named = arguments.is_named_for_training(user, is_method=bool(self._owners[user]))
            if not is_loss or not (is_named or arguments.predictions(self._program, user, False)):
                return False
        return True


def _returns(owner: ir.Function | ir.Class, function: ir.Function) -> bool:
    results = (each.value for each in statements_of(owner.body) if isinstance(each, ir.Return))
    return any(isinstance(each, ir.Name) and each.name == function.name for each in results)


def _may_be_a_module(cls: ir.Class | None) -> bool:
    return cls is None or _is_derived(cls)


def _is_derived(owner: ir.Function | ir.Class) -> bool:
    return isinstance(owner, ir.Class) and any(identifier(e) != "object" for e in owner.bases)


def _is_optimizer(owner: ir.Function | ir.Class) -> bool:
    """Its methods work on gradients, under `no_grad`."""
    return _has_base_ending_in(owner, "Optimizer")


def _is_data(owner: ir.Function | ir.Class) -> bool:
    return _has_base_ending_in(owner, "Dataset", "DataModule")


def _has_base_ending_in(owner: ir.Function | ir.Class, *suffixes: str) -> bool:
    bases = map(identifier, owner.bases) if isinstance(owner, ir.Class) else ()
    return any(each.endswith(suffixes) for each in bases)


def _iterates_a_callable(function: ir.Function) -> bool:
    """A solver or a sampler calls one of its arguments in a loop, starting from data."""
    given = {each.name for each in function.parameters}
    loops = (each for each in statements_of(function.body) if isinstance(each, ir.For | ir.While))
    callees = (e.function for loop in loops for e in walk(loop.body) if isinstance(e, ir.Call))
    return any(isinstance(each, ir.Name) and each.name in given for each in callees)


def _picks_greedily(function: ir.Function) -> bool:
    """As non-maximum suppression does, which takes the best of what is left until none is."""
    loops = (each for each in statements_of(function.body) if isinstance(each, ir.While))
    calls = (called_name(each) for loop in loops for each in walk(loop.body))
    return any(each in ("argmax", "argmin") for each in calls)
