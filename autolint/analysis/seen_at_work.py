"""Which functions the executions have tested, so that they need no entry point of their own."""

from __future__ import annotations

from autolint.analysis.entry_points import EntryPoint
from autolint.analysis.hidden_weights import hides_weights, may_hide_weights
from autolint.analysis.trace import Trace
from autolint.autograd.events import Applied, Backward, Optimizer
from autolint.autograd.graph import CERTAIN, LIKELY, Leaf
from autolint.autograd.modes import ModeSet
from autolint.interpreter.effects import Effect
from autolint.interpreter.modules import Program
from autolint.models.conventions import EFFECTS, is_forward
from autolint.models.opaque.arguments import lists_of_layers
from autolint.syntax import ir
from autolint.syntax.blocks import simple_statements
from autolint.syntax.walk import walk


class SeenAtWork:
    """`visited` is the explorer's set of the statements that have run."""

    def __init__(self, program: Program, visited: set[ir.Stmt]) -> None:
        self._program = program
        self._visited = visited
        self.called: set[ir.Function] = set()
        self._followed: set[ir.Node] = set()
        # The functions that ran where something asked a module for its parameters.
        self._inspected: set[ir.Function] = set()
        # Those that ran on the way to a `backward()` of the source.
        self._in_training: set[ir.Function] = set()
        # Those that ran on the way to any backward, of weights that are seen.
        self._differentiated: set[ir.Function] = set()
        self._trains_opaque_weights = False
        # What each execution has called.
        self._runs: list[set[ir.Function]] = []

    def observe(self, trace: Trace) -> None:
        backwards = trace.events(Backward)
        self._runs.append(trace.called)
        self.called |= trace.called - _lost_forwards(trace) - _idle_criteria(trace)
        self._followed.update(each.site.node for each in backwards if is_followed(each))
        if trace.events(Optimizer) or trace.entry.is_forward or trace.entry.is_constructor:
            self._inspected |= trace.called
        if not all(each.implied for each in backwards):
            self._in_training |= trace.called
        if _trains_opaque_weights(trace):
            self._trains_opaque_weights = True
        elif backwards:
            self._differentiated |= trace.called

    def covers(self, entry: EntryPoint) -> bool:
        function = entry.function
        if entry.driver:
            return function in self._in_training
        if entry.is_inherited:
            return any(each >= {function, entry.constructor} for each in self._runs)
        if function is None or function not in self.called:
            return False
        if entry.is_forward and self._trains_opaque_weights:
            if function not in self._differentiated:
                return False  # It has only evaluated, and may be what is trained.
        return self._is_covered(function) and not self._has_more_to_show(entry, function)

    def has_shown(self, entry: EntryPoint) -> bool:
        """Whether a real caller has run it, and as far as a backward if it has any."""
        function = entry.function
        if function is None or function not in self.called or entry.driver or entry.is_inherited:
            return False
        if Effect.BACKWARD not in self._program.effects.own(function):
            return True
        calls = backward_calls(function.body, into_functions=False)
        return not calls or any(each.module.statement(each) in self._visited for each in calls)

    def _is_covered(self, function: ir.Function) -> bool:
        """Whether its callers have shown each of its backward passes, and all its clipping."""
        own = self._program.effects.own
        if Effect.BACKWARD not in own(function):
            return True
        unseen = (each for each in simple_statements(function.body) if each not in self._visited)
        if Effect.RESCALE in own(function) and any(Effect.RESCALE in own(each) for each in unseen):
            return False
        return self._followed.issuperset(backward_calls(function.body, into_functions=False))

    def _has_more_to_show(self, entry: EntryPoint, function: ir.Function) -> bool:
        """Whether its callers have left a module's weights, or a write in place, untested."""
        unseen = (each for each in simple_statements(function.body) if each not in self._visited)
        if entry.is_constructor:
            if function not in self._inspected:
                return may_hide_weights(entry.cls, self._program)
            if function not in self._in_training and lists_of_layers(function):
                return True
            return any(hides_weights(each, self._program) for each in unseen)
        own = self._program.effects.own
        return entry.is_forward and any(Effect.MUTATE in own(each) for each in unseen)


def backward_calls(block: ir.Block, into_functions: bool = True) -> list[ir.Call]:
    nodes = walk(block, into_functions=into_functions)
    return [node for node in nodes if type(node) is ir.Call and is_backward_call(node)]


def is_backward_call(node: ir.Node) -> bool:
    method = node.function if isinstance(node, ir.Call) else None
    return isinstance(method, ir.Attribute) and EFFECTS.get(method.name) is Effect.BACKWARD


def is_followed(backward: Backward) -> bool:
    """Whether the execution knows what it trains: some parameter, or surely none."""
    reached = backward.reached.items()
    return backward.rootless or any(isinstance(n, Leaf) and sure >= LIKELY for n, sure in reached)


def _trains_opaque_weights(trace: Trace) -> bool:
    """Whether it has a `backward()` of the source, and none reaches a weight that is seen."""
    backwards = [each for each in trace.events(Backward) if not each.implied]
    fed = (node for each in backwards for node in each.fed if isinstance(node, Leaf))
    return bool(backwards) and all(leaf.exists < CERTAIN for leaf in fed)


def _lost_forwards(trace: Trace) -> set[ir.Function]:
    """The `forward` methods that built a graph in training which no backward was seen to reach."""
    backwards = [each for each in trace.events(Backward) if not each.implied]
    if not backwards:
        # What was called without being differentiated, as by a smoke test, has not been tested.
        idle = set() if trace.events(Backward) else trace.builders - {trace.entry.function}
        if trace.entry.is_library_code:
            return set(filter(None, idle))
        infers = any(each.training is False for each in trace.events(ModeSet))
        return {each for each in idle if each and is_forward(each) and not infers}
    built = {node.site.activation.function for node in trace.tape.nodes if node.exists == CERTAIN}
    walked = {
        node.site.activation.function
        for each in backwards
        for node, sure in each.reached.items()
        if sure >= LIKELY
    }
    return {function for function in built - walked if function and is_forward(function)}


def _idle_criteria(trace: Trace) -> set[ir.Function | None]:
    """The parts of a loss whose criteria found no graph, which is best judged of each by itself."""
    applied = trace.events(Applied) if trace.is_library_code else ()
    idle = (each for each in applied if each.node is None and each.is_a_criterion)
    return {each.site.activation.function for each in idle} - {trace.entry.function}
