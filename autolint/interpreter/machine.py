"""The state of one execution, and the operations that every part of the interpreter shares."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from autolint.interpreter import lookups, loops, statements
from autolint.interpreter.builtins import BUILTINS
from autolint.interpreter.context import Activation, Iteration, Loop, Site
from autolint.interpreter.domain import Domain
from autolint.interpreter.expressions import EVALUATORS
from autolint.interpreter.modules import Deferred, Namespace, Program
from autolint.interpreter.path_condition import Overrides, PathCondition
from autolint.interpreter.registries import run_registrations
from autolint.interpreter.signals import Flow, OutOfSteps, Raised
from autolint.interpreter.values import text
from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Items,
    Kwargs,
    Plain,
    Unknown,
    Val,
    Value,
    defaulted,
)
from autolint.interpreter.values.functions import Frame, Function
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import Seq
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing

Result = TypeVar("Result")

# Budgets count statements and loop passes, so that every machine gets the same answer.
STEPS = 60_000
STEPS_OF_IMPORTED_CALL = 3_000
# For a call that builds an object, or evaluates a model.
_STEPS_OF_IMPORTED_MODEL = 8_000
_STEPS_OF_RECURSIVE_CALL = 5_000
_STEPS_OF_DECORATOR = 200
_DEEPEST_CALL = 40
# Models call and iterate one another with no function between, as in a module that holds itself.
_DEEPEST_DELEGATION = 250
_DEEPEST_RECURSION = 4

_ABSTRACT = "is abstract"
_TOO_DEEP = "is called too deep in other calls"
_TOO_LONG = "takes more than its share of the steps"


class Machine:
    def __init__(self, program: Program, domain: Domain, overrides: Overrides) -> None:
        self.program = program
        self.domain = domain
        self.path_condition = PathCondition(overrides)
        self.main = Namespace(program.main.source.path)
        self.frame = Frame(self.main, None, Activation(None, None, 0))
        self.node: ir.Node = program.main.body[0]
        self.iteration: Iteration | None = None
        self.clock = 1
        # When the oldest thing that has been changed was made. Whoever wants to know resets it.
        self.oldest_change = 0
        self.steps = 0
        self.limit = STEPS
        self.failed_calls = 0
        self.decorating = False
        self.registering = False
        self.imported_by_name: dict[Path, None] = {}
        # How many readers are running that may, in reality, stop before the last item.
        self.peeking = 0
        self.visits: dict[ir.Stmt, int] = defaultdict(int)
        self.loops: list[Loop] = []
        self.definitions: dict[ir.Node, Val] = {}
        self.decorated: dict[ir.Function, Val] = {}
        self.called: set[ir.Function] = set()
        self._namespaces = {self.main.path: self.main}
        self._spent: dict[ir.Function, int] = defaultdict(int)
        self._running: dict[ir.Function, int] = defaultdict(int)
        self._delegations = 0
        self._exempt_steps = 0

    # Time and place

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    def site(self) -> Site:
        self.clock += 1
        return Site(self.node, self.frame.activation, self.iteration, self.clock)

    def spend(self) -> None:
        self.steps += 1
        if self.steps > self.limit:
            raise OutOfSteps

    def shortened_since(self, clock: int) -> bool:
        """Whether a loop that began after that moment, and is being cut short, is running."""
        return self.iteration is not None and self.iteration.shortened_since > clock

    def want_more_iterations(self, periodic: bool = False) -> None:
        """Ask for more passes of the innermost loop that is not run in full anyway."""
        innermost = True
        for each in self.iteration.outward() if self.iteration else ():
            loop = each.loop
            if not innermost:
                loop.around_busy |= not periodic
            elif periodic:
                loop.periodic = True
            else:
                loop.busy = True
            innermost &= not (loop.shortened or (loop.trips or 0) > loops.MORE_ITERATIONS)

    def note_effect(self, born: int = 0) -> None:
        """Something that has existed since that moment is changed, or shown to the world."""
        if born < self.oldest_change:
            self.oldest_change = born
        each = self.iteration
        while each is not None and each.started > born:
            each.loop.has_effects = True
            each = each.loop.outer

    # Running code

    def evaluate(self, node: ir.Expr) -> Val:
        if type(node) is ir.Name:  # Half of all nodes, and most of those are local variables.
            scope = self.frame.scope
            value = MISSING if scope is None else scope.variables.get(node.name, MISSING)
            return self.look_up(node.name) if value is MISSING or type(value) is Deferred else value
        if type(node) is ir.Const:
            return node.value  # type: ignore[return-value]  # `...` passes for a constant
        return EVALUATORS[type(node)](self, node)

    def execute(self, block: ir.Block) -> Flow | None:
        for statement in block:
            self.steps += 1
            if self.steps > self.limit:
                raise OutOfSteps
            self.visits[statement] += 1
            self.node = statement
            if flow := statements.EXECUTORS[type(statement)](self, statement):
                return flow
        return None

    def run_in(self, frame: Frame, action: Callable[[], Result]) -> Result:
        outer, node = self.frame, self.node
        self.frame = frame
        try:
            return action()
        finally:
            self.frame, self.node = outer, node

    def evaluate_in(self, frame: Frame, node: ir.Expr) -> Val:
        return self.run_in(frame, lambda: self.evaluate(node))

    def call(self, function: Val, args: Args, kwargs: Kwargs) -> Val:
        if not isinstance(function, Value) or self._delegations > _DEEPEST_DELEGATION:
            return self.domain.call_unknown(self, Unknown(), args, kwargs)
        self._delegations += 1
        try:
            return function.call(self, args, kwargs)
        finally:
            self._delegations -= 1

    def call_method(self, owner: Val, name: str, *args: Val, **kwargs: Val) -> Val:
        return self.call(self.get_attr(owner, name), list(args), kwargs)

    def run(
        self,
        function: Function,
        args: Args,
        kwargs: Kwargs,
        on_yield: Callable[[Val], None] | None = None,
    ) -> Val:
        node, caller = function.node, self.frame
        depth = caller.activation.depth + 1
        recursion = self._running[node]
        too_deep = depth > _DEEPEST_CALL or recursion >= _DEEPEST_RECURSION
        too_deep |= recursion > 1 and self._may_train(node)
        is_abstract = len(node.body) == 1 and type(node.body[0]) is ir.Raise
        if is_abstract and self._is_asked_to_refuse(node):
            raise Raised(node.body[0])
        if too_deep or is_abstract or node in self.program.too_long:
            why = _ABSTRACT if is_abstract else _TOO_DEEP if too_deep else _TOO_LONG
            return self._skip(function, args, kwargs, on_yield, why)
        activation = Activation(node, self.site(), depth, args[0] if args else None)
        frame = Frame(function.frame.namespace, function.bind(self, args, kwargs), activation)
        frame.owner, frame.on_yield = function.owner, on_yield
        outer_node, outer_limit = self.node, self.limit
        started = self.steps
        leaves_file = frame.namespace is not self.main and caller.namespace is self.main
        is_bounded = (leaves_file or self.decorating or recursion) and not on_yield
        share = self._share_of_steps(function, leaves_file) if is_bounded else None
        if share is not None:
            self.limit = min(outer_limit, started + share)
        # Training is never given up because a caller, which knew nothing of it, has a small share.
        is_exempt = outer_limit < STEPS and not self.decorating and self._may_train(node)
        if is_exempt:
            self.limit = STEPS
        exempt_before, decided_before = self._exempt_steps, self.path_condition.latest

        def limit_of_caller() -> int:
            exempt = self.steps - started if is_exempt else self._exempt_steps - exempt_before
            return min(outer_limit + exempt, max(outer_limit, STEPS))

        dispensable = share is not None and leaves_file
        if node.global_names:
            self.oldest_change = 0
        self.called.add(node)
        self._running[node] += 1
        self.frame = frame
        try:
            self.execute(node.body)
            return frame.result
        except OutOfSteps:
            if self.steps > limit_of_caller():
                raise
            self.program.too_long.add(node)
            why = _TOO_LONG
        except Raised as raised:
            # Likelier than a real error is a registry or a setting that is opaque.
            if not dispensable:
                raise
            self.failed_calls += 1
            if (latest := self.path_condition.latest) is not decided_before and latest:
                self.path_condition.fatal.append(latest)
            why = f"raises in {raised.statement.module.source.path.name}"
        finally:
            self.frame, self.node, self.limit = caller, outer_node, limit_of_caller()
            if is_exempt:
                self._exempt_steps = exempt_before + self.steps - started
            self._running[node] -= 1
            if dispensable:
                self._spent[node] += self.steps - started
        return self._skip(function, args, kwargs, on_yield, why)

    def _is_asked_to_refuse(self, function: ir.Function) -> bool:
        """Whether the caller tries a method that only raises, and has another way ready."""
        is_tried = any(type(each) is ir.Try and each.handlers for each in enclosing(self.node))
        return is_tried and "NotImplementedError" not in self.program.mentions.of(function)

    def _share_of_steps(self, function: Function, leaves_file: bool) -> int | None:
        """The budget of a call that can be given up, and then treated as opaque code."""
        node = function.node
        if self._may_train(node):
            return None
        if self.decorating:
            return _STEPS_OF_DECORATOR
        if not leaves_file:
            return _STEPS_OF_RECURSIVE_CALL
        if "eval" in self.program.mentions.of(node) or node.name == "__init__":
            return _STEPS_OF_IMPORTED_MODEL
        # A model's methods are called in every pass, but a plain function's calls add up.
        return STEPS_OF_IMPORTED_CALL - (0 if function.owner else self._spent[node] // 2)

    def _may_train(self, function: ir.Function) -> bool:
        return self.program.effects.may_train((function,))

    def _skip(
        self,
        function: Function,
        args: Args,
        kwargs: Kwargs,
        on_yield: Callable[[Val], None] | None,
        why: str,
    ) -> Val:
        """Treat a call that cannot be followed as one of opaque code."""
        if on_yield is not None:
            on_yield(Unknown())
        name = function.node.name
        callee: Val = Unknown(name)
        if args and isinstance(function.owner, Class) and isinstance(receiver := args[0], Instance):
            receiver.partial = True
            callee = receiver.guessed.setdefault(f"{name}()", Unknown(name, receiver))
            args = args[1:]
        if isinstance(callee, Unknown):
            callee.opaque_because = why
        return self.call(callee, args, kwargs)

    def uncertain_default(self, function: Function, parameter: ir.Parameter) -> Val:
        """The value of a parameter that a caller out of sight may or may not have passed."""
        return defaulted(function.default(self, parameter), parameter.name)

    def decide(self, value: Val, node: ir.Node, branch: ir.Node, prefer: bool) -> bool:
        if not isinstance(value, Value):
            return bool(value)
        known = value.truth(self)
        if known is not None:
            return known
        return self.path_condition.choose(value, node, branch, prefer, self.iteration is not None)

    def flag(self, value: Val, prefer: bool = False) -> bool:
        """The truth of an option of the call that is being made."""
        return self.decide(value, self.node, self.node, prefer)

    # Variables

    def namespace_at(self, path: Path) -> Namespace:
        if path not in self._namespaces:
            self._namespaces[path] = Namespace(path)
        return self._namespaces[path]

    def define_lazily(self, namespace: Namespace, statement: ir.Stmt) -> None:
        """Run one statement of a module's body, as if it had run before the present loops."""
        iteration, self.iteration = self.iteration, None
        activation = Activation(None, None, self.frame.activation.depth + 1)
        try:
            self.run_in(Frame(namespace, None, activation), lambda: self.execute((statement,)))
        finally:
            self.iteration = iteration

    def variables_for(self, name: str) -> dict[str, Val]:
        """Where an assignment to the name goes."""
        scope = self.frame.scope
        if scope is not None and (scope.function is None or name in scope.function.local_names):
            return scope.variables
        while scope is not None:
            function = scope.function
            if function is not None and name in function.local_names:
                return scope.variables
            if function is not None and name in function.global_names:
                break
            scope = scope.outer
        return self.frame.namespace.variables

    def look_up(self, name: str) -> Val:
        scope = self.frame.scope
        while scope is not None:
            value = scope.variables.get(name, MISSING)
            if value is not MISSING:
                if type(value) is Deferred:
                    value = scope.variables[name] = value.resolve(self)
                return value
            function = scope.function
            if function is not None:
                if name in function.local_names:
                    return scope.variables.setdefault(name, Unknown(name))
                if name in function.global_names:
                    break
            scope = scope.outer
        namespace = self.frame.namespace
        value = namespace.variables.get(name, MISSING)
        if value is MISSING or type(value) is Deferred:
            value = namespace.find(self, name)
        if value is not MISSING:
            return value
        if name in BUILTINS:
            return BUILTINS[name]
        if name == "__name__":
            return lookups.module_name(namespace)
        if name == "__file__":
            return str(namespace.path)
        value = namespace.from_stars(self, name)
        if value is MISSING:
            value = self.domain.undefined(self, name)
        namespace.variables[name] = value
        return value

    def globals_of(self, namespace: Namespace) -> Val:
        return lookups.Globals(namespace)

    def subclasses_of(self, cls: Class) -> Val:
        run_registrations(self, cls.node.module.source.path if cls.node else None, cls.name, None)
        classes = (each for each in self.definitions.values() if isinstance(each, Class))
        return Seq("list", [each for each in classes if cls in each.mro[1:]], False, self.clock)

    def assign(self, target: ir.Expr, value: Val, quietly: bool = False) -> None:
        statements.assign(self, target, value, False, quietly)

    # Operations on any value

    def get_attr(self, owner: Val, name: str) -> Val:
        if isinstance(owner, Value):
            return owner.get_attr(self, name)
        return Unknown(name) if owner is None else text.method(owner, name)

    def text_method(self, owner: Val, name: str) -> Val:
        return text.method(owner, name)

    def get_item(self, owner: Val, index: Val) -> Val:
        if isinstance(owner, Value):
            return owner.get_item(self, index)
        return Unknown() if owner is None else Plain()

    def iterate(self, value: Val) -> Items:
        if isinstance(value, Value):
            self._delegations += 1
            try:
                return Items() if self._delegations > _DEEPEST_DELEGATION else value.iterate(self)
            finally:
                self._delegations -= 1
        if isinstance(value, str) and len(value) <= loops.MORE_ITERATIONS:
            return Items(list(value), exact=True)
        return Items() if value is None else Plain().iterate(self)

    def collect(self, value: Val) -> tuple[Args, bool]:
        """A value's items, or a sample of them; and whether they are all there."""
        items = self.iterate(value)
        if items.drive is None:
            if items.done:
                items.done()
            if items.exact or items.known or items.make is None:
                return items.known, items.exact
            return [items.at(0, False), items.at(1, True)], False
        found: Args = []
        started, exact = self.tick(), True
        first_loop = len(self.loops)

        def gather(item: Val) -> None:
            nonlocal exact
            exact &= not self.shortened_since(started)
            found.append(item)

        loops.driven(self, items.drive, gather)
        skipped_all = not found and any(loop.shortened for loop in self.loops[first_loop:])
        return found, exact and not skipped_all

    def peek(self, value: Val) -> tuple[Args, bool]:
        """As `collect`, for a reader that need not take every item."""
        self.peeking += 1
        try:
            return self.collect(value)
        finally:
            self.peeking -= 1

    def unpack(self, value: Val, count: int, whole: bool = True) -> Args:
        if type(value) is Unknown:
            return [value.item(index) for index in range(count)]
        items = self.iterate(value)
        if items.drive is not None:
            items = Items(*self.collect(value))
        if whole and items.known and len(items.known) != count and items.make is None:
            self.domain.escape(self, items.known)
            return [Unknown() for _ in range(count)]
        return [items.at(index, False) for index in range(count)]
