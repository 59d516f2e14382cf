"""Faults that the author knows of: those of tests, those provoked, and those of an exercise."""

from __future__ import annotations

import functools
import re

from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.interpreter.context import Site
from autolint.interpreter.effects import Effect
from autolint.models.conventions import has_unit_tests, is_among_tests
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, enclosing

_SHORT_TRY = 3
_EXPECTING = frozenset({"raises", "assertRaises", "assertRaisesRegex", "suppress"})
_CATCHING = frozenset({"RuntimeError", "Exception", "BaseException", "ValueError", "TypeError"})
# A comment that asks for code, with none before the next blank line, `pass` or closing comment;
# or `...` in the place of a value.
_GAP = re.compile(
    r"^[ \t]*#.*\b(your code|code (goes )?here)\b.*\n([ \t]*#.*\n)*[ \t]*(pass|#|#+ end\b.*)?\r?$"
    r"|^[ \t]*\w+ = \.\.\.[ \t]*(#.*)?\r?$",
    re.IGNORECASE | re.MULTILINE,
)


def is_expected(report: Report, trace: Trace) -> bool:
    sites = list((report.failure or report.cause).stack())
    around = (node for site in sites for node in enclosing(site.node))
    loops = (node for node in around if isinstance(node, ir.For | ir.While))
    is_unfinished = any(map(_has_a_gap, (*loops, *trace.called)))
    # A `try` catches nothing of a missing call.
    provoked = (_is_provoked(site, sites[0], trace) for site in sites if not report.lacks)
    return is_unfinished or any(provoked)


def is_in_a_unit_test(report: Report) -> bool:
    """A test is seen to pass, and what it trains is thrown away."""
    sites = (report.cause, report.failure, *(site for site, _ in report.story))
    # What is missing from a loop is missing from the test that has the loop.
    loops = report.cause.stack() if report.lacks else ()
    return any(map(_is_part_of_a_test, (*filter(None, sites), *loops)))


def _is_part_of_a_test(site: Site) -> bool:
    """A helper that stands with the tests is too, when one of them calls it."""
    frames = site.stack() if is_among_tests(site.node.module.source) else [site]
    return any(has_unit_tests(each.node.module.source) for each in frames)


def _is_provoked(site: Site, failure: Site, trace: Trace) -> bool:
    inner = site.node
    for node in enclosing(site.node):
        if isinstance(node, ir.With):
            if not _EXPECTING.isdisjoint(trace.effects.mentions.of(node.manager)):
                return True
        if isinstance(node, ir.Try) and inner in node.body and _is_probe(node, trace):
            if not _starts_training(site, failure):
                return True
        if called_name(node) in _EXPECTING:
            return True
        inner = node
    return False


def _is_probe(node: ir.Try, trace: Trace) -> bool:
    # A `try` around a whole training run only reports its crash.
    if len(node.body) > _SHORT_TRY or any(Effect.LOOP in trace.effects.of(e) for e in node.body):
        return False
    return any(
        handler.exception is None
        or not _CATCHING.isdisjoint(trace.effects.mentions.of(handler.exception))
        for handler in node.handlers
    )


def _starts_training(call: Site, failure: Site) -> bool:
    """Whether the failure comes in a training loop that the call has begun."""
    return any(each.loop.busy and each.loop.started > call.clock for each in failure.iterations())


def _has_a_gap(node: ir.Node) -> bool:
    # Finding a node's text is dear, so the whole file is searched first.
    return _is_an_exercise(node.module.source.text) and bool(_GAP.search(node.module.text(node)))


@functools.lru_cache(maxsize=64)
def _is_an_exercise(text: str) -> bool:
    return _GAP.search(text) is not None
