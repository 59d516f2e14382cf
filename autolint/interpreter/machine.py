"""The state of one execution, and the operations that every part of the interpreter shares."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container
from pathlib import Path
from typing import TypeVar

from autolint.interpreter import lookups, loops, statements
from autolint.interpreter.builtins import BUILTINS
from autolint.interpreter.calls import STEPS, Calls
from autolint.interpreter.context import Activation, Iteration, Loop, Site
from autolint.interpreter.domain import Domain
from autolint.interpreter.expressions import EVALUATORS
from autolint.interpreter.modules import Deferred, Namespace, Program
from autolint.interpreter.path_condition import Overrides, PathCondition
from autolint.interpreter.registries import run_registrations
from autolint.interpreter.signals import Flow, OutOfSteps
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
    likely,
)
from autolint.interpreter.values.functions import Frame, Function
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.reflection import Attributes
from autolint.interpreter.values.sequences import Seq
from autolint.syntax import ir

Result = TypeVar("Result")

# Models call and iterate one another with no function between, as in a module that holds itself.
_DEEPEST_DELEGATION = 250
_PLAIN_TYPES = frozenset({"int", "str", "bool"})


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
        # The local variables that were read before any assignment, where Python would raise.
        self.unbound_locals: set[tuple[ir.Function, str]] = set()
        # The places where None was called or its attribute read, at which Python would raise too.
        self.reads_of_none: set[ir.Node] = set()
        # The execution goes on past these, since its stand-in values may be what fails them.
        self.failed_assertions: set[ir.Assert] = set()
        self.decorating = False
        self.registering = False
        self.imported_by_name: dict[Path, None] = {}
        # How many readers are running that may, in reality, stop before the last item.
        self.peeking = 0
        self.visits: dict[ir.Stmt, int] = defaultdict(int)
        self.loops: list[Loop] = []
        # The statements with a `range` that is shortened though its size is known and moderate,
        # and those whose `range` a replay is told to run in full.
        self.with_short_range: set[ir.Stmt] = set()
        self.unrolled: Container[ir.Stmt] = ()
        self.definitions: dict[ir.Node, Val] = {}
        self.decorated: dict[ir.Function, Val] = {}
        self.identities: dict[Value, int] = {}
        self.called: set[ir.Function] = set()
        # The values whose attributes may lead back to them, for `dismantle`.
        self.owners: list[Value] = []
        self._namespaces = {self.main.path: self.main}
        self._calls = Calls(self)
        self._delegations = 0

    def dismantle(self) -> None:
        """Cut the references that run in cycles. The machine cannot be used afterwards."""
        for namespace in self._namespaces.values():
            namespace.variables.clear()
        for value in self.owners:
            vars(value).clear()
        vars(self.domain).clear()
        vars(self).clear()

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
        """Ask for more iterations of the innermost loop that is not run in full anyway."""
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
            if function is None:
                self.reads_of_none.add(self.node)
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
        return self._calls.run(function, args, kwargs, on_yield)

    def skip(self, function: Function, args: Args, kwargs: Kwargs, why: str) -> Val:
        return self._calls.skip(function, args, kwargs, None, why)

    def uncertain_default(self, function: Function, parameter: ir.Parameter) -> Val:
        """The value of a parameter that an unseen caller may or may not have passed."""
        value = defaulted(function.default(self, parameter), parameter.name)
        is_empty = isinstance(value, Map) and not value.entries
        if is_empty and self.program.effects.may_train((function.node,)):
            return Map(exact=False)  # Its items may turn on another part of the training.
        types = self.program.mentions.of(parameter.annotation) if parameter.annotation else ()
        is_a_mode = isinstance(likely(value), bool | str) or not _PLAIN_TYPES.isdisjoint(types)
        if is_a_mode and function.node.name != "__init__":
            self.path_condition.modes.append(value)
        return value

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
        if scope is not None and (scope.function is None or name in scope.local_names):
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
                if name in scope.local_names:
                    self.unbound_locals.add((function, name))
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

    def builtin(self, name: str) -> Val:
        return BUILTINS[name]

    def globals_of(self, namespace: Namespace) -> Val:
        return lookups.Globals(namespace)

    def attributes_of(self, instance: Instance) -> Value:
        return Attributes(instance)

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
        if owner is None or not hasattr(owner, name):  # as in `loss = 0; loss.backward()`
            if owner is None:
                self.reads_of_none.add(self.node)
            # The program works, so what it really has here is not known.
            return Unknown().part(name, name, name)
        return text.method(owner, name)

    def text_method(self, owner: Val, name: str) -> Val:
        return text.method(owner, name)

    def get_item(self, owner: Val, index: Val) -> Val:
        if isinstance(owner, Value):
            return owner.get_item(self, index)
        return Unknown() if owner is None else text.item(owner, index)

    def text_item(self, owner: Val, index: Val) -> Val:
        return text.item(owner, index)

    def iterate(self, value: Val) -> Items:
        if characters := text.characters(value):
            return characters
        if isinstance(value, Value):
            self._delegations += 1
            try:
                return Items() if self._delegations > _DEEPEST_DELEGATION else value.iterate(self)
            finally:
                self._delegations -= 1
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
