"""Holds an edit to every execution that runs the edited code, not only the one with the bug."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Set

from autolint.analysis.entry_points import EntryPoint
from autolint.analysis.routes import Route, Routes
from autolint.analysis.trace import Trace
from autolint.fixes.patched_run import Candidate, PatchedRun
from autolint.fixes.verifier import FixVerifier, scope_names
from autolint.syntax import ir
from autolint.syntax.blocks import functions_of
from autolint.syntax.module import Module

Chain = list[tuple[Candidate, Module]]
"""The edits of one repair, each with the module that it makes."""


def can_pass_by(chain: Chain, user: Module) -> bool:
    """Whether the edits cannot reach a user that was seen to call nothing of their module."""
    edited = _scopes_edited(chain)
    return () not in edited and not any(e in user.source.text for e in _called_by_name(edited))


def _scopes_edited(chain: Chain) -> set[tuple[str, ...]]:
    changes = (each for candidate, _ in chain for each in candidate.changes)
    return {scope_names(each.near) for each in changes if each.near and not each.is_import}


def _called_by_name(scopes: Set[tuple[str, ...]]) -> set[str]:
    return {each[-1] for each in scopes if each and not each[-1].startswith("__")}


class Dependent:
    """One file whose code may run the module, which it may also be."""

    def __init__(self, routes: Routes, module: Module, verifier: FixVerifier) -> None:
        self._main = routes.explorer.program.main
        self._module = module
        self._verifier = verifier
        self._explorer = routes.explorer
        self._running: dict[tuple[str, ...], list[Route]] = {}
        self._seen: set[ir.Function] = set()
        for route, called in routes.called.items():
            self._index(route, called)

    def objects(
        self, chain: Chain, repaired: Set[Hashable], done: Iterable[Trace], in_branches: bool
    ) -> bool:
        """Whether the repair harms this file, leaves it the finding, or is too dear to check.

        It is asked first about its entry points, and then about their other branches.
        """
        edited = _scopes_edited(chain)
        for trace in self._unseen_callers(edited):
            self._index(Route.of(trace), trace.called)
        seen = set(map(Route.of, done))
        for route in (each for names in sorted(edited) for each in self._running.get(names, ())):
            is_spent = self._verifier.budget <= 0
            is_due = bool(route.overrides) == in_branches and not (is_spent and in_branches)
            if is_due and route not in seen:
                if is_spent or not self._accepts(chain, repaired, route):
                    return True
            seen.add(route)
        return False

    def _index(self, route: Route, called: Set[ir.Function]) -> None:
        """Any execution may rest on the code outside all functions."""
        self._seen |= called
        own = (scope_names(each) for each in called if each.module is self._module)
        scopes = {names[:length] for names in own for length in range(1, len(names) + 1)}
        if route.entry.function is None or self._main is not self._module:
            scopes.add(())
        for names in scopes:
            self._running.setdefault(names, []).append(route)

    def _unseen_callers(self, edited: Set[tuple[str, ...]]) -> Iterator[Trace]:
        """A function with nothing to check of its own has not been executed yet.

        The methods of an edited module call it, or use what it has built, without naming that.
        """
        names = _called_by_name(edited)
        classes = {each[:-1] for each in edited if each[-1:] in (("forward",), ("__init__",))}
        for function, owners in functions_of(self._main.body) if names or classes else ():
            is_sibling = self._main is self._module and scope_names(function)[:-1] in classes
            if function not in self._seen and (
                is_sibling or names & self._explorer.program.mentions.of(function)
            ):
                self._seen.add(function)
                yield self._explorer.without_raising(EntryPoint(function, owners, True), {})

    def _accepts(self, chain: Chain, repaired: Set[Hashable], route: Route) -> bool:
        verifier = self._verifier
        first = verifier.original(self._explorer, route, self._module)
        run: PatchedRun | None = first
        for candidate, module in chain:
            run = run and verifier.verified(candidate, run, module)
        if run is None:
            return False
        if not (suspected := verifier.suspected(run).keys()):
            return True
        tolerated = verifier.suspected(first).keys() - repaired
        return suspected <= tolerated or verifier.confirmed(run) <= tolerated
