"""Turns an attribute that `__init__` derives from a parameter into a property."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from autolint.analysis.wording import quoted
from autolint.autograd.graph import Node
from autolint.fixes.edits.expressions import text_of
from autolint.fixes.edits.postconditions import keeps_training
from autolint.fixes.edits.statements import define_after, remove
from autolint.fixes.patched_run import Candidate, PatchedRun
from autolint.syntax import ir
from autolint.syntax.blocks import flat_targets
from autolint.syntax.walk import walk

# Calls that give the same result each time, and hold no state.
_PURE = re.compile(
    r"exp|expm1|log|log1p|sigmoid|softplus|softmax|log_softmax|tanh|relu|abs|sqrt|square|pow|neg"
    r"|reciprocal|clamp|clamp_min|normalize|sin|cos|t|transpose|permute|view|reshape|flatten"
    r"|squeeze|unsqueeze|expand|repeat|contiguous|cat|stack|matmul|mm|diag|tril|triu|sum|mean"
)


def as_property(stale: Iterable[Node], run: PatchedRun) -> Iterator[Candidate]:
    """What depends on a parameter is out of date after the first step."""
    for target in dict.fromkeys(each.site.node for node in stale for each in node.bindings):
        statement = target.parent
        if not isinstance(target, ir.Attribute) or not isinstance(statement, ir.Assign):
            continue
        init, value = statement.parent, statement.value
        if not isinstance(init, ir.Function) or init.name != "__init__" or value is None:
            continue
        if len(statement.targets) > 1 or "\n" in text_of(statement) or not init.parameters:
            continue
        owner, definition = init.parameters[0].name, init.parent
        if text_of(target.owner) != owner or not isinstance(definition, ir.Define):
            continue
        if _is_repeatable(value, init, run) and _times_set(target.name, run) == 1:
            lines = ("@property", f"def {target.name}({owner}):")
            changes = define_after(definition, lines, f"return {text_of(value)}")
            title = f"compute {quoted(target)} each time, as a property"
            yield Candidate(title, "unsafe", [*remove([statement]), *changes], [keeps_training])


def _is_repeatable(value: ir.Expr, init: ir.Function, run: PatchedRun) -> bool:
    """Whether it means the same in any other method, at any later time."""
    owner = init.parameters[0].name
    for node in walk(value):
        if isinstance(node, ir.Call):
            if not _PURE.fullmatch(getattr(node.function, "name", "")):
                return False
        elif isinstance(node, ir.Name) and node.name != owner:
            if node.name in init.local_names or _times_set(node.name, run):
                return False
        elif isinstance(node, ir.Attribute) and _times_set(node.name, run) > 1:
            return False
    return True


def _times_set(name: str, run: PatchedRun) -> int:
    """How often anything of this name is assigned, deleted, defined or given as a string."""
    count = 0
    for node in walk(run.code):
        targets = getattr(node, "targets", None) or [getattr(node, "target", None)]
        count += sum(getattr(e, "name", "") == name for e in flat_targets(filter(None, targets)))
        count += isinstance(node, ir.Const) and node.value == name
        count += isinstance(node, ir.Function) and node.name == name
    return count
