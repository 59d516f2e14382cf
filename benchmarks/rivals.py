"""Score any linter on the fixtures, generously: any finding on a marked line catches the bug."""

from __future__ import annotations

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tests.cases import FIXTURES, Case

# `path:line:column: CODE`, and GitHub's workflow commands with the code first in the title.
_FORMATS = (
    re.compile(r"(?m)^(?P<path>[^:\n]+\.py):(?P<line>\d+):(?:\d+:)? (?P<code>[A-Z]+\d+)"),
    re.compile(r"(?m)^::\w+ file=(?P<path>[^,]+),line=(?P<line>\d+).*?title=(?P<code>[A-Z]+\d+)"),
)


class Hit(NamedTuple):
    case: str
    variant: str
    file: str
    line: int
    code: str


def run(command: list[str], cases: list[Case]) -> set[Hit]:
    """Lint all the programs, without their marks, in one call."""
    with tempfile.TemporaryDirectory() as name:
        top = Path(name).resolve()
        # Numbered folders: a case's name gives its bug away, and a linter may skip some names.
        for number, case in enumerate(cases):
            for variant in ("bad", "good") if case.has_bug else ("good",):
                case.stage(variant, top / str(number))  # type: ignore[no-untyped-call]
        done = subprocess.run([*command, "."], cwd=top, capture_output=True, errors="replace")
    found = [match for form in _FORMATS for match in form.finditer(done.stdout)]
    if done.returncode not in (0, 1) or (done.returncode and not found):
        said = (done.stderr or done.stdout).strip()[-500:]
        raise ValueError(f"{command[0]} exited with {done.returncode} and no usable output: {said}")
    hits = set()
    for match in found:
        folder, variant, file = Path(match["path"]).parts[-3:]
        hits.add(Hit(str(cases[int(folder)]), variant, file, int(match["line"]), match["code"]))
    return hits


def caught(cases: list[Case], hits: set[Hit]) -> set[str]:
    marked = {(str(case), file, line) for case in cases for file, line, _ in case.expected}
    return {h.case for h in hits if h.variant == "bad" and (h.case, h.file, h.line) in marked}


def alarmed(hits: set[Hit]) -> set[str]:
    return {hit.case for hit in hits if hit.variant == "good"}


def table(cases: list[Case], selections: dict[str, set[Hit]]) -> Iterator[str]:
    bugs = sum(case.has_bug for case in cases)
    yield "| findings counted | bugs caught | correct programs with a finding |"
    yield "| --- | --- | --- |"
    for title, hits in selections.items():
        yield (
            f"| {title} | {len(caught(cases, hits))} of {bugs} "
            f"| {len(alarmed(hits))} of {len(cases)} |"
        )


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rivals", description=__doc__)
    parser.add_argument(
        "command", help="is given a folder; prints `path:line:column: CODE`, or GitHub's format"
    )
    parser.add_argument("--autograd-codes", metavar="CODES", help="also count these alone")
    parser.add_argument("--cases", type=Path, default=FIXTURES, help="by default, fixtures/")
    parser.add_argument("--list", action="store_true", help="name the cases behind the last row")
    options = parser.parse_args(arguments)
    cases = [Case(good.parent) for good in sorted(options.cases.rglob("good.py"))]
    try:
        command = shlex.split(options.command)
        if not cases or not command:
            raise ValueError("the command is empty" if cases else f"{options.cases} has no cases")
        if "/" in command[0]:  # It runs in another folder.
            command[0] = str(Path(command[0]).absolute())
        hits = run(command, cases)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    selections = {"any": hits}
    if options.autograd_codes:
        prefixes = tuple(options.autograd_codes.split(","))
        selections[", ".join(prefixes)] = {hit for hit in hits if hit.code.startswith(prefixes)}
    print(*table(cases, selections), sep="\n")
    by_code = sorted(Counter(hit.code for hit in hits).items())
    print("\nFindings by code:", ", ".join(f"{code} {n}" for code, n in by_code) or "none")
    if options.list:
        last = list(selections.values())[-1]
        print("Caught:", *sorted(caught(cases, last)))
        print("Correct, with a finding:", *sorted(alarmed(last)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
