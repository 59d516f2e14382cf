"""Call `.apply`. A legacy class gets static methods, and its options become arguments."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.autograd.function_events import FunctionBypassed
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import IMPOSSIBLE, Change, method_call, text_of
from autolint.models.nn.modules import is_module
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, functions_of, identifier, statements_of
from autolint.syntax.walk import walk


def propose(report: Report, run: PatchedRun) -> Candidates:
    event, call = report.fact(FunctionBypassed), report.cause.node
    if not isinstance(call, ir.Call) or call.keywords:
        return
    method = method_call(call, "forward")
    callee = method.owner if method else call.function
    for maker in () if event.legacy or method else _makers(callee, run):
        title = f"keep `{text_of(maker.function)}.apply` instead of an instance"
        yield Candidate(title, expr.replace(maker, f"{text_of(maker.function)}.apply"))
    if any(is_module(each.value) for each in run.reads_of(callee)):
        return  # Layers are called here too, and their `apply` is another thing.
    # A static `forward` is handed a stand-in for `ctx`.
    has_context = method and not (event.legacy and isinstance(callee, ir.Call))
    given = [*call.args[bool(has_context) :], *expr.arguments(callee)]
    name = text_of(callee.function if isinstance(callee, ir.Call) else callee)
    changes = expr.replace(call, f"{name}.apply({', '.join(map(text_of, given))})")
    if event.legacy and isinstance(cls := event.definition.node, ir.Class):
        changes += _modernised(cls, callee, len(given), run)
    yield Candidate(f"call `{name}.apply`", changes)


def _makers(callee: ir.Node, run: PatchedRun) -> Iterator[ir.Call]:
    """The call that makes the instance, if its variable or attribute is only ever called."""
    name = identifier(callee)
    uses = [each for each in walk(run.code) if name and identifier(each) == name]
    others = [each for each in uses if called_name(each.parent) != name]
    for value in expr.stored_values(others[0]) if len(others) == 1 else ():
        if isinstance(value, ir.Call) and not expr.arguments(value):
            yield value


def _modernised(cls: ir.Class, maker: ir.Node, count: int, run: PatchedRun) -> list[Change]:
    methods = {each.name: each for each, _ in functions_of(cls.body)}
    init = methods.pop("__init__", None)
    options = [each.name for each in init.parameters[1:]] if init else []
    # Any other use of the class counts on its old form.
    uses = set(scope.mentions(run.code, cls.name)) - set(walk(cls))
    if methods.keys() != {"forward", "backward"} or len(uses) != 1:
        return IMPOSSIBLE
    forward, backward = methods["forward"], methods["backward"]
    if any(each.local_names >= {"self", "ctx"} for each in (forward, backward)):
        return IMPOSSIBLE
    is_positional = not isinstance(maker, ir.Call) or not maker.keywords
    if len(forward.parameters) + len(options) != count + 1 or not is_positional:
        return IMPOSSIBLE
    changes: list[Change] = []
    if init:
        stores = (e for e in init.body if "super" not in run.words(e) and not scope.is_docstring(e))
        lines = "\n".join(map(stmt.copy_of, stores)).replace("self.", "ctx.")
        changes += stmt.remove(scope.outward(init)[:1])
        changes += stmt.insert_before(scope.first_statement(forward), lines) if lines else []
    for each in (forward, backward):
        if not each.decorators:
            changes += stmt.insert_before(scope.outward(each)[0], "@staticmethod")
        selves = (it for it in walk(each) if identifier(it) == "self")
        changes += [change for it in selves for change in expr.replace(it, "ctx")]
    changes += expr.surround(forward.parameters[-1], "", "".join(f", {each}" for each in options))
    results = (each.value for each in statements_of(backward.body) if isinstance(each, ir.Return))
    padding = ["None"] * len(options)
    return changes + [it for each in results if each for it in expr.add_items(each, padding)]
