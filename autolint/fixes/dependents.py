"""Holds an edit of an imported module to every file that uses it, not only the one with the bug."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from autolint.analysis.entry_points import EntryPoint
from autolint.analysis.trace import Trace
from autolint.fixes.patched_run import Candidate, PatchedRun
from autolint.fixes.verifier import FixVerifier
from autolint.source.text import Splice
from autolint.syntax import ir
from autolint.syntax.blocks import functions_of
from autolint.syntax.module import Module

Chain = list[tuple[Candidate, PatchedRun]]
"""The edits of one repair, each with the trial after it."""


class Dependent:
    """One file whose code may run the module, which it may also be."""

    def __init__(self, main: Module, module: Module, verifier: FixVerifier) -> None:
        self._main = main
        self._module = module
        self._verifier = verifier
        self._explorer = verifier.explorer(main)
        self._traces = list(verifier.paid(self._explorer.all()))
        self._called = {function for trace in self._traces for function in trace.called}
        self._findings: set[Hashable] | None = None

    def objects(self, chain: Chain, splices: Sequence[Splice], repaired: Hashable) -> bool:
        """Whether the repair harms this file, or leaves it the finding, or is too dear to check."""
        edited = _functions_around(splices, self._module)
        self._visit_callers(edited)
        traces = [each for each in self._traces if not edited or _runs(each, edited)]
        if not traces:
            return self._verifier.is_spent
        if not all(self._verifies(chain, trace) for trace in traces):
            return True
        if self._findings is None:
            self._findings = self._verifier.findings(self._main, self._module)
        last = chain[-1][1]
        left = self._verifier.findings(self._main, last.module, last.steps)
        return not left <= self._findings - {repaired}

    def _visit_callers(self, edited: set[ir.Function]) -> None:
        """A function with nothing to check of its own has not been executed yet."""
        self._traces += self._verifier.paid(self._unseen_callers(edited))

    def _unseen_callers(self, edited: set[ir.Function]) -> Iterator[Trace]:
        names = {function.name for function in edited}
        for function, owners in functions_of(self._main.body):
            words = self._explorer.program.mentions.of(function)
            if function not in self._called and not names.isdisjoint(words):
                self._called.add(function)
                yield self._explorer.without_raising(EntryPoint(function, owners, True), {})

    def _verifies(self, chain: Chain, trace: Trace) -> bool:
        run: PatchedRun | None = self._verifier.original(self._explorer, trace, self._module)
        for candidate, step in chain:
            if run is None or self._verifier.is_spent:
                return False
            run = self._verifier.verified(candidate, run, step.module, step.steps)
        return run is not None


def _functions_around(splices: Sequence[Splice], module: Module) -> set[ir.Function]:
    """Empty if some change, other than a new import, lies outside all functions."""
    extents = {function: module.offsets(function) for function, _ in functions_of(module.body)}
    found: set[ir.Function] = set()
    for start, _, text in splices:
        around = {each for each, (low, high) in extents.items() if low <= start <= high}
        if not around and text.strip() != "import torch":
            return set()
        found |= around
    return found


def _runs(trace: Trace, functions: set[ir.Function]) -> bool:
    return trace.entry.function in functions or not functions.isdisjoint(trace.called)
