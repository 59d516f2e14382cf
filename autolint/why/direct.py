"""The findings that an error gives by itself, where no execution shows its cause."""

from __future__ import annotations

import re

from autolint.diagnostics.findings import Finding, Fix
from autolint.source.spans import Span
from autolint.syntax.blocks import functions_of
from autolint.why.evidence import Evidence
from autolint.why.project import Project

_CUSTOM_BACKWARD = re.compile(r"\bfunction (\w+)Backward returned")


def direct_finding(evidence: Evidence, project: Project) -> Finding | None:
    """It has an `assumption` unless the error proves it."""
    if not evidence.error.rules or not evidence.error.meaning:
        return None
    if named := _CUSTOM_BACKWARD.search(evidence.crash.message):
        return _in_custom_backward(named[1], evidence, project)
    place = evidence.stack.innermost
    if not (evidence.is_immediate and evidence.is_exact and place):
        return None
    span = place.module.header_span(place.statements[-1])
    if evidence.ends_in_a_library:
        assumption = "the mistake is in what this call is given, not inside it"
        return _finding(evidence, span, "raised inside this call", assumption)
    return _finding(evidence, span, "raised here")


def _in_custom_backward(name: str, evidence: Evidence, project: Project) -> Finding | None:
    """torch names the class. Two of that name leave it open which is meant."""
    paths = project.files_where(lambda content: f"class {name}".encode() in content)
    methods = [
        function
        for module in filter(None, map(project.module, paths))
        for function, owners in functions_of(module.body)
        if function.name == "backward" and owners and owners[-1].name == name
    ]
    if len(methods) != 1:
        return None
    span = methods[0].module.header_span(methods[0])
    return _finding(evidence, span, f"the error names `{name}`")


def _finding(evidence: Evidence, span: Span, label: str, assumption: str = "") -> Finding:
    error, rule = evidence.error, evidence.error.rules[0]
    return Finding(
        rule.code,
        rule.name,
        "warning" if assumption else "error",
        error.meaning,
        span,
        Fix(error.remedy),
        label=label,
        torch_error=error.text,
        assumption=assumption,
    )
