"""Compares the lowering, and its positions, with what Python's own parser reads."""

import ast
import warnings
from collections import Counter
from pathlib import Path

from autolint.source.reading import source_from_text
from autolint.syntax import ir
from autolint.syntax.parsing import parse
from autolint.syntax.walk import walk

SAME_RANGE = {
    ast.Name: ir.Name,
    ast.Attribute: ir.Attribute,
    ast.Call: ir.Call,
    ast.keyword: ir.Keyword,
    ast.Starred: ir.Starred,
    ast.Subscript: ir.Subscript,
    ast.Slice: ir.Slice,
    ast.BinOp: ir.Binary,
    ast.BoolOp: ir.Logical,
    ast.IfExp: ir.Conditional,
    ast.Dict: ir.DictDisplay,
    ast.Set: ir.Display,
    ast.List: ir.Display,
    ast.ListComp: ir.Comprehension,
    ast.DictComp: ir.Comprehension,
    ast.Lambda: ir.Function,
    ast.NamedExpr: ir.Walrus,
    ast.Assign: ir.Assign,
    ast.AnnAssign: ir.Assign,
    ast.AugAssign: ir.Augment,
    ast.Return: ir.Return,
    ast.Delete: ir.Delete,
    ast.Import: ir.Import,
    ast.ImportFrom: ir.Import,
}
SAME_START = {
    ast.FunctionDef: ir.Define,
    ast.AsyncFunctionDef: ir.Define,
    ast.ClassDef: ir.Define,
    ast.If: ir.If,
    ast.For: ir.For,
    ast.While: ir.While,
    ast.With: ir.With,
    ast.Try: ir.Try,
    ast.ExceptHandler: ir.Handler,
}
DROPPED_FIELDS = {
    (ast.Assert, "msg"),
    (ast.Raise, "cause"),
    (ast.FunctionDef, "returns"),
    (ast.AsyncFunctionDef, "returns"),
    (ast.match_case, "pattern"),
    (ast.JoinedStr, "values"),  # before 3.12, Python misplaces these
}


def lower(text, name="sample.py"):
    return parse(source_from_text(text, Path(name)))


def python_tree(text):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)


def disagreements(text):
    """The nodes of Python's tree that have no counterpart, at the same place, in the IR."""
    module = lower(text)
    nodes = list(walk(module.body))
    assert max(Counter(nodes).values(), default=1) == 1, "a node is shared"
    ranges = {(type(node), *module.offsets(node)): node for node in nodes}
    starts = {(kind, start): node for (kind, start, _), node in ranges.items()}
    constants = {(module.offsets(n), repr(n.value)) for n in nodes if isinstance(n, ir.Const)}
    offset = _offset_finder(module.source.text)
    missing = []
    for node in _lowered_nodes(python_tree(module.source.text)):
        start = offset(node.lineno, node.col_offset)
        end = offset(node.end_lineno, node.end_col_offset)
        if isinstance(node, ast.Constant):
            agrees = ((start, end), repr(node.value)) in constants
        elif type(node) in SAME_RANGE:
            agrees = (SAME_RANGE[type(node)], start, end) in ranges
        elif type(node) in SAME_START:
            found = starts.get((SAME_START[type(node)], start))
            agrees = found is not None and _ends_in_colon(module.header_span(found))
        else:
            continue
        if not agrees:
            missing.append(f"{node.lineno}: {type(node).__name__} {text[start:end][:60]!r}")
    return missing


def _ends_in_colon(span):
    return span.lines[-1][span.end_column - 2] == ":"


def _offset_finder(text):
    lines = text.split("\n")
    starts = [0]
    for line in lines:
        starts.append(starts[-1] + len(line) + 1)
    return lambda line, byte: starts[line - 1] + len(lines[line - 1].encode()[:byte].decode())


def _lowered_nodes(tree):
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            continue
        if type(node).__name__ == "TypeAlias" or _is_signed_number(node):
            continue
        if hasattr(node, "lineno"):
            yield node
        if isinstance(node, ast.Delete):
            continue
        for name, value in ast.iter_fields(node):
            if (type(node), name) not in DROPPED_FIELDS and name != "type_params":
                values = value if isinstance(value, list) else [value]
                pending += [each for each in values if isinstance(each, ast.AST)]


def _is_signed_number(node):
    return isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant)
