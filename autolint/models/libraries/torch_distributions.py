"""`torch.distributions`. A class, a form or a member that the table lacks is opaque."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from autolint.autograd.events import Applied
from autolint.autograd.graph import Node
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import (
    MISSING,
    UNKNOWN_REST,
    Args,
    Kwargs,
    Model,
    Native,
    Plain,
    Val,
    argument,
)
from autolint.interpreter.values.objects import Class, Descriptor, Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.state import tape
from autolint.models.tensor import ops
from autolint.models.tensor.distribution_table import Family, Member, families
from autolint.models.tensor.values import TensorValue, cut_from, cuts_of

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_METHODS = ("rsample", "entropy", "log_prob", "cdf", "icdf")
_TAKING_A_VALUE = ("log_prob", "cdf", "icdf")
_SHAPES = ("batch_shape", "event_shape")
# Under this name an instance holds its arguments, for opaque code that is handed it.
_ARGUMENTS = "<arguments>"


@dataclass
class _Built:
    """`shared` has the part of the graph that the distribution keeps for each argument."""

    site: Site
    mode: int
    family: Family
    members: Mapping[str, Member]
    arguments: dict[str, list[TensorValue]]
    shared: dict[str, Node] = field(default_factory=dict)
    kept: dict[str, TensorValue] = field(default_factory=dict)

    def sources(self, member: str) -> list[TensorValue]:
        return [each for name in self.members[member].links for each in self.arguments[name]]


def _built(value: Val) -> _Built | None:
    payload = value.payload if isinstance(value, Instance) else None
    return payload if isinstance(payload, _Built) else None


def _initialise(family: Family, vm: Machine, args: Args, kwargs: Kwargs) -> None:
    if not (args and isinstance(owner := args[0], Instance)):
        return
    given = dict(zip(family.parameters, args[1:], strict=False)) | kwargs
    owner.attrs[_ARGUMENTS] = Seq("tuple", list(given.values()))
    chosen = [name for name in family.forms if not name or given.get(name) is not None]
    if len(chosen) != 1 or UNKNOWN_REST in given or not tape(vm).mode:
        return
    arguments = {name: ops.operand_tensors(vm, given.get(name)) for name in family.parameters}
    built = _Built(vm.site(), tape(vm).mode, family, family.forms[chosen[0]], arguments)
    links = (each for member in built.members.values() for each in member.links.items())
    for name in dict.fromkeys(name for name, link in links if link == "shares"):
        parents = [node for each in arguments[name] if (node := each.node)]
        if node := tape(vm).record(built.site, owner.cls.name, parents):
            node.holds_for = (node,)
            built.shared[name] = node
    owner.payload = built


def _computed(
    vm: Machine, name: str, uses: list[tuple[_Built, str]], values: list[TensorValue]
) -> TensorValue:
    site, inputs = vm.site(), list(values)
    parents = [node for each in values if (node := each.node)]
    holding: list[Node] = []
    for built, member in uses:
        inputs += built.sources(member)
        for parameter, link in built.members[member].links.items():
            nodes = [node for each in built.arguments[parameter] if (node := each.node)]
            if link == "shares" and parameter in built.shared:
                nodes = [built.shared[parameter]]
            parents += nodes
            is_held = link == "holds" or (link == "shares" and name in _METHODS)
            holding += nodes if is_held else ()
    result = TensorValue(site, name, scalar=None, cuts=cuts_of(inputs))
    if node := tape(vm).record(site, name, parents):
        result.own_node, node.holds_for = node, tuple(holding)
    else:
        result.cuts = cut_from(site, "no_grad", inputs)
    return result


def _opaque(vm: Machine, name: str, args: Args, kwargs: Kwargs) -> Val:
    held = [
        each.attrs.get(_ARGUMENTS, each) if isinstance(each, Instance) else each for each in args
    ]
    return ops.unmodelled(vm, f"torch.distributions.{name}", held, kwargs)


def _method(name: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    built = _built(argument(args, kwargs, 0, "self"))
    if built is None or name not in built.members:
        return _opaque(vm, name, args, kwargs)
    value = argument(args, kwargs, 1, "value") if name in _TAKING_A_VALUE else None
    values = [each for each in ops.operand_tensors(vm, value) if not built.family.draws_integers]
    result = _computed(vm, name, [(built, name)], values)
    tape(vm).emit(Applied(result.site, name, {"value": value}, result.node))
    return result


def _attribute(name: str, vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    built = _built(args[0])
    if built is None or name not in built.members:
        return _opaque(vm, name, args, kwargs)
    if not built.members[name].kept:
        return _computed(vm, name, [(built, name)], [])
    if name not in built.kept:
        outer, tape(vm).chosen_mode = tape(vm).chosen_mode, built.mode
        built.kept[name] = _computed(vm, name, [(built, name)], [])
        tape(vm).chosen_mode = outer
    return built.kept[name]


def _sample(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    site, built = vm.site(), _built(argument(args, kwargs, 0, "self"))
    result = TensorValue(site, "sample", scalar=None)
    if built is not None:
        result.integral = built.family.draws_integers
        result.cuts = cut_from(site, "sample", built.sources("log_prob"))
        for cut in result.cuts:
            cut.is_discrete |= cut.site is site and "rsample" not in built.members
    return result


def _kl_divergence(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    p, q = _built(argument(args, kwargs, 0, "p")), _built(argument(args, kwargs, 1, "q"))
    if p and q and p.family is q.family and "kl_from" in p.members and "kl_to" in q.members:
        return _computed(vm, "kl_divergence", [(p, "kl_from"), (q, "kl_to")], [])
    return _opaque(vm, "kl_divergence", [*args, *kwargs.values()], {})


def _independent(vm: Machine, args: Args, kwargs: Kwargs) -> None:
    """It only sums what its base gives over some axes."""
    if args and isinstance(owner := args[0], Instance):
        base = owner.attrs["base_dist"] = argument(args, kwargs, 1, "base_distribution")
        held = base.attrs.get(_ARGUMENTS, base) if isinstance(base, Instance) else base
        owner.payload, owner.attrs[_ARGUMENTS] = _built(base), held


@functools.cache
def _class(name: str) -> Class:
    family = families().get(name)
    methods = {each: functools.partial(_method, each) for each in _METHODS}
    initialise = functools.partial(_initialise, family) if family else _independent
    cls = Class.modelled(
        f"torch.distributions.{name}", [], {"__init__": initialise, "sample": _sample, **methods}
    )
    for each in ("mean", "mode", "variance", "stddev", *(family.parameters if family else ())):
        cls.attrs[each] = Descriptor("property", Native(functools.partial(_attribute, each)))
    cls.attrs.update(dict.fromkeys(_SHAPES, Descriptor("property", Native(lambda *_: Plain()))))
    return cls


def resolve(path: str) -> Model:
    owner, _, name = path.rpartition(".")
    is_ours = owner.startswith("torch.distributions")
    if is_ours and name == "kl_divergence":
        return _kl_divergence
    return _class(name) if is_ours and (name in families() or name == "Independent") else MISSING
