"""Register the layers with their module, or make the optimizer once the model is complete."""

from __future__ import annotations

from itertools import takewhile

from autolint.analysis.rule import Report
from autolint.autograd.events import Optimizer, Overlooked
from autolint.autograd.graph import Tensor
from autolint.fixes.edits import naming
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import Change, start_of, text_of
from autolint.fixes.text.imports import imported
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Unknown
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.nn.modules import is_module
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, functions_of, identifier
from autolint.syntax.walk import walk

# A list's operators, and its other methods, are not all there in torch's containers.
_SHARED_METHODS = ("append", "extend", "insert", "keys", "values", "items", "update")


def propose(report: Report, run: PatchedRun) -> Candidates:
    call, event = report.cause.node, next(iter(report.facts(Overlooked)), None)
    if event is None:
        yield from _as_a_parameter(call) if isinstance(call, ir.Attribute) else ()
    elif isinstance(call, ir.Call) and (flag := expr.keyword(call, "assign")):
        yield Candidate("load into the parameters that are there", expr.remove_argument(call, flag))
    elif event.optimizer:
        yield from _optimizer_last(event.optimizer, event.site, run)
    elif isinstance(event.container, Seq | Map):
        yield from _container(event.container, event.site.node, run)
    elif isinstance(event.container, Instance) and (definition := event.container.cls.node):
        yield from _derived(definition)


def _as_a_parameter(target: ir.Attribute) -> Candidates:
    """For a plain tensor that requires grad, which `nn.Parameter` does by itself."""
    nn, imports = imported("torch.nn", target)
    for value in expr.stored_values(target):
        calls = [each for each in walk(value) if isinstance(each, ir.Call)]
        flags = [
            it
            for e in calls
            if (flag := expr.keyword(e, "requires_grad"))
            for it in expr.remove_argument(e, flag)
        ]
        if called_name(value) == "Variable":
            flags += expr.replace(calls[0].function, f"{nn}.Parameter")
        else:
            flags += expr.surround(value, f"{nn}.Parameter(", ")")
        yield Candidate("wrap it in `nn.Parameter`", [*imports, *flags])


def _container(container: Seq | Map, target: ir.Node, run: PatchedRun) -> Candidates:
    is_dict = isinstance(container, Map)
    items = container.values() if isinstance(container, Map) else container.items
    keys = [key for key, _ in container.entries.values()] if isinstance(container, Map) else []
    if not all(
        isinstance(each, Unknown) or (isinstance(each, str) and each.isidentifier())
        for each in keys
    ):
        return
    users = [
        e.parent
        for e in walk(run.code)
        if isinstance(e, ir.Attribute) and e.name == identifier(target)
    ]
    if any(isinstance(e, ir.Binary) and e.op not in ("in", "not in") for e in users) or not all(
        each.name in _SHARED_METHODS for each in users if isinstance(each, ir.Attribute)
    ):
        return
    parameters = all(isinstance(each, Tensor) and each.is_parameter for each in items)
    kind = ("Parameter" if parameters else "Module") + ("Dict" if is_dict else "List")
    nn, imports = imported("torch.nn", target)
    for value in expr.stored_values(target) if parameters or all(map(is_module, items)) else ():
        if text_of(value) in ("[]", "{}", "list()", "dict()"):
            changes = expr.replace(value, f"{nn}.{kind}()")
        else:
            is_bare = isinstance(value, ir.Display) and text_of(value)[0] not in "[("
            changes = expr.surround(value, f"{nn}.{kind}({'[' * is_bare}", f"{']' * is_bare})")
        yield Candidate(f"keep them in an `nn.{kind}`", [*imports, *changes])


def _derived(helper: ir.Class) -> Candidates:
    """A method that `nn.Module` has too would change its meaning."""
    methods = {each.name: each for each, _ in functions_of(helper.body)}
    if not helper.bases and not helper.decorators and (init := methods.get("__init__")):
        if methods.keys().isdisjoint(("train", "eval", "parameters", "to", "apply", "state_dict")):
            first = next(each for each in init.body if not scope.is_docstring(each))
            nn, imports = imported("torch.nn", helper)
            at = (
                start_of(helper)
                + text_of(helper).index(helper.name, len("class"))
                + len(helper.name)
            )
            base = Change(helper, at, helper.module.source.text.index(":", at), f"({nn}.Module)")
            calls = (
                [] if "super" in text_of(first) else stmt.insert_before(first, "super().__init__()")
            )
            yield Candidate(f"derive `{helper.name}` from `nn.Module`", [*imports, base, *calls])


def _optimizer_last(optimizer: Optimizer, change: Site, run: PatchedRun) -> Candidates:
    made, title = optimizer.site.statement, "make the optimizer after the last change to the model"
    reads = (each.site for each in run.holders_of(optimizer.value))
    uses = [
        e.node.parent for e in reads if e.clock < change.clock and e.node is not optimizer.site.node
    ]
    for site in change.stack():
        # A model is often moved or wrapped in the next lines.
        moving = takewhile(
            lambda each: run.words(each) & {"to", "cuda"}, scope.following(site.statement)
        )
        row = [site.statement, *moving]
        if site.activation is optimizer.site.activation and not uses:
            yield Candidate(title, stmt.move([made], row[-1]))
        # Something else, such as a scheduler, may have been given the old optimizer.
        elif not all(isinstance(each, ir.Attribute) for each in uses):
            if site.statement in scope.following(made) and not any(
                run.words(e) & {"step"} for e in uses if e
            ):
                yield Candidate(title, stmt.move(row, made, before=True))
        elif isinstance(made, ir.Assign) and naming.shares_names(site, optimizer.site):
            yield Candidate(
                "make the optimizer anew", stmt.insert_after(row[-1], stmt.copy_of(made))
            )
