"""Tells which files cannot matter, so that they cost no parse by libcst, nor its import."""

from __future__ import annotations

import ast
import warnings
from pathlib import Path

from autolint.config.options import Wrappers
from autolint.config.settings import Settings
from autolint.project.discovery import shows_pytorch
from autolint.project.imports import Resolver
from autolint.project.outline import LEVELS_OF_IMPORTS, Outline, outline_of
from autolint.project.snapshot import Snapshot
from autolint.runtime import deep_stack
from autolint.source.lexing import code_only
from autolint.source.text import Source, Unreadable


def has_signs(content: bytes, wrappers: Wrappers) -> bool:
    groups = vars(wrappers).values()
    return shows_pytorch(content, (name.rpartition(".")[2] for each in groups for name in each))


def drives_pytorch(path: Path, settings: Settings, files: Snapshot) -> bool:
    """Whether a file with no sign of PyTorch is a script that sets such code to work."""
    level = {path: _outline(path, files)}
    if not level[path].runs:
        return False
    resolver = Resolver(settings.src, files.exists).extended(path, level[path].added_folders)
    seen = {path}
    for _ in range(LEVELS_OF_IMPORTS):
        imported = []
        for importer, outline in level.items():
            for each in outline.imports:
                for dotted in each.candidates:
                    found = resolver.find(importer, dotted, each.level)
                    if found and found.suffix == ".py" and found not in seen:
                        if has_signs(content_of(found, files), settings.wrappers):
                            return True
                        seen.add(found)
                        imported.append(found)
        level = {each: _outline(each, files) for each in imported}
    return False


def needs_parsing(source: Source, wrappers: Wrappers, *, only_syntax: bool) -> bool:
    """False if the file holds nothing to analyse, and Python itself vouches for its syntax."""
    is_idle = only_syntax or _only_speaks_of_pytorch(source, wrappers)
    if source.problems or (not is_idle and "def " in source.text):
        return True
    trees = deep_stack.run(_trees, source)
    if trees is None:
        return True  # libcst may know newer syntax, and otherwise says what is wrong
    nodes = () if is_idle else (node for tree in trees for node in ast.walk(tree))
    return any(map(_does_work, nodes))


def _only_speaks_of_pytorch(source: Source, wrappers: Wrappers) -> bool:
    """Whether it is a module whose signs are all in comments and strings."""
    if "import torch" in source.text or outline_of(source).runs:
        return False
    return not has_signs(code_only(source.text).encode(), wrappers)


def _does_work(node: ast.AST) -> bool:
    is_write = isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store)
    return is_write or isinstance(node, ast.Call | ast.AugAssign)


def _trees(source: Source) -> list[ast.Module] | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return [ast.parse(source.text[start:end]) for start, end in source.units]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _outline(path: Path, files: Snapshot) -> Outline:
    try:
        return outline_of(files.source(path))
    except (OSError, Unreadable):
        return Outline()


def content_of(path: Path, files: Snapshot) -> bytes:
    try:
        return files.content(path)
    except OSError:
        return b""
