import json
import signal
import subprocess
import sys
import threading

import pytest
from ast_oracle import lower

from autolint.config.catalogue import all_rules
from autolint.runtime import deep_stack
from autolint.syntax import limits
from tests.linting import lint_file

CAPPED = """
import resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from autolint.source.reading import read_source
from autolint.source.text import Unreadable
from autolint.syntax.parsing import parse
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        module = parse(read_source(path))
        module.span(module.body[0])
        print(path.stem, "read", sep=":")
    except Unreadable as problem:
        print(path.stem, "limit" if "limit" in problem.reason else problem.reason, sep=":")
"""
CHAINS = {
    "sum": lambda n: "x = " + " + ".join(["f(a).b"] * n),
    "continued sum": lambda n: "x = a" + " \\\n + a" * n,
    "attributes": lambda n: "a1" + ".b1" * n,
    "calls": lambda n: "a" + "()" * n,
    "negations": lambda n: "-" * n + "a",
    "powers": lambda n: "a**" * n + "a",
    "conditionals": lambda n: "1if a else " * n + "a",
    "lambdas": lambda n: "lambda a,b:" * n + "a",
    "strings": lambda n: "x = (" + "'a'\n" * n + ")",
    "sum in an f-string": lambda n: "f'{" + "a+" * n + "a}'",
    "managers": lambda n: "with " + "a, " * n + "a: b",
    "elifs": lambda n: "if a: b\n" + "elif a:\n b\n" * n,
    "cases": lambda n: "match a:\n" + " case 1: b\n" * n,
}
NESTS = {
    "brackets": lambda n: "f([" * (n // 2) + "])" * (n // 2),
    "f-strings": lambda n: 'f"{' * (n // 2) + "a" + '}"' * (n // 2),
    "blocks": lambda n: "".join(" " * i + "if a:\n" for i in range(min(n, 500))) + " " * 500 + "a",
}

posix_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and signals")


def read_under_caps(programs, folder):
    for name, text in programs.items():
        (folder / f"{name}.py").write_text(text + "\n")
    done = subprocess.run([sys.executable, "-c", CAPPED, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(line.split(":", 1) for line in done.stdout.splitlines())


@posix_only
def test_below_the_limits_everything_is_read(tmp_path):
    programs = {name: make(limits.MAX_CHAIN - 10) for name, make in CHAINS.items()}
    programs |= {name: make(limits.MAX_NESTING - 2) for name, make in NESTS.items()}
    programs["data"] = "x = [" + "-1.5, 'a', " * 2_000 + "]"
    assert read_under_caps(programs, tmp_path) == dict.fromkeys(programs, "read")


@posix_only
def test_beyond_the_limits_nothing_crashes(tmp_path):
    programs = {name: make(30_000) for name, make in (CHAINS | NESTS).items()}
    programs["unclosed"] = "(" * 100_000
    programs["nested sums"] = "(" * 50 + "a" + ("+a" * 1_000 + ")") * 50
    programs["data"] = "x = [" + "1," * limits.MAX_TOKENS + "]"
    assert read_under_caps(programs, tmp_path) == dict.fromkeys(programs, "limit")


def test_a_notebook_with_too_much_code_to_parse_is_reported(tmp_path):
    cell = {"cell_type": "code", "source": "import torch\n" + "#" * limits.MAX_CHARACTERS}
    notebook = tmp_path / "long.ipynb"
    notebook.write_text(json.dumps({"nbformat": 4, "cells": [cell]}))
    [finding] = lint_file(notebook)
    assert finding.code == "AG001" and "size limit" in finding.message


def test_strings_and_comments_do_not_count():
    assert len(lower(f"x = '{'(+' * 5_000}'  # {'[-' * 5_000}\n").body) == 1


def test_the_page_states_the_limits():
    page = all_rules()["AG001"].page
    for limit in (limits.MAX_TOKENS, limits.MAX_NESTING, limits.MAX_CHAIN, limits.MAX_BRANCHES):
        assert f"| {limit:,} " in page


def test_the_deep_stack_is_deep_reentrant_and_tidy():
    def depth(n):
        return sum(map(depth, [n - 1])) + 1 if n and sys.version_info < (3, 12) else plain(n)

    def plain(n):
        return plain(n - 1) + 1 if n else 0

    limit = sys.getrecursionlimit()
    assert deep_stack.run(depth, 20_000) == 20_000
    outer, inner = deep_stack.run(
        lambda: (threading.get_ident(), deep_stack.run(threading.get_ident))
    )
    assert outer == inner != threading.get_ident()
    with pytest.raises(RecursionError):
        deep_stack.run(depth, -1)
    assert sys.getrecursionlimit() == limit


@posix_only
def test_ctrl_c_does_not_wait_for_the_work():
    script = (
        "from autolint.runtime import deep_stack\n"
        "import signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def work():\n"
        "    print(flush=True)\n"
        "    while True: pass\n"
        "deep_stack.run(work)\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
