"""Which tensors are finished numbers, and of which terms a loss is the sum."""

from __future__ import annotations

import functools

from autolint.autograd.graph import MAYBE, Term
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Args, Kwargs, Val, likely
from autolint.interpreter.values.sequences import Seq
from autolint.models.opaque.factors import is_a_setting
from autolint.models.tensor.values import Severed, TensorValue, cuts_of, tracked

KEEPING_TERMS = frozenset("add sub __rsub__ mul div neg sum mean squeeze clone stack cat".split())
_REDUCTIONS = frozenset({"sum", "mean", "norm", "max", "min", "var", "std", "dot", "trace"})
_SUMS = ("add", "sub", "__rsub__")
_SCALING = ("mul", "div")
_MOST_TERMS = 12


@functools.cache
def _effect_on_shape(name: str) -> str:
    if name in _REDUCTIONS:
        return "reduces"
    if "loss" in name.lower() or "entropy" in name or name == "kl_div":
        return "is a loss"
    if name in ("stack", "cat", "expand", "repeat", "unsqueeze") or name[0].isupper():
        return "grows"
    return "may shrink" if name.startswith("arg") or name in ("squeeze", "view", "reshape") else ""


def is_scalar(name: str, given: Kwargs, inputs: list[TensorValue]) -> bool | None:
    effect = _effect_on_shape(name)
    if effect == "grows":
        return False
    if effect == "reduces" and len(inputs) <= 1 + (name == "dot"):
        return given.get("dim", given.get("axis")) is None or None
    if effect == "is a loss":
        return bool(likely(given.get("reduction")) != "none")
    all_scalars = bool(inputs)
    for tensor in inputs:
        if tensor.scalar is False:
            return None if effect == "may shrink" else False
        all_scalars &= tensor.scalar is True
    return all_scalars or None


def terms(site: Site, name: str, values: Args) -> tuple[Term, ...]:
    """The summands of a result, as long as it is a weighted sum of finished numbers."""
    first = values[0] if values else None
    if name in _SUMS or isinstance(first, Seq):
        parts = first.items if isinstance(first, Seq) and name not in _SUMS else values
        found = {(t.site.node, t.node is None): t for part in parts for t in _summands(site, part)}
        return tuple(found.values())[-_MOST_TERMS:]
    if name in _SCALING and (term := weighted_constant(site, values)):
        return (term,)
    tensors = [tensor for value in values if (tensor := tracked(value))]
    sums = [tensor for tensor in tensors if tensor.terms]
    if len(sums) != 1 or sums[0].node is None:
        return ()
    constant = all(tensor.requires_grad <= MAYBE for tensor in tensors if not tensor.terms)
    return sums[0].terms if constant else ()


def weighted_constant(site: Site, factors: Args) -> Term | None:
    """A number that has lost its graph is still a constant when an unknown setting scales it."""
    for number, weight in (factors, factors[::-1]) if len(factors) == 2 else ():
        is_constant = (type(number) is Severed and not number.is_array) or (
            type(number) is TensorValue and number.node is None and _may_be_a_term(number)
        )
        if is_constant and (cuts := cuts_of([number])) and is_a_setting(site, weight):
            return Term(None, cuts, site)
    return None


def _summands(site: Site, value: Val) -> tuple[Term, ...]:
    if type(value) is Severed:
        return (Term(None, value.cuts, site),) if value.cuts else ()
    tensor = tracked(value)
    if tensor is None:
        return ()
    if tensor.terms or not _may_be_a_term(tensor):
        return tensor.terms
    return (Term(tensor.node, tensor.cuts, tensor.site),)


def _may_be_a_term(tensor: TensorValue) -> bool:
    """One number, or several that `torch.tensor` has copied from a list of losses."""
    if tensor.scalar or tensor.node is not None or not tensor.cuts:
        return bool(tensor.scalar)
    return tensor.cuts[-1].how == "torch.tensor"
