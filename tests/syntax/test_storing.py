"""Lowered modules in the cache."""

import dataclasses
from pathlib import Path

import libcst as cst
import pytest

from autolint.runner.cache import Cache
from autolint.source.reading import source_from_text
from autolint.syntax import ir
from autolint.syntax.parsing import parse, parse_cached
from autolint.syntax.walk import walk

EVERY_CONSTRUCT = Path(__file__).with_name("every_construct.txt").read_text(encoding="utf-8")
CONSTANTS = "x = b'\\xff', -2j, ..., 1e999, 1.0, 1, True, None, '\\ud800', []\n"
LAST_CASES = "match a:\n case _:\n  b\n  c\nmatch a:\n case x:\n  b\n case 1:\n  never\n"


def script(text):
    return source_from_text(text, Path("sample.py"))


def described(module):
    def shown(value):
        if isinstance(value, ir.Node):
            return type(value), module.offsets(value)
        if isinstance(value, ir.Suite):
            return shown((value.body, value.is_generator, value.local_names))
        return [*map(shown, value)] if isinstance(value, tuple) else (type(value), value)

    return [
        (
            module.header_span(node),
            [shown(getattr(node, it.name)) for it in dataclasses.fields(node)[2:]],
        )
        for node in [*walk(module.body)]
    ]


@pytest.mark.parametrize("text", [EVERY_CONSTRUCT, CONSTANTS, LAST_CASES], ids=len)
def test_a_stored_module_comes_back_the_same_without_a_parse(text, tmp_path, monkeypatch):
    parse_cached(script(text), Cache(tmp_path))
    with monkeypatch.context() as patch:
        patch.delattr(cst, "parse_module")
        module = parse_cached(script(text), Cache(tmp_path))
    assert all(node.module is module for node in walk(module.body))
    assert described(module) == described(parse(script(text)))


def test_an_edited_file_is_parsed_again(tmp_path):
    for number in (1, 2, 1):
        assert parse_cached(script(f"x = {number}"), Cache(tmp_path)).body[0].value.value == number


@pytest.mark.parametrize("entry", ["{", "[1, []]", "[[999], []]", '[["a"], []]', "[[0], [[1]]]"])
def test_an_entry_that_is_not_lowered_code_is_passed_over(entry, tmp_path, monkeypatch):
    monkeypatch.setattr(Cache, "load", lambda *_: entry)
    assert parse_cached(script("x = 1"), Cache(tmp_path)).body[0].value.value == 1


def test_a_number_too_long_for_json_is_still_read(tmp_path):
    for _ in range(2):
        module = parse_cached(script(f"x = 0x{'f' * 9000}"), Cache(tmp_path))
        assert module.body[0].value.value == 16**9000 - 1
