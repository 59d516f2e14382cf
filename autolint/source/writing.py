"""Writes a file whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from pathlib import Path

CHANGED = "it changed while it was being checked"


def write_atomically(path: Path, data: bytes, *, expected: bytes | None = None) -> None:
    """Replace the file that `path` leads to, keeping its owner, permissions and attributes.

    Raises OSError, with the file as it was, if it is read-only or no longer holds `expected`.
    """
    target = Path(os.path.realpath(path))
    if is_replaced := target.exists():
        require_writable(target)
    draft = target.with_name(f".autolint-{os.urandom(6).hex()}.tmp")
    mode = 0o600 if is_replaced else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if is_replaced:
            _copy_access(target, draft)
        # Checked last, to leave an editor the least time to save in between.
        if expected is not None:
            require_writable(target, expected=expected)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def require_writable(file: Path, *, expected: bytes | None = None) -> None:
    """A rename would go through all the same, since it asks only the folder's permission."""
    mode = file.stat().st_mode
    if not stat.S_ISREG(mode):
        raise OSError("it is not a regular file")
    if not mode & 0o222 or not os.access(file, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")
    if expected is not None and file.read_bytes() != expected:
        raise OSError(CHANGED)


def _copy_access(original: Path, draft: Path) -> None:
    status = original.stat()
    if hasattr(os, "chown"):
        for owner in (-1, status.st_uid):  # anyone may keep the group; only root, the owner
            with contextlib.suppress(OSError):
                os.chown(draft, owner, status.st_gid)
    if hasattr(os, "listxattr"):
        _copy_attributes(original, draft)
    os.chmod(draft, stat.S_IMODE(status.st_mode))


def _copy_attributes(original: Path, draft: Path) -> None:
    """The ACL is one of them. A draft may have inherited one from its folder."""
    wanted, present = _attributes(original), _attributes(draft)
    for name in present.keys() - wanted.keys():
        os.removexattr(draft, name)
    # The ACL last, as it may take away the right to set the others.
    for name in sorted(wanted, reverse=True):
        if present.get(name) != wanted[name]:
            os.setxattr(draft, name, wanted[name])
    with contextlib.suppress(OSError):
        os.setxattr(draft, "security.selinux", os.getxattr(original, "security.selinux"))


def _attributes(file: Path) -> dict[str, bytes]:
    """Without those under `security`, which the system keeps, and which may sign the content."""
    try:
        names = os.listxattr(file)
    except OSError:  # the file system has none
        return {}
    return {name: os.getxattr(file, name) for name in names if not name.startswith("security.")}
