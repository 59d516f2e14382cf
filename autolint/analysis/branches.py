"""Which conditions a site stands under, for rules, which read no syntax themselves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile

from autolint.analysis.guesses import decisions_around
from autolint.analysis.trace import Trace
from autolint.interpreter.context import Loop, Site
from autolint.interpreter.effects import Effect
from autolint.interpreter.outline import bound_name
from autolint.models.conventions import TRAINING_FLAGS, is_forward
from autolint.models.opaque.names import Hint, hints
from autolint.syntax import ir
from autolint.syntax.blocks import (
    block_around,
    called_name,
    enclosing,
    ending,
    identifier,
    is_periodic,
    preceding,
    statements_of,
)
from autolint.syntax.walk import walk


def data_conditions(trace: Trace, site: Site, loop: Loop) -> list[Site]:
    """The conditions around the site that each iteration of the loop may decide anew."""
    found = []
    for frame in site.stack():
        if frame.iteration_of(loop) is None:
            break
        for node in enclosing(frame.node):
            if node is loop.node:
                break
            if _varies(trace, node):
                found.append(replace(frame, node=node))
    return found


def may_run_without(trace: Trace, other: Site, site: Site, loop: Loop | None) -> bool:
    """Whether the other site is outside a condition by which the loop's data may skip this one."""
    conditions = data_conditions(trace, site, loop) if loop else []
    return not all(is_within(other, each) for each in conditions)


def data_skips(trace: Trace, site: Site, loop: Loop) -> Iterator[Site]:
    """The tests on which an iteration that has trained may end before the site."""
    for frame in takewhile(lambda each: each.iteration_of(loop), site.stack()):
        for node in takewhile(lambda each: each is not loop.node, enclosing(frame.node)):
            block = block_around(node)
            end = ending(block)
            is_break = isinstance(end, ir.Jump) and end.kind == "break"
            if is_break or (isinstance(end, ir.Return) and loop.node in enclosing(end)):
                return
            for each in preceding(node):
                if trace.effects.of(each) & (Effect.TRAIN | Effect.STEP):
                    return
                if isinstance(each, ir.If) and _varies(trace, each) and _skips(each, loop):
                    yield replace(frame, node=each)


def _skips(branch: ir.If, loop: Loop) -> bool:
    end = ending(branch.then)
    if isinstance(end, ir.Return):
        return loop.node not in enclosing(branch)
    return isinstance(end, ir.Jump)


def flag_conditions(trace: Trace, site: Site, loop: Loop) -> Iterator[Site]:
    """The conditions on the data under which the loop raises a flag that leads to the site."""
    if not isinstance(loop.node, ir.For | ir.While) or loop.node not in enclosing(site.node):
        return
    around = takewhile(lambda each: each is not loop.node, enclosing(site.node))
    tests = (each.test for each in around if isinstance(each, ir.If))
    flags = trace.effects.mentions.of_block(tests)
    for each in statements_of(loop.node.body):
        match each:
            case ir.Assign(targets=[ir.Name(name=name)], value=ir.Const(value=True)):
                if name in flags and each.parent and _varies(trace, each.parent):
                    yield replace(site, node=each.parent)


def data_exits(trace: Trace, since: Site, until: Site) -> Iterator[Site]:
    """The conditions between two sites of one function on which the data could skip the second."""
    starts = {frame.activation: frame.statement for frame in since.stack()}
    frame = next((each for each in until.stack() if each.activation in starts), None)
    scope = since.iteration.loop.node if since.iteration else None
    if frame is None or not isinstance(scope, ir.For | ir.While):
        return
    function, exits = frame.activation.function, (ir.Jump, ir.Return)
    is_in_loop = scope in enclosing(frame.node)
    ordered = list(statements_of(function.body if function and not is_in_loop else scope.body))
    first, last = starts[frame.activation], frame.statement
    if first in ordered and last in ordered:
        for each in ordered[ordered.index(first) : ordered.index(last)]:
            if isinstance(each, ir.If) and isinstance(end := ending(each.then), exits):
                if isinstance(end, ir.Jump) and _loop_around(each) not in enclosing(first):
                    continue  # It only skips an item of a later loop.
                branch = replace(frame, node=each)
                if _varies(trace, each) and not may_leave(branch):
                    yield branch


def _loop_around(node: ir.Node) -> ir.Node:
    return next((each for each in enclosing(node) if isinstance(each, ir.For | ir.While)), node)


def _varies(trace: Trace, branch: ir.Node) -> bool:
    """A setting is decided once. A test that ran only once may be either."""
    decisions = trace.path_condition.guards.get(branch, ())
    if not decisions or not isinstance(branch, ir.If | ir.Conditional):
        return False
    if _is_handed_no_data(branch.test):
        return False
    ran_once = trace.visits.get(branch.module.statement(branch), 0) < 2
    # The first iteration settles `best is None or loss < best` without a comparison.
    ran_once |= trace.path_condition.times_ranked[branch] == 1
    return any(trace.path_condition.varies(d) or (ran_once and not d.by_default) for d in decisions)


def _is_handed_no_data(test: ir.Expr) -> bool:
    """As `is_main_process()` and `torch.cuda.is_available()`, unlike `loss.isnan()`."""
    if not isinstance(test, ir.Call) or test.args or test.keywords:
        return False
    root = test.function
    while isinstance(root, ir.Attribute):
        root = root.owner
    imports = (each for each in statements_of(test.module.body) if isinstance(each, ir.Import))
    return root is test.function or identifier(root) in map(bound_name, imports)


def share_a_branch(sites: Iterable[Site], outsider: Site) -> bool:
    """Whether one arm of an `if` has all the sites, and the outsider stands outside that `if`."""
    arms = (
        {block_around(node) for node in enclosing(site.node) if isinstance(node.parent, ir.If)}
        for site in sites
    )
    around = {node for frame in outsider.stack() for node in enclosing(frame.node)}
    return any(arm and arm[0].parent not in around for arm in set.intersection(*arms))


def is_in_another_mode(site: Site) -> bool:
    """Whether a `forward` gets here only with another text than its default, such as "inverse"."""
    if not is_forward(site.activation.function):
        return False
    defaults = _constant_defaults(site)
    for node in enclosing(site.node):
        match node.parent:
            case ir.If(test=ir.Binary(op="eq", left=ir.Name(name=name), right=ir.Const() as text)):
                is_a_text = isinstance(defaults.get(name), str)
                if is_a_text and (node in node.parent.then) != (defaults[name] == text.value):
                    return True
    return False


def is_without_labels(trace: Trace, site: Site) -> bool:
    """Whether a `forward` gets here for want of an argument, with which it computes a loss."""
    for frame in (each for each in site.stack() if is_forward(each.activation.function)):
        defaults = _constant_defaults(frame)
        for node in enclosing(frame.node):
            block = block_around(node)
            at = block.index(node) if block else 0
            for branch in (node.parent, *block[:at]) if block else ():
                arm = _arm_with_argument(branch, defaults)
                is_apart = node not in arm and (branch is node.parent or ending(arm))
                if arm and is_apart and _speaks_of_a_loss(trace, arm):
                    return not _speaks_of_a_loss(trace, block[at:])
    return False


def is_named_for_inference(trace: Trace, site: Site) -> bool:
    """Whether a guess at a setting such as `evaluate_only` leads here, or a loop that samples.

    So does a class that is named for work outside training, such as post-processing.
    """
    said = hints(identifier(trace.entry.cls))
    if Hint.OUTSIDE_TRAINING in said and Hint.LOSS not in said:
        return True
    for frame in site.stack():
        guesses = (e for e in decisions_around(trace, frame) if e.answer and not e.by_default)
        if any(Hint.UNTRAINED in hints(identifier(each.node)) for each in guesses):
            return True
        function, call = frame.activation.function, frame.activation.caller
        if function and call and Hint.UNTRAINED in hints(function.name):
            if call.iteration and not call.iteration.loop.repeats and call.iteration.loop.shortened:
                return True
    return False


def _arm_with_argument(branch: ir.Node | None, defaults: dict[str, object]) -> ir.Block:
    """What an `if` runs when an argument that is None by default has been given."""
    match branch:
        case ir.If(test=ir.Binary(left=ir.Name(name=name), right=ir.Const(value=None)) as test):
            if defaults.get(name, ...) is None:
                return branch.otherwise if test.op in ("is", "eq") else branch.then
    return ()


def _speaks_of_a_loss(trace: Trace, block: ir.Block) -> bool:
    words = trace.effects.mentions.of_block(block)
    return any(not hints(each).isdisjoint((Hint.LOSS, Hint.CRITERION)) for each in words)


def is_an_opt_in_write(site: Site) -> bool:
    """Whether a caller must ask for it by a flag such as `inplace=True`, and so knows its mode."""
    off = {name for name, default in _constant_defaults(site).items() if default is False}
    flags = off.difference(TRAINING_FLAGS)
    return any(
        isinstance(branch := each.parent, ir.If)
        and each in branch.then
        and isinstance(branch.test, ir.Name)
        and branch.test.name in flags
        for each in enclosing(site.node)
    )


def _constant_defaults(site: Site) -> dict[str, object]:
    """Those of the running function's parameters, by name."""
    function = site.activation.function
    given = ((each.name, each.default) for each in (function.parameters if function else ()))
    return {name: each.value for name, each in given if isinstance(each, ir.Const)}


def is_within(site: Site, branch: Site) -> bool:
    return any(branch.node in enclosing(frame.node) for frame in site.stack())


def goes_with(trace: Trace, site: Site, branch: Site) -> bool:
    """Whether the site is within the branch, or within others that rest on the same answers."""
    shared = {each for frame in site.stack() for each in decisions_around(trace, frame)}
    own = trace.path_condition.guards.get(branch.node)
    return is_within(site, branch) or (own is not None and shared.issuperset(own))


def may_leave(branch: Site) -> bool:
    """Whether it has a `break` or a `raise`, or ends its function within a loop of that."""
    node = branch.node
    if not isinstance(node, ir.If):
        return False
    in_loop = branch.iteration is not None and branch.iteration.loop.node in enclosing(node)
    ends = walk(node.then, into_functions=False)
    return any(
        isinstance(each, ir.Raise)
        or (isinstance(each, ir.Jump) and each.kind == "break")
        or (isinstance(each, ir.Return) and in_loop)
        for each in ends
    )


def periodic_loop(site: Site) -> Loop | None:
    """The innermost loop around the site, if a test such as `step % 100 == 0` leads to the site."""
    iteration = site.iteration
    if iteration is None or not iteration.loop.periodic:
        return None
    loop = iteration.loop
    branches = [
        node
        for frame in site.stack()
        if frame.iteration is iteration
        for node in takewhile(lambda each: each is not loop.node, enclosing(frame.node))
        if isinstance(node, ir.If)
    ]
    if any(isinstance(ending(each.then), ir.Jump | ir.Return) for each in branches):
        return None
    if any(_picks_one_iteration(each.test, loop) for each in branches):
        return None
    nodes = walk([each.test for each in branches])
    periods = (each.right for each in nodes if isinstance(each, ir.Binary) and each.op == "mod")
    return loop if any(not _is_length_of(loop, each) for each in periods) else None


def may_end_the_loop(trace: Trace, site: Site, loop: Loop) -> bool:
    """Whether a guess has led to the site that may hold only in the loop's last iteration."""
    header = loop.node.iterable if isinstance(loop.node, ir.For) else None
    header = loop.node.test if isinstance(loop.node, ir.While) else header
    bounds = _operands(header) if header else set()
    frames = (each for each in site.stack() if each.iteration_of(loop))
    guesses = (each for frame in frames for each in decisions_around(trace, frame) if each.answer)
    for guess in filter(trace.path_condition.varies, guesses):
        statement = guess.node.module.statement(guess.node)
        if isinstance(statement, ir.If) and is_periodic(statement.test):
            continue
        match guess.node:
            case ir.Binary(op="eq", right=ir.Const(value=str())):
                pass
            case ir.Binary(op="eq"):
                return True
            case ir.Binary(op="ge" | "gt" | "in", right=limit) if bounds & _operands(limit):
                return True
    return False


def _operands(expression: ir.Expr) -> set[str]:
    """Its variables and attributes, without their owners."""
    named = (each for each in walk([expression]) if isinstance(each, ir.Name | ir.Attribute))
    return {identifier(each) for each in named if not isinstance(each.parent, ir.Attribute)}


def _picks_one_iteration(test: ir.Expr, loop: Loop) -> bool:
    """As `i == n` does, for the loop's own counter."""
    own = {identifier(e) for e in walk([loop.node.target])} if type(loop.node) is ir.For else set()
    parts = [each for each in walk([test]) if isinstance(each, ir.Binary)]
    compared = (identifier(each.left) for each in parts if each.op in ("eq", "ne"))
    return not own.isdisjoint(filter(None, compared)) and not is_periodic(test)


def _is_length_of(loop: Loop, period: ir.Expr) -> bool:
    """Such a period only finds the end of the loop."""
    if isinstance(period, ir.Const) and isinstance(period.value, int) and loop.trips:
        return period.value >= loop.trips
    items = loop.node.iterable if isinstance(loop.node, ir.For) else None
    bounds = items.args if isinstance(items, ir.Call) and called_name(items) == "range" else ()
    spelled = (each.module.text(each) for each in bounds)
    return called_name(period) == "len" or period.module.text(period) in spelled
