"""Statements that a program shows to be harmless, which its modules alone can only guess at.

A rule's `check.py` may have `acquit(trace)`, which gives their sites.
"""

from __future__ import annotations

from collections.abc import Iterable

from autolint.analysis.trace import Trace
from autolint.config.catalogue import all_rules
from autolint.diagnostics.results import Cause


class Acquittals:
    def __init__(self, codes: Iterable[str]) -> None:
        rules = (all_rules()[code] for code in sorted(codes))
        checks = {rule.code: rule.load("check") for rule in rules if rule.about == "trace"}
        self._rules = {
            code: each for code, each in checks.items() if each and "acquit" in vars(each)
        }
        self.causes: dict[Cause, None] = {}

    def observe(self, trace: Trace) -> Trace:
        for code, rule in self._rules.items():
            for site in rule.acquit(trace):
                statement = site.statement
                self.causes[Cause(code, statement.module.header_span(statement))] = None
        return trace
