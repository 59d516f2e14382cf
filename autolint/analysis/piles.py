"""Graphs that pile up and then go to numpy: one edit mends both AG104 and AG301."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward, Grew, NumpyConversion
from autolint.autograd.graph import ancestors
from autolint.interpreter.values.base import Unknown
from autolint.interpreter.values.sequences import Seq
from autolint.models.tensor.values import tensors_in


def piles_behind(trace: Trace, conversion: NumpyConversion) -> Iterator[Grew]:
    """Where the converted value was kept with its graph."""
    behind = set(ancestors([conversion.node])) if trace.events(Grew) else set()
    return (each for each in trace.events(Grew) if each.node in behind)


def is_kept_in_training(trace: Trace, pile: Grew) -> bool:
    """There the pile is the cause. In an evaluation, the cause is a missing `no_grad`."""
    iteration = pile.site.iteration
    backwards = (each.site for each in trace.events(Backward) if each.accumulates)
    return iteration is not None and any(e.iteration_of(iteration.loop) for e in backwards)


def converts_the_pile(trace: Trace, conversion: NumpyConversion, pile: set[Grew]) -> bool:
    """As opposed to one of its items, which would still fail if the pile were detached."""
    behind = pile.intersection(piles_behind(trace, conversion))
    is_whole = any(each.container in (None, conversion.within) for each in behind)
    return is_whole or len({each.node for each in behind}) > 1


def has_lost_its_graphs(events: list[Grew]) -> bool:
    """Whether the items have been replaced or detached since they were put in the list."""
    container = events[0].container
    if not isinstance(container, Seq):
        return False
    added = {each.site.clock for each in events if each.container is container}
    kept = tensors_in(container.items, objects=True)
    is_known = Unknown not in map(type, container.items) and len(container.items) >= len(added)
    return is_known and all(each.node is None for each in kept)
