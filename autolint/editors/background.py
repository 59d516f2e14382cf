"""Keeps the findings of the open documents up to date, in the background."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from autolint.diagnostics.findings import Finding, Fix
from autolint.diagnostics.outcome import FileReport
from autolint.editors.documents import Snapshot
from autolint.editors.range_tracking import carried_over
from autolint.editors.sources import unreadable_report
from autolint.runner.editing import EditorSession
from autolint.runner.unreadable import is_unreadable
from autolint.runtime import collector
from autolint.source.text import Source, Unreadable

_PAUSE_IN_TYPING = 0.1  # seconds
_PAUSE_FOR_OTHER_USERS = 0.5
_FEW_FILES = 8

_T = TypeVar("_T")


@dataclass(frozen=True)
class Reach:
    """The `files` that a check read, and the other programs that it ran: with a finding or not."""

    files: frozenset[Path] = frozenset()
    users: Mapping[Path, bool] = field(default_factory=dict)

    def __or__(self, later: Reach) -> Reach:
        return Reach(self.files | later.files, {**self.users, **later.users})


@dataclass(eq=False)
class Document:
    """`findings` are those of `checked`, the last snapshot that was not half typed.

    `typed_in` is the URI of the text that was edited last, until the document is saved.
    """

    current: Snapshot
    checked: Snapshot | None = None
    findings: tuple[Finding, ...] = ()
    reach: Reach = Reach()
    typed_in: str | None = None
    error: str = ""
    # Whether `reach` has all its users: not so once another file has changed.
    is_listed: bool = False

    def shown(self) -> tuple[Finding, ...]:
        return carried_over(self.findings, self.checked, self.current) if self.checked else ()

    def first_users(self) -> tuple[Path, ...]:
        """The programs that the first answer to an edit runs.

        In a large project they are those that gave a finding, and the rest follow in a pause.
        """
        is_small = len(self.reach.files) <= _FEW_FILES
        return tuple(user for user, found in self.reach.users.items() if found or is_small)


class Checker:
    """Calls `publish` after each check, with the error that is new in it, if any."""

    def __init__(self, publish: Callable[[Document, str], None]) -> None:
        self.documents: dict[str, Document] = {}
        self._publish = publish
        self._session = EditorSession()
        # One thread, as the session is not shared; the loop stays free to hear more typing.
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._stale: list[Document] = []
        self._unfinished: list[Document] = []
        self._progress = asyncio.Event()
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
        self._invalidate(self.documents.values())
        self._schedule([])

    def close(self, uri: str) -> None:
        if document := self._forget(uri):
            self._invalidate(self._linked_with(document))  # Its unsaved text no longer counts.
            self._schedule([])

    def stop(self) -> None:
        self.documents.clear()
        self._stale, self._unfinished = [], []
        self._progress.set()
        if self._task:
            self._task.cancel()

    async def settled(self, document: Document) -> bool:
        """Waits for its check. False if its findings are not those of its current text."""
        while document in self._stale:
            self._progress.clear()
            await self._progress.wait()
        return document.checked == document.current and document in self.documents.values()

    async def idle(self) -> None:
        while self._task and not self._task.done():
            await asyncio.wait([self._task])

    async def fix(self, document: Document, finding: Finding) -> Fix:
        source, buffers = document.current.source, self._buffers_beside(document)
        if isinstance(source, Unreadable):
            return finding.fix
        return await self._in_thread(
            lambda stop: self._session.fix(source, finding, buffers=buffers, cancelled=stop)
        )

    def _forget(self, uri: str) -> Document | None:
        if document := self.documents.pop(uri, None):
            self._done_with(document)
        return document

    def _done_with(self, document: Document) -> None:
        self._stale = [each for each in self._stale if each is not document]
        self._unfinished = [each for each in self._unfinished if each is not document]
        self._progress.set()

    def _schedule(self, documents: list[Document], delay: float = 0) -> None:
        """The check under way is abandoned, since it may have read what has now changed."""
        self._stale = list(dict.fromkeys([*documents, *self._stale]))
        if self._task:
            self._task.cancel()
        self._task = asyncio.ensure_future(self._check_stale(delay))

    async def _check_stale(self, delay: float) -> None:
        await asyncio.sleep(delay)
        while self._stale or self._unfinished:
            is_follow_up = not self._stale
            if is_follow_up:
                await asyncio.sleep(_PAUSE_FOR_OTHER_USERS)
            document = (self._stale or self._unfinished)[0]
            users = document.first_users() if document.is_listed and not is_follow_up else None
            report, reach = await self._check(document, users)
            self._done_with(document)
            was_shown = document.shown(), document.error
            if not _is_half_typed(document, report):
                self._accept(document, report, reach if users is None else document.reach | reach)
                if users is not None:
                    self._unfinished.append(document)
            new_error = report.error if report.error != document.error else ""
            document.error = report.error
            if not is_follow_up or was_shown != (document.shown(), document.error):
                self._publish(document, new_error)
        await self._in_thread(lambda stop: self._session.sweep())

    async def _check(
        self, document: Document, users: tuple[Path, ...] | None
    ) -> tuple[FileReport, Reach]:
        session, snapshot, buffers = self._session, document.current, self._buffers_beside(document)

        def work(stop: Callable[[], bool]) -> tuple[FileReport, Reach]:
            if isinstance(source := snapshot.source, Unreadable):
                return unreadable_report(source), Reach()
            report = session.check(source, buffers=buffers, cancelled=stop, only_users=users)
            return report, Reach(session.rests_on(source.path), session.users(source.path))

        return await self._in_thread(work)

    def _accept(self, document: Document, report: FileReport, reach: Reach) -> None:
        is_news = document.checked != document.current
        linked = self._linked_with(document)
        document.checked, document.findings = document.current, report.findings
        document.reach, document.is_listed = reach, not report.error
        if is_news:
            self._invalidate([*linked, *self._linked_with(document)])

    def _invalidate(self, documents: Iterable[Document]) -> None:
        for document in documents:
            document.is_listed = False
            self._stale += [] if document in self._stale else [document]

    def _linked_with(self, document: Document) -> list[Document]:
        """A module's findings depend on the programs that use it, as theirs do on it."""
        return [
            other
            for other in self.documents.values()
            if other is not document
            if document.current.path in other.reach.files
            or other.current.path in document.reach.files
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
            # The session collects garbage itself, between programs.
            return await asyncio.wrap_future(
                self._thread.submit(collector.paused()(work), abandoned.is_set)
            )
        finally:
            abandoned.set()


def _is_half_typed(document: Document, report: FileReport) -> bool:
    broken = {finding.span.cell for finding in report.findings if is_unreadable(finding)}
    texts = document.current.cells()
    return any(cell in broken and text.uri == document.typed_in for cell, text in texts)
