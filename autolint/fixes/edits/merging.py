"""Makes one call of several that go back through the same graph."""

from __future__ import annotations

from itertools import takewhile

from autolint.autograd.events import Backward, Step
from autolint.fixes.edits import cycle, refreshing
from autolint.fixes.edits.postconditions import same_leaves
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import Change, end_of, method_call, spelling, start_of, text_of
from autolint.fixes.text.imports import imported
from autolint.fixes.watching import Packed
from autolint.syntax import ir
from autolint.syntax.blocks import called_name
from autolint.syntax.walk import walk


def _loss_of(statement: ir.Stmt) -> ir.Expr | None:
    """Of a plain `loss.backward()`."""
    match statement:
        case ir.Evaluate(
            value=ir.Call(function=ir.Attribute(name="backward") as it, args=[], keywords=[])
        ):
            return it.owner
    return None


def summed(first: Backward, second: Backward, run: PatchedRun) -> Candidates:
    """Two plain calls, between which nothing changes the first loss or looks at a gradient."""
    one, other = first.site.statement, second.site.statement
    left, right = _loss_of(one), _loss_of(other)
    between = [*takewhile(lambda each: each is not other, scope.following(one))]
    is_quiet = not any(
        run.words(each) & {*cycle.ON_GRADIENTS, "step", "zero_grad"} for each in between
    )
    if (
        left
        and right
        and other in scope.following(one)
        and is_quiet
        and refreshing.means_the_same([one], other)
    ):
        terms = (
            text_of(each) if isinstance(each, ir.Binary) else expr.operand(each)
            for each in (left, right)
        )
        changes = [
            *stmt.remove([one]),
            Change(right, *expr.extent(right), f"({' + '.join(terms)})"),
        ]
        yield Candidate("add up the losses for one backward", changes)


def one_backward(backward: Backward, run: PatchedRun) -> Candidates:
    """For a loop that does nothing but call `backward()` on one loss after another.

    Like the loop, and unlike a sum, `torch.autograd.backward` does nothing if there is no loss.
    """
    statement = backward.site.statement
    loop, loss = statement.parent, _loss_of(statement)
    if not (loss and isinstance(loop, ir.For) and loop.body == (statement,)) or loop.otherwise:
        return
    uses = (it for each in scope.targets_in(loop) for it in scope.uses_of(spelling(each), loop))
    if not any(start_of(each) > end_of(loop) and run.reads_of(each) for each in uses):
        term, target = text_of(loss), text_of(loop.target)
        source = (
            text_of if isinstance(loop.iterable, expr.PRIMARY | ir.Comprehension) else expr.operand
        )(loop.iterable)
        is_whole = term == target and run.is_list_of_tensors(loop.iterable)
        losses = source if is_whole else f"[{term} for {target} in {source}]"
        torch, imports = imported("torch", loop)
        changes = [*imports, *expr.replace(loop, f"{torch}.autograd.backward({losses})")]
        yield Candidate("hand all the losses to one backward", changes)


def between_loops(backward: Backward, run: PatchedRun) -> Candidates:
    """A loop over optimizers that clears, goes back through one and the same loss, and steps."""
    statement, now = backward.site.statement, backward.site.iteration
    loop = statement.parent
    if not (now and isinstance(loop, ir.For) and method_call(loop.body[0], "zero_grad")):
        return
    per_item = [
        each
        for each in loop.body
        if any(scope.mentions(each, spelling(it)) for it in scope.targets_in(loop))
    ]
    steps = [each.optimizer for each in run.trace.events(Step) if each.site.iteration_of(now.loop)]
    # An iterator would be used up by the first loop.
    lasts = all(isinstance(read.held, Packed) for read in run.reads_of(loop.iterable))
    if lasts and spelling(loop.iterable) and set(loop.body) - set(per_item) == {statement}:
        if len(set(steps)) == len(steps) > 1 and all(map(method_call, loop.body)):
            title = "run the backward once, before all the steps"
            yield Candidate(title, stmt.move_out(statement, alone=True), [same_leaves])


def one_grad(first: Backward, second: Backward, run: PatchedRun) -> Candidates:
    """Calls of `autograd.grad` in a row that differ only in the tensor that they ask about."""
    if not (own := _grad_of(first.site.statement, run)):
        return
    row = scope.run_around(first.site.statement, lambda each: _grad_of(each, run)[2:] == own[2:])
    names, inputs, *_ = zip(*(_grad_of(each, run) for each in row), strict=True)
    if second.site.statement in row[1:] and all(
        len(scope.mentions(row, name)) == 1 for name in names
    ):
        line = f"{', '.join(names)} = {own[2]}({', '.join(inputs)}){own[3]}"
        yield Candidate(
            "ask for all the gradients in one call",
            [*expr.replace(row[0], line), *stmt.remove(row[1:])],
        )


def _grad_of(statement: ir.Stmt, run: PatchedRun) -> tuple[str, ...]:
    """The variable, the input, and the call's text before and after it."""
    match statement:
        case (
            ir.Assign(targets=[ir.Display(items=[ir.Name(name=name)])], value=ir.Call() as call)
            | ir.Assign(
                targets=[ir.Name(name=name)],
                value=ir.Subscript(owner=ir.Call() as call, index=ir.Const(value=0)),
            )
        ) if called_name(call) == "grad" and len(expr.arguments(call)) > 1:
            named = expr.keyword(call, "inputs")
            given, text = named.value if named else expr.arguments(call)[1], call.module.source.text
            # Any other call among the arguments may give another value each time.
            if run.is_tensor(given) and set(map(called_name, walk(expr.arguments(call)))) <= {
                "",
                "ones_like",
                "sum",
                "mean",
            }:
                return (
                    name,
                    text_of(given),
                    text[start_of(call) : start_of(given)],
                    text[end_of(given) : end_of(call)],
                )
    return ()
