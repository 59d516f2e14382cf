"""Windows of accumulation that a counter ends, and that start it afresh."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from autolint.analysis.trace import Trace
from autolint.interpreter.context import Site
from autolint.syntax import ir
from autolint.syntax.blocks import block_around, enclosing, identifier, statements_of


def end_of_window(trace: Trace, step: Site) -> Site | None:
    """The `if` around the step that tests a counter, and sets it back.

    Its answer is a guess, and the same in each iteration, so no execution shows a whole window.
    """
    for node in enclosing(step.statement):
        if isinstance(branch := node.parent, ir.If) and branch in trace.path_condition.guards:
            tested = trace.effects.mentions.of(branch.test)
            counters = tested.intersection(_counters(branch))
            stores = (each for each in block_around(node) if isinstance(each, ir.Assign))
            resets = [each for each in stores if identifier(each.targets[0]) in counters]
            if resets and not _is_of_one(trace, [branch.test, *resets], counters):
                return replace(step, node=branch)
    return None


def _is_of_one(trace: Trace, code: list[ir.Node], counters: frozenset[str]) -> bool:
    """Whether the size of the window, which the code names, is set to 1."""
    sizes = trace.effects.mentions.of_block(code) - counters
    stores = (each for each in trace.visits if type(each) is ir.Assign)
    values = (each.value for each in stores if identifier(each.targets[0]) in sizes)
    return any(type(each) is ir.Const and each.value == 1 for each in values)


def _counters(branch: ir.If) -> Iterator[str]:
    """What counts beside the test, or marks the last step as in `index - last >= size`."""
    beside = statements_of(block_around(branch))
    yield from (identifier(each.target) for each in beside if isinstance(each, ir.Augment))
    match branch.test:
        case ir.Binary(op="ge", left=ir.Binary(op="sub", right=last)):
            yield identifier(last)


def is_in_each_turn(site: Site, window: Site) -> bool:
    """Whether it runs whenever the end of the window is tested, and whatever the answer."""
    around = set(enclosing(window.node.parent))
    frames = [*takewhile(lambda each: each.activation is not window.activation, site.stack())]
    own = next((each for each in site.stack() if each.activation is window.activation), None)
    nodes = (node for each in (*frames, own) if each for node in enclosing(each.node))
    is_conditional = any(isinstance(e, ir.If | ir.Conditional) and e not in around for e in nodes)
    return own is not None and own.iteration is window.iteration and not is_conditional
