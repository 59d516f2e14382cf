"""What a crash proves, and how well a moment or a failure of an execution agrees with that."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from functools import cached_property

from autolint.autograd.events import Backward, BackwardError
from autolint.autograd.graph import ASSUMED, CERTAIN, Leaf, Saved, Write
from autolint.interpreter.context import Site
from autolint.syntax import ir
from autolint.syntax.blocks import function_around
from autolint.syntax.module import Module
from autolint.syntax.walk import walk
from autolint.why.crash import Crash, SavedTensor
from autolint.why.frames import Place, Stack, is_in_torch
from autolint.why.known_errors import KnownError

# How much each kind of agreement counts. Below zero, a cause is contradicted.
_FITS, _MATCHES, _PINPOINTS = 1, 2, 4
_VIEWS = frozenset("asstrided t transpose view select slice permute squeeze unsqueeze".split())
_ITEM_WRITES = frozenset({"copyslices", "indexput", "copybackwards", "fill"})


@dataclass(frozen=True)
class Evidence:
    """`stack` is where the error came, and `forward` where anomaly mode says that its op ran."""

    crash: Crash
    error: KnownError
    stack: Stack
    forward: Stack

    @cached_property
    def statements(self) -> frozenset[ir.Stmt]:
        return frozenset(each for place in self.stack.places for each in place.statements)

    @property
    def is_exact(self) -> bool:
        """Whether the line that failed is still there as it was."""
        innermost = self.stack.innermost
        is_lost = not set(self.stack.lost).isdisjoint(self.stack.beyond)
        return innermost is not None and not innermost.edited and not is_lost

    @property
    def ends_in_a_library(self) -> bool:
        """Whether code other than torch's ran between the project's last frame and the error."""
        return not all(map(is_in_torch, self.stack.beyond))

    @property
    def is_immediate(self) -> bool:
        """Whether the failing line is the mistake. Early torch refused some only in backward."""
        innermost = self.stack.innermost
        return (
            self.error.immediate
            and all(frame.function != "backward" for frame in self.stack.beyond)
            and not (innermost and ".backward(" in innermost.frame.source)
        )

    def shows(self, site: Site) -> bool:
        """Whether the traceback may be of this moment: its line, reached through its calls."""
        if not self.stack.places:
            return True
        is_on_a_line = site.statement in self.statements or _runs_through(site, self.stack)
        return is_on_a_line and _agrees_on_calls(site, self.stack)

    def pinpoints(self, site: Site) -> bool:
        """Whether anomaly mode's forward traceback ends at this moment, or in a call around it."""
        return _runs_through(site, self.forward) and _agrees_on_calls(site, self.forward)

    def agreement(self, backward: Backward, error: BackwardError) -> int:
        score = 0
        if self.forward.innermost is not None:
            score += _PINPOINTS if self.pinpoints(error.node.site) else -_PINPOINTS
        if self.crash.failed_in and _same_op(self.crash.failed_in, error.node.op):
            score += _FITS
        told, saved = self.crash.saved, error.saved
        if told is not None and saved is not None:
            later = saved.storage.writes[saved.version :]
            writes = [e for e in later if e.site.clock < backward.site.clock and not e.hidden]
            score += _by_op(told, error, saved, writes) + _by_contents(told, saved)
            score += _FITS * (told.writes_since == len(writes))
        return score


def _statements_running(site: Site) -> set[ir.Stmt]:
    """A harness makes its calls from a definition, which is no frame."""
    return {each.statement for each in site.stack() if not isinstance(each.node, ir.Function)}


def _runs_through(site: Site, stack: Stack) -> bool:
    innermost = stack.innermost
    return innermost is not None and not _statements_running(site).isdisjoint(innermost.statements)


def _agrees_on_calls(site: Site, stack: Stack) -> bool:
    """Whether each function that both are in is at the same line, in one of its frames."""
    running = _statements_running(site)
    told = {each for place in stack.places for each in place.statements}

    def functions(statements: set[ir.Stmt]) -> set[tuple[Module, ir.Function | None]]:
        return {(each.module, function_around(each)) for each in statements}

    return functions(running) & functions(told) <= functions(running & told)


def reads_a_gradient(place: Place) -> list[ir.Stmt]:
    """The statement, or those that assign its variables, as far as they read a `.grad`."""

    def reads(statement: ir.Node) -> bool:
        return any(isinstance(e, ir.Attribute) and e.name == "grad" for e in walk(statement))

    def names(nodes: tuple[ir.Node, ...]) -> set[str]:
        return {each.name for each in walk(nodes) if isinstance(each, ir.Name)}

    if direct := [each for each in place.statements if reads(each)]:
        return direct
    scope = place.function.body if place.function else place.module.body
    used = names(place.statements)
    return [
        each
        for each in walk(scope, into_functions=False)
        if isinstance(each, ir.Assign) and each.value and reads(each.value)
        if not used.isdisjoint(names(each.targets))
    ]


def _op_name(name: str) -> str:
    """The same for torch's `ReluBackward0` and the program's `relu_` or `ReLU`."""
    return re.sub(r"backward\d*$|[^a-z]", "", name.rpartition("::")[2].lower())


def _same_op(told: str, op: str) -> bool:
    """A function may record a node with a longer name, as `norm` does `LinalgVectorNorm`."""
    one, other = _op_name(told), _op_name(op)
    return one == other or (len(other) > 3 and other in one)


def _by_op(told: SavedTensor, error: BackwardError, saved: Saved, writes: list[Write]) -> int:
    """torch names the op that made a saved result, but the last write to a saved input."""
    tensor, op = saved.tensor, _op_name(told.op)
    if error.write is not None and isinstance(tensor.storage.leaf, Leaf):
        return _FITS if not op or op in _VIEWS else -_MATCHES - _FITS
    if not op:
        has_history = saved.is_output or tensor.requires_grad == CERTAIN
        return -_MATCHES - _FITS if has_history else _FITS
    names_a_write = any(
        _same_op(told.op, each.op)
        or (op in _ITEM_WRITES and (each.tensor.base or not each.op.endswith("_")))
        for each in writes
    )
    if saved.is_output and error.node.call is not None:
        return -_MATCHES if names_a_write and op != "relu" else _FITS
    if saved.is_output:
        return _MATCHES if _same_op(told.op, error.node.op) else -_MATCHES
    if names_a_write or (op in _VIEWS and tensor.base is not None):
        return _MATCHES
    return _FITS if _same_op(told.op, tensor.op) else 0 if op in _VIEWS else -_FITS


def _by_contents(told: SavedTensor, saved: Saved) -> int:
    tensor = saved.tensor
    if told.is_integral != tensor.integral:
        is_known = tensor.integral or tensor.requires_grad >= ASSUMED
        return -_PINPOINTS if is_known else 0
    if tensor.scalar:
        return _FITS if math.prod(told.shape) == 1 else -_MATCHES
    return _FITS * told.is_integral
