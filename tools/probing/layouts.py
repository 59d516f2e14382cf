"""Measure which ops save a copy of an operand that is not contiguous, and not the operand."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from tools.probing.functional import FUNCTIONAL
from tools.probing.functions import FUNCTIONS
from tools.probing.layers import LAYERS
from tools.probing.measure import Call, Probe, Rejected, samples_in
from tools.probing.samples import MATRIX, Family, Sample, real
from tools.probing.signatures import Signature
from tools.probing.table import members, state_of

# The first that shows a copy ends the search: on the last, `group_norm` crashes torch.
_LAYOUTS = ("strided", "batch last", "channels last")
_HEADS = real(2, 2, 3, 3)


def _calls(family: Family, only: Collection[str] | None) -> Iterator[tuple[str, Call]]:
    """One spelling of each op stands for all."""
    functions = {name.rpartition(".")[2]: (f, s) for name, f, s in members(family)}
    for pools in family.cases:
        for name in family.names if family in LAYERS else functions:
            if only is not None and name not in only:
                continue
            state = {}
            if family in LAYERS:
                function = getattr(torch.nn, name)(*pools.get("build", ()))
                signature = Signature.of(function.forward)
                state = {} if "Lazy" in name else state_of(name, function)
            else:
                function, signature = functions[name]
            fillings = reversed(list(signature.fillings(pools)))
            by_shapes = {repr([*map(samples_in, each.values())][:2]): each for each in fillings}
            for arguments in by_shapes.values():
                yield name, Call(partial(signature.call, function), arguments, state)


def _saved(call: Call, arguments: Mapping[str, Any]) -> set[str] | None:
    try:
        op = Probe(replace(call, arguments=arguments)).op((), many=False)
    except (Rejected, RuntimeError):
        return None
    return {name for operand in op.operands.values() for name in operand.saves}


def _copied(call: Call, arguments: Mapping[str, Any]) -> Iterator[str]:
    batches = [name for name, value in arguments.items() if any(map(_is_batch, samples_in(value)))]
    for name in sorted((_saved(call, arguments) or set()) & set(batches)) if batches else ():
        for layout in _LAYOUTS:
            laid = [replace(each, content=layout) for each in samples_in(arguments[name])]
            value = laid if isinstance(arguments[name], list) else laid[0]
            saved = _saved(call, {**arguments, name: value})
            if saved is not None and name not in saved:
                yield name
                break


def _is_batch(sample: Sample) -> bool:
    return sample.content == "real" and len(sample.shape) > 2


def _batched(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """With batches of heads for its matrices, as in attention."""
    found = {name: _HEADS if value == MATRIX else value for name, value in arguments.items()}
    if found.get("operands") == [MATRIX, MATRIX]:
        return {"equation": "abij,abjk->abik", "operands": [_HEADS, _HEADS]}
    return found


def probe_layouts(only: Collection[str] | None = None) -> dict[str, list[str]]:
    """The operands that are copied, by the op's own name."""
    found: dict[str, set[str]] = {}
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
        warnings.simplefilter("ignore")
        for family in (*FUNCTIONS, *FUNCTIONAL, *LAYERS):
            for name, call in _calls(family, only):
                if not name.endswith("_"):
                    for arguments in (call.arguments, _batched(call.arguments)):
                        found.setdefault(name, set()).update(_copied(call, arguments))
    return {name: sorted(operands) for name, operands in found.items() if operands}
