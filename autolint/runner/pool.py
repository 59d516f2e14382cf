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
from collections import defaultdict, deque
from collections.abc import Generator, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path

from autolint.project.snapshot import Unsaved
from autolint.runner.cache import Cache
from autolint.runner.tasks import Result, Task
from autolint.runner.worker import Worker


class Pool:
    """Its processes last until `close`, since each keeps the traces that its fixes will need."""

    def __init__(self, cache: Cache | None) -> None:
        self._cache = cache
        self._processes: list[_Process] = []
        self._finders: dict[Path, _Process] = {}

    def has_traces_of(self, path: Path) -> bool:
        return path in self._finders and self._finders[path].is_running

    def perform_all(
        self, tasks: Sequence[Task], unsaved: Unsaved, jobs: int
    ) -> Generator[tuple[int, Result], None, None]:
        """Each task's index and result, as they come."""
        importlib.import_module("autolint.runner.engine")  # once, for all the forks
        idle = deque(self._dealt(tasks, jobs))
        shares = [share for _, share in idle]
        busy: dict[Connection, tuple[_Process, deque[int], int]] = {}
        briefed: set[_Process] = set()
        try:
            while idle or busy:
                while idle:
                    process, share = idle.popleft()
                    if not share and not _take_over(shares, share):
                        continue
                    index = share.popleft()
                    try:
                        if process is None or not process.is_running:
                            self._processes.append(process := _Process(self._cache))
                        if process not in briefed:
                            briefed.add(process)
                            process.connection.send(unsaved)
                        process.connection.send(tasks[index])
                        busy[process.connection] = process, share, index
                    except OSError:  # no process can be had
                        worker = Worker(self._cache)
                        worker.unsaved = unsaved
                        yield index, worker.perform(tasks[index])
                        idle.append((None, share))
                ready = wait(list(busy)) if busy else []
                for connection in [each for each in busy if each in ready]:
                    process, share, index = busy[connection]
                    result = process.result()
                    del busy[connection]
                    if result.analysis.detections:
                        self._finders[tasks[index].path] = process
                    yield index, result
                    idle.append((process, share))
        finally:
            for process, _, _ in busy.values():  # Their answers would be taken for those of others.
                process.stop()

    def close(self) -> None:
        while self._processes:
            self._processes.pop().stop()

    def _dealt(self, tasks: Sequence[Task], jobs: int) -> list[tuple[_Process | None, deque[int]]]:
        """Who starts with which tasks. None stands for a new process."""
        own: dict[_Process, deque[int]] = defaultdict(deque)
        rest = []
        for index, task in enumerate(tasks):
            if self.has_traces_of(task.path):
                own[self._finders[task.path]].append(index)
            else:
                rest.append(index)
        others = [each for each in self._processes if each.is_running and each not in own]
        team = [*own, *others, *[None] * jobs][: max(jobs, len(own))]
        dealt = [(each, own[each] if each else deque[int]()) for each in team]
        for number, (_, share) in enumerate(dealt):
            share += rest[len(rest) * number // len(team) : len(rest) * (number + 1) // len(team)]
        return dealt


def _take_over(shares: Sequence[deque[int]], empty: deque[int]) -> bool:
    """Move the far half of the longest share to `empty`, so both stay in one piece."""
    longest = max(shares, key=len)
    for _ in range((len(longest) + 1) // 2):
        empty.appendleft(longest.pop())
    return bool(empty)


class _Process:
    def __init__(self, cache: Cache | None) -> None:
        # A fork starts with the engine loaded; elsewhere than on Linux, forking is not safe.
        if sys.platform == "linux":
            context = multiprocessing.get_context("fork")
        else:
            context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        with theirs:
            arguments = (theirs, self.connection, cache, gc.get_threshold())
            self._process = context.Process(target=_serve, args=arguments, daemon=True)
            self._process.start()

    @property
    def is_running(self) -> bool:
        return not self.connection.closed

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
    worker = Worker(cache)
    with contextlib.suppress(EOFError, OSError):
        while True:
            if isinstance(message := connection.recv(), Task):
                connection.send(worker.perform(message))
            else:
                worker.unsaved = message
