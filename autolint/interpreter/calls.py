"""Runs the project's own functions, and gives up on those that go over their budget."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from itertools import takewhile
from typing import TYPE_CHECKING

from autolint.interpreter.context import Activation
from autolint.interpreter.effects import Effect
from autolint.interpreter.signals import OutOfSteps, Raised
from autolint.interpreter.values.base import Args, Kwargs, Unknown, Val
from autolint.interpreter.values.functions import Frame, Function
from autolint.interpreter.values.objects import Class, Instance
from autolint.syntax import ir
from autolint.syntax.blocks import blocks_of, called_name, enclosing, identifier, statements_of

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

# Budgets count statements and loop iterations, so that every machine gets the same answer.
STEPS = 60_000
STEPS_OF_IMPORTED_CALL = 3_000
# For a call that builds an object, or evaluates a model.
_STEPS_OF_IMPORTED_MODEL = 8_000
_STEPS_OF_RECURSIVE_CALL = 5_000
_STEPS_OF_DECORATOR = 200
_DEEPEST_CALL = 40
_DEEPEST_RECURSION = 4

_ABSTRACT = "is abstract"
_TOO_DEEP = "is called too deep in other calls"
_TOO_LONG = "takes more than its share of the steps"

OnYield = Callable[[Val], None] | None


class Calls:
    def __init__(self, vm: Machine) -> None:
        self._vm = vm
        self._spent: dict[ir.Function, int] = defaultdict(int)
        self._running: dict[ir.Function, int] = defaultdict(int)
        # The steps that count against no caller's share.
        self._exempt_steps = 0

    def run(self, function: Function, args: Args, kwargs: Kwargs, on_yield: OnYield) -> Val:
        vm, node = self._vm, function.node
        why = self._why_not_to_run(node)
        if not why and self._is_left_to_subclasses(function, args):
            why = _ABSTRACT
        if why == _ABSTRACT:
            vm.note_effect()
        if why:
            vm.failed_calls += why == _TOO_DEEP
            return self.skip(function, args, kwargs, on_yield, why)
        caller, outer_node, outer_limit = vm.frame, vm.node, vm.limit
        depth = caller.activation.depth + 1
        activation = Activation(node, vm.site(), depth, args[0] if args else None)
        frame = Frame(function.frame.namespace, function.bind(vm, args, kwargs), activation)
        frame.owner, frame.on_yield = function.owner, on_yield
        started, exempt_before = vm.steps, self._exempt_steps
        leaves_file = frame.namespace is not vm.main and caller.namespace is vm.main
        is_bounded = (leaves_file or vm.decorating or self._running[node]) and not on_yield
        share = self._share_of_steps(function, leaves_file) if is_bounded else None
        # Training is never given up because a caller, which knew nothing of it, has a small share.
        is_exempt = outer_limit < STEPS and not vm.decorating and self._leads_to_training(function)
        if is_exempt or share is not None:
            vm.limit = STEPS if share is None else min(outer_limit, started + share)
        dispensable, decided_before = share is not None and leaves_file, vm.path_condition.latest
        give_up = None if share is None else vm.domain.prepare_to_give_up(vm)
        if node.global_names:
            vm.oldest_change = 0
        vm.called.add(node)
        self._running[node] += 1
        vm.frame = frame
        stop: Raised | OutOfSteps
        try:
            vm.execute(node.body)
            return frame.result
        except (Raised, OutOfSteps) as error:
            stop = error.with_traceback(None)  # or it and this frame would hold each other
        finally:
            if is_exempt:
                self._exempt_steps = exempt_before + vm.steps - started
            if exempt := self._exempt_steps - exempt_before:
                outer_limit = min(outer_limit + exempt, STEPS)
            vm.frame, vm.node, vm.limit = caller, outer_node, outer_limit
            self._running[node] -= 1
            if dispensable:
                self._spent[node] += vm.steps - started - exempt
        if isinstance(stop, OutOfSteps) and vm.steps <= outer_limit:
            vm.program.too_long |= {node}
            why = _TOO_LONG
        elif isinstance(stop, OutOfSteps) or not dispensable:
            raise stop
        else:  # Likelier than a real error is a registry or a setting that is opaque.
            vm.failed_calls += 1
            if (latest := vm.path_condition.latest) and latest is not decided_before:
                vm.path_condition.fatal.append(latest)
            why = f"raises in {stop.statement.module.source.path.name}"
        if give_up:
            give_up()
        return self.skip(function, args, kwargs, on_yield, why)

    def _why_not_to_run(self, function: ir.Function) -> str:
        vm, recursion = self._vm, self._running[function]
        if len(function.body) == 1 and type(function.body[0]) is ir.Raise:
            # A caller that tries such a method has another way ready.
            is_tried = any(type(each) is ir.Try and each.handlers for each in enclosing(vm.node))
            if is_tried and "NotImplementedError" not in vm.program.mentions.of(function):
                raise Raised(function.body[0])
            return _ABSTRACT
        if _returns_not_implemented(function):
            return _ABSTRACT
        too_deep = vm.frame.activation.depth >= _DEEPEST_CALL or recursion >= _DEEPEST_RECURSION
        if too_deep or (recursion > 1 and self._may_train(function)):
            return _TOO_DEEP
        return _TOO_LONG if function in vm.program.too_long else ""

    def _is_left_to_subclasses(self, function: Function, args: Args) -> bool:
        """An empty method whose result is used, on an object of the very class that defines it."""
        match function.node.body, args:
            case [] | [ir.Evaluate(value=ir.Const())], [Instance(cls=function.owner), *_]:
                return isinstance(self._vm.node.parent, ir.Assign)
        return False

    def _share_of_steps(self, function: Function, leaves_file: bool) -> int | None:
        """The budget of a call that can be given up, and then treated as opaque code."""
        node = function.node
        if self._may_train(node):
            return None
        if self._vm.decorating:
            return _STEPS_OF_DECORATOR
        if not leaves_file:
            return _STEPS_OF_RECURSIVE_CALL
        if node.name == "__init__" or "eval" in self._vm.program.mentions.of(node):
            return _STEPS_OF_IMPORTED_MODEL
        # A model's methods are called in every iteration, but a plain function's calls add up.
        return STEPS_OF_IMPORTED_CALL - (0 if function.owner else self._spent[node] // 2)

    def _may_train(self, function: ir.Function) -> bool:
        return self._vm.program.effects.may_train((function,))

    def _leads_to_training(self, function: Function) -> bool:
        """Whether it may train, or is the checked file's `main`, which a launcher calls back."""
        vm = self._vm
        is_called_back = function.frame.namespace is vm.main is not vm.frame.namespace
        is_main = is_called_back and function.owner is None and vm.iteration is None
        return is_main or self._may_train(function.node)

    def skip(
        self, function: Function, args: Args, kwargs: Kwargs, on_yield: OnYield, why: str
    ) -> Val:
        """Treat a call that cannot be followed as one of opaque code."""
        if on_yield is not None:
            on_yield(Unknown())
        keeps_modes = why != _ABSTRACT and self._switch_modes(function, args, kwargs)
        name, given = function.node.name, [*args, *kwargs.values()]
        callee: Val = Unknown(name)
        if args and isinstance(function.owner, Class) and isinstance(receiver := args[0], Instance):
            receiver.partial = True
            callee = receiver.guessed.setdefault(f"{name}()", Unknown(name, receiver))
            args = args[1:]
        if isinstance(callee, Unknown):
            callee.opaque_because, callee.keeps_modes = why, keeps_modes
            callee.skipped = None if why == _ABSTRACT else function.node
        result = self._vm.call(callee, args, kwargs)
        if why != _ABSTRACT:
            self._vm.domain.assume_effects(self._vm, function, given)
        return result

    def _switch_modes(self, function: Function, args: Args, kwargs: Kwargs) -> bool:
        """Run only its `eval()` and `train()` calls, if it plainly makes those and no others."""
        vm, node = self._vm, function.node
        simple = (each for each in statements_of(node.body) if not blocks_of(each))
        switches = tuple(each for each in simple if Effect.SET_MODE in vm.program.effects.of(each))
        if not all(_always_switches_an_argument(each, node) for each in switches):
            return False
        if switches:
            depth = vm.frame.activation.depth + 1
            activation = Activation(node, vm.site(), depth, args[0] if args else None)
            frame = Frame(function.frame.namespace, function.bind(vm, args, kwargs), activation)
            vm.run_in(frame, lambda: vm.execute(switches))
        return True


def _always_switches_an_argument(statement: ir.Stmt, function: ir.Function) -> bool:
    around = takewhile(lambda each: each is not function, enclosing(statement.parent))
    call = statement.value if isinstance(statement, ir.Evaluate) else None
    if not isinstance(call, ir.Call) or call.args or any(type(e) is not ir.With for e in around):
        return False
    root = call.function
    while isinstance(root, ir.Attribute):
        root = root.owner
    is_argument = identifier(root) in (each.name for each in function.parameters)
    return is_argument and called_name(call) in ("eval", "train")


def _returns_not_implemented(function: ir.Function) -> bool:
    """A common slip for `raise`."""
    match function.body:
        case [ir.Return(value=ir.Name(name=name) | ir.Call(function=ir.Name(name=name)))]:
            return name == "NotImplementedError"
    return False
