"""Repairs random programs that have a bug, and has torch judge each edit.

python -m tests.fixing.generated --count 5000
"""

import argparse
import contextlib
import itertools
import random
import sys
import warnings
from collections import Counter
from dataclasses import dataclass
from unittest import mock

import torch

from tests.fixing.repairs import Repaired, leaves_in, repair
from tests.generated.programs import Writer
from tests.generated.verdicts import INVALID, kind_of

NO_EDIT, RUNS, NEXT_BUG = "no edit", "runs", "stops at a bug that is left to its author"
_REPORT_EVERY = 250


def run(program):
    """What torch raises, if anything, and the names of the leaves that got a gradient."""
    names, trained, backward = {"__name__": "__main__"}, set(), torch.autograd.backward

    def watched(*args, **kwargs):
        backward(*args, **kwargs)
        grads = ((name, leaf.grad) for name, leaf in leaves_in(names).items())
        trained.update(name for name, grad in grads if grad is not None)

    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(mock.patch("torch.autograd.backward", watched))
        warnings.simplefilter("ignore")
        torch.default_generator.manual_seed(0)
        try:
            exec(program, names)
        except Exception as error:
            return f"{type(error).__name__}: {error}", trained
    return "", trained


@dataclass(frozen=True)
class Result:
    """`outcome` is one of the three good ones, or else says what the edits have broken."""

    program: str
    repaired: Repaired
    outcome: str

    @property
    def is_bad(self):
        return self.outcome not in (NO_EDIT, RUNS, NEXT_BUG)


def _outcome(error, trained, repaired):
    if not repaired.applied:
        return NO_EDIT
    remaining, still_trained = run(repaired.text)
    if remaining and (not error or kind_of(remaining) == INVALID):
        return f"now raises {remaining}"
    if remaining and not any(each.torch_error for each in repaired.left):
        return f"still raises {remaining}"
    if trained - still_trained:
        return f"no longer trains {sorted(trained - still_trained)}"
    return NEXT_BUG if remaining else RUNS


def results(seed):
    """For each valid program with a finding, without end."""
    chance, seen = random.Random(seed), set()
    while True:
        program = Writer(chance).program()
        if program not in seen:
            seen.add(program)
            repaired = repair(program)
            error, trained = run(program) if repaired.applied or repaired.left else (None, None)
            if error is not None and not (error and kind_of(error) == INVALID):
                yield Result(program, repaired, _outcome(error, trained, repaired))


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.fixing.generated", description=__doc__.partition("\n")[0]
    )
    parser.add_argument("--count", type=int, default=1000, help="how many programs with a bug")
    parser.add_argument("--seed", type=int, default=1, help="the test suite uses 0")
    options, counts = parser.parse_args(), Counter()
    for each in itertools.islice(results(options.seed), options.count):
        counts["bad edit" if each.is_bad else each.outcome] += 1
        if each.is_bad:
            print(f"# {each.outcome}\n{each.program}# became\n{each.repaired.text}", flush=True)
        if counts.total() % _REPORT_EVERY == 0:
            print(counts.total(), dict(counts), file=sys.stderr)
    for outcome in (RUNS, NEXT_BUG, NO_EDIT, "bad edit"):
        print(f"{counts[outcome]:6} {outcome}")
    return 1 if counts["bad edit"] else 0


if __name__ == "__main__":
    sys.exit(main())
