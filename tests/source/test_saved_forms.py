import codecs
import os
import pickle
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autolint.source.reading import (
    MAX_SCRIPT_BYTES,
    read_source,
    source_from_bytes,
    source_from_text,
)
from autolint.source.spans import Edit, Span
from autolint.source.text import Unreadable

PATH = Path("тренировка.py")
FORMS = {
    "plain": lambda text: text.encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed": lambda text: text.replace("\n", "\r\n", 1).replace("if", "\rif").encode(),
    "latin-1": lambda text: ("# -*- coding: latin-1-unix -*-\n# é\n" + text).encode("latin-1"),
    "cp1251": lambda text: ("#!/bin/python\r# coding=cp1251\r# ж\r" + text).encode("cp1251"),
    "no final newline": lambda text: text.rstrip().encode(),
    "form feed": lambda text: ("\f\n# \x85\u2028\n" + text).encode(),
}


def replace(source, old, new):
    start = source.text.index(old)
    return Edit(source.span(start, start + len(old)), new)


@pytest.mark.parametrize("form", FORMS)
def test_an_edit_changes_no_other_byte(form):
    save = FORMS[form]
    source = source_from_bytes(save("a = 1\nif a:\n\ttotal += loss  # sum\n"), PATH)
    assert "\r" not in source.text
    edited = source.edited([replace(source, "loss", "loss.item()\n\tb = 2")])
    assert edited.to_bytes() == save("a = 1\nif a:\n\ttotal += loss.item()\n\tb = 2  # sum\n")


def test_columns_count_code_points():
    source = source_from_text('\ufeffs = "é😀"; x = y\r\n', PATH)
    span = replace(source, "y", "").span
    assert span == Span(str(PATH.absolute()), 1, 15, 1, 16, None, ('s = "é😀"; x = y',))
    assert source.to_bytes().startswith(codecs.BOM_UTF8)


def test_decoded_text_is_saved_as_its_cookie_says():
    source = source_from_text("# coding: latin-1\ns = 'é'\n", PATH)
    assert source.to_bytes().endswith(b"'\xe9'\n")


@pytest.mark.parametrize(
    ("data", "cause", "line"),
    [
        ("x = 1\n".encode("utf-16"), "UTF-16", 1),
        ("x = 1\n".encode("utf-16-le"), "UTF-16", 1),
        ("x = 1\n".encode("utf-16-be"), "UTF-16", 1),
        ("x = 1\n".encode("utf-32"), "UTF-32", 1),
        (b"x = 1\ny\0 = 2\n", "NUL", 2),
        (b"x = 1\n\ns = '\xe9'\n", "0xe9 is not valid utf-8", 3),
        (b"# coding: klingon\n", "klingon", 1),
        (b"# coding: hex\n", "'hex' is not a text encoding", 1),
        (b"x = 1\n# coding: latin-1\n# \xe9\n", "utf-8", 3),
        (codecs.BOM_UTF8 + b"# coding: latin-1\n", "byte order mark", 1),
        (b"version https://git-lfs.github.com/spec/v1\nsize 3\n", "Git LFS", 1),
    ],
)
def test_undecodable_files_name_the_cause(data, cause, line):
    with pytest.raises(Unreadable, match=cause) as raised:
        source_from_bytes(data, PATH)
    assert pickle.loads(pickle.dumps(raised.value)).span.line == line


def test_a_huge_file_is_refused_without_being_read(tmp_path):
    path = tmp_path / "huge.py"
    path.touch()
    os.truncate(path, MAX_SCRIPT_BYTES * 100)
    with pytest.raises(Unreadable, match="size limit"):
        read_source(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe.py")
    with pytest.raises(OSError, match="Not a regular file"):
        read_source(tmp_path / "pipe.py")


def test_edits_that_cannot_be_made_exactly_are_refused():
    source = source_from_bytes(b"# coding: ascii\nx = value\n", PATH)
    with pytest.raises(ValueError, match="overlap"):
        source.edited([replace(source, "valu", "a"), replace(source, "lue", "b")])
    with pytest.raises(ValueError, match="no line 9"):
        source.edited([Edit(Span("", 9, 1, 9, 1), "a")])
    with pytest.raises(ValueError, match="ascii"):
        source.edited([replace(source, "value", "é")])
    two_spellings = source_from_bytes(b"# coding: cp932\nx = '\x87\x90'\n", PATH)
    with pytest.raises(ValueError, match="outside the edit"):
        two_spellings.edited([replace(two_spellings, "x", "y")])


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.text("aé\r\n", max_size=10), st.text("b\n", max_size=3), st.data())
def test_editing_the_file_equals_editing_its_text(raw, new, data):
    source = source_from_text(raw, PATH)
    start = data.draw(st.integers(0, len(source.text)))
    end = data.draw(st.integers(start, len(source.text)))
    edited = source.edited([Edit(source.span(start, end), new)])
    assert edited.text == source.text[:start] + new + source.text[end:]


def test_emptying_a_line_between_a_cr_and_an_lf_keeps_both_ends():
    source = source_from_text("a\rb\n", PATH)
    assert source.edited([Edit(source.span(2, 3), "")]).text == "a\n\n"
