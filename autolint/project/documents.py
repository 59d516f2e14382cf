"""Reads a project's own YAML and JSON files as plain data."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

LARGEST_BYTES = 128_000
MOST_VALUES = 10_000
DEEPEST = 40
SUFFIXES = (".yaml", ".yml", ".json")


class Skipped(Exception):
    """Why a file is not used: a phrase of which the file is the subject."""


def parse_document(path: Path, content: bytes) -> object:
    if len(content) > LARGEST_BYTES:
        raise Skipped(f"is larger than {LARGEST_BYTES // 1000} kB")
    try:
        return _json(content) if path.suffix == ".json" else _yaml(content)
    except RecursionError:
        raise Skipped(f"nests more than {DEEPEST} levels deep") from None


def _json(content: bytes) -> object:
    try:
        document = json.loads(content)
    except ValueError as error:
        raise Skipped(f"is not valid JSON: {error}") from None
    _measure(document)
    return document


def _yaml(content: bytes) -> object:
    import yaml

    def parts(node: object) -> list[object]:
        if isinstance(node, yaml.MappingNode):
            return [each for pair in node.value for each in pair]
        return list(node.value) if isinstance(node, yaml.SequenceNode) else []

    try:
        # The loader in C is faster, but deep nesting overflows its stack.
        loader = yaml.SafeLoader(content)
        root = loader.get_single_node()
        # Aliases are measured before merge keys expand them.
        _measure(root, parts)
        return loader.construct_document(root) if root else None
    # A value that does not fit its explicit tag fails with one of Python's own errors.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            place = f"line {error.problem_mark.line + 1}"
            raise Skipped(f"is not safe, valid YAML: {error.problem} ({place})") from None
        raise Skipped(f"is not safe, valid YAML: {type(error).__name__}") from None


def _items(value: object) -> list[object]:
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, list) else []


def _measure(root: object, parts: Callable[[object], list[object]] = _items) -> None:
    level, count = [root], 0
    for _ in range(DEEPEST):
        inner: list[object] = []
        for each in level:
            inner += parts(each)
            if count + len(inner) > MOST_VALUES:
                raise Skipped(
                    f"has more than {MOST_VALUES:,} values, counting each use of an alias"
                )
        level, count = inner, count + len(inner)
    if level:
        raise Skipped(f"nests more than {DEEPEST} levels deep")
