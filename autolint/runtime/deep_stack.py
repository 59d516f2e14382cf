"""Runs deeply recursive work where it cannot overflow the stack.

libcst's native parser recurses without a check, and so would take the whole process down.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

STACK_BYTES = 255 * 1024 * 1024  # Windows refuses 256 MB
RECURSION_LIMIT = 60_000
_FRAME_WORDS = 1 << 15
_POLL_SECONDS = 0.1

P = ParamSpec("P")
T = TypeVar("T")


class _ThisThread(threading.local):
    is_deep = False


_this_thread = _ThisThread()
_lock = threading.Lock()
_limits_to_restore: list[int] = []


def run(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Return `function(*args)`, or raise what it raises. A nested call stays on its thread."""
    if _this_thread.is_deep:
        return function(*args, **kwargs)
    results: list[T] = []
    errors: list[BaseException] = []

    def work() -> None:
        _this_thread.is_deep = True
        try:
            with _raised_recursion_limit():
                results.append(function(*args, **kwargs))
        except BaseException as error:
            errors.append(error)

    # Python keeps frames in 16 kB chunks, and maps one anew for each call that crosses into it.
    # One large frame at the bottom gets a large chunk, with room for the others.
    work.__code__ = work.__code__.replace(co_stacksize=_FRAME_WORDS)

    # A daemon, so that after Ctrl-C the process need not wait for it.
    thread = threading.Thread(target=work, name="autolint", daemon=True)
    with _lock:
        usual_size = threading.stack_size(STACK_BYTES)
        try:
            thread.start()
        finally:
            threading.stack_size(usual_size)
    while thread.is_alive():
        thread.join(_POLL_SECONDS)  # on Windows, Ctrl-C cannot end a wait without a timeout
    if errors:
        raise errors.pop()
    return results[0]


@contextmanager
def _raised_recursion_limit() -> Iterator[None]:
    """The limit belongs to the process, so the last thread to leave restores the first value."""
    with _lock:
        _limits_to_restore.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(RECURSION_LIMIT, sys.getrecursionlimit()))
    try:
        yield
    finally:
        with _lock:
            sys.setrecursionlimit(_limits_to_restore.pop())
