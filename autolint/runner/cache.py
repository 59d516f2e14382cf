"""Keeps plain data on disk from one run to the next.

An entry is a line with a checksum, then JSON. Whatever goes wrong here costs only time.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import TypeVar

import autolint.rules
from autolint.project.dependencies import digest
from autolint.runner import plain_data

_T = TypeVar("_T")
_NOT_CODE = ("__pycache__", "vscode")  # In a checkout, the extension may have its node_modules.
_MARKERS = {
    ".gitignore": "*\n",
    "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n",  # backups pass it over
}


class Cache:
    """Holds one value for each `name`. It is found only under the `key` that it was stored with."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._entries = os.path.join(folder, "reports")

    def load(self, name: str, key: str, kind: type[_T]) -> _T | None:
        entry = self._entry(name)
        with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
            if os.path.isfile(entry):
                with open(entry, "rb") as stream:
                    checksum, _, payload = stream.read().partition(b"\n")
                if checksum == _checksum(name, key, payload):
                    return plain_data.load(kind, json.loads(payload))
        return None

    def store(self, name: str, key: str, value: object) -> None:
        payload = json.dumps(value, default=vars, separators=(",", ":")).encode()
        # A torn or interleaved write fails the checksum, so entries need no lock.
        with contextlib.suppress(OSError):
            self._prepare()
            entry = Path(self._entry(name))
            entry.unlink(missing_ok=True)  # never write through a link
            with entry.open("xb") as stream:
                stream.write(_checksum(name, key, payload) + b"\n" + payload)

    def _entry(self, name: str) -> str:
        return os.path.join(self._entries, digest(os.fsencode(name)))

    def _prepare(self) -> None:
        entries = Path(self._entries)
        if not entries.is_dir():
            # Marks would hide the user's own files, if the folder was there for other things.
            is_ours = not self._folder.is_dir() or not any(self._folder.iterdir())
            entries.mkdir(parents=True, exist_ok=True)
            for name, text in _MARKERS.items():
                with ((self._folder if is_ours else entries) / name).open("x") as stream:
                    stream.write(text)


def _checksum(name: str, key: str, payload: bytes) -> bytes:
    """Covers the entry and its key alike, so a stale entry and a damaged one both miss."""
    return digest(ascii((own_code(), name, key)).encode() + payload).encode()


@functools.cache
def own_code() -> str:
    """A digest of autolint's code and data, and of the versions of Python and libcst."""
    files = []
    for top in dict.fromkeys([str(Path(__file__).parents[1]), *autolint.rules.__path__]):
        for folder, folders, names in os.walk(top):
            folders[:] = sorted(name for name in folders if name not in _NOT_CODE)
            files += [os.path.join(folder, name) for name in sorted(names)]
    libcst = importlib.util.find_spec("libcst")
    if libcst is not None and libcst.origin is not None:
        files.append(os.path.join(os.path.dirname(libcst.origin), "_version.py"))
    whole = hashlib.sha256(sys.version.encode())
    for file in files:
        with contextlib.suppress(OSError), open(file, "rb") as stream:
            whole.update(os.fsencode(file) + b"\0" + stream.read() + b"\0")
    return whole.hexdigest()
