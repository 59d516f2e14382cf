"""Spreads tasks over worker processes. A worker that dies costs the one program that it held.

The pools of the standard library lose every pending task when a process dies, and deal tasks out
in turn, where a worker here should get neighbouring files, which share their imports.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Generator, Sequence
from multiprocessing.connection import Connection, wait

from autolint.project.snapshot import Unsaved
from autolint.runner.cache import Cache
from autolint.runner.tasks import Result, Task
from autolint.runner.worker import Worker


def perform_all(
    tasks: Sequence[Task], unsaved: Unsaved, cache: Cache | None, jobs: int
) -> Generator[tuple[int, Result], None, None]:
    """Each task's index and result, as they come."""
    importlib.import_module("autolint.runner.engine")  # once, for all the forks
    count = len(tasks)
    shares = [deque(range(count * n // jobs, count * (n + 1) // jobs)) for n in range(jobs)]
    busy: dict[Connection, tuple[_Process, deque[int], int]] = {}
    idle: list[tuple[_Process | None, deque[int]]] = [(None, share) for share in shares]
    started: list[_Process] = []
    try:
        while idle or busy:
            while idle:
                process, share = idle.pop()
                if not share and not _take_over(shares, share):
                    continue
                index = share.popleft()
                try:
                    if process is None:
                        started.append(process := _Process(unsaved, cache))
                    process.connection.send(tasks[index])
                    busy[process.connection] = process, share, index
                except OSError:  # no process can be had
                    yield index, _worker(unsaved, cache).perform(tasks[index])
                    idle.append((None, share))
            ready = wait(list(busy)) if busy else []
            for connection in [each for each in busy if each in ready]:
                process, share, index = busy.pop(connection)
                yield index, process.result()
                idle.append((None if connection.closed else process, share))
    finally:
        for each in started:
            each.stop()


def _take_over(shares: Sequence[deque[int]], empty: deque[int]) -> bool:
    """Move the far half of the longest share to `empty`, so both stay in one piece."""
    longest = max(shares, key=len)
    for _ in range((len(longest) + 1) // 2):
        empty.appendleft(longest.pop())
    return bool(empty)


class _Process:
    def __init__(self, unsaved: Unsaved, cache: Cache | None) -> None:
        # A fork starts with the engine loaded; elsewhere than on Linux, forking is not safe.
        if sys.platform == "linux":
            context = multiprocessing.get_context("fork")
        else:
            context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        with theirs:
            arguments = (theirs, self.connection, unsaved, cache, gc.get_threshold())
            self._process = context.Process(target=_serve, args=arguments, daemon=True)
            self._process.start()

    def result(self) -> Result:
        try:
            result: Result = self.connection.recv()
        except (EOFError, OSError):
            self._process.join()
            self.connection.close()
            status = self._process.exitcode or 0
            cause = f"exited with status {status}"
            if status < 0:
                cause = f"died: {(signal.strsignal(-status) or f'signal {-status}').lower()}"
            return Result(error=f"the process that checked it {cause}")
        return result

    def stop(self) -> None:
        self._process.kill()  # it holds nothing that is not also on disk
        self._process.join()
        self.connection.close()


def _serve(
    connection: Connection,
    parents_end: Connection,
    unsaved: Unsaved,
    cache: Cache | None,
    thresholds: tuple[int, ...],
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    for number in signal.Signals:
        if callable(signal.getsignal(number)):  # a handler of the parent's
            signal.signal(number, signal.SIG_DFL)
    parents_end.close()  # or this process would outlive a parent that is killed
    gc.freeze()
    gc.set_threshold(*thresholds)
    worker = _worker(unsaved, cache)
    with contextlib.suppress(EOFError, OSError):
        while True:
            connection.send(worker.perform(connection.recv()))


def _worker(unsaved: Unsaved, cache: Cache | None) -> Worker:
    worker = Worker(cache)
    worker.unsaved = unsaved
    return worker
