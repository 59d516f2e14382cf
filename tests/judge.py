"""Run a program under real torch and report what happened.

    run = run_file(path)  # or run_text(source)
    run.error, run.last_line, run.live_nodes, run.leaves

One server process imports torch and forks for each program, so a run is cheap and leaves nothing
behind. The test process itself is never forked: it has threads.
"""

import atexit
import functools
import importlib.util
import json
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Leaf:
    """A leaf that a backward reached. `gradients` has the norm of its `.grad` after each one."""

    shape: tuple[int, ...]
    is_parameter: bool
    gradients: tuple[float, ...]
    stepped: bool  # by an optimizer, while it had a gradient other than zero


@dataclass(frozen=True)
class Run:
    """`error` is "Type: message", or empty. `error_line` is the innermost in the main file."""

    error: str = ""
    error_line: int = 0
    last_line: str = ""
    live_nodes: int = 0
    leaves: tuple[Leaf, ...] = ()

    @property
    def trained(self):
        """How many parameters of each shape got a gradient, and how many a step.

        Other leaves may be made anew in every pass, so each of their shapes counts once.
        """
        parameters, others = Counter(), Counter()
        for leaf in self.leaves:
            for what, happened in (("gradient", any(leaf.gradients)), ("step", leaf.stepped)):
                if happened and leaf.is_parameter:
                    parameters[what, leaf.shape] += 1
                elif happened:
                    others[what, leaf.shape] = 1
        return parameters + others


def run_file(path):
    """Run it as `__main__` in its own folder, from which it can import."""
    server = _server()
    try:
        print(json.dumps(str(Path(path).absolute())), file=server.stdin, flush=True)
        reply = json.loads(server.stdout.readline())
    except BaseException:  # a late reply must not be taken for the next program's
        _server.cache_clear()
        server.kill()
        raise
    leaves = tuple(
        Leaf(tuple(leaf["shape"]), leaf["is_parameter"], tuple(leaf["gradients"]), leaf["stepped"])
        for leaf in reply.pop("leaves", ())
    )
    return Run(**reply, leaves=leaves)


def run_text(text):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "program.py")
        path.write_text(text, encoding="utf-8")
        return run_file(path)


@functools.cache
def _server():
    if importlib.util.find_spec("torch") is None:
        raise ModuleNotFoundError("No module named 'torch'")  # tests/conftest.py makes it a skip
    server = subprocess.Popen(
        [sys.executable, "-m", "tests.judge_server"],
        cwd=Path(__file__).parent.parent,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(server.communicate)
    return server
