"""Lint a folder of repositories, and show what has changed since the last run."""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from autolint.config.settings import SettingsError, SettingsFinder
from autolint.runner.planning import plan
from autolint.runner.run import Runner
from autolint.runner.session import Session

_TEST = re.compile(r"(^|/)(tests?|testing)/|(^|/)(tests?_[^/]*|[^/]*_tests?\.py|conftest\.py)$")


@dataclass
class Snapshot:
    """One repository's result. The calls and the blind spots are those outside its tests."""

    findings: list[str] = field(default_factory=list)
    blind_spots: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    calls: int = 0
    followed: int = 0


def lint(repository: Path, jobs: int, select: str | None) -> Snapshot:
    finder = SettingsFinder({"select": select} if select else {}, isolated=True)
    report = Session(Runner(jobs)).check(plan([repository], finder)).report()
    snapshot = Snapshot()
    for file in report.files:
        inside = Path(os.path.relpath(os.path.abspath(file.path), repository)).as_posix()

        def place(cell: int | None, line: int, inside: str = inside) -> str:
            return f"{repository.name}/{inside}:{f'cell {cell}:' if cell else ''}{line}"

        snapshot.findings += [
            f"{place(each.span.cell, each.span.line)}: {each.code} {each.message}"
            for each in file.findings
        ]
        if file.error:
            snapshot.faults.append(f"{repository.name}/{inside}: {file.error}")
        if not _TEST.search(inside):
            snapshot.calls += file.backward_calls
            snapshot.followed += file.backward_followed
            snapshot.blind_spots += [
                f"{place(each.span.cell, each.span.line)}: {each.message}"
                for each in file.blind_spots
            ]
    return snapshot


def changes(before: Snapshot, after: Snapshot) -> Iterator[str]:
    for kind, label in (("findings", ""), ("blind_spots", "not followed: "), ("faults", "fault: ")):
        old, new = Counter(getattr(before, kind)), Counter(getattr(after, kind))
        yield from (f"- {label}{line}" for line in (old - new).elements())
        yield from (f"+ {label}{line}" for line in (new - old).elements())


def table(before: dict[str, Snapshot], after: dict[str, Snapshot]) -> Iterator[str]:
    def figures(snapshots: list[Snapshot]) -> tuple[str, str, str]:
        calls = sum(each.calls for each in snapshots)
        followed = sum(each.followed for each in snapshots)
        return (
            str(sum(len(each.findings) for each in snapshots)),
            f"{followed} of {calls}" + (f", {followed / calls:.1%}" if calls else ""),
            str(sum(len(each.faults) for each in snapshots)),
        )

    yield "| repository | findings | `backward()` followed outside tests | faults |"
    yield "| --- | --- | --- | --- |"
    for title, names in [*((name, [name]) for name in after), ("all", list(after))]:
        now = figures([after[name] for name in names])
        then = figures([before.get(name, after[name]) for name in names])
        cells = (
            new if new == old else f"{new} (was {old})" for old, new in zip(then, now, strict=True)
        )
        yield f"| {title} | {' | '.join(cells)} |"


def _default_record(folder: Path, select: str | None) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    digest = hashlib.sha256(os.fsencode(f"{folder}\0{select}")).hexdigest()[:12]
    return cache / "autolint-benchmarks" / f"{folder.name}-{digest}.json"


def _read(record: Path) -> dict[str, Snapshot]:
    if not record.exists():
        return {}
    try:
        return {name: Snapshot(**each) for name, each in json.loads(record.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{record} is not the record of a run: {error}") from None


def _write(record: Path, snapshots: dict[str, Snapshot]) -> None:
    record.parent.mkdir(parents=True, exist_ok=True)
    draft = record.with_name(f"{record.name}.{os.getpid()}")
    draft.write_text(json.dumps({name: asdict(each) for name, each in snapshots.items()}, indent=1))
    draft.replace(record)


def _compare(options: argparse.Namespace) -> int:
    folder = options.folder.resolve()
    present = sorted(p.name for p in folder.iterdir() if p.is_dir() and p.name[0] != ".")
    names = [name for name in present if not options.only or options.only in name]
    if not names:
        raise ValueError(f"{folder} has no repository to lint")
    record = options.record or _default_record(folder, options.select)
    before, after = _read(record), {}
    for name in names:
        after[name] = lint(folder / name, options.jobs, options.select)
        for line in changes(
            Snapshot() if options.all else before.get(name, Snapshot()), after[name]
        ):
            print(line, flush=True)
    print("", *table(before, after), sep="\n")
    if not options.keep:
        _write(record, before | after)
        print(f"\nRecorded in {record}")
    changed = any(name in before and before[name] != after[name] for name in names)
    return int(changed or any(each.faults for each in after.values()))


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.findings",
        description=__doc__,
        epilog="exit status: 0 no change, 1 a change or an internal fault, 2 could not run",
    )
    parser.add_argument("folder", type=Path, help="each folder in it is a repository")
    parser.add_argument("--only", metavar="TEXT", help="the repositories with this in their name")
    parser.add_argument("--select", metavar="RULES", help="in place of the default rules")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1)
    parser.add_argument("--all", action="store_true", help="list what is unchanged too")
    parser.add_argument("--record", type=Path, help="by default, a file in the user's cache")
    parser.add_argument("--keep", action="store_true", help="leave the record as it is")
    try:
        return _compare(parser.parse_args(arguments))
    except (OSError, ValueError, SettingsError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
