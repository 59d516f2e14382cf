"""`--watch`: checks again whenever a file of the project changes."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from pathlib import Path

import watchfiles

from autolint.cli.arguments import settings_finder
from autolint.cli.check import check, new_session
from autolint.cli.streams import CLEAN, UsageError, complain, is_terminal
from autolint.config.settings import DEFAULT_EXCLUDE, SettingsError
from autolint.diagnostics.baseline import BaselineError
from autolint.project.discovery import SOURCE_SUFFIXES, absolute
from autolint.project.snapshot import Snapshot
from autolint.runner.projects import CONFIGURATION_SUFFIXES, root_of

_CLEAR_SCREEN = "\x1b[H\x1b[2J"
_TICK_MILLISECONDS = 200


def watch(options: Namespace) -> int:
    """Ends with Ctrl-C."""
    session = new_session(options)
    changes = watchfiles.watch(
        *_roots(options),
        watch_filter=lambda _, path: _bears_on_the_check(Path(path), options),
        rust_timeout=_TICK_MILLISECONDS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    # The first check waits for the first tick, so that no change slips in before the watch.
    for tick, changed in enumerate(changes):
        if changed or not tick:
            if is_terminal(sys.stdout):
                print(_CLEAR_SCREEN, end="", flush=True)
            session.projects.refresh()
            try:
                check(options, session=session)
            except (SettingsError, BaselineError) as error:
                complain(str(error))  # it may be mended with the next save
            sys.stdout.flush()
            if not options.quiet:
                print("Watching for changes; Ctrl-C ends it.", file=sys.stderr, flush=True)
    return CLEAN


def _roots(options: Namespace) -> set[Path]:
    """A file's findings rest on its whole project."""
    finder, files = settings_finder(options), Snapshot()
    roots = set()
    for name in options.paths or [os.curdir]:
        if not (path := absolute(name)).exists():
            raise UsageError(f"{name}: no such file or directory")
        roots.add(root_of(path / "__init__.py" if path.is_dir() else path, finder, files))
    return roots


def _bears_on_the_check(path: Path, options: Namespace) -> bool:
    own = [absolute(each) for each in (options.output_file, options.cache_dir) if each]
    if any(map(path.is_relative_to, own)) or ".autolint_cache" in path.parts:
        return False
    if not DEFAULT_EXCLUDE.isdisjoint(path.parts):
        return False
    # A name without a suffix may be a folder that was moved, or `.gitignore`.
    return path.suffix.lower() in ("", *SOURCE_SUFFIXES, *CONFIGURATION_SUFFIXES)
