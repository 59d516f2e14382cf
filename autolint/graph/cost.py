"""What a long unrolled loop costs, and the two ways to pay less."""

from __future__ import annotations

import math

from autolint.graph.iterations import Crossing
from autolint.graph.places import excerpt
from autolint.graph.view import Cost, Remedy
from autolint.interpreter.values.sequences import Seq
from autolint.report.plain import counted
from autolint.syntax import ir

_LONG = 50
_USUAL_WINDOW = 20
_LONGEST_HEADER = 200


def cost_of(crossing: Crossing, asked: bool) -> Cost | None:
    """A loop of unknown length may be long; it gets the remedies only if they were `asked` for."""
    loop = crossing.loop
    unrolled = crossing.reach == "all" and crossing.current is None and any(crossing.states)
    if not unrolled or (loop.trips is not None and loop.trips < _LONG):
        return None
    if loop.trips is None and not (asked and crossing.reuses_parameters):
        return None
    nodes = [
        node for node in crossing.nodes[max(crossing.nodes)] if node.op not in ("part", "view")
    ]
    kept = {saved.storage for node in nodes for saved in node.saved if saved.storage.leaf is None}
    inner = [each.loop for node in nodes for each in node.site.iterations()]
    exact = not any(node.call for node in nodes) and not any(
        each.shortened and each.started > loop.started for each in inner
    )
    about = "about" if exact else "at least"
    text = f"each iteration adds {about} {counted(len(nodes), 'operation')}"
    text += f" and keeps {counted(len(kept), 'tensor')} until backward"
    if loop.trips is not None and not loop.left_early:
        text += f": {len(nodes) * loop.trips:,} and {len(kept) * loop.trips:,} in all"
    else:
        text += ", so time and memory grow with the number of iterations"
    remedies = []
    if isinstance(loop.node, ir.For | ir.While):
        size = _USUAL_WINDOW if loop.trips is None else math.isqrt(loop.trips)
        remedies = [_truncation(crossing, loop.node, size), _checkpoints(crossing, loop.node, size)]
    return Cost(len(nodes), len(kept), exact, text, remedies)


def _body(node: ir.For | ir.While) -> str:
    first, last = node.module.span(node.body[0]).line, node.module.span(node.body[-1]).end_line
    return f"...  # line {first}" if first == last else f"...  # lines {first}-{last}"


def _truncation(crossing: Crossing, node: ir.For | ir.While, size: int) -> Remedy:
    counter, lines = "count", ["count = 0", excerpt(node, _LONGEST_HEADER)]
    if isinstance(node, ir.For):
        target, iterable = (excerpt(each, _LONGEST_HEADER) for each in (node.target, node.iterable))
        if target.isidentifier() and iterable.startswith("range(") and "," not in iterable:
            counter, lines = target, lines[1:]
        else:
            target = target if target.isidentifier() or target[0] == "(" else f"({target})"
            lines = [f"for count, {target} in enumerate({iterable}):"]
    lines.append(f"    if {counter} and {counter} % {size} == 0:")
    for name in sorted(filter(None, crossing.states)):
        binding = crossing.carries[name]
        if binding is not None and isinstance(binding.whole, Seq):
            lines.append(f"        {name} = {binding.whole.kind}(x.detach() for x in {name})")
        else:
            lines.append(f"        {name} = {name}.detach()")
    lines += ["    count += 1"] if isinstance(node, ir.While) else []
    trade_off = f"faster, but no gradient goes back more than {size} iterations"
    if not crossing.states.issuperset((*crossing.carries, *crossing.exits)):
        trade_off += ", and it saves only if each window gets its own backward()"
    return Remedy("truncate", trade_off, "\n".join([*lines, f"    {_body(node)}"]))


def _checkpoints(crossing: Crossing, node: ir.For | ir.While, size: int) -> Remedy:
    carried = [name for name in crossing.carries if name.isidentifier()]
    given = ", ".join(carried) or "state"
    others = [name for name in (*crossing.carries, *crossing.exits) if name and name not in carried]
    body = _body(node) + (f"; also return what goes in {others[0]}" if others else "")
    if isinstance(node, ir.For):
        iterable = excerpt(node.iterable, _LONGEST_HEADER)
        lines = [
            f"def run(span, {given}):",
            f"    for {excerpt(node.target, _LONGEST_HEADER)} in span:",
            f"        {body}",
            f"    return {given}",
            f"items = list({iterable})",
            f"for at in range(0, len(items), {size}):",
            f"    {given} = checkpoint(run, items[at : at + {size}], {given}, use_reentrant=False)",
        ]
    else:
        lines = [
            f"def run({given}):",
            f"    {body}",
            f"    return {given}",
            excerpt(node, _LONGEST_HEADER),
            f"    {given} = checkpoint(run, {given}, use_reentrant=False)",
        ]
    return Remedy(
        "use torch.utils.checkpoint",
        "the same gradient in less memory, but slower: every iteration runs twice",
        "\n".join(lines),
    )
