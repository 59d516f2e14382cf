"""Training steps that are taken only to see how long they take."""

from __future__ import annotations

from autolint.analysis.places import ignores_its_items
from autolint.analysis.trace import Trace
from autolint.autograd.graph import Leaf
from autolint.interpreter.context import Site
from autolint.syntax import ir
from autolint.syntax.blocks import statements_of

_CLOCKS = frozenset({"time", "perf_counter", "elapsed_time"})
_KEEPING = frozenset({"item", "save", "state_dict", "eval", "next", "sample"})


def is_only_timed(trace: Trace, step: Site, weights: Leaf) -> bool:
    """Whether a function builds a model, times steps on one batch, and keeps nothing of them."""
    function = step.activation.function
    if not (function and step.iteration and ignores_its_items(step.iteration.loop)):
        return False
    words = trace.effects.mentions.of(function)
    is_local = any(each.activation is step.activation for each in weights.site.stack())
    returns = ir.Return in map(type, statements_of(function.body))
    return is_local and not returns and bool(words & _CLOCKS) and words.isdisjoint(_KEEPING)
