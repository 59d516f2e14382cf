"""Measure autolint's speed beside its yardsticks, and print a Markdown table. Unix only."""

from __future__ import annotations

import argparse
import compileall
import json
import math
import os
import platform
import shlex
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import workloads
from benchmarks.measuring import Cost, best, measure, side_by_side

_LINT = ("-m", "autolint", "--isolated", "--output-format", "json")
_COLD = (sys.executable, *_LINT, "--no-cache")
_ROWS = ("cold", "rival", "jobs", "warm", "script", "files", "lines", "calls", "memory")
# Memory counts as flat if ten times the files take no more than this much of it.
_FLAT = 1.25


class Row(NamedTuple):
    work: str
    measured: str
    beside: str
    result: str
    target: str
    met: bool


def _at_most(work: str, seconds: float, yardstick: str, other: float, limit: float) -> Row:
    ratio = seconds / other
    beside = f"{yardstick}: {other:.3f} s"
    return Row(work, f"{seconds:.3f} s", beside, f"{ratio:.3g}x", f"<= {limit:g}x", ratio <= limit)


def _probe(name: str, path: Path) -> Any:
    return json.loads(
        measure(sys.executable, "-m", "benchmarks.probes", name, path, allowed=(0,)).stdout
    )


class Bench:
    """Each name in `_ROWS` is a method. What several rows need is measured once."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self._options = options
        self._corpus: Path = options.corpus.resolve()
        self._scratch = scratch

    @cached_property
    def sizes(self) -> dict[str, int]:
        return dict(_probe("files", self._corpus))

    @cached_property
    def _cold(self) -> Cost:
        return measure(*_COLD, "--jobs", "1", self._corpus)

    def _beside_cold(self, yardstick: Callable[[], Any]) -> tuple[float, Any]:
        cold, other = side_by_side(lambda: measure(*_COLD, "--jobs", "1", self._corpus), yardstick)
        return cold.cpu, other

    @cached_property
    def _script(self) -> tuple[Path, str]:
        found = self._options.script or _probe("script", self._corpus)
        if found is None:
            raise ValueError(f"{self._corpus} has no clean training script; name one with --script")
        path = Path(found).resolve()
        name = path.relative_to(self._corpus) if self._corpus in path.parents else path.name
        return path, f"`{name}`, {len(path.read_bytes().splitlines())} lines"

    def _same_as_cold(self, cost: Cost, what: str) -> Cost:
        if cost.stdout != self._cold.stdout:
            raise ValueError(f"the output {what} differs from that of the cold run")
        return cost

    def cold(self) -> Iterator[Row]:
        # Three parses last about as long as one run.
        cpu, parses = self._beside_cold(lambda: [_probe("parse", self._corpus) for _ in range(3)])
        everything, with_torch = map(statistics.mean, zip(*parses, strict=True))
        yardstick = f"bare parse (the files that show PyTorch take {with_torch:.1f} s)"
        yield _at_most("corpus, cold, one process, CPU", cpu, yardstick, everything, 2.5)

    def rival(self) -> Iterator[Row]:
        if not self._options.rival:
            return
        command = shlex.split(self._options.rival)
        scripts = [path for path in self.sizes if path.endswith(".py")]
        lines = sum(self.sizes[path] for path in scripts)
        stride = max(1, math.ceil(lines / self._options.rival_lines))
        sample = scripts[::stride]
        sampled = sum(self.sizes[path] for path in sample)
        if not sampled:
            raise ValueError(f"{self._corpus} has no Python to give to {command[0]}")
        (nothing := self._scratch / "nothing.py").write_text("import torch\n")
        start = measure(*command, nothing).cpu
        cpu, whole = self._beside_cold(lambda: measure(*command, *sample).cpu)
        yardstick = Path(command[0]).name
        if stride > 1:
            yardstick += (
                f", scaled by lines from {whole:.1f} s on one `.py` file in {stride}"
                f" ({len(sample)} files, {sampled:,} lines)"
            )
        seconds = start + (whole - start) * lines / sampled
        yield _at_most("corpus, cold, one process, CPU", cpu, yardstick, seconds, 0.1)

    def jobs(self) -> Iterator[Row]:
        two = self._same_as_cold(measure(*_COLD, "--jobs", "2", self._corpus), "of two jobs").wall
        gain, beside = self._cold.wall / two, f"one job: {self._cold.wall:.3f} s"
        work = "corpus, cold, two jobs"
        yield Row(work, f"{two:.3f} s", beside, f"{gain:.2f}x faster", ">= 1.6x", gain >= 1.6)

    def warm(self) -> Iterator[Row]:
        cached = (*_LINT, "--cache-dir", self._scratch / "cache", self._corpus)
        measure(sys.executable, *cached)
        warm = self._same_as_cold(best(self._options.repeat, sys.executable, *cached), "when warm")
        parses = "libcst" in measure(sys.executable, "-X", "importtime", *cached).stderr
        row = _at_most("corpus, nothing changed", warm.wall, "cold", self._cold.wall, 0.05)
        yield row._replace(
            result=f"{row.result}, {'imports' if parses else 'no'} libcst",
            target=f"{row.target}, no libcst",
            met=row.met and not parses,
        )

    def script(self) -> Iterator[Row]:
        path, name = self._script
        turns = [
            (measure(*_COLD, path).wall, measure(sys.executable, "-c", "import libcst").wall)
            for _ in range(4 * self._options.repeat)
        ]
        lint, bare = map(min, zip(*turns, strict=True))
        yield _at_most(f"{name}, whole process", lint, "`import libcst`", bare, 2.5)

    def _generated(self, write: Callable[[Path, int], None], count: int) -> Cost:
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        write(folder, count)
        cost = measure(*_COLD, "--jobs", "1", folder)
        report = json.loads(cost.stdout)
        summary = report["summary"]
        # Giving up early would pass for speed.
        if report["findings"] or summary["backward_followed"] < summary["backward_calls"]:
            raise ValueError(f"{write.__name__}({count}) was not followed to its end in silence")
        return cost

    def _tenfold(self, what: str, write: Callable[[Path, int], None], count: int) -> Row:
        def mean(write: Callable[[Path, int], None], count: int, times: int) -> float:
            return statistics.mean(self._generated(write, count).cpu for _ in range(times))

        repeat = self._options.repeat
        start, few, many = side_by_side(
            lambda: mean(workloads.many_calls, 1, 4 * repeat),
            lambda: mean(write, count, 2 * repeat),
            lambda: mean(write, 10 * count, 2),
        )
        work = f"{10 * count:,} {what}, CPU less {start:.2f} s of start-up"
        return _at_most(work, many - start, f"{count:,}", max(few - start, 0.001), 12)

    def files(self) -> Iterator[Row]:
        yield self._tenfold("files of 300 lines", workloads.many_files, 10)

    def lines(self) -> Iterator[Row]:
        yield self._tenfold("lines in one file", workloads.many_lines, 1500)

    def calls(self) -> Iterator[Row]:
        yield self._tenfold("calls in one loop", workloads.many_calls, 500)

    def memory(self) -> Iterator[Row]:
        few, many = (self._generated(workloads.many_files, n).megabytes for n in (10, 100))
        figures = f"{many:.0f} MB", f"10 files: {few:.0f} MB", f"{many / few:.2f}x"
        yield Row("peak memory, 100 files", *figures, f"<= {_FLAT}x", many <= _FLAT * few)
        peak = self._cold.megabytes
        yield Row("peak memory, corpus", f"{peak:.0f} MB", "", "", "< 500 MB", peak < 500)


def _report(bench: Bench, rows: list[str]) -> int:
    for package in ("autolint", "rules"):  # as an install does, and as libcst has been
        compileall.compile_dir(Path(__file__).parent.parent / package, quiet=1)
    print(
        f"{len(bench.sizes):,} files, {sum(bench.sizes.values()):,} lines. "
        f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}, libcst {version('libcst')}. "
        "Times are by the clock, unless they say CPU.\n\n"
        "| work | measured | beside | result | target | met |\n"
        "| --- | --- | --- | --- | --- | --- |",
        flush=True,
    )
    status = 0
    for name in rows:
        try:
            for row in getattr(bench, name)():
                print(f"| {' | '.join(row[:-1])} | {'yes' if row.met else 'no'} |", flush=True)
                status = max(status, int(not row.met))
        except (OSError, ValueError) as error:
            print(f"{name}: not measured: {error}", file=sys.stderr)
            status = 2
    return status


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.speed",
        description=__doc__,
        epilog="exit status: 0 every target met, 1 some missed, 2 some row not measured",
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--rows", default=",".join(_ROWS), help="by default %(default)s")
    parser.add_argument("--script", type=Path, help="by default, the corpus's nearest to 300 lines")
    parser.add_argument("--repeat", type=int, default=5, help="tries of each short measurement")
    parser.add_argument("--rival", metavar="COMMAND", help="another linter, to be given files")
    parser.add_argument(
        "--rival-lines",
        type=int,
        default=25_000,
        metavar="N",
        help="sample a corpus with more lines than this (about a minute of torch-preflight)",
    )
    options = parser.parse_args(arguments)
    rows = options.rows.split(",")
    if unknown := [name for name in rows if name not in _ROWS]:
        parser.error(f"no row is called {unknown[0]!r}; there are {', '.join(_ROWS)}")
    if min(options.repeat, options.rival_lines) < 1:
        parser.error("--repeat and --rival-lines must be at least 1")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        if not options.corpus.is_dir() or not bench.sizes:
            parser.error(f"{options.corpus} is not a folder with Python files")
        return _report(bench, rows)


if __name__ == "__main__":
    sys.exit(main())
