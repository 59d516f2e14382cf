"""Seeded fuzzing of the readers. Set FUZZ_SCALE to run that many times as long."""

import io
import json
import os
import random
import tokenize
import warnings
from pathlib import Path

import hypothesmith
from ast_oracle import disagreements, lower, python_tree
from hypothesis import HealthCheck, given, settings

from autolint.diagnostics.noqa import Suppressions
from autolint.source.lexing import code_only, scan
from autolint.source.reading import source_from_bytes
from autolint.source.spans import Edit
from autolint.source.text import Unreadable
from autolint.syntax.parsing import parse
from autolint.syntax.walk import walk

SCALE = int(os.environ.get("FUZZ_SCALE", "1"))
SAMPLE = Path(__file__).with_name("every_construct.txt").read_text(encoding="utf-8")
STATEMENTS = python_tree(SAMPLE).body
PIECES = [
    *"()[]{}:;,.*=#'\"\\ \t\n\f!?%é😀",
    *('"""', "f'{", "\\\n", "  # noqa\n", "not ", "await ", "lambda: ", " if a else ", "1", "_"),
]
MAGICS = ["%time ", "%%time\n", "!ls \\\n", "x = !", "%%bash\n", "\r\n", "\r", "  "]


def mutate(text, rng, pieces=PIECES):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text) + 1)
        if rng.random() < 0.3:
            closing = min(at + rng.randint(1, 8), len(text))
            text = f"{text[:at]}({text[at:closing]}){text[closing:]}"
        else:
            text = text[:at] + rng.choice([*pieces, ""]) + text[at + rng.choice([0, 0, 1, 3]) :]
    return text


def some_statements(rng):
    lines = SAMPLE.splitlines(keepends=True)
    statement = rng.choice(STATEMENTS)
    return "".join(lines[statement.lineno - 1 : statement.end_lineno])


def is_python(text):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(text, "sample.py", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return True


def check_program(text):
    """Returns whether it could be compared with Python's reading."""
    assert len(code_only(text)) == len(text)
    try:
        module = lower(text)
    except Unreadable as problem:
        assert problem.span.line <= text.count("\n") + text.count("\r") + 1
        assert not is_python(text) or "libcst cannot" in problem.reason, text
        return False
    for node in walk(module.body):
        start, end = module.offsets(node)
        assert 0 <= start < end <= len(module.source.text), text
    if is_python(text):
        assert disagreements(module.source.text) == [], text
    return is_python(text)


@settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=15 * SCALE,
    suppress_health_check=list(HealthCheck),
)
@given(hypothesmith.from_grammar(auto_target=False))
def test_generated_programs(text):
    check_program(text)


def test_mutated_programs():
    rng = random.Random(1)
    compared = sum(check_program(mutate(some_statements(rng), rng)) for _ in range(600 * SCALE))
    assert compared > 20  # Other seeds, as in the long fuzz, leave fewer mutants valid.


def test_comments_are_those_that_python_sees():
    rng = random.Random(2)
    for _ in range(600 * SCALE):
        text = mutate(some_statements(rng), rng, ["#", "'", '"', "\\", "  # noqa\n", "{", "}"])
        comments = [text[start:end] for kind, start, end in scan(text) if kind == "comment"]
        if is_python(text):
            tokens = tokenize.generate_tokens(io.StringIO(text).readline)
            assert comments == [t.string for t in tokens if t.type == tokenize.COMMENT], text


def test_mutated_notebooks():
    rng = random.Random(3)
    edited = 0
    for _ in range(300 * SCALE):
        texts = [rng.choice(["", "", *MAGICS]) + some_statements(rng) for _ in range(2)]
        texts[0] = mutate(texts[0], rng, PIECES + MAGICS)
        cells = [{"cell_type": "code", "source": text.splitlines(keepends=True)} for text in texts]
        raw = json.dumps({"cells": cells}, indent=rng.choice([None, 1]))
        if rng.random() < 0.2:
            raw = mutate(raw, rng)
        try:
            source = source_from_bytes(raw.encode(), Path("n.ipynb"))
        except Unreadable:
            continue
        module, suppressions = parse(source), Suppressions(source)
        names = [node for node in walk(module.body) if module.text(node).isidentifier()]
        if names:
            name = rng.choice(names)
            span, (start, end) = module.span(name), module.offsets(name)
            assert not suppressions.covers(span, "AG101") or "noqa" in "".join(span.lines)
            if "get_ipython" not in source.text:
                after = source.edited([Edit(span, "renamed")])
                assert after.text == source.text[:start] + "renamed" + source.text[end:], raw
                edited += 1
    assert edited > 50
