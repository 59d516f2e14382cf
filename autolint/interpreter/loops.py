"""Loops: exact where they are short, and otherwise cut to between two and four iterations."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from autolint.interpreter.context import Iteration, Loop
from autolint.interpreter.effects import Effect
from autolint.interpreter.mentions import BREAKS
from autolint.interpreter.signals import Flow, LeaveGenerator
from autolint.interpreter.values.base import Items, Val, Value, likely
from autolint.interpreter.values.counts import Count
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

FEW_ITERATIONS = 2
# Two whole windows of a periodic test: that tells accumulation from a missing reset.
MORE_ITERATIONS = 4
_TRAINING_ITERATIONS = 3
LONGEST_BUSY_LOOP = 6
# One that does little more than call `backward` goes over several losses, and each of them counts.
_LONGEST_LIGHT_LOOP, _STEPS_IF_LIGHT = 12, 10
_MOST_WHILE_ITERATIONS = 8
_OF_UPKEEP = Effect.CLEAR | Effect.STEP | Effect.SET_MODE | Effect.MANAGE | Effect.CUT
_LONGEST_UPKEEP = 32
# Deeper loops run once, so that the work does not grow exponentially.
_DEEPEST = 6
# A loop over known items is cut short once this many other loops have run within it.
_MOST_INNER_LOOPS = 2_000
_MOST_INNER_LOOPS_OF_DEEP_NEST = 100

Body = Callable[[Val], Flow | None]
Drive = Callable[[Callable[[Val], None]], None]


def begin(vm: Machine, node: ir.Node, shortened: bool, trips: Val = None) -> Loop:
    trips = likely(trips)
    loop = Loop(node, vm.tick(), shortened, vm.iteration)
    loop.trips = int(trips) if isinstance(trips, int) else None
    loop.left_early = isinstance(node, ir.Stmt) and BREAKS in vm.program.mentions.of(node)
    if vm.iteration is not None:
        loop.earlier_runs = vm.iteration.index
    vm.loops.append(loop)
    return loop


def run_iteration(vm: Machine, loop: Loop, body: Callable[[], Flow | None]) -> Flow | None:
    """Returns the flow that ends the loop, if any."""
    vm.spend()
    vm.iteration = Iteration(loop, loop.iterations, vm.tick())
    loop.iterations += 1
    loop.is_cut_off = True
    try:
        flow = body()
        loop.is_cut_off = False
    finally:
        vm.iteration = loop.outer
    if flow is None or flow is Flow.CONTINUE:
        return None
    loop.left_early = True
    return flow


def _wanted(loop: Loop) -> int:
    if loop.outer is not None and loop.outer.depth >= _DEEPEST:
        return 1
    if loop.periodic and (loop.busy or not loop.around_busy):
        return MORE_ITERATIONS
    # State that starts without a graph fails in the third iteration. Once is enough to see it.
    return _TRAINING_ITERATIONS if loop.busy and not loop.earlier_runs else FEW_ITERATIONS


def _has_cost_too_much(vm: Machine, loops_before: int) -> bool:
    around_latest = vm.loops[-1].outer
    is_deep = around_latest is not None and around_latest.depth >= _DEEPEST
    most = _MOST_INNER_LOOPS_OF_DEEP_NEST if is_deep else _MOST_INNER_LOOPS
    return len(vm.loops) - loops_before > most


def _to_reach_every_item(vm: Machine, loop: Loop) -> int:
    """A loop that clears, switches or detaches each item by its index must leave none out."""
    if loop.indexed <= FEW_ITERATIONS or loop.busy or loop.around_busy:
        return 0
    is_upkeep = vm.program.effects.own(loop.node) & _OF_UPKEEP
    return min(loop.indexed, loop.trips or loop.indexed, _LONGEST_UPKEEP) if is_upkeep else 0


def _item(loop: Loop, items: Items, index: int, last: bool) -> Val:
    item = items.at(index, last)
    if type(item) is Count:
        item.loop = loop
    return item


def each(vm: Machine, node: ir.Node, items: Items, body: Body) -> Flow | None:
    """Run the body on the items. Returns BREAK or RETURN if that ended the loop."""
    if items.drive is not None:
        return _each_yielded(vm, node, items.drive, body)
    loop = begin(vm, node, not items.exact, len(items.known) if items.exact else items.size)
    seen, index, loops_before = len(items.known), 0, len(vm.loops)
    started = vm.steps
    while True:
        is_light = seen <= _LONGEST_LIGHT_LOOP and vm.steps - started <= index * _STEPS_IF_LIGHT
        if loop.busy and seen > LONGEST_BUSY_LOOP and not is_light:
            loop.shortened, count = True, _wanted(loop)
        elif items.exact and seen <= MORE_ITERATIONS and _wanted(loop) == 1:
            loop.shortened, count = seen > 1, min(seen, 1)
        elif index < seen - 1 and not loop.busy and _has_cost_too_much(vm, loops_before):
            loop.shortened, count = True, index + 1
        elif items.exact or (seen and not loop.busy and not loop.periodic):
            count = seen
        else:
            count = max(seen, _wanted(loop), _to_reach_every_item(vm, loop))
        if index >= count:
            break
        last, was_busy = index == count - 1, loop.busy
        if flow := run_iteration(vm, loop, lambda: body(_item(loop, items, index, last))):  # noqa: B023
            return flow
        # A loop that trains on what it kept from the iteration before has only now begun to.
        if last and (was_busy or not loop.busy or loop.has_met_its_end):
            break
        index += 1
    if items.done:
        items.done()
    return None


def _each_yielded(vm: Machine, node: ir.Node, drive: Drive, body: Body) -> Flow | None:
    """A generator that gathers batches may fill only one or none, since its loops are shortened."""
    yielded_in: list[Iteration | None] = []

    def counted(item: Val) -> Flow | None:
        yielded_in.append(vm.iteration)
        return body(item)

    loops_before = len(vm.loops)
    flow = driven(vm, drive, counted)
    if flow is not None or len(yielded_in) >= FEW_ITERATIONS:
        return flow
    shortened = {loop for loop in vm.loops[loops_before:] if loop.shortened}
    around = ([e.loop for e in it.outward()] if it else [] for it in yielded_in)
    has_more = bool(shortened) and not any(map(shortened.isdisjoint, around))
    if has_more and vm.program.effects.may_train((node,)):
        return each(vm, node, Items(), body)
    return None


def driven(vm: Machine, drive: Drive, body: Body) -> Flow | None:
    """Run the body at each `yield`, so that it interleaves with the generator as it really does."""
    frame, consumer = vm.frame, object()

    def on_item(item: Val) -> None:
        generator_frame, node = vm.frame, vm.node
        vm.frame = frame
        try:
            flow = body(item)
        finally:
            vm.frame, vm.node = generator_frame, node
        if flow is not None and flow is not Flow.CONTINUE:
            raise LeaveGenerator(consumer, flow)

    try:
        drive(on_item)
    except LeaveGenerator as leaving:
        if leaving.consumer is not consumer:
            raise
        return leaving.flow
    return None


def run_while(vm: Machine, node: ir.While) -> Flow | None:
    loop = begin(vm, node, shortened=True)
    while True:
        value = vm.evaluate(node.test)
        known = value.truth(vm) if isinstance(value, Value) else bool(value)
        if known is False or (known is None and _has_trained_on_its_end(vm, value)):
            return None
        drains = known and isinstance(value, Value)
        if loop.iterations >= (
            _MOST_WHILE_ITERATIONS if drains and not loop.busy else _wanted(loop)
        ):
            return Flow.BREAK
        if flow := run_iteration(vm, loop, lambda: vm.execute(node.body)):
            return flow


def _has_trained_on_its_end(vm: Machine, test: Val) -> bool:
    """Whether the body has found the test false, and trained because of that, as after an episode.

    Where that only led to a log, the loop goes on, since its later iterations show more.
    """
    path = vm.path_condition
    if path.answer_to(test) is not False:
        return False
    return any(vm.program.effects.may_train((each,)) for each in path.branches_on(test))


def repeat(vm: Machine, node: ir.Node, times: int, action: Callable[[], object]) -> None:
    """Stand in for an unseen caller who does this again and again."""
    loop = begin(vm, node, shortened=True)
    loop.repeats = True

    def body() -> None:
        action()

    while loop.iterations < (MORE_ITERATIONS if loop.periodic and loop.busy else times):
        run_iteration(vm, loop, body)
