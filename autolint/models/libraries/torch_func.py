"""`torch.func` and `torch.autograd.functional`: they call a function, and differentiate it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from autolint.autograd.graph import CERTAIN, LIKELY, MAYBE, Leaf, Node, ancestors
from autolint.interpreter.values.base import (
    UNKNOWN_REST,
    Args,
    Handler,
    Kwargs,
    Model,
    Native,
    Unknown,
    Val,
    argument,
    likely,
)
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq, is_tangled, tuple_of
from autolint.models.nn.modules import is_module, tree
from autolint.models.opaque.inference import wrap
from autolint.models.state import tape
from autolint.models.tensor import boundary, gradients, ops
from autolint.models.tensor.grad_mode import Decorated, Mode
from autolint.models.tensor.values import (
    TensorValue,
    as_tensor,
    cut_from,
    tensors_in,
    tracked,
    unknown_tensor,
)

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def _mapped(vm: Machine, value: Val, change: Callable[[Val], Val]) -> Val:
    """Change each item of nested tuples, lists and dicts."""
    if isinstance(value, Seq) and not is_tangled(value):
        return value.like(vm, [_mapped(vm, item, change) for item in value.items])
    if not isinstance(value, Map):
        return change(value)
    result = Map(vm.clock)
    for key, item in list(value.entries.values()):
        result.set_item(vm, key, change(item))
    result.exact &= value.exact
    return result


@dataclass
class _Run:
    """A call with `inputs` that require grad. If it `keeps` its graph, derivatives have one too.

    `own` are the leaves made for inputs that had no graph, which mean nothing outside the call.
    """

    inputs: Val
    own: set[Leaf]
    keeps: bool
    result: Val = None

    def outside(self, vm: Machine, value: Val) -> Val:
        """A value of the call, as its caller gets it."""

        def change(each: Val) -> Val:
            tensor = tracked(each)
            if tensor is None or (self.keeps and self._sureness(tensor.node)):
                return each
            return boundary.alias(vm, tensor, "detach") if tensor is each else Unknown()

        return _mapped(vm, value, change)

    def _sureness(self, *nodes: Node | None) -> int:
        """How surely the nodes lead to something other than the call's own leaves."""
        ends = (each for each in ancestors(nodes) if not each.parents or each.call)
        return max((each.exists for each in ends if each not in self.own), default=0)

    def derivative(self, vm: Machine, outputs: Val, like: Val) -> Val:
        """A derivative of the outputs, in the structure of `like`."""
        roots, inputs = Seq("tuple", [*tensors_in([outputs])]), tensors_in([self.inputs])
        given: Args = [roots, Seq("tuple", [*inputs]), None, True, self.keeps]
        found = tensors_in([gradients.autograd_grad(vm, given, {}, implied=True)])
        site, node = vm.site(), found[0].node if found else None
        if node is not None:
            node.exists = min(node.exists, max(self._sureness(*node.parents[:-1]), MAYBE))
        if node is not None and not self._sureness(node):
            node = None
        cuts = () if self.keeps else cut_from(site, "autograd.grad", tensors_in([outputs]))

        def make(each: Val) -> Val:
            tensor = TensorValue(site, "autograd.grad", own_node=node, scalar=None, cuts=cuts)
            return tensor if isinstance(each, TensorValue) else wrap(tensor)

        return _mapped(vm, like, make)


def _prepare(vm: Machine, inputs: Val, keeps: bool) -> _Run:
    own: set[Leaf] = set()

    def change(value: Val) -> Val:
        if (tensor := as_tensor(vm, value)) is None:
            return value
        if keeps and tensor.requires_grad >= LIKELY:
            return ops.call(vm, "Tensor.view_as", [tensor, tensor], {})
        fresh = TensorValue(vm.site(), "input", scalar=tensor.scalar)
        own.add(tape(vm).make_leaf(fresh, fresh.site))
        return fresh if tensor is value else wrap(fresh)

    return _Run(_mapped(vm, inputs, change), own, keeps)


def _call(vm: Machine, run: _Run, function: Val, args: Args, kwargs: Kwargs) -> _Run:
    node = vm.node
    run.result = Decorated(Mode(CERTAIN), function).call(vm, args, kwargs)
    vm.node = node
    return run


def _spread(inputs: Val) -> Args:
    return inputs.items if isinstance(inputs, Seq) else [inputs]


def _functional(name: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    takes_a_vector = name not in ("jacobian", "hessian")
    flag = argument(args, kwargs, 2 + takes_a_vector, "create_graph", False)
    run = _prepare(vm, argument(args, kwargs, 1, "inputs"), vm.flag(flag, prefer=True))
    run.own = set()  # Here the inputs that it makes stay in the graph.
    _call(vm, run, argument(args, kwargs, 0, "func"), _spread(run.inputs), {})
    if not takes_a_vector:
        is_single = isinstance(run.inputs, TensorValue) and isinstance(run.result, TensorValue)
        return run.derivative(vm, run.result, run.inputs if is_single else Unknown())
    like = run.result if name == "jvp" else run.inputs
    return tuple_of(run.outside(vm, run.result), run.derivative(vm, run.result, like))


def _with_aux(vm: Machine, result: Val, has_aux: Val) -> tuple[Val, Args]:
    if not vm.flag(has_aux):
        return result, []
    value, aux = vm.unpack(result, 2)
    return value, [aux]


def _transform(name: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """`grad(f)` and its kin give a function, which differentiates `f` by some of its arguments."""
    function, argnums = argument(args, kwargs, 0, "func"), argument(args, kwargs, 1, "argnums", 0)
    has_aux = argument(args, kwargs, 2, "has_aux", False)

    def transformed(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        chosen = [each for each in map(likely, _spread(argnums)) if isinstance(each, int)]
        if not chosen or not all(0 <= each < len(args) for each in chosen):
            node = vm.node
            result = vm.call(function, args, kwargs)
            vm.node = node
            return ops.unmodelled(vm, f"torch.func.{name}", [result], {})
        run = _prepare(vm, tuple_of(*(args[each] for each in chosen)), bool(tape(vm).mode))
        replaced = dict(zip(chosen, _spread(run.inputs), strict=True))
        _call(vm, run, function, [replaced.get(i, each) for i, each in enumerate(args)], kwargs)
        value, aux = _with_aux(vm, run.result, has_aux)
        like = run.inputs if isinstance(argnums, Seq) else replaced[chosen[0]]
        if not name.startswith("grad") and {type(like), type(value)} != {TensorValue}:
            like = Unknown()  # Its structure is that of the result, around that of the inputs.
        derivative = run.derivative(vm, value, like)
        if name == "grad_and_value":
            return tuple_of(derivative, run.outside(vm, run.result))
        return tuple_of(derivative, run.outside(vm, aux[0])) if aux else derivative

    return Native(transformed)


def _vjp(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    run = _prepare(vm, tuple_of(*args[1:]), bool(tape(vm).mode))
    _call(vm, run, argument(args, kwargs, 0, "func"), _spread(run.inputs), {})
    value, aux = _with_aux(vm, run.result, kwargs.get("has_aux", False))

    def pull_back(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        return _blurred(vm, run.derivative(vm, value, run.inputs), args)

    return tuple_of(run.outside(vm, value), Native(pull_back), *(run.outside(vm, e) for e in aux))


def _jvp(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """In forward mode the function runs on the inputs themselves."""
    node, primals = vm.node, argument(args, kwargs, 1, "primals")
    rest: Kwargs = {} if isinstance(primals, Seq) else {UNKNOWN_REST: "*"}
    result = vm.call(argument(args, kwargs, 0, "func"), [] if rest else _spread(primals), rest)
    vm.node = node
    value, aux = _with_aux(vm, result, kwargs.get("has_aux", False))
    tangent = ops.unmodelled(
        vm, "torch.func.jvp", [value, argument(args, kwargs, 2, "tangents")], {}
    )
    return tuple_of(value, tangent, *aux)


def _blurred(vm: Machine, value: Val, others: Args) -> Val:
    """The value, which may also depend on the others."""
    if not any(each.node for each in tensors_in(others)):
        return value
    return _mapped(
        vm, value, lambda each: ops.unmodelled(vm, "torch.func.vjp", [each, *others], {})
    )


def _vmap(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    function = argument(args, kwargs, 0, "func")

    def stacked(each: Val) -> Val:
        is_tensor = isinstance(each, TensorValue)
        return ops.call(vm, "Tensor.unsqueeze", [each, 0], {}) if is_tensor else each

    def vectorised(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        node = vm.node
        result = vm.call(function, args, kwargs)
        vm.node = node
        return _mapped(vm, result, stacked)

    return Native(vectorised)


def _functional_call(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """Call a module with other tensors in the place of its own."""
    module, given = (
        argument(args, kwargs, 0, "module"),
        argument([*args, *kwargs.values()], {}, 1, ""),
    )
    options = argument(args, kwargs, 3, "kwargs", None)
    tables = [each for each in _spread(given) if isinstance(each, Map)]
    if not is_module(module) or len(tables) < len(_spread(given)) or options is not None:
        return ops.unmodelled(vm, "torch.func.functional_call", args, kwargs)
    entries = {key: value for table in tables for key, value in table.entries.values()}
    is_exact = all(table.exact for table in tables) and all(type(k) is str for k in entries)
    whole, originals = tree(vm, module), list[tuple[Instance, str, Val]]()
    nodes = [node for each in tensors_in(entries.values()) if (node := each.node)]
    for path, parameter in whole.parameters.items():
        prefix, _, name = path.rpartition(".")
        owner = whole.modules.get(prefix)
        if (
            isinstance(owner, Instance)
            and name in owner.attrs
            and (path in entries or not is_exact)
        ):
            originals.append((owner, name, parameter))
            either = [*nodes, *filter(None, [parameter.node])]
            owner.attrs[name] = entries.get(path) or unknown_tensor(vm.site(), "input", either)
    try:
        return vm.call(module, _spread(argument(args, kwargs, 2, "args", Seq("tuple", []))), {})
    finally:
        for owner, name, original in originals:
            owner.attrs[name] = original


_TRANSFORMS: dict[str, Handler] = {
    **{
        name: partial(_transform, name)
        for name in ("grad", "grad_and_value", "jacrev", "jacfwd", "hessian")
    },
    "vjp": _vjp,
    "jvp": _jvp,
    "vmap": _vmap,
    "functional_call": _functional_call,
}

MODELS: dict[str, Model] = {
    **{
        f"{package}.{name}": handler
        for package in ("torch.func", "functorch")
        for name, handler in _TRANSFORMS.items()
    },
    **{
        f"torch.autograd.functional.{name}": partial(_functional, name)
        for name in ("jacobian", "hessian", "vjp", "jvp", "vhp", "hvp")
    },
    "torch.vmap": _vmap,
    "torch.nn.utils.stateless.functional_call": _functional_call,
}
