"""How one moment of an execution looks from another function: its statement, and its names."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from autolint.autograd.events import Applied
from autolint.autograd.graph import Leaf
from autolint.fixes.patched_run import PatchedRun
from autolint.fixes.text import expr, scope
from autolint.fixes.text.expr import method_call, spelling
from autolint.interpreter.context import Activation, Site
from autolint.interpreter.values.base import Val, Value
from autolint.interpreter.values.objects import Instance
from autolint.models.nn.modules import leaves_of
from autolint.models.tensor.values import tracked
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing, flat_targets, statements_of

_DEEPEST_ATTRIBUTE = 2


def seen_from(activation: Activation, site: Site) -> Site | None:
    """The site itself, or the call that led to it, in this run of a function."""
    return next((each for each in site.stack() if each.activation is activation), None)


def common_sites(one: Site, other: Site) -> tuple[Site, Site] | None:
    """Both as seen from the innermost function that was running at both."""
    pairs = ((each, seen_from(each.activation, other)) for each in one.stack())
    return next(((each, twin) for each, twin in pairs if twin), None)


def variables(site: Site, run: PatchedRun) -> dict[Value, str]:
    """Those that the function at the site can see, and their attributes."""
    frame, found = run.machine.frames.get(site.activation), dict[Value, str]()
    loops = set(statements_of(scope.scope_of(site.node))) - set(enclosing(site.node))
    stale = set(map(spelling, flat_targets(e.target for e in loops if isinstance(e, ir.For))))
    for own in [each for each in (frame.scope, frame.namespace) if each] if frame else ():
        named = [pair for pair in own.variables.items() if pair[0] not in stale]
        for _ in range(_DEEPEST_ATTRIBUTE + 1):
            new = {e: name for name, e in named[::-1] if isinstance(e, Value) and e not in found}
            found |= reversed(new.items())
            owners = ((name, each) for each, name in new.items() if isinstance(each, Instance))
            named = [(f"{name}.{key}", it) for name, e in owners for key, it in e.attrs.items()]
    return found


def common_block(one: Site, other: Site) -> tuple[ir.Stmt, ir.Stmt] | None:
    """The statements that lead to each, in the innermost block that leads to both."""
    sites = common_sites(one, other)
    return sites and scope.siblings(sites[0].node, sites[1].node)


def name_for(value: Val, site: Site, run: PatchedRun) -> str:
    """As the function spells the value nearby; or else as it could."""
    reads = (each.site for each in run.holders_of(value) if each.site.activation is site.activation)
    for each in sorted(reads, key=lambda it: abs(it.clock - site.clock)):
        if spelling(each.node) and not scope.is_of_another_loop(each.node, site.node):
            if not scope.is_rebound_between(each.node, site.statement):
                return spelling(each.node)
    return variables(site, run).get(value, "") if isinstance(value, Value) else ""


def parameters_at(site: Site, leaves: Collection[Leaf], run: PatchedRun) -> list[str]:
    """Items of a list that has just these leaves, such as `*net.parameters()`; or else none."""
    missing, items = set(leaves), []
    for text, own in sorted(_holders(site, run), key=lambda pair: -len(pair[1])):
        if own and own <= missing:
            missing -= own
            items.append(text)
    return [] if missing else items


def _holders(site: Site, run: PatchedRun) -> Iterator[tuple[str, set[Leaf]]]:
    tensors: dict[Value, Leaf] = {each.tensor: each for each in run.trace.tape.leaves}
    for value, name in variables(site, run).items():
        if value in tensors:
            yield name, {tensors[value]}
        else:
            yield f"*{name}.parameters()", set(leaves_of(run.machine, value))


def as_list(items: list[str]) -> str:
    is_one = len(items) == 1 and items[0].startswith("*")
    return f"list({items[0][1:]})" if is_one else f"[{', '.join(items)}]"


def expression_of(applied: Applied, parameter: str, run: PatchedRun) -> ir.Node | None:
    """The part of an op's source that gives it this argument."""
    value = applied.arguments.get(parameter)
    parts = (each for each in expr.operands(applied.site.node) if value is not None)
    reads = (read for each in parts for read in run.reads_of(each))
    return next((e.site.node for e in reads if value in (e.value, tracked(e.value))), None)


def receiver_of(call: Site, site: Site, run: PatchedRun) -> str:
    """How the function at the site can spell the object whose method that call calls."""
    method = method_call(call.node)
    reads = run.reads_of(method.owner) if method else []
    return name_for(reads[0].value, site, run) if reads else ""


def shares_names(one: Site, other: Site) -> bool:
    """Whether they are in one run of a function, or in methods of one object."""
    first, second = one.activation, other.activation
    names = {it.name for e in (first, second) if e.function for it in e.function.parameters[:1]}
    return first is second or (first.receiver is second.receiver is not None and len(names) == 1)
