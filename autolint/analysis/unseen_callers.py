"""What the unseen caller of an entry point may do between two of its calls."""

from __future__ import annotations

from autolint.analysis.unseen_clearing import UnseenClearing
from autolint.autograd.assumptions import Differentiated
from autolint.autograd.events import Optimizer
from autolint.autograd.graph import CERTAIN, MAYBE
from autolint.autograd.havoc import Target
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect, union
from autolint.interpreter.machine import Machine
from autolint.interpreter.mentions import STORES_ITEM, stored
from autolint.interpreter.values.base import Kwargs, Unknown, Val, defaulted
from autolint.interpreter.values.counts import Count
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.conventions import SETTING_UP, is_forward
from autolint.models.nn.modules import is_module
from autolint.models.nn.optimizers import optimizer_of
from autolint.models.opaque.worst_case import forget_graphs
from autolint.models.state import state, tape
from autolint.models.tensor.values import TensorValue, contents, tensors_in, tracked
from autolint.syntax import ir
from autolint.syntax.blocks import functions_of, simple_statements, statements_of
from autolint.syntax.walk import walk

_ALTERING = (STORES_ITEM, "append", "extend", "pop", "clear", "detach_", "zero_", "fill_")


class UnseenCaller:
    """`hooks` names the methods that are for the function to call, and not for its caller."""

    def __init__(
        self, vm: Machine, function: ir.Function, receiver: Instance | None, hooks: frozenset[str]
    ) -> None:
        self._hooks = hooks
        self._vm = vm
        self._function = function
        self._receiver = receiver
        self._calls: list[Site] = []

    def intervene(self, arguments: Kwargs) -> None:
        """Before a call, forget the attributes that another method may have changed.

        An argument may be another object each time, as a batch is, and so keeps no graph.
        """
        vm = self._vm
        self._calls.append(vm.site())
        for name, value in arguments.items():
            if name != "self" and type(value) is Unknown:
                forget_graphs(value)
                if (tensor := tracked(value)) and tensor.node and tensor.node.parents:
                    arguments[name] = Unknown(name)  # A write has given it a history.
        keepers = self._keepers()
        self._forget_globals()
        for holder in contents([self._receiver], objects=True):
            if not isinstance(holder, Instance) or holder.cls.node is None:
                continue
            files = {vm.program.main, *(cls.node.module for cls in holder.cls.mro if cls.node)}
            for name, value in list(holder.attrs.items()):
                # A new optimizer would find the same gradients.
                if isinstance(value, Instance) or optimizer_of(value):
                    continue
                if value in vm.path_condition.modes:
                    continue
                if isinstance(value, TensorValue) and (value.is_parameter or _is_a_total(value)):
                    continue
                users = (each for file in files for each in vm.program.users_of(file, name))
                if any(
                    self._changes(user, name, value) and self._may_run(user, value, keepers)
                    for user in users
                ):
                    vm.domain.escape(vm, [value] if isinstance(value, Seq | Map) else [])
                    holder.attrs[name] = self._replacement(name, value)

    def _forget_globals(self) -> None:
        """A function that has not run, such as the whole model's `forward`, may reset them."""
        vm, function = self._vm, self._function
        for name in function.global_names:
            writers = vm.program.outline(function.module).writers.get(name, ())
            if any(each is not function and each not in vm.called for each in writers):
                vm.main.variables[name] = Unknown(name)

    def _replacement(self, name: str, value: Val) -> Val:
        """What is off in a new layer, until another method turns it on, is a mode of that layer.

        A list loses its items, but stays one, so that what a call adds to it is followed. A counter
        loses its value, but counts on, so that each phase of `counter % k` has its turn.
        """
        if type(value) is Count:
            return Count(value.stand_in)
        if isinstance(value, Seq) and value.kind == "list" and not is_forward(self._function):
            return Seq("list", [], exact=False, born=self._vm.clock)
        if not is_forward(self._function) or not (value is None or value is False):
            return Unknown(name)
        mode = defaulted(value, name)
        self._vm.path_condition.modes.append(mode)
        return mode

    def record_havoc(self) -> None:
        """Once the calls are over, it is known which code they left for the caller to run."""
        if len(self._calls) < 2:
            return
        log, clearing = tape(self._vm), UnseenClearing(self._vm, self._function, self._receiver)
        cleared: list[Target] = [*filter(clearing.may_clear, log.events(Optimizer))]
        by_hand = self._left_out(self._function.module.body) & (Effect.CLEAR | Effect.GRADIENT)
        cleared += [
            leaf
            for leaf in log.leaves
            if by_hand or any(each.sure < CERTAIN for each in leaf.contributions)
        ]
        resets = self._offers_a_reset()
        for site in self._calls[1:]:
            log.havoc(site, Effect.CLEAR, cleared)
            log.havoc(site, Effect.CUT, [None] if resets else [])

    def _keepers(self) -> set[ir.Function | None]:
        """The functions that have been seen to compute or keep a graph."""
        nodes = (each for each in tape(self._vm).nodes if each.exists > MAYBE)
        sites = [site for node in nodes for site in (node.site, *(b.site for b in node.bindings))]
        return {site.activation.function for site in sites}

    def _may_run(
        self, user: ir.Function | None, value: Val, keepers: set[ir.Function | None]
    ) -> bool:
        if user is None:
            return True
        if user is self._function or user.name in SETTING_UP or user.name in self._hooks:
            return False
        if user in state(self._vm).idle_methods:
            return False
        if user not in self._vm.called:  # Before the first call, its own helpers have not run.
            is_a_helper = user.name in self._vm.program.mentions.of(self._function)
            return not (
                is_a_helper and len(self._calls) == 1 and isinstance(value, TensorValue | Map)
            )
        # One that has already run and left no graph behind would take this one away.
        nodes = (tensor.node for tensor in tensors_in([value]))
        return user not in keepers and any(node and node.is_computed for node in nodes)

    def _changes(self, user: ir.Function | None, name: str, value: Val) -> bool:
        """Whether a function, or with None the file's body, may replace or alter the attribute."""
        program = self._vm.program
        words = program.mentions.of(user) if user else program.outline(program.main).words
        is_mutable = isinstance(value, Seq | Map | TensorValue) and not _holds_only_layers(value)
        return stored(name) in words or (is_mutable and not words.isdisjoint(_ALTERING))

    def _offers_a_reset(self) -> bool:
        """Whether a model has a method that cuts state, or makes it afresh, for callers to use."""
        is_a_pass = is_forward(self._function) or bool(tape(self._vm).events(Differentiated))
        if self._receiver is None or not is_a_pass:
            return False
        if self._receiver.cls.unknown_bases or self._resets_on_request() or self._resets_by_count():
            return True
        busy = self._keepers() | {self._function}
        bodies = (cls.node.body for cls in self._receiver.cls.mro if cls.node)
        methods = {method for body in bodies for method, _ in functions_of(body)} - busy
        # What has run in every call, and has left the state as it is, would not help them either.
        effects = (self._not_run_by_now(each) for each in methods if each.name not in SETTING_UP)
        return any(each & (Effect.CUT | Effect.RESET) for each in effects)

    def _resets_on_request(self) -> bool:
        """Whether an argument, as in `forward(x, reset=True)`, drops or cuts what it keeps."""
        vm, names = self._vm, {each.name for each in self._function.parameters[1:]}
        branches = (each for each in statements_of(self._function.body) if isinstance(each, ir.If))
        asked = (e.then for e in branches if isinstance(e.test, ir.Name) and e.test.name in names)
        idle = (each for arm in asked for each in simple_statements(arm) if each not in vm.visits)
        return any(map(self._drops_a_state, idle))

    def _resets_by_count(self) -> bool:
        """Whether it counts its own calls to start afresh, so that several go to one backward."""
        statements = list(statements_of(self._function.body))
        moved = (each.target for each in statements if isinstance(each, ir.Augment))
        counters = {each.name for each in moved if isinstance(each, ir.Attribute)}
        words = self._vm.program.mentions.of
        arms = (e.then for e in statements if isinstance(e, ir.If) and counters & words(e.test))
        return any(self._drops_a_state(e) or _sets_to_zero(e, counters) for a in arms for e in a)

    def _drops_a_state(self, statement: ir.Stmt) -> bool:
        if not isinstance(statement, ir.Assign) or statement.value is None:
            return False
        program = self._vm.program
        is_blank = any(type(e) is ir.Const and e.value is None for e in walk(statement.value))
        is_fresh = is_blank or program.effects.own(statement) & (Effect.CUT | Effect.RESET)
        return bool(is_fresh) and "self" in program.mentions.of_block(statement.targets)

    def _not_run_by_now(self, method: ir.Function) -> Effect:
        own, visits = self._vm.program.effects.own, self._vm.visits
        statements = simple_statements(method.body)
        return union(own(each) for each in statements if visits.get(each, 0) < len(self._calls) - 1)

    def _left_out(self, block: ir.Block) -> Effect:
        return self._vm.program.effects.outside(block, self._vm.visits)


def _sets_to_zero(statement: ir.Stmt, counters: set[str]) -> bool:
    match statement:
        case ir.Assign(targets=[ir.Attribute(name=name)], value=ir.Const(value=0)):
            return name not in counters
    return False


def _holds_only_layers(value: Val) -> bool:
    held = [each for each in contents([value]) if not isinstance(each, Seq | Map)]
    return bool(held) and all(map(is_module, held))


def _is_a_total(value: TensorValue) -> bool:
    """A sum of losses that have had their backward is for the log, and is seldom reset."""
    node = value.node
    if node is None or node.walked_by or node.op not in ("add", "add_"):
        return False
    return any(each in walk.root_nodes for each in node.parents for walk in each.walked_by)
