"""Run one call under torch, again and again, to see what it saves, holds and aliases."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from autolint.models.tensor.optable import Op, Operand, Output, agreed_operand
from tools.probing.samples import Sample

STALE = "modified by an inplace operation"
FREED = "backward through the graph a second time"
REFUSALS = (RuntimeError, TypeError, ValueError, IndexError, AssertionError, AttributeError)

Place = tuple[str, int]  # an operand's name, and a position if it is a list


class Rejected(Exception):
    """Torch does not take these arguments."""


@dataclass(frozen=True)
class Call:
    """`state` holds a layer's own tensors, which outlive the probes."""

    function: Callable[[dict[str, Any]], Any]
    arguments: Mapping[str, Any]
    state: Mapping[str, Tensor] = field(default_factory=dict)


def samples_in(value: Any) -> list[Sample]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, Sample)]


class Run:
    """One forward pass on fresh tensors, of which only `tracked` requires grad."""

    def __init__(self, call: Call, originals: Mapping[Place, Tensor], tracked: Place | None):
        self.tensors: dict[Place, Tensor] = {}
        for place, original in originals.items():
            if place[0] in call.state:
                leaf = self.tensors[place] = original.requires_grad_(place == tracked)
                leaf.grad = None
            else:
                leaf = original.detach().requires_grad_(place == tracked)
                self.tensors[place] = leaf.clone()  # not a leaf, so that in-place forms run
            if place == tracked:
                self.leaf = leaf
        arguments = dict(call.arguments)
        for name, value in call.arguments.items():
            if made := [self.tensors[name, i] for i in range(len(samples_in(value)))]:
                arguments[name] = made if isinstance(value, list) else made[0]
        self.first = next(iter(self.tensors.values()))
        version = self.first._version
        self.result = call.function(arguments)
        self.outputs = _flatten(self.result)
        self.inplace = self.result is self.first and self.first._version > version

    def backward(self, position: int) -> str:
        """The error of a backward from one output, if any."""
        output = self.outputs[position]
        try:
            output.backward(torch.rand_like(output) + 0.5)  # type: ignore[no-untyped-call]
        except RuntimeError as error:
            return str(error)
        return ""


def _flatten(result: Any) -> list[Tensor]:
    if isinstance(result, tuple | list):
        return [tensor for item in result for tensor in _flatten(item)]
    return [result] if isinstance(result, Tensor) else []


class Probe:
    """All the runs of one call."""

    def __init__(self, call: Call) -> None:
        torch.default_generator.manual_seed(0)
        self.call = call
        self.originals = {
            (name, position): sample.make()
            for name, value in call.arguments.items()
            for position, sample in enumerate(samples_in(value))
        } | {(name, 0): tensor for name, tensor in call.state.items()}
        if not self.originals:
            raise Rejected("no tensor among the arguments")
        try:
            self.plain = self.run(None)
        except REFUSALS as error:
            raise Rejected(str(error)) from error
        if self.plain.result is NotImplemented:
            raise Rejected("not implemented")
        self.names = list(dict.fromkeys(name for name, _ in self.originals))
        self.gradients: list[Literal["yes", "zero", "no"]] = ["no"] * len(self.plain.outputs)

    def run(self, tracked: Place | None) -> Run:
        return Run(self.call, self.originals, tracked)

    def op(self, parameters: tuple[str, ...], many: bool) -> Op:
        operands = {
            name: agreed_operand(
                [
                    found
                    for place in self.originals
                    if place[0] == name
                    for found in self.track(place)
                ]
            )
            for name in self.names
        }
        outputs = tuple(
            Output(self.gradients[i], self.alias(i), not _differentiable(output))
            for i, output in enumerate(self.plain.outputs)
        )
        result = self.plain.result
        if not outputs:
            return Op(parameters, operands, (), "python")
        if isinstance(result, Tensor):
            return Op(parameters, operands, outputs, inplace=self.plain.inplace)
        if many:
            first = outputs[0]
            alike = all(output.alias == first.alias for output in outputs)
            each = first if alike else Output(first.gradient, "maybe", first.integral)
            return Op(parameters, operands, (each,), "many")
        fields = getattr(type(result), "__match_args__", ())
        return Op(parameters, operands, outputs, "tuple", tuple(fields))

    def track(self, place: Place) -> list[Operand]:
        """What each output's backward does when only the tensor at `place` requires grad."""
        if not _differentiable(self.originals[place]):
            return []
        try:
            outputs = self.run(place).outputs
        except REFUSALS:
            return []  # class weights and running statistics may not require grad
        return [self.measure(place, i) for i, output in enumerate(outputs) if output.requires_grad]

    def measure(self, place: Place, position: int) -> Operand:
        control = self.run(place)
        error = control.backward(position)
        gradient = control.leaf.grad
        # A backward that raises shows nothing, but `//` is a step function all the same.
        unmeasured = error and "floor_divide" not in error
        if unmeasured or (gradient is not None and gradient.to_dense().any()):
            self.gradients[position] = "yes"
        elif self.gradients[position] == "no":
            self.gradients[position] = "zero"
        if error or gradient is None:
            return Operand(flows=bool(error), holds=False, saves=())
        if FREED not in control.backward(position):
            return Operand(flows=True, holds=False, saves=())
        # What an in-place op saves of its first operand, it saves as its output.
        names = self.names[1:] if control.inplace else self.names
        names = names + [f"out{i}" for i in range(len(control.outputs))]
        saves = tuple(name for name in names if self.is_checked(name, place, position))
        return Operand(flows=True, holds=True, saves=saves)

    def is_checked(self, name: str, tracked: Place, position: int) -> bool:
        """Whether a write to `name`, or to any one tensor of that list, breaks the backward."""
        for place in [place for place in self.originals if place[0] == name] or [None]:
            run = self.run(tracked)
            written = run.tensors[place] if place else run.outputs[int(name[len("out") :])]
            increment_version(written)
            if STALE not in run.backward(position):
                return False
        return True

    def alias(self, position: int) -> Literal["fresh", "view", "self", "split", "maybe"]:
        output, first = self.plain.outputs[position], self.plain.first
        if output is first:
            return "self"
        if not _shares_storage(output, first):
            shared = any(_shares_storage(output, other) for other in self.plain.tensors.values())
            return "maybe" if shared else "fresh"
        if not output._is_view():
            return "maybe"
        if _differentiable(first):
            try:
                self.run(next(iter(self.originals))).outputs[position].add_(1)
            except RuntimeError as error:
                if "is a view and is being modified inplace" in str(error):
                    return "split"
        return "view"


def _differentiable(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _shares_storage(one: Tensor, other: Tensor) -> bool:
    return one.untyped_storage().data_ptr() == other.untyped_storage().data_ptr()
