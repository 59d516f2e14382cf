"""How a file spells a library's name, and the import that it may still need."""

from __future__ import annotations

from collections.abc import Sequence

from autolint.fixes.text.expr import IMPOSSIBLE, Change, start_of
from autolint.fixes.text.scope import is_docstring
from autolint.fixes.text.stmt import indent_under, insert_before
from autolint.syntax import ir
from autolint.syntax.blocks import enclosing, statements_of


def imported(dotted: str, node: ir.Node) -> tuple[str, list[Change]]:
    """A name such as `torch.nn` or `copy.deepcopy`, as it can be written at the node."""
    body, (package, _, member) = node.module.body, dotted.rpartition(".")
    scopes = [each.body for each in enclosing(node) if isinstance(each, ir.Function)]
    imports = [
        each
        for scope in (*scopes, body)
        for each in statements_of(scope)
        if isinstance(each, ir.Import) and not each.level
        if (scopes and scope is body) or start_of(each) < start_of(node)
    ]
    for each in imports:
        if each.alias and ".".join(filter(None, (each.path, each.member))) == dotted:
            return each.alias, []
    if package:
        name, changes = imported(package, node)
        return f"{name}.{member}", changes
    if any(each.path.partition(".")[0] == dotted and not each.alias for each in imports):
        return dotted, []
    paths: dict[ir.Stmt, str] = {each: each.path for each in imports if each.parent is None}
    kin = (each for each, path in paths.items() if path.startswith(dotted))
    code = (each for each in body if not is_docstring(each) and paths.get(each) != "__future__")
    anchor = next(kin, None) or next(code, None)
    return dotted, insert_before(anchor, f"import {dotted}") if anchor else IMPOSSIBLE


def without_grad(statements: Sequence[ir.Stmt]) -> list[Change]:
    torch, imports = imported("torch", statements[0])
    return [*imports, *indent_under(statements, f"with {torch}.no_grad():")]
