"""Tests, such as `t == 50`, that may come out otherwise in iterations that were not followed."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from autolint.analysis.trace import Trace
from autolint.graph.places import excerpt
from autolint.syntax import ir
from autolint.syntax.blocks import functions_of, is_periodic, statements_of
from autolint.syntax.walk import walk


def restart_test(loop: ir.Node, carries: Collection[str]) -> str:
    """The test under which one of the carried variables may lose its graph."""
    for branch in _changing_branches(loop):
        arms = statements_of((*branch.then, *branch.otherwise))
        if any(_restarts(statement, name) for statement in arms for name in carries):
            return excerpt(branch.test, 48)
    return ""


def words_never_run(trace: Trace) -> set[str]:
    """The names in the arms that neither a followed iteration nor a replay gets into."""
    found: set[str] = set()
    for loop in {each.node for each in trace.loops if each.shortened and not each.repeats}:
        for branch in _changing_branches(loop):
            if branch in trace.visits and branch not in trace.path_condition.guards:
                for arm in (branch.then, branch.otherwise):
                    if arm and arm[0] not in trace.visits:
                        found |= _with_callees(arm, trace)
    return found


def _with_callees(block: ir.Block, trace: Trace) -> frozenset[str]:
    mentions = trace.effects.mentions
    words = mentions.of_block(block)
    uncalled = {each for each, _ in functions_of(block[0].module.body)} - trace.called
    while callees := {each for each in uncalled if each.name in words}:
        words |= mentions.of_block(callees)
        uncalled -= callees
    return words


def _changing_branches(loop: ir.Node) -> Iterator[ir.If]:
    """Periodic tests, and those for the first iteration, are left out: both arms are followed."""
    inside = list(walk(loop))
    targets = [node.target for node in inside if isinstance(node, ir.For | ir.Augment)]
    targets += [each for node in inside if isinstance(node, ir.Assign) for each in node.targets]
    changing = set().union(*map(_variables, targets)) - {"self"}
    for node in inside:
        if isinstance(node, ir.If) and not changing.isdisjoint(_variables(node.test)):
            is_first = re.fullmatch(r"\w+ *(==|!=|>) *0|[\w.]+ is (not )?None", excerpt(node.test))
            if not is_first and not is_periodic(node.test):
                yield node


def _variables(node: ir.Node) -> set[str]:
    return {excerpt(each) for each in walk(node) if isinstance(each, ir.Name | ir.Attribute)}


def _restarts(statement: ir.Stmt, name: str) -> bool:
    if name not in _variables(statement):
        return False
    if re.search(r"detach|repackage|\.data\b", statement.module.text(statement)):
        return True
    if not isinstance(statement, ir.Assign) or statement.value is None:
        return False
    return name not in _variables(statement.value)
