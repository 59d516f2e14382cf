"""Register the layers with their module, or make the optimizer once the model is complete."""

from __future__ import annotations

from itertools import takewhile

from autolint.analysis.rule import Report
from autolint.autograd.events import Optimizer, Overlooked
from autolint.autograd.graph import Tensor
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
from autolint.syntax.blocks import functions_of, identifier
from autolint.syntax.walk import walk

# A list's operators, and its other methods, are not all there in torch's containers.
_SHARED_METHODS = ("append", "extend", "insert", "keys", "values", "items", "update")


def propose(report: Report, run: PatchedRun) -> Candidates:
    event = report.fact(Overlooked)
    call = event.site.node
    if isinstance(call, ir.Call) and (flag := expr.keyword(call, "assign")):
        yield Candidate("load into the parameters that are there", expr.remove_argument(call, flag))
    elif event.optimizer:
        yield from _optimizer_last(event.optimizer, event.site, run)
    elif isinstance(event.container, Seq | Map):
        yield from _container(event.container, event.site.node, run)
    elif isinstance(event.container, Instance) and (definition := event.container.cls.node):
        yield from _derived(definition)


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
    """Not if something, such as a scheduler, has been given the old optimizer."""
    made = optimizer.site.statement
    reads = [
        read.site
        for read in run.reads
        if read.value is optimizer.value and read.site.clock < change.clock
    ]
    uses = [each.node.parent for each in reads if each.node is not optimizer.site.node]
    if not isinstance(made, ir.Assign) or not all(isinstance(each, ir.Attribute) for each in uses):
        return
    for site in change.stack():
        # A model is often moved or wrapped in the next lines.
        anchor = [
            site.statement,
            *takewhile(
                lambda each: run.words(each) & {"to", "cuda"}, scope.following(site.statement)
            ),
        ][-1]
        if site.activation is optimizer.site.activation and not uses:
            yield Candidate(
                "make the optimizer after the last change to the model", stmt.move([made], anchor)
            )
        elif (
            site.activation is optimizer.site.activation
            or site.activation.receiver is optimizer.site.activation.receiver is not None
        ):
            yield Candidate(
                "make the optimizer anew", stmt.insert_after(anchor, stmt.copy_of(made))
            )
