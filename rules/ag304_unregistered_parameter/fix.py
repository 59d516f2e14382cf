"""Register the weights with their module, or make the optimizer once the model is complete."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.events import Optimizer, Overlooked
from autolint.fixes.edits.naming import shares_names
from autolint.fixes.edits.postconditions import same_leaves
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import IMPOSSIBLE, Change, for_each, method_call, start_of, text_of
from autolint.fixes.text.imports import imported
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Unknown
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.conventions import FORWARD
from autolint.models.nn.modules import MODULE, is_module
from autolint.syntax import ir
from autolint.syntax.blocks import (
    called_name,
    class_around,
    following,
    function_around,
    functions_of,
    identifier,
)
from autolint.syntax.walk import walk

from .containers import counterpart, items

# A list's operators, and its other methods, are not all there in torch's containers.
_SHARED = {"append", "extend", "insert", "keys", "values", "items", "update", "in", "not in"}
_OF_MODULES = {"train", "eval", "parameters", "to", "apply", "state_dict"}
# A key may not hide an attribute of its container.
_TAKEN = _SHARED | _OF_MODULES | {*"type cpu cuda float half double forward training pop".split()}


def propose(report: Report, run: PatchedRun) -> Candidates:
    node, event = report.cause.node, next(iter(report.facts(Overlooked)), None)
    if event is None:
        # A module refuses a plain tensor in the place of a parameter.
        is_kept = isinstance(node, ir.Attribute) and _is_set_once(node)
        values = expr.stored_values(node) if is_kept else []
        yield Candidate("wrap it in `nn.Parameter`", for_each(_as_a_parameter, values))
    elif isinstance(node, ir.Call) and (flag := expr.keyword(node, "assign")):
        yield Candidate("load into the parameters that are there", expr.remove_argument(node, flag))
    elif event.optimizer:
        yield from _optimizer_last(event.optimizer, event.site, run)
    elif isinstance(event.container, Seq | Map):
        yield from _container(event.container, node, run)
    elif isinstance(event.container, Instance) and (helper := event.container.cls.node):
        yield Candidate(f"derive `{helper.name}` from `nn.Module`", _derived(helper))


def _is_set_once(target: ir.Attribute) -> bool:
    cls = class_around(target) or target.module
    return sum(identifier(each) == target.name for each in scope.targets_in(cls.body)) == 1


def _as_a_parameter(value: ir.Expr) -> list[Change]:
    """It requires grad by itself, so the flag goes."""
    nn, changes = imported("torch.nn", value)
    for call in (each for each in walk(value) if isinstance(each, ir.Call)):
        if method := method_call(call, "requires_grad_"):
            changes += expr.cut_short(call, method.owner)
        elif flag := expr.keyword(call, "requires_grad"):
            changes += expr.remove_argument(call, flag)
    if isinstance(value, ir.Call) and called_name(value) == "Variable":
        return changes + expr.replace(value.function, f"{nn}.Parameter")
    return changes + expr.surround(value, f"{nn}.Parameter(", ")")


def _container(container: Seq | Map, target: ir.Node, run: PatchedRun) -> Candidates:
    users = [each.parent for each in walk(run.code) if identifier(each) == identifier(target)]
    uses = {e.op for e in users if isinstance(e, ir.Binary)}
    uses |= {e.name for e in users if isinstance(e, ir.Attribute)}
    is_possible = uses <= _SHARED and not _is_made_plain_again(target, run)
    for value in expr.stored_values(target) if is_possible else ():
        title = f"keep them in an `nn.{counterpart(container)}`"
        yield Candidate(title, _registered(container, value, run), [same_leaves])


def _is_made_plain_again(target: ir.Node, run: PatchedRun) -> bool:
    """A module refuses a list or a dict in the place of one of torch's containers."""
    stores = (each for each in scope.targets_in(run.code) if isinstance(each, ir.Attribute))
    return any(
        isinstance(value, ir.Display | ir.DictDisplay | ir.Comprehension)
        for each in stores
        if each.name == identifier(target) and function_around(each) is not function_around(target)
        if class_around(each) is class_around(target) or identifier(each.owner) != "self"
        for value in expr.stored_values(each)
    )


def _registered(container: Seq | Map, value: ir.Node, run: PatchedRun) -> list[Change]:
    """Wrap the expression that makes the container, and those that make the ones in it."""
    keys = [key for key, _ in container.entries.values()] if isinstance(container, Map) else []
    kind, (nn, changes) = counterpart(container), imported("torch.nn", value)
    names = [each for each in keys if not isinstance(each, Unknown)]
    if not all(type(e) is str and e and "." not in e and e not in _TAKEN for e in names):
        return IMPOSSIBLE
    for item in items(container) if kind.startswith("Module") else ():
        if isinstance(item, Seq | Map) and (reads := run.holders_of(item)):
            changes += _registered(item, reads[0].site.node, run)
        elif not (is_module(item) or type(item) is Unknown):
            return IMPOSSIBLE
    if text_of(value) in ("[]", "{}", "list()", "dict()"):
        return changes + expr.replace(value, f"{nn}.{kind}()")
    is_bare = isinstance(value, ir.Display) and text_of(value)[0] not in "[("
    opening, closing = expr.surround(value, f"{nn}.{kind}({'[' * is_bare}", f"{']' * is_bare})")
    return [opening, *changes, closing]


def _derived(helper: ir.Class) -> list[Change]:
    """A method that `nn.Module` has too would change its meaning."""
    methods = {each.name: each for each, _ in functions_of(helper.body)}
    taken = {*MODULE.attrs, "__eq__"} - {"__init__", "__call__", FORWARD}
    if helper.bases or helper.decorators or "__init__" not in methods or taken & {*methods}:
        return []
    first, (nn, imports) = scope.first_statement(methods["__init__"]), imported("torch.nn", helper)
    end = start_of(helper) + text_of(helper).index(":")
    header = Change(helper, start_of(helper), end, f"class {helper.name}({nn}.Module)")
    calls = [] if "super" in text_of(first) else stmt.insert_before(first, "super().__init__()")
    return [*imports, header, *calls]


def _optimizer_last(optimizer: Optimizer, change: Site, run: PatchedRun) -> Candidates:
    made, title = optimizer.site.statement, "make the optimizer after the last change to the model"
    reads = (e.site for e in run.holders_of(optimizer.value) if e.site.clock < change.clock)
    uses = {identifier(each.node.parent) for each in reads if each.node is not optimizer.site.node}
    for site in change.stack():
        # A model is often moved in the next lines.
        row = scope.run_from(site.statement, lambda each: run.speaks_of(each, "to", "cuda"))
        if not uses and site.activation is optimizer.site.activation:
            yield Candidate(title, stmt.move([made], row[-1]))
        # Something else, such as a scheduler, has been given the optimizer.
        elif uses == {""} and site.statement in following(made):
            yield Candidate(title, stmt.move(row, made, before=True))
        elif "" not in uses and type(made) is ir.Assign and shares_names(site, optimizer.site):
            line = stmt.guarded(stmt.copy_of(made), made, row[-1])
            yield Candidate("make the optimizer anew", stmt.insert_after(row[-1], line))
