"""Executions that also note which variables lead to each module, parameter and optimizer."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from autolint.analysis.entry_points import EntryPoint
from autolint.analysis.exploration import Explorer
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward, Event, Step
from autolint.autograd.graph import Tensor
from autolint.autograd.tape import AnyEvent, Tape
from autolint.interpreter.context import Activation
from autolint.interpreter.machine import Machine
from autolint.interpreter.modules import Namespace
from autolint.interpreter.path_condition import Overrides
from autolint.interpreter.signals import Flow
from autolint.interpreter.values.base import Unknown, Val, Value
from autolint.interpreter.values.functions import Frame
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.nn.modules import is_module, members
from autolint.models.state import state
from autolint.models.tensor.values import contents
from autolint.syntax import ir

_MOST_VALUES = 5_000

Paths = list[tuple[str, Value]]
"""Expressions such as `agent.nets[0]` and their values: the best name for each value first."""


class _Tape(Tape):
    def __init__(self, vm: _Machine) -> None:
        super().__init__()
        self._vm = vm
        self.paths: dict[Event, Paths] = {}

    def results_of(self, function: ir.Node) -> list[Val]:
        return [
            frame.result for call, frame in self._vm.frames.items() if call.function is function
        ]

    def emit(self, event: AnyEvent) -> AnyEvent:
        if isinstance(event, Backward) or (isinstance(event, Step) and event.optimizer):
            self.paths[event] = self._vm.paths_at(event)
        return super().emit(event)


class _Machine(Machine):
    frames: dict[Activation, Frame]
    # What a harness has made, which no variable holds between its calls.
    subject: Instance | None = None

    def execute(self, block: ir.Block) -> Flow | None:
        activation = self.frame.activation
        self.frames.setdefault(activation, self.frame)
        if isinstance(activation.receiver, Instance) and activation.receiver.name == "self":
            self.subject = self.subject or activation.receiver
        return super().execute(block)

    def paths_at(self, event: Event) -> Paths:
        """An outer name comes first, as it tells callers apart, unless an inner one hides it."""
        scopes: list[dict[str, Val]] = [{"self": self.subject}] if self.subject else []
        scopes.append(self.main.variables)
        for site in reversed(list(event.site.stack())):
            frame = self.frames.get(site.activation)
            scope = frame.scope if frame else None
            while scope is not None:
                scopes.append(scope.variables)
                scope = scope.outer
        innermost = {name: value for scope in scopes for name, value in scope.items()}
        variables = [pair for scope in scopes for pair in scope.items()]
        visible = [each for each in variables if each[0] == "self" or innermost[each[0]] is each[1]]
        hidden = [
            (f"outer {name}", value) for name, value in variables if innermost[name] is not value
        ]
        seen: set[Value] = set()
        return [path for each in (*visible, *hidden) for path in _reachable(*each, seen)]


class NamingExplorer(Explorer):
    def execute(self, entry: EntryPoint, overrides: Overrides, summarised: bool = False) -> Trace:
        # An execution must differ from its replays by their decisions alone.
        self.program.too_long = frozenset()
        vm = _Machine(self.program, self.new_domain(), overrides)
        vm.frames, state(vm).tape = {}, _Tape(vm)
        return self.run(vm, entry, overrides)


def paths_at(trace: Trace, event: Event) -> Paths:
    """For a backward or an optimizer's step."""
    return trace.tape.paths.get(event, []) if isinstance(trace.tape, _Tape) else []


def returns_an_object(trace: Trace, function: ir.Node) -> bool:
    """Whether its result may hold tensors that are not seen, as a distribution does."""
    results = trace.tape.results_of(function) if isinstance(trace.tape, _Tape) else []
    return not all(isinstance(each, Tensor | Seq | Map) for each in contents(results))


def _reachable(name: str, start: Val, seen: set[Value]) -> Iterator[tuple[str, Value]]:
    waiting = deque([(name, start)])
    while waiting and len(seen) < _MOST_VALUES:
        path, value = waiting.popleft()
        if isinstance(value, Value):
            if isinstance(value, Instance | Unknown) or (isinstance(value, Tensor) and value.leaf):
                yield path, value
            if value not in seen:
                seen.add(value)
                waiting += ((path + step, part) for step, part in _parts(value))


def _parts(value: Value) -> Iterator[tuple[str, Val]]:
    if isinstance(value, Instance):
        named = members(value) if is_module(value) else value.attrs.items()
        yield from ((f".{name}", part) for name, part in named)
    elif isinstance(value, Namespace):
        yield from ((f".{name}", part) for name, part in value.variables.items())
    elif isinstance(value, Seq):
        for index, item in enumerate(value.items):
            if index < len(value.fields):
                yield f".{value.fields[index]}", item
            else:
                yield f"[{index}]" if value.exact or not index else "[...]", item
    elif isinstance(value, Map):
        for key, item in value.entries.values():
            yield f"[{key!r}]" if isinstance(key, str | int) else "[...]", item
