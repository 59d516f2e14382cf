"""Makes one call of several that go back through the same graph."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.autograd.events import Backward, Step
from autolint.fixes.edits.detaching import always_tensor
from autolint.fixes.edits.expressions import (
    arguments,
    enclosing,
    extent,
    is_place,
    keyword,
    method_call,
    operand,
    replace,
    scope_of,
    text_of,
)
from autolint.fixes.edits.postconditions import same_leaves
from autolint.fixes.edits.reaching import mentions
from autolint.fixes.edits.statements import (
    following,
    remove,
    run_around,
    split_around,
    start_of,
    torch_name,
)
from autolint.fixes.edits.torch_twins import always_tensors
from autolint.fixes.patched_run import Candidate, Change, PatchedRun
from autolint.interpreter.values.sequences import Seq
from autolint.syntax import ir
from autolint.syntax.walk import walk

_TERMS = ir.Name | ir.Attribute | ir.Subscript | ir.Call | ir.Binary | ir.Unary


def summed(first: Backward, second: Backward) -> list[Change]:
    """Two plain calls in a row."""
    one, other = first.site.statement, second.site.statement
    calls = (first.site.node, second.site.node)
    left, right = method_call(one, "backward"), method_call(other, "backward")
    if left is None or right is None or following(one)[:1] != (other,):
        return []
    if not all(isinstance(each, ir.Call) and not each.args and not each.keywords for each in calls):
        return []
    terms = [text_of(each.owner) for each in (left, right)]
    if not all(isinstance(each.owner, _TERMS) for each in (left, right)) or "#" in "".join(terms):
        return []
    start, end = extent(right.owner)
    return [*remove([one]), Change(other.module, start, end, f"({' + '.join(terms)})")]


def one_backward(backward: Backward, run: PatchedRun) -> list[Change]:
    """For a loop that does nothing but call `backward()` on one loss after another.

    Like the loop, and unlike a sum, `torch.autograd.backward` does nothing if there is no loss.
    """
    statement, call = backward.site.statement, backward.site.node
    loop, method = statement.parent, method_call(statement, "backward")
    if not isinstance(loop, ir.For) or loop.body != (statement,) or loop.otherwise or not method:
        return []
    if not isinstance(call, ir.Call) or call.args or call.keywords or "#" in text_of(statement):
        return []
    names = {each.name for each in walk(loop.target) if isinstance(each, ir.Name)}
    later = (each for each in walk(scope_of(loop)) if start_of(each) > start_of(loop))
    if any(isinstance(e, ir.Name) and e.name in names and not _is_rebound(e) for e in later):
        return []
    if "#" in text_of(loop):
        return []
    term, target, source = map(text_of, (method.owner, loop.target, loop.iterable))
    if not is_place(loop.iterable) and not isinstance(loop.iterable, ir.Call):
        source = operand(loop.iterable) if source[0] not in "[(" else source
    is_whole = term == target and always_tensors(run, loop.iterable)
    losses = source if is_whole else f"[{term} for {target} in {source}]"
    torch, imports = torch_name(loop)
    return [*imports, *replace(loop, f"{torch}.autograd.backward({losses})")]


def _is_rebound(name: ir.Name) -> bool:
    """Whether a comprehension or a loop around it has a variable of its own by that name."""
    around = (name, *enclosing(name))
    for node in around:
        binders = [node] if isinstance(node, ir.For) else getattr(node, "clauses", ())
        if any(mentions(each.target, name.name) for each in binders):
            return next(iter(binders)).iterable not in around
    return False


def between_loops(backward: Backward, run: PatchedRun) -> Iterator[Candidate]:
    """A loop over optimizers that clears, goes back through one and the same loss, and steps."""
    statement, now = backward.site.statement, backward.site.iteration
    loop, method = statement.parent, method_call(statement, "backward")
    if not isinstance(loop, ir.For) or loop.otherwise or not method or not is_place(method.owner):
        return
    if not method_call(loop.body[0], "zero_grad") or not method_call(loop.body[-1], "step"):
        return
    names = [each.name for each in walk(loop.target) if isinstance(each, ir.Name)]
    for each in loop.body:
        is_per_item = any(mentions(each, name) for name in names)
        if not isinstance(each, ir.Evaluate) or is_per_item == (each is statement):
            return
    steps = [
        each.optimizer
        for each in run.trace.events(Step)
        if now and each.site.iteration_of(now.loop)
    ]
    # An iterator would be used up by the first loop.
    repeatable = all(isinstance(read.value, Seq) for read in run.reads_of(loop.iterable))
    is_inert = not any(isinstance(each, ir.Call) for each in walk(loop.iterable))
    if repeatable and is_inert and len(set(steps)) == len(steps) > 1:
        title = "run the backward once, before all the steps"
        yield Candidate(title, "unsafe", split_around(loop, statement), [same_leaves])


def one_grad(first: Backward, second: Backward, run: PatchedRun) -> list[Change]:
    """Calls of `autograd.grad` in a row that differ only in the tensor that they ask about."""
    own = _grad_of(first.site.statement, run)
    if own is None or first.accumulates:
        return []

    def is_alike(statement: ir.Stmt) -> bool:
        found = _grad_of(statement, run)
        return found is not None and _but_for_input(found[1]) == _but_for_input(own[1])

    row = run_around(first.site.statement, is_alike)
    pairs = [found for each in row if (found := _grad_of(each, run))]
    if second.site.statement not in row[1:]:
        return []
    if any(mentions(call, name) for name, _ in pairs for _, call in pairs):
        return []
    head, tail = _but_for_input(own[1])
    names = ", ".join(name for name, _ in pairs)
    inputs = ", ".join(text_of(_input_of(call)) for _, call in pairs)
    return [*replace(row[0], f"{names} = {head}({inputs}){tail}"), *remove(row[1:])]


def _grad_of(statement: ir.Stmt, run: PatchedRun) -> tuple[str, ir.Call] | None:
    """The variable and the call of `(slope,) = grad(y, x)`, or of `slope = grad(y, x)[0]`."""
    if not isinstance(statement, ir.Assign) or len(statement.targets) > 1:
        return None
    target, call = statement.targets[0], statement.value
    if isinstance(target, ir.Display) and len(target.items) == 1:
        target = target.items[0]
    elif isinstance(call, ir.Subscript) and text_of(call.index) == "0":
        call = call.owner
    else:
        return None
    if (
        not isinstance(target, ir.Name)
        or not isinstance(call, ir.Call)
        or "#" in text_of(statement)
    ):
        return None
    # Any other call among the arguments may give another value each time.
    called = {
        getattr(e.function, "name", "") for e in walk(arguments(call)) if isinstance(e, ir.Call)
    }
    if getattr(call.function, "name", "") != "grad" or not called <= {"ones_like", "sum", "mean"}:
        return None
    is_single = len(arguments(call)) > 1 and always_tensor(run, _input_of(call))
    return (target.name, call) if is_single else None


def _input_of(call: ir.Call) -> ir.Expr:
    named = keyword(call, "inputs")
    return named.value if named else arguments(call)[1]


def _but_for_input(call: ir.Call) -> tuple[str, str]:
    """The text of the call before and after its `inputs`."""
    text, (start, end) = call.module.source.text, call.module.offsets(call)
    first, last = call.module.offsets(_input_of(call))
    return text[start:first], text[last:end]
