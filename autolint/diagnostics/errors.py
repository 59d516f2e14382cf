"""Says in one line what went wrong, where a traceback would otherwise be shown."""

from __future__ import annotations

import os


def describe_internal_error(error: BaseException) -> str:
    """A bug in autolint, with enough of its place to report it."""
    if isinstance(error, MemoryError):
        return "ran out of memory"
    cause = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(":")[:300]
    frame = error.__traceback__
    while frame is not None and frame.tb_next is not None:
        frame = frame.tb_next
    if frame is not None:
        cause += f", at {os.path.basename(frame.tb_frame.f_code.co_filename)}:{frame.tb_lineno}"
    return f"internal error in autolint, please report it ({cause})"


def describe_os_error(error: OSError) -> str:
    """The cause alone, since the caller names the file."""
    cause = error.strerror or str(error)
    return cause[:1].lower() + cause[1:]
