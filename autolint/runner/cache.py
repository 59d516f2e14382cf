"""Remembers each file's report for as long as nothing that it rests on changes.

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

import autolint.rules
from autolint.diagnostics.outcome import FileReport
from autolint.project.dependencies import digest, still_valid
from autolint.runner import plain_data
from autolint.runner.tasks import Result, Task

_MARKERS = {
    ".gitignore": "*\n",
    "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n",  # backups pass it over
}


class Cache:
    """Looks at each dependency once, so it serves one pass over files that hold still."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._entries = folder / "reports"
        self._is_unchanged = functools.cache(lambda path, was: still_valid({path: was}, {}))
        self._is_as_probed = functools.cache(lambda path, was: still_valid({}, {path: was}))

    def load(self, task: Task, data: bytes) -> Result | None:
        content = digest(data)
        entry = self._entry(task)
        try:
            if not entry.is_file():
                return None
            checksum, _, payload = entry.read_bytes().partition(b"\n")
            if checksum != _checksum(task, content, payload):
                return None
            read, probed, report = json.loads(payload)
            if all(map(self._is_unchanged, read, read.values())) and all(
                map(self._is_as_probed, probed, probed.values())
            ):
                return Result(plain_data.load(FileReport, report), content, read, probed)
        except (OSError, ValueError, TypeError, AttributeError, RecursionError):
            pass
        return None

    def store(self, task: Task, result: Result) -> None:
        if result.report.error:
            return  # the next run may have more luck
        payload = json.dumps([result.read, result.probed, result.report], default=vars).encode()
        # A torn or interleaved write fails the checksum, so entries need no lock.
        with contextlib.suppress(OSError):
            self._prepare()
            entry = self._entry(task)
            entry.unlink(missing_ok=True)  # never write through a link
            with entry.open("xb") as stream:
                stream.write(_checksum(task, result.digest, payload) + b"\n" + payload)

    def _entry(self, task: Task) -> Path:
        return self._entries / (
            digest(os.fsencode(task.path)) + ("+" if task.cross_file_fixes else "")
        )

    def _prepare(self) -> None:
        if not self._entries.is_dir():
            # Marks would hide the user's own files, if the folder was there for other things.
            is_ours = not self._folder.is_dir() or not any(self._folder.iterdir())
            self._entries.mkdir(parents=True, exist_ok=True)
            for name, text in _MARKERS.items():
                with ((self._folder if is_ours else self._entries) / name).open("x") as stream:
                    stream.write(text)


def _checksum(task: Task, content: str, payload: bytes) -> bytes:
    """Covers the entry and its key alike, so a stale entry and a damaged one both miss."""
    options = task.settings.options_for(task.path)
    key = (own_code(), task.path, content, sorted(options.codes), options.wrappers)
    return digest(
        ascii((key, task.settings.src, task.cross_file_fixes)).encode() + payload
    ).encode()


@functools.cache
def own_code() -> str:
    """A digest of autolint's code and data, and of the versions of Python and libcst."""
    files = []
    for top in dict.fromkeys([str(Path(__file__).parents[1]), *autolint.rules.__path__]):
        for folder, folders, names in os.walk(top):
            folders[:] = sorted(name for name in folders if name != "__pycache__")
            files += [os.path.join(folder, name) for name in sorted(names)]
    libcst = importlib.util.find_spec("libcst")
    if libcst is not None and libcst.origin is not None:
        files.append(os.path.join(os.path.dirname(libcst.origin), "_version.py"))
    whole = hashlib.sha256(sys.version.encode())
    for file in files:
        with contextlib.suppress(OSError), open(file, "rb") as stream:
            whole.update(os.fsencode(file) + b"\0" + stream.read() + b"\0")
    return whole.hexdigest()
