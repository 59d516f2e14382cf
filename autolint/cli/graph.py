"""`autolint --graph FILE[:LINE]`."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TextIO

from autolint.cli.streams import CLEAN, UsageError
from autolint.config.settings import SettingsFinder
from autolint.graph.building import build
from autolint.graph.formats import as_dot, as_json, as_mermaid
from autolint.graph.places import short
from autolint.graph.tree import write_tree
from autolint.graph.view import Place, View
from autolint.project.workspace import Workspace
from autolint.report.plain import emit
from autolint.runner.checking import check_document
from autolint.runtime import deep_stack
from autolint.source.reading import read_source
from autolint.source.text import Unreadable

_FORMATS = {"mermaid": as_mermaid, "dot": as_dot, "json": as_json}


def view_of(target: str, finder: SettingsFinder) -> View:
    """Raises UsageError if the target cannot be read, or has nothing to show."""
    with_line = None if os.path.exists(target) else re.fullmatch(r"(.+):([0-9]{1,9})", target)
    name, line = (with_line[1], int(with_line[2])) if with_line else (target, None)
    path = Path(os.path.abspath(name))
    settings = finder.for_folder(path.parent)
    workspace = Workspace(settings.src)
    try:
        source = read_source(path)
        module = deep_stack.run(workspace.parse, source)
    except Unreadable as problem:
        where = short(Place(name, problem.span.line, problem.span.cell), name)
        raise UsageError(f"{name}:{where}: {problem.reason}") from None
    report = check_document(source, settings, workspace, fixes=False)
    if report.error:
        raise UsageError(f"{name}: {report.error}")
    wrappers = settings.options_for(path).wrappers
    view = deep_stack.run(build, module, workspace, wrappers, report.findings, line)
    if not view.walks:
        where = "in this file" if line is None else "on this line"
        raise UsageError(f"{target}: no PyTorch backward() or forward method {where}")
    return view


def show(view: View, output_format: str, stream: TextIO, *, color: bool) -> int:
    if output_format in _FORMATS:
        emit(stream, _FORMATS[output_format](view))
    else:
        write_tree(view, stream, color=color)
    return CLEAN
