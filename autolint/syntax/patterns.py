"""Lowers a `match` statement to a chain of `If`."""

from __future__ import annotations

from collections.abc import Sequence

import libcst as cst

from autolint.syntax import ir
from autolint.syntax.expressions import ExpressionLowering, identifier


def lower_match(
    lowering: ExpressionLowering, node: cst.Match, bodies: Sequence[ir.Block]
) -> ir.Block:
    """The subject is evaluated once, before the chain; each test reads it again if it can."""
    module = lowering.module
    subject = lowering.lower(node.subject)
    chain: ir.Block = ()
    for case, body in zip(reversed(node.cases), reversed(bodies), strict=True):
        names = [ir.Name(module, name, identifier(name)) for name in _captures(case.pattern)]
        lowering.scope.bound.update(name.name for name in names)
        test = _test(lowering, subject, case.pattern)
        if case.guard is None:
            captures = [ir.Assign(module, n.cst, (n,), _unknown(n), None) for n in names]
            body = (*captures, *body)
        else:
            # The guard sees the captures, so they are bound inside the test.
            guard = lowering.lower(case.guard)
            if names:
                bound = tuple(ir.Walrus(module, n.cst, n, _unknown(n)) for n in names)
                test = ir.Unmodelled(module, case.pattern, bound)
            whole = (case.pattern, case.guard)
            test = ir.Logical(module, whole, "and", (test, guard)) if test else guard
        chain = (ir.If(module, case, test, body, chain),) if test else body
    return (ir.Evaluate(module, node.subject, subject, False), *chain)


def _unknown(name: ir.Name) -> ir.Expr:
    return ir.Unmodelled(name.module, name.cst, ())


def _test(
    lowering: ExpressionLowering, subject: ir.Expr, pattern: cst.MatchPattern
) -> ir.Expr | None:
    """None for a pattern that always matches."""
    module = lowering.module
    if isinstance(pattern, cst.MatchAs):
        return _test(lowering, subject, pattern.pattern) if pattern.pattern else None
    if isinstance(pattern, cst.MatchValue | cst.MatchSingleton):
        op = "eq" if isinstance(pattern, cst.MatchValue) else "is"
        value = lowering.lower(pattern.value)
        return ir.Binary(module, pattern.value, op, lowering.reread(subject), value)
    if isinstance(pattern, cst.MatchOr):
        tests = [_test(lowering, subject, option.pattern) for option in pattern.patterns]
        if None in tests:
            return None
        return ir.Logical(module, pattern, "or", tuple(test for test in tests if test))
    return ir.Unmodelled(module, pattern, ())


def _captures(pattern: cst.CSTNode) -> list[cst.Name]:
    names = {}
    pending = [pattern]
    while pending:
        node = pending.pop()
        name = node.name if isinstance(node, cst.MatchAs | cst.MatchStar) else None
        if name := (node.rest if isinstance(node, cst.MatchMapping) else name):
            names[name.value] = name
        pending += reversed(node.children)
    return list(names.values())
