"""Turn the catalogues into the rows of the table, and the rows into its text."""

from __future__ import annotations

import inspect
import json
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial, reduce
from typing import Any

import torch

from autolint.models.tensor.optable import ANY_KIND, LETTERS, Op, agreed
from tools.probing.functional import FUNCTIONAL
from tools.probing.functions import FUNCTIONS
from tools.probing.layers import LAYERS, REPRESENTATIVES
from tools.probing.measure import REFUSALS, Call, Probe, Rejected, samples_in
from tools.probing.samples import Family
from tools.probing.signatures import Signature

F = "torch.nn.functional."
# Giving these or not makes no separate form. The deprecated `reduce=` can stand for `reduction=`.
MERE_OPTIONS = frozenset({"copy", "keepdim", "reduction"})

Function = Callable[..., Any]
Form = tuple[tuple[str, ...], Op | None]  # the kinds that each parameter accepts, and the op


def probe_rows(only: Collection[str] | None = None) -> dict[str, Any]:
    """Every row as JSON data, or just the rows named in `only`."""
    torch.set_num_threads(1)  # on tensors this small, threads only wait for each other
    rows: dict[str, Any] = {}
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
        warnings.simplefilter("ignore")
        for family in (*FUNCTIONS, *FUNCTIONAL):
            for name, function, signature in members(family):
                if (only is None or name in only) and (
                    forms := _forms(function, signature, family)
                ):
                    rows.setdefault(name, []).extend(forms)
        for family in LAYERS:
            for name in family.names:
                if only is None or name in only:
                    rows[name] = _layer_row(name, family)
    return rows


def render(rows: Mapping[str, Any]) -> str:
    """One row a line. A row that repeats an earlier one gives that one's name instead."""
    first_with: dict[str, str] = {}
    lines = []
    for name in sorted(rows):
        text = json.dumps(rows[name], separators=(",", ":"))
        first = first_with.setdefault(text, name)
        lines.append(f'"{name}":{text if first == name else json.dumps(first)}')
    return "{\n" + ",\n".join(lines) + "\n}\n"


def spellings(short: str) -> list[str]:
    """The rows that a name in the catalogue stands for, where torch has them."""
    if short.startswith("F."):
        return [F + short[2:], F + short[2:] + "_"]
    if short.startswith(("Tensor.", "torch.")):
        return [short, short + "_"]
    if "." in short:
        return ["torch." + short]
    prefixes = ("Tensor.", "torch.", "torch.special.")
    return [prefix + short + suffix for prefix in prefixes for suffix in ("", "_")]


def _lookup(name: str) -> Any:
    path = name.removeprefix("torch.").split(".")
    return reduce(lambda owner, part: getattr(owner, part, None), path, torch)


def members(family: Family) -> Iterator[tuple[str, Function, Signature]]:
    for short in family.names:
        for name in spellings(short):
            function = base = _lookup(name)
            if name.startswith(F) and name.endswith("_") and _has_flag(_lookup(name[:-1])):
                base = _lookup(name[:-1])
                function = partial(base, inplace=True)
            if callable(function):
                text = family.signature
                yield name, function, Signature.parse(text) if text else Signature.of(base)


def _has_flag(function: Function) -> bool:
    return inspect.isfunction(function) and "inplace" in inspect.signature(function).parameters


def _letter(name: str, arguments: Mapping[str, Any]) -> str:
    value = arguments.get(name)
    if samples_in(value):
        return LETTERS["tensors" if isinstance(value, list) else "tensor"]
    return LETTERS["none" if value is None else "plain"]


def _forms(function: Function, signature: Signature, family: Family) -> list[Any]:
    probed = {name for pools in family.cases for name in pools} - MERE_OPTIONS
    if not signature.spread.startswith("*"):
        probed.discard(signature.spread)
    measured: dict[tuple[str, ...], list[Op]] = {}
    for pools in family.cases:
        for arguments in signature.fillings(pools):
            try:
                probe = Probe(Call(partial(signature.call, function), arguments))
            except Rejected:
                continue
            kinds = tuple(
                _letter(name, arguments) if name.lstrip("*") in probed else ANY_KIND
                for name in signature.names
            )
            measured.setdefault(kinds, []).append(probe.op(signature.positional, family.many))
    forms = [(kinds, agreed(ops)) for kinds, ops in measured.items()]
    for position in range(len(signature.names)):
        forms = _united(forms, position)
    shape = [len(signature.positional), int(bool(signature.spread))]
    return [[dict(zip(signature.names, k, strict=True)), *shape, _encode(op)] for k, op in forms]


def _united(forms: list[Form], position: int) -> list[Form]:
    """Join the forms that have the same op and differ only in one parameter's kind."""
    joined: dict[str, Form] = {}
    for kinds, op in forms:
        before, after = kinds[:position], kinds[position + 1 :]
        key = repr((before, after, op))
        earlier = joined[key][0][position] if key in joined else ""
        joined[key] = ((*before, earlier + kinds[position], *after), op)
    return list(joined.values())


def _encode(op: Op | None) -> Any:
    if op is None:
        return None
    operands = {n: [int(o.flows), int(o.holds), *o.saves] for n, o in op.operands.items()}
    outputs = [[output.gradient, output.alias, int(output.integral)] for output in op.outputs]
    return [operands, outputs, op.result, list(op.fields), int(op.inplace)]


def _layer_row(name: str, family: Family) -> list[Any]:
    kind = getattr(torch.nn, name)
    constructor = _constructor(name)
    defaults = {
        p.name: json.loads(json.dumps(p.default))
        for p in constructor
        if isinstance(p.default, bool | int | float | str | tuple | None)
    }
    op, module = _layer_op(name, kind, family)
    inplace_op = None
    if "inplace" in defaults:
        inplace_op, _ = _layer_op(name, partial(kind, inplace=True), family)
    buffers = [n for n, _ in module.named_buffers(recurse=False)]
    weights = [n for n in state_of(name, module) if n not in buffers]
    arguments = [p.name for p in constructor if p.kind is p.POSITIONAL_OR_KEYWORD]
    ops = [list(op.parameters), _encode(op), _encode(inplace_op)]
    return [arguments, defaults, weights, buffers, *ops]


def _constructor(name: str) -> list[inspect.Parameter]:
    if name not in ("RNN", "GRU", "LSTM"):
        return list(inspect.signature(getattr(torch.nn, name)).parameters.values())
    # These take `*args` and hand them on, after the mode.
    parameters = list(inspect.signature(torch.nn.RNNBase).parameters.values())[1:]
    if name == "RNN":
        parameters.insert(3, parameters[2].replace(name="nonlinearity", default="tanh"))
    return parameters


def state_of(name: str, module: torch.nn.Module) -> dict[str, torch.Tensor]:
    if name in REPRESENTATIVES:
        return {short: module.get_parameter(path) for short, path in REPRESENTATIVES[name].items()}
    found = [*module.named_parameters(), *module.named_buffers()]
    return {n: tensor for n, tensor in found if "_l1" not in n and not n.endswith("_reverse")}


def _layer_op(name: str, build: Function, family: Family) -> tuple[Op, torch.nn.Module]:
    """What the layer does under all of its probed options, with and without oneDNN's kernels."""
    ops, modules = [], []
    for pools in family.cases:
        for options in pools.get("options", [{}]):
            torch.default_generator.manual_seed(0)
            module = build(*pools.get("build", ()), **options)
            modules.append(module)
            signature = Signature.of(module.forward)
            for arguments in signature.fillings(pools):
                run = partial(signature.call, module)
                try:
                    Probe(Call(run, arguments))  # gives a lazy layer its weights
                except (Rejected, *REFUSALS) as error:
                    raise ValueError(f"{name} rejects {arguments}: {error}") from error
                module.requires_grad_(False)
                for onednn in pools.get("onednn", [True]):
                    with torch.backends.mkldnn.flags(enabled=onednn):
                        probe = Probe(Call(run, arguments, state_of(name, module)))
                        ops.append(probe.op(signature.positional, many=False))
    given = list(dict.fromkeys(name for op in ops for name in op.operands))
    op = agreed([_silent_on_the_rest(op, given) for op in ops])
    if op is None:
        raise ValueError(f"the probes of {name} disagree on the shape of its result")
    return op, modules[0]


def _silent_on_the_rest(op: Op, names: list[str]) -> Op:
    """A call without an optional argument, such as `hx`, does not deny that it would be saved."""
    absent = tuple(name for name in names if name in op.parameters and name not in op.operands)
    operands = {
        name: each._replace(saves=each.saves + absent) for name, each in op.operands.items()
    }
    return op._replace(operands=operands)
