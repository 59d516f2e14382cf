"""Keeps the findings of the open documents up to date, in the background."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from autolint.diagnostics.findings import Finding, Fix
from autolint.diagnostics.outcome import FileReport
from autolint.editors.checking import check
from autolint.editors.documents import Snapshot
from autolint.editors.range_tracking import carried_over
from autolint.runner.editing import EditorSession
from autolint.runner.unreadable import is_unreadable
from autolint.source.text import Source, Unreadable

_PAUSE_IN_TYPING = 0.1  # seconds

_T = TypeVar("_T")


@dataclass(eq=False)
class Document:
    """`findings` are those of `checked`, the last snapshot that was not half typed.

    `typed_in` is the URI of the text that was edited last, until the document is saved.
    """

    current: Snapshot
    checked: Snapshot | None = None
    findings: tuple[Finding, ...] = ()
    rests_on: frozenset[Path] = frozenset()
    typed_in: str | None = None
    error: str = ""

    def shown(self) -> tuple[Finding, ...]:
        return carried_over(self.findings, self.checked, self.current) if self.checked else ()


class Checker:
    """Calls `publish` after each check, with the error that is new in it, if any."""

    def __init__(self, publish: Callable[[Document, str], None]) -> None:
        self.documents: dict[str, Document] = {}
        self._publish = publish
        self._session = EditorSession()
        # One thread, as the session is not shared; the loop stays free to hear more typing.
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._stale: list[Document] = []
        self._task: asyncio.Task[None] | None = None

    def open(self, uri: str, snapshot: Snapshot) -> None:
        self._forget(uri)
        document = self.documents[uri] = Document(snapshot)
        self._thread.submit(self._session.refresh)
        self._schedule([document])

    def edit(self, document: Document, snapshot: Snapshot, typed_in: str | None) -> None:
        document.current, document.typed_in = snapshot, typed_in
        self._schedule([document], _PAUSE_IN_TYPING)

    def save(self, uri: str) -> None:
        if document := self.documents.get(uri):
            document.typed_in = None
            self._schedule([document])
        self.reread_disk()

    def reread_disk(self) -> None:
        """The session remembers its results, so only what rests on a changed file is redone."""
        self._thread.submit(self._session.refresh)
        self._schedule([*self._stale, *self.documents.values()])

    def close(self, uri: str) -> None:
        if document := self._forget(uri):
            self._schedule(self._linked_with(document))  # Its unsaved text no longer counts.

    def stop(self) -> None:
        self.documents.clear()
        self._stale.clear()
        if self._task:
            self._task.cancel()

    async def settled(self, document: Document) -> bool:
        """Waits for its check. False if its findings are not those of its current text."""
        while document in self._stale and self._task and not self._task.done():
            await asyncio.wait([self._task])
        return document.checked == document.current and document in self.documents.values()

    async def fix(self, document: Document, finding: Finding) -> Fix:
        source, buffers = document.current.source, self._buffers_beside(document)
        if isinstance(source, Unreadable):
            return finding.fix
        return await self._in_thread(
            lambda stop: self._session.fix(source, finding, buffers=buffers, cancelled=stop)
        )

    def _forget(self, uri: str) -> Document | None:
        document = self.documents.pop(uri, None)
        self._stale = [each for each in self._stale if each is not document]
        return document

    def _schedule(self, documents: list[Document], delay: float = 0) -> None:
        """The check under way is abandoned, since it may have read what has now changed."""
        self._stale = list(dict.fromkeys([*documents, *self._stale]))
        if self._task:
            self._task.cancel()
        self._task = asyncio.ensure_future(self._check_stale(delay))

    async def _check_stale(self, delay: float) -> None:
        await asyncio.sleep(delay)
        while self._stale:
            document = self._stale[0]
            report, rests_on = await self._check(document)
            del self._stale[0]
            if not _is_half_typed(document, report):
                self._accept(document, report, rests_on)
            new_error = report.error if report.error != document.error else ""
            document.error = report.error
            self._publish(document, new_error)

    async def _check(self, document: Document) -> tuple[FileReport, frozenset[Path]]:
        snapshot, buffers = document.current, self._buffers_beside(document)

        def work(stop: Callable[[], bool]) -> tuple[FileReport, frozenset[Path]]:
            report = check(self._session, snapshot.source, buffers=buffers, cancelled=stop)
            return report, self._session.rests_on(snapshot.path)

        return await self._in_thread(work)

    def _accept(self, document: Document, report: FileReport, rests_on: frozenset[Path]) -> None:
        is_news = document.checked != document.current
        linked = self._linked_with(document)
        document.checked, document.findings = document.current, report.findings
        document.rests_on = rests_on
        if is_news:
            self._stale = list(dict.fromkeys([*self._stale, *linked, *self._linked_with(document)]))

    def _linked_with(self, document: Document) -> list[Document]:
        """A module's findings depend on the programs that use it, as theirs do on it."""
        return [
            other
            for other in self.documents.values()
            if other is not document
            if document.current.path in other.rests_on or other.current.path in document.rests_on
        ]

    def _buffers_beside(self, document: Document) -> dict[Path, Source | bytes]:
        return {
            other.checked.path: other.checked.source
            for other in self.documents.values()
            if other is not document and other.checked
            if not isinstance(other.checked.source, Unreadable)
        }

    async def _in_thread(self, work: Callable[[Callable[[], bool]], _T]) -> _T:
        """`work` is given a function that says whether nobody waits for it any more."""
        abandoned = threading.Event()
        try:
            return await asyncio.wrap_future(self._thread.submit(work, abandoned.is_set))
        finally:
            abandoned.set()


def _is_half_typed(document: Document, report: FileReport) -> bool:
    broken = {finding.span.cell for finding in report.findings if is_unreadable(finding)}
    texts = document.current.cells()
    return any(cell in broken and text.uri == document.typed_in for cell, text in texts)
