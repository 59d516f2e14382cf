"""Executions that presume of opaque code what an error needs, where a check would stay silent."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from autolint.analysis.entry_points import EntryPoint
from autolint.analysis.exploration import Explorer
from autolint.analysis.trace import Trace
from autolint.analysis.wording import spelled
from autolint.autograd.graph import ASSUMED, LIKELY, NO, Cut, Node
from autolint.config.options import Wrappers
from autolint.interpreter.machine import Machine
from autolint.interpreter.path_condition import Overrides
from autolint.interpreter.values.base import Args, Kwargs, Unknown, Val
from autolint.models.domain import Torch
from autolint.models.nn.modules import is_module, leaves_of
from autolint.models.opaque.calls import is_pure
from autolint.models.opaque.graph_inference import attach_parameter
from autolint.models.opaque.inference import become_module, is_module_like
from autolint.models.tensor.values import TensorValue, as_tensor, may_be_tensor, tracked, usage
from autolint.project.workspace import Workspace
from autolint.syntax import ir
from autolint.syntax.module import Module

_SENTENCES = {
    "graph": "`{}` returns a tensor that requires grad",
    "alias": "`{}` makes no copy",
    "tensor": "`{}` is a tensor",
    "optimizer": "`{}` makes an optimizer of the model that it is given",
}


class Presumption(NamedTuple):
    """It is known by the `text` of its subject, and so still holds once a fix has been made."""

    kind: Literal["graph", "alias", "tensor", "optimizer"]
    text: str

    def __str__(self) -> str:
        return _SENTENCES[self.kind].format(self.text)


@dataclass
class Presumptions:
    """`allowed` is None for all. Executions note what they `made`, and the opaque `results`."""

    allowed: frozenset[Presumption] | None = frozenset()
    # How sure a presumed graph counts as.
    sure: int = ASSUMED
    # Whether aliases and writes are presumed too.
    about_writes: bool = False
    made: dict[Presumption, None] = field(default_factory=dict)
    results: dict[str, list[Unknown]] = field(default_factory=dict)
    # The opaque calls whose results are models, optimizers or the like, and so no tensors.
    constructors: set[str] = field(default_factory=set)
    # Those of them whose results are stepped.
    optimizers: set[str] = field(default_factory=set)

    def make(self, presumption: Presumption) -> bool:
        if self.allowed is not None and presumption not in self.allowed:
            return False
        if presumption.kind != "graph" and not self.about_writes:
            return False
        self.made[presumption] = None
        return True

    def learn(self) -> None:
        """Only the rest of an execution shows what a result is."""
        self.constructors.update(
            text for text, results in self.results.items() if any(map(_is_an_object, results))
        )
        self.optimizers.update(
            text
            for text, results in self.results.items()
            if any("step" in e.parts for e in results)
        )
        self.results.clear()


class PresumingExplorer(Explorer):
    def __init__(
        self, module: Module, workspace: Workspace, wrappers: Wrappers, presumptions: Presumptions
    ) -> None:
        self._workspace = workspace
        self.presumptions = presumptions
        super().__init__(module, workspace, wrappers)

    def allowing(self, allowed: frozenset[Presumption] | None) -> PresumingExplorer:
        presumptions = replace(self.presumptions, allowed=allowed, made={}, results={})
        return PresumingExplorer(self.program.main, self._workspace, self._wrappers, presumptions)

    def of_module(self, module: Module) -> PresumingExplorer:
        """One that presumes the same of another module, or of an edited one."""
        return PresumingExplorer(module, self._workspace, self._wrappers, self.presumptions)

    def new_domain(self) -> Torch:
        return _PresumingTorch(self._wrappers, self.presumptions)

    def run(self, vm: Machine, entry: EntryPoint, overrides: Overrides) -> Trace:
        trace = super().run(vm, entry, overrides)
        self.presumptions.learn()  # Now, since the results last only as long as the trace.
        return trace


def _is_an_object(value: Unknown) -> bool:
    if is_module_like(value) or usage(value).optimizer or usage(value).cleared:
        return True
    members = (each for each in value.parts.values() if type(each) is Unknown)
    return any(each.owner is value and _is_an_object(each) for each in members)


def _is_a_module(value: Val) -> bool:
    return is_module(value) or (type(value) is Unknown and is_module_like(value))


def subject(node: ir.Node) -> str:
    return f"{spelled(node.function)}(...)" if isinstance(node, ir.Call) else spelled(node)


class _PresumingTorch(Torch):
    def __init__(self, wrappers: Wrappers, presumptions: Presumptions) -> None:
        super().__init__(wrappers)
        self._presumptions = presumptions
        self._presumed: set[Node] = set()
        self._constructed: set[Unknown] = set()

    def call_unknown(self, vm: Machine, callee: Unknown, args: Args, kwargs: Kwargs) -> Val:
        before, place = vm.clock, vm.node
        result = super().call_unknown(vm, callee, args, kwargs)
        if type(result) is not Unknown or (tensor := tracked(result)) is None:
            return result
        if tensor.op != "call" or tensor.site.clock <= before:
            return result
        text, presumptions = subject(place), self._presumptions
        presumptions.results.setdefault(text, []).append(result)
        values = [*args, *kwargs.values()]
        if text in presumptions.optimizers:
            self._presume_optimizer(vm, values, result, text)
        elif text in presumptions.constructors:
            self._constructed.add(result)
        elif presumptions.allowed != frozenset():
            self._presume_graph(vm, callee, values, tensor, text)
        return result

    def _presume_optimizer(self, vm: Machine, values: Args, result: Unknown, text: str) -> None:
        models = [
            e for e in values if _is_a_module(e) or (type(e) is Unknown and e in self._constructed)
        ]
        if models and self._presumptions.make(Presumption("optimizer", text)):
            for model in models:
                if type(model) is Unknown:
                    become_module(vm, model, trainable=False)
                usage(result).given += tuple(leaves_of(vm, model))

    def _presume_graph(
        self, vm: Machine, callee: Unknown, values: Args, result: TensorValue, text: str
    ) -> None:
        """A model's result has a graph of its own, and a function's has that of its arguments."""
        node, owner = result.node, callee.owner
        if node is None or is_pure(callee):
            return
        has_inputs = any(tracked(each) or may_be_tensor(each) for each in values)
        is_method = type(owner) is Unknown and callee.key == callee.name and bool(callee.name)
        # An object that is itself called on tensors, or a member of one that holds a model.
        has_weights = (
            (has_inputs and not callee.path)
            or (is_method and _is_a_module(owner))
            or any(map(_is_a_module, values))
        )
        is_fed = any(parent.exists >= LIKELY for parent in node.parents)
        if not (has_weights or is_fed) or not self._presumptions.make(Presumption("graph", text)):
            return
        if self.tape.mode == NO:
            source = Node(result.site, node.op, [], ASSUMED)
            result.own_node, result.cuts = None, (Cut(result.site, "no_grad", source),)
            return
        if node.call is None or not (
            (has_weights and attach_parameter(vm, node, callee)) or is_fed
        ):
            return
        node.exists = node.flows = self._presumptions.sure
        node.holds_for = (node,)
        for each in filter(None, (as_tensor(vm, value) for value in values)):
            if all(saved.tensor is not each for saved in node.saved):
                node.save(each, node)
        node.save(result, node, is_output=True)
        self._presumed.add(node)
        vm.want_more_iterations()  # A result that is kept fails in the third iteration.

    def attribute_of_unknown(self, vm: Machine, owner: Unknown, name: str) -> Val:
        node = tensor.node if (tensor := tracked(owner)) else None
        if node in self._presumed and node is not None and node.call is not None:
            usage(node.call.callee).graph_parts |= {(1, name)}
        return super().attribute_of_unknown(vm, owner, name)

    def assigned(self, vm: Machine, target: ir.Expr, value: Val, previous: Val) -> None:
        tensor = tracked(value) if self._presumptions.allowed != frozenset() else None
        node = tensor.node if tensor else None
        if tensor and node and node.op == "part" and not node.bindings:
            origin = node
            while origin.op == "part" and origin.call is None:
                origin = origin.parents[0]
            if origin in self._presumed and node.exists >= LIKELY:
                node.exists, node.key = origin.exists, None  # All the parts share one graph.
                origin.save(tensor, origin, is_output=True)
        elif tensor and tensor.twin and tensor.storage is not tensor.twin.storage:
            if self._presumptions.make(Presumption("alias", spelled(tensor.site.node))):
                tensor.storage = tensor.twin.storage
        super().assigned(vm, target, value, previous)

    def augment_unknown(self, vm: Machine, target: Unknown, op: str, other: Val) -> Val:
        self._presume_tensor(vm, target)
        return super().augment_unknown(vm, target, op, other)

    def write_to_unknown(self, vm: Machine, owner: Unknown, index: Val, value: Val) -> bool:
        if not isinstance(index, str):
            self._presume_tensor(vm, owner)
        return super().write_to_unknown(vm, owner, index, value)

    def _presume_tensor(self, vm: Machine, written: Unknown) -> None:
        """An unknown value that some op has saved is a tensor, and so a write changes it."""
        tensor = tracked(written) if self._presumptions.allowed != frozenset() else None
        if tensor is None or tensor.requires_grad >= ASSUMED or usage(written).is_tensor:
            return
        if any(each.tensor is tensor for node in self.tape.nodes for each in node.saved):
            name = written.name or spelled(vm.node)
            usage(written).is_tensor = self._presumptions.make(Presumption("tensor", name))
