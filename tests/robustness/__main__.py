"""Fuzz the whole analysis, and print a small program for each kind of internal error."""

import argparse
import itertools
import random
import sys
import time
from types import SimpleNamespace
from unittest import mock

from tests.robustness.caps import ROOT, cap
from tests.robustness.faults import described, fault_of, shrink
from tests.robustness.mutating import Mutator

ROUND = 200  # mutants between two turns of the slower generators
GRAPH_SHARE = 0.15


def generated(seed, count):
    import hypothesis  # These take seconds to load, and a short run does without them.
    import hypothesmith

    programs = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        deadline=None,
        database=None,
        max_examples=count,
        suppress_health_check=list(hypothesis.HealthCheck),
        phases=[hypothesis.Phase.generate],
    )
    @hypothesis.given(hypothesmith.from_grammar(auto_target=False))
    def keep(text):
        programs.append(f"import torch\n{text}")

    keep()
    return programs


def programs(rng):
    mutator = Mutator(rng)
    while True:
        for turn in range(ROUND):
            # A program of misuses takes ten times as long as a mutant.
            yield mutator.program() if turn % 8 else (ROOT / "program.py", mutator.misuse())
        for text in generated(rng.getrandbits(32), 5):
            yield ROOT / "program.py", text


def reader_faults(rng):
    """One turn of the fuzzers of the lowering, of `# noqa` comments and of notebooks."""
    sys.path.append(str(ROOT / "tests" / "syntax"))
    import test_reader_fuzzing as readers

    sys.path.pop()
    for fuzz in (
        readers.test_mutated_programs,
        readers.test_comments_are_those_that_python_sees,
        readers.test_mutated_notebooks,
    ):
        try:
            # Their own seeds are fixed, and would try the same inputs at every turn.
            with mock.patch.object(readers, "random", SimpleNamespace(Random=lambda seed: rng)):
                fuzz()
        except Exception as error:
            yield described(error)


def smallest(path, text, graph, name):
    if name.startswith(("TooSlow", "MemoryError")):
        return text
    return shrink(text, lambda cut: (fault_of(path, cut, graph) or [""])[0] == name)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.robustness", description=__doc__)
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--minutes", type=float, help="run this long, fuzzing the readers too")
    length.add_argument("--programs", type=int, help="check this many programs")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    cap()
    rng, seen, count = random.Random(arguments.seed), set(), 0
    deadline = time.monotonic() + 60 * (arguments.minutes or float("inf"))

    def report(name, details):
        seen.add(name)
        print(f"=== {name}\n{details}\n", flush=True)

    for path, text in itertools.islice(programs(rng), arguments.programs):
        if time.monotonic() > deadline:
            break
        count += 1
        graph = rng.random() < GRAPH_SHARE
        if (fault := fault_of(path, text, graph)) and fault[0] not in seen:
            small = smallest(path, text, graph, fault[0])
            report(fault[0], f"{fault[1]}\n--- as {path.relative_to(ROOT)}\n{small}")
        if arguments.minutes and count % (2 * ROUND) == 0:
            for name, details in reader_faults(rng):
                if name not in seen:
                    report(name, details)
    print(f"{count} programs, {len(seen)} kinds of fault")
    return bool(seen)


if __name__ == "__main__":
    sys.exit(main())
