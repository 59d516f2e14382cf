"""Measure autolint's speed beside its yardsticks, and print a Markdown table. Unix only."""

from __future__ import annotations

import argparse
import compileall
import json
import math
import os
import platform
import shlex
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import workloads
from benchmarks.measuring import Cost, best, measure, side_by_side

_OPTIONS = ("--isolated", "--output-format", "json")
_LINT = (sys.executable, "-m", "autolint", *_OPTIONS, "--jobs", "1")
_COLD = (*_LINT, "--no-cache")
_IMPORT = (sys.executable, "-c", "import libcst")
_SLOWEST_LISTED = 5
_LINES_OF_A_PROJECT = 100_000
_Write = Callable[[Path, int], None]
# For each row: what is multiplied, its generator, and the smaller size.
_TENFOLD: dict[str, tuple[str, _Write, int]] = {
    "files": ("files of 300 lines", workloads.many_files, 5),
    "lines": ("lines in one file", workloads.many_lines, 1500),
    "calls": ("calls in one loop", workloads.many_calls, 500),
    "layers": ("layers in one model", workloads.many_layers, 200),
    "flags": ("flags", workloads.many_flags, 40),
    "findings": ("findings with their fixes", workloads.many_findings, 10),
}
_ROWS = ("cold", "slowest", "warm", "rivals", "script", "hook", *_TENFOLD, "memory")


class Row(NamedTuple):
    work: str
    measured: str
    beside: str
    result: str
    target: str = ""
    met: bool | None = None


def _ratio(work: str, seconds: float, yardstick: str, other: float, limit: float = 0) -> Row:
    ratio = seconds / other
    row = Row(work, f"{seconds:.3g} s", f"{yardstick}: {other:.3g} s", f"{ratio:.3g}x")
    return row._replace(target=f"<= {limit:g}x", met=ratio <= limit) if limit else row


def _probe(name: str, path: Path) -> Any:
    return json.loads(
        measure(sys.executable, "-m", "benchmarks.probes", name, path, allowed=(0,)).stdout
    )


class Workload:
    """A folder of repositories. Its cold run, which fills a cache, serves several rows."""

    def __init__(self, name: str, folder: Path, parses: float, scratch: Path) -> None:
        self.name = name
        self.folder = folder.resolve()
        # The target of its cold run.
        self.parses = parses
        self.cached = ("--cache-dir", scratch / f"{name}.cache", self.folder)
        self._record = scratch / f"{name}.json"

    @cached_property
    def sizes(self) -> dict[str, int]:
        return dict(_probe("files", self.folder))

    @cached_property
    def cold(self) -> tuple[Cost, float]:
        """The run, and the CPU time of a bare parse that shares its core."""
        timed = (sys.executable, "-m", "benchmarks.by_program", self._record, *_OPTIONS)
        run, parse = side_by_side(
            lambda: measure(*timed, *self.cached), lambda: _probe("parse", self.folder)
        )
        return run, parse

    def slowest(self) -> list[Path]:
        """The programs that took longest within the cold run."""
        self.cold  # noqa: B018
        seconds = Counter(json.loads(self._record.read_text()))
        return [Path(path) for path, _ in seconds.most_common(_SLOWEST_LISTED)]


class Bench:
    """Each name in `_ROWS` is a method, or a key of `_TENFOLD`."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self._options = options
        self._scratch = scratch
        self._corpus = Workload("corpus", options.corpus, 2, scratch)
        self.workloads = [self._corpus]
        if options.research:
            self.workloads.append(Workload("research", options.research, 3, scratch))

    def rows(self, name: str) -> Iterator[Row]:
        return self._tenfold(*_TENFOLD[name]) if name in _TENFOLD else getattr(self, name)()

    def cold(self) -> Iterator[Row]:
        for each in self.workloads:
            run, parse = each.cold
            yield _ratio(f"{each.name}, cold", run.cpu, "bare parse", parse, each.parses)
            yield Row(f"{each.name}, peak memory", f"{run.megabytes:.0f} MB", "", "")

    def slowest(self) -> Iterator[Row]:
        bare = best(self._options.repeat, *_IMPORT).cpu
        for each in self.workloads:
            alone = {path: measure(*_COLD, path).cpu for path in each.slowest()}
            for path, seconds in Counter(alone).most_common():
                work = f"{each.name}, `{path.relative_to(each.folder)}` alone"
                yield _ratio(work, seconds, "`import libcst`", bare, 12)

    def warm(self) -> Iterator[Row]:
        for each in self.workloads:
            cold, _ = each.cold
            warm = best(self._options.repeat, *_LINT, *each.cached)
            if warm.stdout != cold.stdout:
                raise ValueError(f"{each.name}: the output differs from that of the cold run")
            yield _ratio(f"{each.name}, nothing changed", warm.cpu, "cold", cold.cpu, 0.02)

    def rivals(self) -> Iterator[Row]:
        sizes = {path: size for path, size in self._corpus.sizes.items() if path.endswith(".py")}
        lines = sum(sizes.values())
        (nothing := self._scratch / "nothing.py").write_text("import torch\n")
        for command in map(shlex.split, (*self._options.rival, *self._options.slow_rival)):
            is_slow = command in map(shlex.split, self._options.slow_rival)
            stride = max(1, math.ceil(lines / self._options.rival_lines)) if is_slow else 1
            sample = list(sizes)[::stride]
            if not (sampled := sum(map(sizes.__getitem__, sample))):
                raise ValueError(f"{self._corpus.folder} has no Python to give to {command[0]}")
            start, whole = measure(*command, nothing).cpu, measure(*command, *sample).cpu
            name = Path(command[0]).name
            if stride > 1:
                name += f", scaled from {whole:.1f} s on {len(sample)} files ({sampled:,} lines)"
            seconds = start + (whole - start) * lines / sampled
            yield _ratio("corpus, cold", self._corpus.cold[0].cpu, name, seconds)

    def script(self) -> Iterator[Row]:
        folder = self._corpus.folder
        if (found := self._options.script or _probe("script", folder)) is None:
            raise ValueError(f"{folder} has no clean training script; name one with --script")
        path = Path(found).resolve()
        name = path.relative_to(folder) if folder in path.parents else path.name
        turns = [
            (measure(*_COLD, path).cpu, measure(*_IMPORT).cpu)
            for _ in range(2 * self._options.repeat)
        ]
        lint, bare = map(min, zip(*turns, strict=True))
        work = f"`{name}`, {len(path.read_bytes().splitlines())} lines"
        yield _ratio(work, lint, "`import libcst`", bare, 2)

    def hook(self) -> Iterator[Row]:
        (folder := self._scratch / "generated").mkdir()
        pair = workloads.large_project(folder, _LINES_OF_A_PROJECT)
        yield self._after_an_edit(folder, *pair)
        for number, (project, module, program) in enumerate(self._options.hook):
            copy = shutil.copytree(project, self._scratch / str(number) / project.resolve().name)
            yield self._after_an_edit(copy, copy / module, copy / program)

    def _after_an_edit(self, project: Path, module: Path, program: Path) -> Row:
        """Each run follows a new edit of the module, and the first of each warms the cache."""
        command = (*_LINT, "--cache-dir", project.with_name(f"{project.name}.cache"))

        def check(path: Path) -> float:
            with module.open("a") as file:
                file.write("# edited\n")
            return measure(*command, path).cpu

        turns = [(check(module), check(program)) for _ in range(1 + self._options.repeat)]
        hook, user = map(min, zip(*turns[1:], strict=True))
        work = f"{project.name}, `{module.relative_to(project)}` edited"
        return _ratio(work, hook, f"`{program.relative_to(project)}`", user, 2)

    def _generated(self, write: _Write, count: int) -> float:
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        write(folder, count)
        cost = measure(*_COLD, folder)
        report = json.loads(cost.stdout)
        summary, bugs = report["summary"], count if write is workloads.many_findings else 0
        # Giving up early would pass for speed.
        if summary["backward_followed"] < summary["backward_calls"]:
            raise ValueError(f"{write.__name__}({count}) was not followed to its end")
        if len(report["findings"]) != bugs:
            raise ValueError(f"{write.__name__}({count}) should have {bugs} findings")
        return cost.cpu

    def _tenfold(self, what: str, write: _Write, count: int) -> Iterator[Row]:
        """In turns, since start-up drifts by more than the smaller size takes."""
        sizes = (workloads.many_calls, 1), (write, count), (write, 10 * count)
        turns = [[self._generated(*each) for each in sizes] for _ in range(self._options.repeat)]
        start_up, few, many = map(min, zip(*turns, strict=True))
        few, many = few - start_up, many - start_up
        yield _ratio(f"{10 * count:,} {what}", many, f"{count:,}", max(few, 0.001), 12)

    def memory(self) -> Iterator[Row]:
        if large := self._options.large:
            run = measure(*_COLD, large.resolve())
            work, peak = f"`{large.name}`, peak memory", run.megabytes
            yield Row(work, f"{peak:.0f} MB", f"{run.cpu:.0f} s", "", "< 400 MB", peak < 400)


def _report(bench: Bench, rows: list[str]) -> int:
    for package in ("autolint", "rules"):  # as an install does, and as libcst has been
        compileall.compile_dir(Path(__file__).parent.parent / package, quiet=1)
    for each in bench.workloads:
        print(f"{each.name}: {len(each.sizes):,} files, {sum(each.sizes.values()):,} lines.")
    print(
        f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}, libcst {version('libcst')}. "
        "Times are CPU times of one process.\n\n"
        "| work | measured | beside | result | target | met |\n"
        "| --- | --- | --- | --- | --- | --- |",
        flush=True,
    )
    status = 0
    for name in rows:
        try:
            for row in bench.rows(name):
                met = {True: "yes", False: "no", None: ""}[row.met]
                print(f"| {' | '.join(row[:-1])} | {met} |", flush=True)
                status = max(status, int(row.met is False))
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
    parser.add_argument("--research", type=Path, metavar="DIR", help="those of research.txt")
    parser.add_argument("--large", type=Path, metavar="DIR", help="a package, for peak memory")
    parser.add_argument("--rows", default=",".join(_ROWS), help="by default %(default)s")
    parser.add_argument("--script", type=Path, help="by default, the corpus's nearest to 300 lines")
    parser.add_argument(
        "--hook",
        type=Path,
        nargs=3,
        action="append",
        default=[],
        metavar=("DIR", "MODULE", "PROGRAM"),
        help="a real project for the row `hook`, and two paths within it",
    )
    parser.add_argument("--repeat", type=int, default=3, help="tries of each short measurement")
    for flag, files in (("--rival", "the corpus's files"), ("--slow-rival", "a sample of them")):
        parser.add_argument(
            flag, action="append", default=[], metavar="COMMAND", help=f"a linter to give {files}"
        )
    parser.add_argument(
        "--rival-lines",
        type=int,
        default=10_000,
        metavar="N",
        help="the size of that sample",
    )
    options = parser.parse_args(arguments)
    rows = options.rows.split(",")
    if unknown := [name for name in rows if name not in _ROWS]:
        parser.error(f"no row is called {unknown[0]!r}; there are {', '.join(_ROWS)}")
    if min(options.repeat, options.rival_lines) < 1:
        parser.error("--repeat and --rival-lines must be at least 1")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        for each in bench.workloads:
            if not each.folder.is_dir() or not each.sizes:
                parser.error(f"{each.folder} is not a folder with Python files")
        return _report(bench, rows)


if __name__ == "__main__":
    sys.exit(main())
