"""Keep the layers in a container that registers them."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.autograd.events import Overlooked
from autolint.fixes.edits.detaching import stored_values
from autolint.fixes.edits.expressions import replace, surround, text_of
from autolint.fixes.edits.reaching import mentions
from autolint.fixes.edits.statements import torch_name
from autolint.fixes.patched_run import Candidate, PatchedRun
from autolint.interpreter.values.mappings import Map
from autolint.models.nn.modules import is_module
from autolint.syntax import ir
from autolint.syntax.walk import walk


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    event = report.fact(Overlooked)
    container, target = event.container, event.site.node
    if event.why != "plain container" or len(values := stored_values(target)) != 1:
        return
    if isinstance(container, Map):
        kind, layers = "ModuleDict", list(container.values())
        keys = [key for key, _ in container.entries.values()]
        if not all(isinstance(key, str) and key.isidentifier() for key in keys):
            return
    else:
        kind, layers = "ModuleList", container.items
    # A list's operators, and its methods other than these, are not all there in torch's containers.
    users = [each.parent for each in mentions(run.module.body, text_of(target))]
    users += [
        each.parent
        for module in run.users
        for each in walk(module.body)
        if isinstance(each, ir.Attribute) and each.name == getattr(target, "name", "")
    ]
    if not all(map(is_module, layers)) or any(map(_needs_a_builtin, users)):
        return
    nn, imports = torch_name(target, "nn")
    value = values[0]
    if text_of(value) in ("[]", "{}", "list()", "dict()"):
        changes = replace(value, f"{nn}.{kind}()")
    elif isinstance(value, ir.Display) and text_of(value)[0] not in "[(":
        return
    else:
        changes = surround(value, f"{nn}.{kind}(", ")")
    yield Candidate(f"keep them in an `nn.{kind}`", "unsafe", [*imports, *changes])


def _needs_a_builtin(user: ir.Node | None) -> bool:
    shared = ("append", "extend", "insert", "keys", "values", "items", "update")
    return isinstance(user, ir.Binary) or (
        isinstance(user, ir.Attribute) and user.name not in shared
    )


# mypy: disable-error-code="union-attr"
