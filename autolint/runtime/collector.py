"""When Python's cycle collector runs. Left to itself, it takes a fifth of a run."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Between two full collections, in blocks of memory and as a multiple of what the run has kept.
_LEAST_GROWTH, _MOST_GROWTH = 80_000, 500_000
_GROWTH = 2
# So many young objects are not yet worth a collection.
_FEWEST_YOUNG = 20_000


@contextmanager
def rare() -> Iterator[None]:
    """Parsing makes millions of objects that live on, which the collector would keep rescanning."""
    thresholds = gc.get_threshold()
    gc.set_threshold(700_000, 5, 1_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def paused() -> Iterator[None]:
    """Building a tree makes no garbage, yet sets off collection after collection."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Sweeper:
    """Collects between files, when nothing of a trace is alive, so nothing is scanned twice."""

    def __init__(self) -> None:
        self._at_start = self._alive = sys.getallocatedblocks()

    def sweep(self) -> None:
        young, middle_aged, _ = gc.get_count()
        if young < _FEWEST_YOUNG and not middle_aged:
            return
        gc.collect(1)
        allowance = max(_LEAST_GROWTH, _GROWTH * (self._alive - self._at_start))
        if sys.getallocatedblocks() > self._alive + min(allowance, _MOST_GROWTH):
            gc.collect()  # for the modules that the workspace has let go
            self._alive = sys.getallocatedblocks()
