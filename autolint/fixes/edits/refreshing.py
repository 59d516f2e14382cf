"""Has a value that is computed too early, or only once, computed whenever it is needed."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.autograd.events import Backward
from autolint.autograd.graph import leaves_behind
from autolint.fixes.edits.expressions import is_place, replace, scope_of, text_of
from autolint.fixes.edits.postconditions import keeps_training
from autolint.fixes.edits.reaching import mentions
from autolint.fixes.edits.statements import following
from autolint.fixes.patched_run import Candidate, Change, PatchedRun
from autolint.fixes.regressions import meant_to_train
from autolint.syntax import ir
from autolint.syntax.blocks import flat_targets, statements_of
from autolint.syntax.walk import walk


def uncache(backward: Backward, run: PatchedRun) -> Iterator[Candidate]:
    """A cached property that depends on what is being trained is out of date after one step."""
    trained = meant_to_train(run)
    functions = dict.fromkeys(
        site.activation.function
        for error in backward.errors
        if not trained.isdisjoint(leaves_behind(error.node))
        for site in error.node.site.stack()
    )
    for function in filter(None, functions):
        # A plain property can be neither assigned nor deleted.
        if _is_managed(function.name, run):
            continue
        for decorator in function.decorators:
            if getattr(decorator, "name", "") == "cached_property":
                title = f"compute `{function.name}` each time"
                yield Candidate(title, "unsafe", replace(decorator, "property"), [keeps_training])


def _is_managed(name: str, run: PatchedRun) -> bool:
    for node in walk(run.code):
        targets = getattr(node, "targets", None) or [getattr(node, "target", None)]
        if any(getattr(each, "name", "") == name for each in flat_targets(filter(None, targets))):
            return True
        if isinstance(node, ir.Const) and node.value == name:
            return True
    return False


def one_by_one(backward: Backward) -> Iterator[Candidate]:
    """A list of losses that only the next loop uses, with a step for each, becomes a generator."""
    for site in backward.errors[0].node.site.stack():
        statement = site.statement
        if not isinstance(statement, ir.Assign) or len(statement.targets) > 1:
            continue
        target, value, loop = statement.targets[0], statement.value, following(statement)[:1]
        if value is None or not (changes := _as_generator(value)):
            continue
        if isinstance(target, ir.Name) and loop and _only_iterates(loop[0], target, value):
            yield Candidate("compute each loss just before its backward", "unsafe", changes)


def _as_generator(value: ir.Expr) -> list[Change]:
    """For a list comprehension, or for calls of one function that are written out."""
    if isinstance(value, ir.Comprehension) and text_of(value).startswith("["):
        start, end = value.module.offsets(value)
        ends = ((start, "("), (end - 1, ")"))
        return [Change(value.module, at, at + 1, text) for at, text in ends]
    if not isinstance(value, ir.Display) or value.kind == "set" or "#" in text_of(value):
        return []
    calls = [each for each in value.items if isinstance(each, ir.Call) and not each.keywords]
    if len(calls) < len(value.items) or len({text_of(each.function) for each in calls}) != 1:
        return []
    function = calls[0].function
    if not is_place(function) or mentions(function, "inputs"):
        return []
    batches = ", ".join(map(_packed_arguments, calls))
    return replace(value, f"({text_of(function)}(*inputs) for inputs in [{batches}])")


def _packed_arguments(call: ir.Call) -> str:
    texts = [text_of(each) for each in call.args]
    if len(texts) != 1:
        return f"({', '.join(texts)})"
    return texts[0][1:] if isinstance(call.args[0], ir.Starred) else f"({texts[0]},)"


def _only_iterates(loop: ir.Stmt, target: ir.Name, value: ir.Expr) -> bool:
    uses = [each for each in mentions(target.module.body, target.name) if each is not target]
    if not isinstance(loop, ir.For) or len(uses) != 1 or scope_of(uses[0]) != scope_of(target):
        return False
    source = loop.iterable
    is_lazy = isinstance(source, ir.Call) and text_of(source.function) in ("zip", "enumerate")
    if uses[0] not in (getattr(source, "args", ()) if is_lazy else (source,)):
        return False
    # A generator would see whatever the loop assigns.
    inputs = {text_of(each) for each in walk(value) if is_place(each)}
    for statement in (loop, *statements_of(loop.body)):
        targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
        if any(text_of(each) in inputs for each in flat_targets(filter(None, targets))):
            return False
    return True
