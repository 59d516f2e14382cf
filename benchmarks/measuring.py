"""Runs one command, and takes its time and memory from the operating system."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_ROOT = Path(__file__).parent.parent
_MAXRSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


@dataclass(frozen=True)
class Cost:
    """`cpu` includes the command's workers, and `megabytes` is the peak of its largest process."""

    cpu: float
    megabytes: float
    stdout: str
    stderr: str


def measure(*command: str | Path, allowed: tuple[int, ...] = (0, 1)) -> Cost:
    """The command's status must be among the `allowed`: a run that fails is no measurement."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        process = subprocess.Popen(command, cwd=_ROOT, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        stdout, stderr = (each.read().decode(errors="replace") for each in (out, err))
    if process.returncode not in allowed:
        words = " ".join(map(str, command))[:200]
        raise ValueError(f"`{words}` exited with {process.returncode}: {stderr.strip()[-500:]}")
    cpu = usage.ru_utime + usage.ru_stime
    return Cost(cpu, usage.ru_maxrss / _MAXRSS_PER_MB, stdout, stderr)


def best(times: int, *command: str | Path) -> Cost:
    """The quickest of several runs, since noise only ever adds time."""
    return min((measure(*command) for _ in range(times)), key=lambda cost: cost.cpu)


def side_by_side(*measurements: Callable[[], T]) -> list[T]:
    """Takes them at the same time, and on Linux on the same core.

    A shared machine's speed drifts by half within minutes, and this way it drifts alike for all.
    """

    def pinned(measurement: Callable[[], T]) -> T:
        if sys.platform == "linux":  # It holds for this thread, and the processes that it starts.
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        return measurement()

    with ThreadPoolExecutor(len(measurements)) as threads:
        return list(threads.map(pinned, measurements))
