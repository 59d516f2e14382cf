"""What each torch op does to the tape, as `tools/probe_ops.py` measured it on real torch."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

TABLE = Path(__file__).with_name("optable.json")
COPIES = Path(__file__).with_name("copies.json")

# What the interpreter knows of an argument. "tensors" is a list or tuple of tensors, and "plain"
# any other known value. An "unknown" argument may be anything.
Kind = Literal["tensor", "tensors", "plain", "none", "unknown"]


class Operand(NamedTuple):
    """A tensor argument, and what the op does when it requires grad.

    `saves` names the operands, and the outputs as "out0", "out1"..., whose versions backward
    checks. `holds` says that a second backward fails. `flows` says that the gradient reaches it.
    """

    flows: bool
    holds: bool
    saves: tuple[str, ...]


class Output(NamedTuple):
    """`alias` relates the output to the first operand; "maybe" depends on layout or values.

    `gradient` is "zero" where the output requires grad but passes nothing back, as after `round`.
    `integral` marks an integer or boolean result whatever the input.
    """

    gradient: Literal["yes", "zero", "no"]
    alias: Literal["fresh", "view", "self", "split", "maybe"]
    integral: bool = False


class Op(NamedTuple):
    """One form of an op.

    `parameters` names the positional parameters in order, a method's receiver first. `result` is
    one tensor, a tuple of `outputs` (named by `fields`, if at all), any number of tensors like
    `outputs[0]`, or a Python value. With `inplace`, the first operand is written and returned.
    """

    parameters: tuple[str, ...]
    operands: Mapping[str, Operand]
    outputs: tuple[Output, ...]
    result: Literal["tensor", "tuple", "many", "python"] = "tensor"
    fields: tuple[str, ...] = ()
    inplace: bool = False


@dataclass(frozen=True)
class Layer:
    """A class of `torch.nn`, built with default options.

    `arguments` names its constructor's parameters in order, and `defaults` has their plain default
    values. `weights` and `buffers` name its tensors, which `op` has as operands beside those of
    `forward`. `inplace_op` is the op under `inplace=True`.
    """

    arguments: tuple[str, ...]
    defaults: Mapping[str, object]
    weights: tuple[str, ...]
    buffers: tuple[str, ...]
    op: Op
    inplace_op: Op | None = None

    @cached_property
    def options(self) -> frozenset[str]:
        return frozenset((*self.arguments, *self.defaults))

    @cached_property
    def plain_defaults(self) -> dict[str, str | int | float | None]:
        """Without the tuples."""
        named = self.defaults.items()
        return {key: each for key, each in named if isinstance(each, str | int | float | None)}


# The table spells the kinds that a parameter accepts as letters. None counts as left out.
LETTERS: Mapping[Kind, str] = {"tensor": "t", "tensors": "l", "plain": "p", "none": "-"}
ANY_KIND = "*"

_NUMPY_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}


def has(name: str) -> bool:
    """Whether the table has a row such as "Tensor.add_" or "torch.nn.functional.relu"."""
    return name in _rows()


def select(name: str, args: Sequence[Kind], keywords: Mapping[str, Kind]) -> Op | None:
    """What is sure of a call with arguments of these kinds, a method's receiver first.

    None means that no form takes them, or that not even the shape of the result is sure.
    """
    return _select(name, tuple(args), tuple(keywords.items()) if keywords else ())


@cache
def copied_when_strided(op: str) -> tuple[str, ...]:
    """The operands of which the op, by its bare name, saves a copy unless they are contiguous."""
    rows = json.loads(COPIES.read_text(encoding="utf-8"))
    row = rows.get(op, [])
    return tuple(rows[row] if isinstance(row, str) else row)


@cache
def layer(class_name: str) -> Layer | None:
    """The class of `torch.nn` with this bare name, such as "Linear"."""
    if "." in class_name or class_name not in _rows():
        return None
    arguments, defaults, weights, buffers, parameters, op, inplace_op = _row(class_name)
    return Layer(
        tuple(arguments),
        {name: tuple(v) if isinstance(v, list) else v for name, v in defaults.items()},
        tuple(weights),
        tuple(buffers),
        _decode(op, parameters),
        _decode(inplace_op, parameters) if inplace_op else None,
    )


def agreed(ops: Sequence[Op]) -> Op | None:
    """The op that claims only what all of `ops` do, or None if their results differ in shape."""
    if len({(op.result, len(op.outputs), op.inplace) for op in ops}) != 1:
        return None
    outputs = [_agreed_output(each) for each in zip(*(op.outputs for op in ops), strict=True)]
    if None in outputs:
        return None
    fullest = max(ops, key=lambda op: (len(op.operands), len(op.parameters)))
    names = list(dict.fromkeys(name for op in (fullest, *ops) for name in op.operands))
    place = {name: index for index, name in enumerate(fullest.parameters)}
    names.sort(key=lambda name: place.get(name, len(place)))
    return Op(
        fullest.parameters,
        {n: agreed_operand([op.operands[n] for op in ops if n in op.operands]) for n in names},
        tuple(output for output in outputs if output),
        fullest.result,
        fullest.fields if all(op.fields == fullest.fields for op in ops) else (),
        fullest.inplace,
    )


def agreed_operand(operands: Sequence[Operand]) -> Operand:
    """What holds in every case where the gradient reaches the operand."""
    reached = [operand for operand in operands if operand.flows]
    if not reached:
        return Operand(flows=False, holds=False, saves=())
    saves = tuple(name for name in reached[0].saves if all(name in o.saves for o in reached))
    return Operand(flows=True, holds=all(operand.holds for operand in reached), saves=saves)


def _agreed_output(outputs: Sequence[Output]) -> Output | None:
    gradients = {output.gradient for output in outputs}
    if "no" in gradients and len(gradients) > 1:
        return None
    aliases = {output.alias for output in outputs}
    return Output(
        gradients.pop() if len(gradients) == 1 else "yes",
        aliases.pop() if len(aliases) == 1 else "maybe",
        all(output.integral for output in outputs),
    )


class _Form(NamedTuple):
    """`accepts` has the positional parameters first. `op` is None where values decide the shape."""

    accepts: Mapping[str, str]
    positional: int
    variadic: bool
    op: Op | None

    def takes(self, args: Sequence[Kind], keywords: Mapping[str, Kind]) -> bool:
        if len(args) > self.positional and not self.variadic:
            return False
        names = list(self.accepts)[: self.positional]
        given = dict(zip(names, args, strict=False))
        if any(name in given or name not in self.accepts for name in keywords):
            return False
        if self.variadic and names[-1].startswith("*") and len(args) > len(names):
            given[names[-1]] = "tensors"
        given.update(keywords)
        return all(_fits(given.get(name, "none"), kinds) for name, kinds in self.accepts.items())


def _fits(kind: Kind, accepted: str) -> bool:
    return kind == "unknown" or accepted == ANY_KIND or LETTERS[kind] in accepted


@cache
def _select(name: str, args: tuple[Kind, ...], keywords: tuple[tuple[str, Kind], ...]) -> Op | None:
    if "." not in name or not has(name):
        return None
    named = {_NUMPY_SPELLINGS.get(keyword, keyword): kind for keyword, kind in keywords}
    candidates = [form.op for form in _forms(name) if form.takes(args, named)]
    ops = [op for op in candidates if op]
    return agreed(_without_constant_forms(ops)) if len(ops) == len(candidates) else None


def _without_constant_forms(ops: list[Op]) -> list[Op]:
    """Numbers for unknown operands, as in `where(mask, a, b)`, act as tensors with no graph."""
    return [
        op
        for op in ops
        if any(operand.flows for operand in op.operands.values())
        or not any(op.result == it.result and {*op.operands} < {*it.operands} for it in ops)
    ]


@cache
def _forms(name: str) -> tuple[_Form, ...]:
    return tuple(
        _Form(accepts, count, bool(variadic), _decode(op, [*accepts][:count]) if op else None)
        for accepts, count, variadic, op in _row(name)
    )


@cache
def _rows() -> Mapping[str, str]:
    """Each row's undecoded text: a run needs a few dozen rows out of more than a thousand."""
    lines = TABLE.read_text(encoding="utf-8").splitlines()[1:-1]
    return {name: row for name, _, row in (line[1:].partition('":') for line in lines)}


def _row(name: str) -> Any:
    row = json.loads(_rows()[name].removesuffix(","))
    return _row(row) if isinstance(row, str) else row  # a string names an identical row


def _decode(op: Any, names: Iterable[str]) -> Op:
    operands, outputs, result, fields, inplace = op
    return Op(
        tuple(names),
        {n: Operand(bool(f), bool(h), tuple(saves)) for n, (f, h, *saves) in operands.items()},
        tuple(Output(gradient, alias, bool(integral)) for gradient, alias, integral in outputs),
        result,
        tuple(fields),
        bool(inplace),
    )
