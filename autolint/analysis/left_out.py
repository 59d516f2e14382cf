"""Which calls the code around a site has, and whether the execution has left them out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import takewhile

from autolint.analysis.trace import Trace
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect
from autolint.syntax import ir
from autolint.syntax.blocks import (
    block_around,
    blocks_of,
    called_name,
    enclosing,
    functions_of,
    is_periodic,
    simple_statements,
    statements_of,
)
from autolint.syntax.walk import walk


def other_arm_may_call(trace: Trace, branch: Site, name: str) -> bool:
    """Whether the arm that did not run has a call of that name, or one of the project's code."""
    node = branch.node
    if not isinstance(node, ir.If):
        return True
    arms = (arm for arm in (node.then, node.otherwise) if arm and arm[0] not in trace.visits)
    return any(
        called_name(each) == name
        or isinstance(each, ir.Raise)
        or (isinstance(each, ir.Call) and trace.effects.of(each) != trace.effects.own(each))
        for arm in arms
        for each in walk(arm, into_functions=False)
    )


def has_run_a_call(trace: Trace, beside: Site, method: str, subjects: set[str]) -> bool:
    """Whether the site's function has called the method on, or with, one of these variables."""
    function = beside.activation.function
    block = function.body if function else beside.node.module.body
    run = [each for each in statements_of(block) if each in trace.visits and not blocks_of(each)]
    calls = (e for e in walk(run, into_functions=False) if isinstance(e, ir.Call))
    return any(
        call.module.text(each) in subjects
        for call in calls
        if isinstance(call.function, ir.Attribute) and call.function.name == method
        for each in (call.function.owner, *call.args)
    )


def has_a_twin_left_out(trace: Trace, site: Site) -> bool:
    """Whether the same call did not run elsewhere in its loop or window, for the same backward."""
    module, around = site.node.module, list(enclosing(site.node))
    scope = next((e for e in around if isinstance(e, ir.For | ir.While | ir.Function)), module)
    window = _window_of(trace, takewhile(lambda each: each is not scope, around))

    def has_its_own_backward(statement: ir.Stmt) -> bool:
        outer = (e for e in enclosing(statement) if e not in around and isinstance(e, ir.Stmt))
        arms = (block_around(each) for each in outer if isinstance(each.parent, ir.If))
        return any(Effect.BACKWARD in trace.effects.outside(arm, trace.visits) for arm in arms)

    idle = [
        each
        for each in statements_of((window,) if window else scope.body)
        if each not in trace.visits and not blocks_of(each) and not has_its_own_backward(each)
    ]
    calls = (
        e for e in walk(idle, into_functions=False) if called_name(e) == called_name(site.node)
    )
    return any(module.text(each) == module.text(site.node) for each in calls)


def _window_of(trace: Trace, around: Iterable[ir.Node]) -> ir.If | None:
    """The periodic branch among these, unless it stands in the arm for an unusual batch."""
    path, branches = trace.path_condition, (each for each in around if isinstance(each, ir.If))
    window = next((each for each in branches if is_periodic(each.test)), None)
    outer = (decision for each in branches for decision in path.guards.get(each, ()))
    return None if any(map(path.varies, outer)) else window


def clears_none_of_its_items(trace: Trace) -> bool:
    """Whether a loop that is there to clear gradients has found nothing to clear.

    Unseen callers may well give it the parts that are trained.
    """
    functions = trace.called if trace.entry.function else ()
    loops = (e for each in functions for e in statements_of(each.body) if isinstance(e, ir.For))
    run = (each for each in loops if each in trace.visits)
    clearing = (e for e in run if not trace.effects.of(e) & (Effect.BACKWARD | Effect.STEP))
    return any(Effect.CLEAR in trace.effects.outside(e.body, trace.visits) for e in clearing)


def leaves_out_weights_of(trace: Trace, beside: Site, name: str) -> bool:
    """Whether code of the site's file that did not run takes the parameters of that name."""
    idle = (each for each in _statements_of_file(beside) if each not in trace.visits)
    return any({name, "parameters"} <= trace.effects.mentions.of(each) for each in idle)


def may_add_a_group_of(trace: Trace, beside: Site, name: str) -> bool:
    """Whether the site's file gives an optimizer the weights of that name, on some condition."""
    conditional = (each for each in _statements_of_file(beside) if isinstance(each.parent, ir.If))
    return any({name, "add_param_group"} <= trace.effects.mentions.of(e) for e in conditional)


def _statements_of_file(beside: Site) -> Iterator[ir.Stmt]:
    body = beside.node.module.body
    blocks = (body, *(function.body for function, _ in functions_of(body)))
    return (each for block in blocks for each in simple_statements(block))


def subjects_left_out(trace: Trace, beside: Site, method: str) -> set[str]:
    """What the file's uncalled functions call this method on, as it is written."""
    module = beside.node.module
    idle = (each for each, _ in functions_of(module.body) if each not in trace.called)
    nodes = walk([each for each in idle if method in trace.effects.mentions.of(each)])
    callees = (each.function for each in nodes if isinstance(each, ir.Call))
    return {module.text(e.owner) for e in callees if type(e) is ir.Attribute and e.name == method}
