"""The ways in which a statement, or a whole execution, ends early."""

from __future__ import annotations

import enum

from autolint.syntax import ir


class Flow(enum.Enum):
    BREAK = enum.auto()
    CONTINUE = enum.auto()
    RETURN = enum.auto()


class Raised(Exception):
    """The program raises an exception."""

    def __init__(self, statement: ir.Stmt) -> None:
        self.statement = statement


class Exited(Exception):
    """The program ends itself."""


class OutOfSteps(Exception):
    """The execution, or one call in it, has spent its budget."""


class LeaveGenerator(Exception):
    """A consumer stops, through the frames of the generator that drives it."""

    def __init__(self, consumer: object, flow: Flow | None) -> None:
        self.consumer = consumer
        self.flow = flow
