"""Turns a confirmed report into a finding, placed in each file that may have to show it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from autolint.analysis.rule import Report
from autolint.autograd.graph import CERTAIN
from autolint.config.catalogue import all_rules
from autolint.diagnostics.findings import Finding, Fix, Note
from autolint.diagnostics.results import Cause, Detection
from autolint.interpreter.context import Site
from autolint.source.spans import Span
from autolint.syntax import ir
from autolint.syntax.module import Module
from autolint.syntax.walk import walk

_OPAQUE = "the opaque module or criterion trains and saves as most do"
_THROUGH = "reached through this call"

Story = list[tuple[Site, str]]


def span_of(site: Site) -> Span:
    node = site.node
    compound = isinstance(node, ir.Function | ir.Class | ir.For | ir.While | ir.If | ir.With)
    return node.module.header_span(node) if compound else node.module.span(node)


def _in_file(site: Site | None, main: Module) -> Site | None:
    return next((each for each in site.stack() if each.node.module is main), None) if site else None


def cause_of(report: Report) -> Cause:
    return Cause(report.code, _statements(report.cause)[0])


def detection(report: Report, main: Module, fix: Fix, configuration: str = "") -> Detection | None:
    """None if neither the cause nor the failure touches the program's own file.

    `configuration` is what the program must be given to show the bug, if its defaults do not.
    """
    if configuration:
        report = replace(report, message=f"{report.message} (with {configuration})")
    cause, failure = report.cause, report.failure
    is_at_home = cause.node.module is main
    place = cause if is_at_home else _in_file(failure, main) or _in_file(cause, main)
    if place is None:
        return None

    def elsewhere(site: Site) -> Finding:
        finding = _finding(report, site, fix)
        if any(note.span.path == str(main.source.path) for note in finding.notes):
            return finding
        # Of a shared helper's many callers, the reader must learn which one has the bug.
        return replace(finding, notes=(*finding.notes, Note(span_of(place), _through(place))))

    fails_elsewhere = failure and failure.node.module not in (main, cause.node.module)
    origin = at_origin = None
    if report.origin and report.origin[0].node.module not in (main, cause.node.module):
        origin, story = report.origin[0], report.told or report.story
        at_origin = _finding(replace(report, told=[report.origin, *story]), origin, fix)
    return Detection(
        _finding(report, place, fix),
        _statements(cause, _in_file(failure, main), place, failure, origin),
        at_cause=None if is_at_home else elsewhere(cause),
        at_failure=elsewhere(failure) if failure and fails_elsewhere else None,
        at_origin=at_origin,
        needs_configuration=bool(configuration),
    )


def _through(place: Site) -> str:
    return "reached through this class" if isinstance(place.node, ir.Class) else _THROUGH


def _statements(*sites: Site | None) -> tuple[Span, ...]:
    statements = (site.statement for site in sites if site)
    return tuple(dict.fromkeys(each.module.header_span(each) for each in statements))


def _finding(report: Report, place: Site, fix: Fix) -> Finding:
    story = _with_calls(report, report.told or report.story)
    message, label = report.message, report.label
    if place is not report.cause:
        own = next((told for told in story if told[0] is place), None)
        story = [(report.cause, label), *(told for told in story if told is not own)]
        fails = report.failure is not None and place in report.failure.stack()
        label = own[1] if own else _through(place)
        if fails and label == _THROUGH:
            label = "the bug shows in this call"
        # The message uses the names of the other file, and a one-line format shows no note.
        cause = span_of(report.cause)
        message += f" (in {os.path.basename(cause.path)}, line {cause.line})"
    certain = report.sure >= CERTAIN and not report.assumption
    return Finding(
        code=report.code,
        name=all_rules()[report.code].name,
        severity="error" if report.torch_error and certain else "warning",
        message=message,
        span=span_of(place),
        fix=fix,
        label=label,
        notes=tuple(dict.fromkeys(Note(span_of(site), text) for site, text in story)),
        torch_error=report.torch_error,
        assumption="" if certain else report.assumption or _OPAQUE,
    )


def _with_calls(report: Report, notes: Sequence[tuple[Site, str]]) -> Story:
    """The notes, and the calls that say which run of a shared function each step is about.

    A note on code that the story visits twice moves to its call. Any other gains one.
    """
    steps = [(report.cause, ""), *notes]
    sites = [site for site, _ in steps]
    story: Story = []
    for site, text in steps:
        call = _telling_call(site, [each for each in sites if each is not site])
        twice = any(each.node is site.node and not each.same_place(site) for each in sites)
        if call and text and twice:
            story.append((call, text))
        else:
            story += [(site, text), (call, "")] if call else [(site, text)]
    shown = {report.cause.node, *(site.node for site, text in story if text)}
    told = []
    for site, text in story:
        if text or site.node not in shown:
            told.append((site, text or _THROUGH))
            shown.add(site.node)
    return told


def _telling_call(site: Site, others: list[Site]) -> Site | None:
    """The innermost call around the site that a reader could take for another."""
    for frame in site.stack():
        run, call = frame.activation, frame.activation.caller
        inside = [any(each.activation is run for each in other.stack()) for other in others]
        if call is None or all(inside):
            break
        if not isinstance(call.node, ir.Call) or (run.function and run.function.name == "__init__"):
            continue
        runs = (each.activation for other in others for each in other.stack())
        callers = {
            each.caller.node for each in runs if each.caller and each.function is run.function
        }
        if callers - {call.node} or (not any(inside) and any(_namesakes(call.node))):
            return call
    return None


def _namesakes(call: ir.Call) -> Iterator[ir.Call]:
    """The other calls of the same callee in the loop or function around this one."""
    scope, module = call.parent, call.module
    while scope is not None and not isinstance(scope, ir.For | ir.While | ir.Function):
        scope = scope.parent
    for node in walk(scope.body if scope else module.body, into_functions=False):
        if isinstance(node, ir.Call) and node is not call:
            if module.text(node.function) == module.text(call.function):
                yield node
