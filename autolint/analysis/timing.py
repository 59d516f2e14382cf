"""Training steps that are taken only to see how long they take, or how much memory."""

from __future__ import annotations

from autolint.analysis.places import ignores_its_items
from autolint.analysis.trace import Trace
from autolint.autograd.graph import Leaf
from autolint.interpreter.context import Loop, Site
from autolint.interpreter.effects import Effect
from autolint.syntax import ir
from autolint.syntax.blocks import following, function_around, preceding, statements_of

_GAUGES = frozenset(
    "time perf_counter elapsed_time profile max_memory_allocated max_memory_cached "
    "max_memory_reserved".split()
)
_READINGS = _GAUGES | {"record", "synchronize"}
_FEW_BATCHES = 10
_KEEPING = frozenset({"item", "save", "state_dict", "eval", "next", "sample"})


def is_only_timed(trace: Trace, step: Site, weights: Leaf) -> bool:
    """Whether a function builds a model, times steps on one batch, and keeps nothing of them."""
    if _is_run_by_a_timer(trace, step) or _is_a_short_trial(trace, step):
        return True
    function = step.activation.function
    if not (function and step.iteration and ignores_its_items(step.iteration.loop)):
        return False
    is_local = any(each.activation is step.activation for each in weights.site.stack())
    returns = ir.Return in map(type, statements_of(function.body))
    return is_local and not returns and _only_measures(trace, function)


def is_a_timed_loop(trace: Trace, loop: Loop) -> bool:
    """Whether it repeats the same work, just after a look at a clock."""
    before = preceding(loop.node)[:1]
    return ignores_its_items(loop) and any(_only_measures(trace, each) for each in before)


def is_measured(trace: Trace, site: Site) -> bool:
    """Whether the statement is there for its cost: under a profiler, or alone in a timed loop."""
    around = site.statement.parent
    if isinstance(around, ir.With):
        return _only_measures(trace, around.manager)
    loop = site.iteration.loop if site.iteration else None
    is_timed = loop is not None and loop.node is around and is_a_timed_loop(trace, loop)
    return is_timed or is_between_two_readings(trace, site)


def is_between_two_readings(trace: Trace, site: Site) -> bool:
    """Whether its statement is timed by itself, in a function that keeps nothing but times."""
    function = site.activation.function
    if function is None or not _only_measures(trace, function):
        return False
    neighbours = (*preceding(site.statement)[:1], *following(site.statement)[:1])
    words = map(trace.effects.mentions.of, neighbours)
    return sum(not each.isdisjoint(_READINGS) for each in words) == 2


def _is_a_short_trial(trace: Trace, step: Site) -> bool:
    """Whether the step's loop reads a clock, and is left after a few batches."""
    loop = step.iteration.loop.node if step.iteration else None
    if not isinstance(loop, ir.For) or not _only_measures(trace, loop):
        return False
    return any(map(_breaks_early, loop.body))


def _breaks_early(statement: ir.Stmt) -> bool:
    match statement:
        case ir.If(
            test=ir.Binary(op="eq" | "ge" | "gt", right=ir.Const(value=int(count))),
            then=[ir.Jump(kind="break")],
        ):
            return count <= _FEW_BATCHES
    return False


def _only_measures(trace: Trace, code: ir.Node) -> bool:
    words = trace.effects.mentions.of(code)
    return bool(words & _GAUGES) and words.isdisjoint(_KEEPING)


def _is_run_by_a_timer(trace: Trace, step: Site) -> bool:
    """Whether a helper that knows nothing of training calls what it is given, to time that."""
    for loop in (each.loop for each in step.iterations() if ignores_its_items(each.loop)):
        timer = function_around(loop.node)
        if timer and not trace.effects.of(timer) & (Effect.TRAIN | Effect.STEP):
            is_given = any(_is_called_bare(each, timer) for each in step.stack())
            if is_given and _only_measures(trace, timer):
                return True
    return False


def _is_called_bare(site: Site, timer: ir.Function) -> bool:
    """Whether the timer has called the site's function through a variable, with no data."""
    match site.activation.caller:
        case Site(node=ir.Call(function=ir.Name(name=name), args=[]), activation=caller):
            return caller.function is timer and name in timer.local_names
    return False
