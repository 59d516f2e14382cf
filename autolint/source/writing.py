"""Writes a file whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from pathlib import Path


def write_atomically(path: Path, data: bytes, *, expected: bytes | None = None) -> None:
    """Replace the file that `path` leads to, keeping its permissions and its owner.

    Raises OSError, with the file as it was, if it is read-only or no longer holds `expected`.
    """
    target = Path(os.path.realpath(path))
    before = target.stat() if target.exists() else None
    if before is not None:
        _require_writable(target, before)
    draft = target.with_name(f".autolint-{os.urandom(6).hex()}.tmp")
    mode = 0o666 if before is None else 0o600
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if before is not None:
            _copy_access(before, draft)
        # Checked last, to leave an editor the least time to save in between.
        if expected is not None and target.read_bytes() != expected:
            raise OSError("it changed while it was being checked")
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _require_writable(target: Path, status: os.stat_result) -> None:
    """A rename would go through all the same, since it asks only the folder's permission."""
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is not a regular file")
    if not status.st_mode & 0o222 or not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")


def _copy_access(status: os.stat_result, draft: Path) -> None:
    if hasattr(os, "chown"):
        for owner in (-1, status.st_uid):  # anyone may keep the group; only root, the owner
            with contextlib.suppress(OSError):
                os.chown(draft, owner, status.st_gid)
    os.chmod(draft, stat.S_IMODE(status.st_mode))
