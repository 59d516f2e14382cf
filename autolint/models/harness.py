"""Harnesses: the synthetic callers of entry points, supplied by the models of libraries."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from autolint.interpreter.machine import Machine
from autolint.interpreter.values.base import Native
from autolint.interpreter.values.objects import Class, Instance
from autolint.models.opaque.arguments import Prediction
from autolint.syntax import ir


class Subject(NamedTuple):
    """The method under a harness. `call` makes one call, with unknown values for what it omits.

    `predictions` are the arguments that a network would have computed.
    """

    function: ir.Function
    receiver: Instance
    call: Native
    predictions: tuple[Prediction, ...] = ()


class Harness(NamedTuple):
    """How a library calls the methods of a subclass of `base`; listed in a model's `HARNESSES`.

    `drive` returns False to decline. The methods in `always` matter whatever their own effects.
    """

    base: Class
    drive: Callable[[Machine, Subject], bool]
    always: frozenset[str] = frozenset()
