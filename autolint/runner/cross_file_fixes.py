"""Decides which findings may be repaired in another file than the one that revealed them.

That depends on what else is checked, so it takes a second analysis of the few files concerned.
Each finding is left to the one file that it is shown for, so no two edits compete for a place.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from autolint.config.options import CrossFileFix
from autolint.runner.relocating import Shown, placed, unaccepted
from autolint.runner.tasks import Result, Task, reports_of

# Each is rehearsed with the edit. A module that more files use is left to its author.
_MOST_USERS = 24


def second_tasks(
    tasks: Sequence[Task], results: Mapping[Path, Result], closed: Collection[Path] = ()
) -> list[Task]:
    """The tasks that must be done again, now that all files are known. `closed` get no edits."""
    if len(tasks) < 2 or not any(result.report.findings for result in results.values()):
        return []
    asked = {task.path: task for task in tasks}
    users_of = functools.cache(lambda path: tuple(_users(path, tasks, results)))
    second: dict[Path, Task] = {}

    def may_edit(path: Path, code: str) -> bool:
        if path not in asked or path in closed or (path in results and results[path].report.error):
            return False
        return code in asked[path].settings.options_for(path).codes

    for home, all_shown in placed(tasks, unaccepted(tasks, reports_of(results))).items():
        for shown in all_shown:
            code, finder = shown.finding.code, shown.finder
            own = [each for each in shown.replaces if each.fix.edits]
            if own and asked[home].fixes:
                task = second.get(home, asked[home])
                second[home] = replace(task, withheld=(*task.withheld, *own))
            for path in _files_in(shown) if own or not shown.finding.fix.edits else ():
                if not may_edit(path, code):
                    continue
                users = tuple(each for each in users_of(path) if each != finder)
                if len(users) <= _MOST_USERS:
                    alone = own[0].fix if own and path == home else None
                    cross_file = CrossFileFix(code, shown.cause, path, users, alone)
                    task = second.get(finder, asked[finder])
                    second[finder] = replace(
                        task, cross_file_fixes=(*task.cross_file_fixes, cross_file)
                    )
    return [second[task.path] for task in tasks if task.path in second]


def _files_in(shown: Shown) -> list[Path]:
    """The other files that its story leads through."""
    spans = (shown.cause, *(note.span for note in shown.finding.notes))
    paths = dict.fromkeys(Path(span.path) for span in spans)
    return [path for path in paths if path != shown.finder]


def _users(module: Path, tasks: Sequence[Task], results: Mapping[Path, Result]) -> Iterator[Path]:
    """A file may import it without a rehearsal having read it, or with no sign of PyTorch."""
    name = module.parent.name if module.stem == "__init__" else module.stem
    named = re.escape(os.fsencode(name))
    imports = re.compile(rb"\b(?:from|import)\b(?:[^\n(]*|[^\n(]*\([^()]*)\b%s\b" % named)
    for task in tasks:
        result = results.get(task.path)
        was_read = result is not None and str(module) in result.read
        if task.path != module and (
            was_read or (_may_reach(task.path, module) and imports.search(_content(task)))
        ):
            yield task.path


def _may_reach(importer: Path, module: Path) -> bool:
    """Not if it has a neighbour of that name, as each of many small projects has a `model.py`."""
    neighbour = importer.with_name(module.name)
    return neighbour == module or module.stem == "__init__" or not os.path.exists(neighbour)


def _content(task: Task) -> bytes:
    try:
        return task.content()
    except OSError:
        return b""
