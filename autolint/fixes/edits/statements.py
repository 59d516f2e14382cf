"""Inserting, removing and indenting statements, in the layout that the file has."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from autolint.fixes.edits.expressions import IMPOSSIBLE, enclosing, extent, text_of
from autolint.fixes.patched_run import Change
from autolint.syntax import ir
from autolint.syntax.blocks import blocks_of, statements_of
from autolint.syntax.walk import walk

_NOTHING_MORE = re.compile(r"[ \t]*;?[ \t]*(#.*)?$", re.MULTILINE)


def block_of(statement: ir.Stmt) -> ir.Block:
    parent = statement.parent
    if isinstance(parent, ir.Function | ir.Class | ir.Handler):
        return parent.body
    blocks = blocks_of(parent) if isinstance(parent, ir.Stmt) else (statement.module.body,)
    return next((block for block in blocks if statement in block), (statement,))


def following(statement: ir.Stmt) -> ir.Block:
    block = block_of(statement)
    return block[block.index(statement) + 1 :]


def run_around(statement: ir.Stmt, belongs: Callable[[ir.Stmt], object]) -> ir.Block:
    """The statement with the unbroken row of its neighbours that belong to it."""
    block = block_of(statement)
    first = last = block.index(statement)
    while first and belongs(block[first - 1]):
        first -= 1
    while last + 1 < len(block) and belongs(block[last + 1]):
        last += 1
    return block[first : last + 1]


def outward(statement: ir.Stmt) -> list[ir.Stmt]:
    """The statement, then the compound statements around it in its function."""
    found = [statement]
    for node in enclosing(statement):
        if isinstance(node, ir.Function | ir.Class):
            break
        if isinstance(node, ir.Stmt):
            found.append(node)
    return found


def is_docstring(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.Evaluate) and isinstance(statement.value, ir.Const)


def start_of(node: ir.Node) -> int:
    return node.module.offsets(node)[0]


def _line_start(node: ir.Node) -> int:
    return node.module.source.text.rfind("\n", 0, start_of(node)) + 1


def _line_end(node: ir.Node) -> int:
    text = node.module.source.text
    found = text.find("\n", node.module.offsets(node)[1])
    return len(text) if found < 0 else found


def _indent(node: ir.Node) -> str:
    line = node.module.source.text[_line_start(node) : start_of(node)]
    return line[: len(line) - len(line.lstrip())]


def _begins_line(statement: ir.Stmt) -> bool:
    text, start = statement.module.source.text, _line_start(statement)
    return not text[start : start_of(statement)].strip() and not text.endswith("\\\n", 0, start)


def _ends_line(statement: ir.Stmt) -> bool:
    module = statement.module
    return bool(_NOTHING_MORE.match(module.source.text, module.offsets(statement)[1]))


def _is_clause(statement: ir.Stmt) -> bool:
    """An `elif`, a `case`, or the second manager of a `with`: no statement can stand beside it."""
    parent = statement.parent
    if isinstance(statement, ir.If):
        return not re.match(r"if\b", text_of(statement))
    if isinstance(statement, ir.With) and isinstance(parent, ir.With):
        return start_of(parent) == start_of(statement) or not _begins_line(statement)
    return False


def insert_before(statement: ir.Stmt, line: str) -> list[Change]:
    if _is_clause(statement) or (isinstance(statement, ir.Define) and statement.value.decorators):
        return IMPOSSIBLE
    start = start_of(statement)
    gap = f"\n{_indent(statement)}" if _begins_line(statement) else "; "
    return [Change(statement.module, start, start, line + gap)]


def insert_after(statement: ir.Stmt, line: str) -> list[Change]:
    if _is_clause(statement) or isinstance(statement, ir.Return | ir.Jump | ir.Raise):
        return IMPOSSIBLE
    if _begins_line(statement) and _ends_line(statement):
        end = _line_end(statement)
        return [Change(statement.module, end, end, f"\n{_indent(statement)}{line}")]
    end = statement.module.offsets(statement)[1]
    return [Change(statement.module, end, end, f"; {line}")]


def define_after(definition: ir.Define, header: Sequence[str], body: str) -> list[Change]:
    """A new function beside this one, with one statement."""
    if not _begins_line(definition):
        return IMPOSSIBLE
    lines = (*header, _indent_unit(definition) + body)
    text = "".join(f"\n{_indent(definition)}{line}" for line in lines)
    return [Change(definition.module, _line_end(definition), _line_end(definition), f"\n{text}")]


def remove(statements: Sequence[ir.Stmt]) -> list[Change]:
    """Remove neighbouring statements. Their comments stay."""
    first, last = statements[0], statements[-1]
    module, block = first.module, block_of(first)
    text, start, end = module.source.text, start_of(first), module.offsets(last)[1]
    if len(statements) == len(block):
        guard = first.parent
        if isinstance(guard, ir.If) and not guard.otherwise and not _is_clause(guard):
            calls = (each for each in walk(guard.test) if isinstance(each, ir.Call | ir.Walrus))
            if all(text_of(each).startswith("len(") for each in calls):
                if "#" not in text_of(guard):
                    return remove([guard])
        return IMPOSSIBLE if "#" in text[start:end] else [Change(module, start, end, "pass")]
    if not _ends_line(last):
        return [Change(module, start, start_of(following(last)[0]), "")]
    if not _begins_line(first):
        return [Change(module, module.offsets(block[block.index(first) - 1])[1], end, "")]
    if len(statements) > 1 and all(map(_begins_line, statements)):
        return [change for each in statements for change in remove([each])]
    if "#" in text[end : _line_end(last)]:
        return [Change(module, start, text.index("#", end), "")]
    if any(_line_start(first) == begin for begin, _ in module.source.units):
        return [Change(module, _line_start(first), min(_line_end(last) + 1, len(text)), "")]
    return [Change(module, _line_start(first) - 1, _line_end(last), "")]


def remove_decorator(decorator: ir.Expr) -> list[Change]:
    """Its comment stays."""
    module, start = decorator.module, _line_start(decorator) + len(_indent(decorator))
    text = module.source.text
    rest = re.compile(r"\s*").match(text, module.offsets(decorator)[1])
    if rest is None or text[start : start_of(decorator)] != "@":
        return IMPOSSIBLE
    return [Change(module, start, rest.end(), "")]


def split_around(loop: ir.For, statement: ir.Stmt) -> list[Change]:
    """Run a statement from the middle of the body once, between two loops."""
    module, text = loop.module, loop.module.source.text
    header = text[start_of(loop) : text.find(":", extent(loop.iterable)[1]) + 1]
    if "\n" in header + text_of(statement) or not (
        _begins_line(statement) and _ends_line(statement)
    ):
        return IMPOSSIBLE
    indent, end = _indent(loop), _line_end(statement)
    return [
        Change(module, _line_start(statement) + len(indent), start_of(statement), ""),
        Change(module, end, end, f"\n{indent}{header}"),
    ]


def _indent_unit(statement: ir.Stmt) -> str:
    for node in (statement, *walk(statement.module.body)):
        parent = node.parent if isinstance(node, ir.Stmt) else None
        if parent is not None and isinstance(node, ir.Stmt) and _begins_line(node):
            if unit := _indent(node).removeprefix(_indent(parent)):
                return unit
    return "    "


def _later_lines(statements: Sequence[ir.Stmt]) -> list[int] | None:
    """Where the lines after the first begin, but for blank ones; None if a string spans lines."""
    for node in walk(statements):
        if isinstance(node, ir.Const | ir.Template) and "\n" in text_of(node):
            return None
    module = statements[0].module
    start, end = start_of(statements[0]), module.offsets(statements[-1])[1]
    lines = re.compile(r"\n(?=[ \t]*\S)").finditer(module.source.text, start, end)
    return [each.end() for each in lines]


def indent_under(statements: Sequence[ir.Stmt], header: str) -> list[Change]:
    """Make neighbouring statements the body of a new compound statement."""
    first, module = statements[0], statements[0].module
    lines, unit = _later_lines(statements), _indent_unit(first)
    if lines is None or _is_clause(first):
        return IMPOSSIBLE
    if not (_begins_line(first) and _ends_line(statements[-1])):
        return IMPOSSIBLE if lines else _unfold(statements, header, unit)
    indent, start = _indent(first), start_of(first)
    text = module.source.text
    shifts = (at + len(indent) if text.startswith(indent, at) else at for at in lines)
    return [
        Change(module, start, start, f"{header}\n{indent}{unit}"),
        *(Change(module, at, at, unit) for at in shifts),
    ]


def _unfold(statements: Sequence[ir.Stmt], header: str, unit: str) -> list[Change]:
    """Give each statement of a line with semicolons, or of a one-line suite, a line of its own."""
    first, module = statements[0], statements[0].module
    text, block = module.source.text, block_of(first)
    row = [each for each in block if _line_start(each) == _line_start(first)]
    indent = _indent(first)
    if not _begins_line(row[0]):
        if len(row) < len(block) or "\n" in text_of(first.parent or first).split(":")[0]:
            return IMPOSSIBLE
        indent += unit
    changes = []
    for each in row:
        start = start_of(each)
        opens = each is row[0] and _begins_line(each)
        gap = start if opens else len(text[:start].rstrip(" \t;"))
        new = "" if opens else f"\n{indent}"
        if each is first:
            new += f"{header}\n{indent}"
        changes.append(Change(module, gap, start, new + (unit if each in statements else "")))
    return changes


def move_out(block_owner: ir.With, statement: ir.Stmt) -> list[Change]:
    """End the `with` before this statement of its body; if that is the first, remove it."""
    module, moved = statement.module, (statement, *following(statement))
    lines, outer, inner = _later_lines(moved), _indent(block_owner), _indent(statement)
    text = module.source.text
    if lines is None or _is_clause(block_owner) or not _begins_line(statement):
        return IMPOSSIBLE
    begin = start_of(block_owner) if statement is block_owner.body[0] else None
    head = (_line_start(statement) + len(outer) if begin is None else begin, start_of(statement))
    if "#" in text[head[0] : head[1]]:
        return IMPOSSIBLE
    rest = [(at + len(outer), at + len(inner)) for at in lines if text.startswith(inner, at)]
    return [Change(module, start, end, "") for start, end in (head, *rest)]


def torch_name(node: ir.Node, member: str = "") -> tuple[str, list[Change]]:
    """How to spell `torch`, or its submodule, at the node; and the import that this needs."""
    module, dotted = node.module, f"torch.{member}" if member else "torch"
    scopes = [each.body for each in enclosing(node) if isinstance(each, ir.Function)]
    imports = [
        each
        for scope in (*scopes, module.body)
        for each in statements_of(scope)
        if isinstance(each, ir.Import) and not each.level
        if start_of(each) < start_of(node) or (scopes and scope is module.body)
    ]
    for each in imports:
        if ".".join(filter(None, (each.path, each.member))) == dotted and each.alias:
            return each.alias, []
    if member:
        name, changes = torch_name(node)
        return f"{name}.{member}", changes
    if any(each.path.partition(".")[0] == "torch" and not each.alias and not each.member
           for each in imports):  # fmt: skip
        return "torch", []
    anchors = [
        each
        for each in module.body
        if start_of(each) <= start_of(node) and getattr(each, "path", "") != "__future__"
        if not (isinstance(each, ir.Evaluate) and isinstance(each.value, ir.Const))
    ]
    related = [each for each in anchors if getattr(each, "path", "").startswith("torch")]
    return "torch", insert_before(
        (related or anchors)[0], "import torch"
    ) if anchors else IMPOSSIBLE


def without_grad(statements: Sequence[ir.Stmt]) -> list[Change]:
    torch, imports = torch_name(statements[0])
    return [*imports, *indent_under(statements, f"with {torch}.no_grad():")]
